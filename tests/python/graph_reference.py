"""Runs a function of tensors in both ways, and compares the result with NumPy's in float64."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import plait
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Build: TypeAlias = Callable[..., plait.Tensor]

FLOATS = [np.dtype(each) for each in (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


def sample(dtype: Any, shape: int | Sequence[int], seed: int = 0) -> Array:
    """Normal floats, or integers of the whole range."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype) in FLOATS:
        return np.asarray(random.standard_normal(shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def specials(dtype: Any) -> Array:
    """The type's edges, and the places where operators change their behaviour."""
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = np.array([low, low + 1, 0, 1, 2, 7, high // 2, high - 1, high], dtype)
        return np.concatenate([edges, np.array([-1, -2]).astype(dtype), sample(dtype, 8)])
    info = ml_dtypes.finfo(dtype)
    edges = np.array([info.smallest_subnormal, info.tiny, info.max], np.float64)
    sizes = np.array([0, 1e-3, 0.5, 1, 2, 3, 5.5, 10, 20, 87, 89, 104, 1000, np.inf, *edges])
    return np.concatenate([sizes, -sizes, [np.nan], sample(np.float64, 8)]).astype(dtype)


def wide(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype in FLOATS else array


def graph_of(build: Build, *arrays: Array) -> plait.Graph:
    graph = plait.Graph()
    inputs = [graph.input(f"x{i}", array.dtype, array.shape) for i, array in enumerate(arrays)]
    graph.output("y", build(*inputs))
    return graph


def assert_close(
    actual: Array, exact: Array, ulps: float = 0, scale: Any = 0, of: str = ""
) -> None:
    """Within `ulps` steps of the result's type, at the size of the value or else of `scale`.

    With 0, it is the exact value rounded once. NaN and infinities must be in the same places.
    """
    assert actual.shape == np.shape(exact), of
    expected = np.asarray(exact).astype(actual.dtype)
    if actual.dtype not in FLOATS or ulps == 0:
        np.testing.assert_array_equal(wide(actual), wide(expected), of)
        return
    info = ml_dtypes.finfo(actual.dtype)
    got, wanted = wide(actual), wide(expected)
    room = ulps * float(info.eps) * np.maximum(np.maximum(abs(wanted), scale), float(info.tiny))
    right = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    right |= np.isfinite(wanted) & (abs(got - wanted) <= room)
    assert right.all(), f"{of} at {np.argwhere(~right)[:5]}: {got[~right]}, not {wanted[~right]}"


def check_graph(
    graph: plait.Graph, arrays: Sequence[Array], exact: Array, ulps: float = 0, scale: Any = 0
) -> list[Array]:
    results = [graph.interpret(*arrays), graph.compile()(*arrays)]
    for way, result in zip(("interpreted", "compiled"), results, strict=True):
        assert_close(result, exact, ulps, scale, way)
    return results


def check(
    build: Build, reference: Callable[..., Any], *arrays: Array, ulps: float = 0, scale: Any = 0
) -> list[Array]:
    exact = reference(*map(wide, arrays))
    return check_graph(graph_of(build, *arrays), arrays, exact, ulps, scale)
