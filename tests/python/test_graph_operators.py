"""Every operator in every type, compiled and interpreted, against NumPy in float64."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import plait
import pytest
from graph_reference import (
    FLOATS,
    INTEGERS,
    Array,
    Build,
    assert_close,
    check,
    check_graph,
    sample,
    specials,
    wide,
)
from plait import Tensor

ALL = FLOATS + INTEGERS
MATMUL_TYPES = FLOATS[:3] + INTEGERS[:3]
erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


@pytest.fixture(autouse=True)
def quiet_numpy() -> Iterator[None]:
    with np.errstate(all="ignore"):
        yield


def in_types(dtypes: list[Any]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def ulps_of(dtype: Any, in_wide_types: float) -> float:
    """16-bit types compute in fp32, so only their one rounding shows."""
    return 0 if dtype in INTEGERS else 1 if dtype.itemsize == 2 else in_wide_types


def gelu(x: Array) -> Array:
    return np.where(x == -np.inf, 0, x / 2 * erfc(-x / math.sqrt(2)))


def sigmoid(x: Array) -> Array:
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


# The reference, and the error that is allowed in fp32 and fp64.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "exp": (np.exp, 4),
    "log": (np.log, 4),
    "sqrt": (np.sqrt, 0.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "tanh": (np.tanh, 4),
    "erf": (erf, 4),
    "sigmoid": (sigmoid, 4),
    "gelu": (gelu, 8),
    "silu": (lambda x: np.where(x == -np.inf, 0, x * sigmoid(x)), 4),
}
EXACT: dict[str, tuple[Build, Callable[..., Array]]] = {
    "minimum": (Tensor.minimum, np.minimum),
    "maximum": (Tensor.maximum, np.maximum),
    **{
        name: (getattr(operator, name), getattr(operator, name))
        for name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge")
    },
}
OF_FLOATS: dict[str, tuple[Build, Callable[..., Array], float]] = {
    "div": (operator.truediv, np.divide, 0.5),
    "xdivy": (Tensor.xdivy, lambda x, y: np.where(x == 0, 0, x / y), 0.5),
    "xlogy": (Tensor.xlogy, lambda x, y: np.where(x == 0, 0, x * np.log(y)), 4),
    "pow": (operator.pow, np.power, 4),
}


def all_pairs(dtype: Any) -> tuple[Array, Array]:
    values = specials(dtype)
    return values.reshape(-1, 1), values


@in_types(FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_floats(name: str, dtype: Any) -> None:
    reference, ulps = FUNCTIONS[name]
    x = np.concatenate([specials(dtype), np.linspace(-12, 12, 301).astype(dtype)])
    # In the negative tail, x times a tiny factor is only as precise as that factor.
    scale = 1e-6 if name in ("gelu", "silu") else 0
    check(getattr(Tensor, name), reference, x, ulps=ulps_of(dtype, ulps), scale=scale)


@in_types(ALL)
def test_neg_abs_and_relu(dtype: Any) -> None:
    x = specials(dtype)
    check(Tensor.relu, lambda x: np.maximum(x, 0), x)
    for function in (operator.neg, abs):
        for result in check(function, function, x):
            signs = np.signbit(wide(result)) == np.signbit(function(wide(x)))
            assert signs[~np.isnan(wide(x))].all()


@in_types(ALL)
@pytest.mark.parametrize("name", EXACT)
def test_exact_operators_on_all_pairs(name: str, dtype: Any) -> None:
    check(*EXACT[name], *all_pairs(dtype))


@in_types(FLOATS)
@pytest.mark.parametrize("name", OF_FLOATS)
def test_operators_of_floats_on_all_pairs(name: str, dtype: Any) -> None:
    build, reference, ulps = OF_FLOATS[name]
    x, y = all_pairs(dtype)
    for result in check(build, reference, x, y, ulps=ulps_of(dtype, ulps)):
        if name.startswith("x"):
            assert not np.signbit(wide(result)[wide(x)[:, 0] == 0]).any()


@in_types(ALL)
def test_where_broadcasts_all_three(dtype: Any) -> None:
    condition = np.array([0, 1, 255], np.uint8).reshape(3, 1, 1)
    check(Tensor.where, np.where, condition, *all_pairs(dtype))


def saturated(x: Array, dtype: Any) -> Array:
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return np.array(
        [0 if math.isnan(v) else int(min(max(v, low), high)) for v in x.tolist()], dtype
    )


@in_types(ALL)
def test_cast_to_every_type(dtype: Any) -> None:
    x = np.tile(specials(dtype), 2)
    graph = plait.Graph()
    source = graph.input("x", dtype, x.shape)
    for target in ALL:
        graph.output(str(target), source.cast(target))
    for results in (graph.interpret(x), graph.compile()(x)):
        for target, result in zip(ALL, results, strict=True):
            assert result.dtype == target
            truncates = dtype in FLOATS and target in INTEGERS
            assert_close(
                result, saturated(wide(x), target) if truncates else wide(x), of=str(target)
            )


@in_types(ALL)
@pytest.mark.parametrize("axis", [None, 0, -1, 1, (0, 2)], ids=str)
def test_reductions(axis: Any, dtype: Any) -> None:
    x = sample(dtype, (5, 37, 21))
    keep = axis == 1
    size = abs(wide(x)).sum(axis, keepdims=keep) if dtype in FLOATS else 0
    for name, ulps, scale in (("sum", 2, size), ("mean", 2, 1), ("max", 0, 0)):
        if name != "mean" or dtype in FLOATS:
            fold = operator.methodcaller(name, axis, keepdims=keep)
            check(fold, fold, x, ulps=ulps, scale=scale if dtype.itemsize > 2 else 1e-2)


def rows_with_specials(dtype: Any, columns: int) -> Array:
    x = sample(dtype, (8, columns))
    x[1, 3], x[2, -1], x[3, 0] = np.nan, np.inf, -np.inf
    x[4, :2], x[5], x[6] = (np.inf, -np.inf), -np.inf, 0
    return x


@in_types(FLOATS)
@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_reductions_pass_special_values_on(name: str, dtype: Any) -> None:
    x = rows_with_specials(dtype, 35)
    for axis, values in ((1, x), (0, np.tile(x.T, 3).copy())):
        fold = operator.methodcaller(name, axis)
        check(fold, fold, values, ulps=ulps_of(dtype, 8), scale=4)


@in_types(FLOATS)
def test_a_long_sum_is_rounded_once(dtype: Any) -> None:
    check(Tensor.sum, np.sum, np.full(300_001, 0.125, dtype))


@in_types(FLOATS)
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(axis: int, dtype: Any) -> None:
    def reference(x: Array) -> Any:
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)

    x = rows_with_specials(dtype, 45)
    x[7] += 1000
    x = x if axis == -1 else x.T.copy()
    check(lambda x: x.softmax(axis), reference, x, ulps=ulps_of(dtype, 16))


@in_types(FLOATS)
def test_norms(dtype: Any) -> None:
    def rms_norm(x: Array, weight: Array, epsilon: float = 1e-6) -> Any:
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight

    def layer_norm(x: Array, weight: Array, bias: Array) -> Any:
        return rms_norm(x - x.mean(-1, keepdims=True), weight, 1e-5) + bias

    x, weight, bias = rows_with_specials(dtype, 77), sample(dtype, 77, 1), sample(dtype, 77, 2)
    ulps = ulps_of(dtype, 16)
    check(Tensor.rms_norm, rms_norm, x, weight, ulps=ulps)
    check(lambda x, w: x.rms_norm(w, 0.5), lambda x, w: rms_norm(x, w, 0.5), x, weight, ulps=ulps)
    check(Tensor.layer_norm, layer_norm, x, weight, bias, ulps=ulps, scale=1)


def product(left: Array, right: Array) -> Array:
    """Integers wrap in int32."""
    if left.dtype in FLOATS:
        return np.asarray(wide(left) @ wide(right))
    return np.asarray(left.astype(np.int64) @ right.astype(np.int64)).astype(np.int32)


def check_product(graph: plait.Graph, arrays: list[Array], exact: Array) -> None:
    check_graph(graph, arrays, exact, ulps_of(graph_dtype(graph), 8), scale=8)


def graph_dtype(graph: plait.Graph) -> Any:
    return np.dtype(graph.outputs[0].dtype)


@in_types(MATMUL_TYPES)
@pytest.mark.parametrize("swaps", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("batches", [((), ()), ((3,), ()), ((2, 1), (3,))], ids=str)
def test_matmul(batches: Any, swaps: tuple[bool, bool], dtype: Any) -> None:
    left, right = sample(dtype, (*batches[0], 19, 67), 1), sample(dtype, (*batches[1], 67, 35), 2)
    arrays = [
        x.swapaxes(-1, -2).copy() if s else x for x, s in zip((left, right), swaps, strict=True)
    ]
    graph = plait.Graph()
    a, b = (graph.input(name, dtype, x.shape) for name, x in zip("ab", arrays, strict=True))
    graph.output("c", a.matmul(b, transpose_left=swaps[0], transpose_right=swaps[1]))
    assert graph_dtype(graph) == (dtype if dtype in FLOATS else np.int32)
    check_product(graph, arrays, product(left, right))


@in_types(FLOATS[:3])
def test_matmul_passes_special_values_on(dtype: Any) -> None:
    left, right = rows_with_specials(dtype, 33), sample(dtype, (33, 20))
    right[-1, 0] = 0
    check(operator.matmul, lambda a, b: (a[..., None] * b).sum(1), left, right, ulps=8, scale=8)


@in_types(MATMUL_TYPES)
@pytest.mark.parametrize("split", [False, True])
def test_matmul_in_small_tiles_into_a_wide_result(split: bool, dtype: Any) -> None:
    left, right = sample(dtype, (33, 130), 1), sample(dtype, (130, 50), 2)
    graph = plait.Graph()
    graph.set_cube_tile((16, 32, 32))
    graph.set_split_k(split)
    a, b = graph.input("a", dtype, left.shape), graph.input("b", dtype, right.shape)
    graph.output("c", a.matmul(b, dtype="float32" if dtype in FLOATS else "int32"))
    assert ("atomic_add" in graph.optimize().text()) == split
    check_product(graph, [left, right], product(left, right))


def to_nz(matrix: Array) -> Array:
    block = 32 // matrix.itemsize
    rows, columns = matrix.shape
    padded = np.zeros((rows + -rows % 16, columns + -columns % block), matrix.dtype)
    padded[:rows, :columns] = matrix
    return padded.reshape(len(padded), -1, block).swapaxes(0, 1).copy()


@in_types(MATMUL_TYPES)
@pytest.mark.parametrize("mask", range(1, 8))
def test_matmul_in_the_nz_layout(mask: int, dtype: Any) -> None:
    left, right = sample(dtype, (21, 70), 1), sample(dtype, (70, 45), 2)
    graph = plait.Graph()
    a = graph.input("a", dtype, left.shape, nz=bool(mask & 1))
    b = graph.input("b", dtype, right.shape, nz=bool(mask & 2))
    graph.output("c", a.matmul(b, nz=bool(mask & 4)))
    exact = product(left, right).astype(graph_dtype(graph))
    arrays = [to_nz(left) if mask & 1 else left, to_nz(right) if mask & 2 else right]
    check_product(graph, arrays, to_nz(exact) if mask & 4 else exact)


@in_types(ALL)
def test_view_reshape_and_transpose(dtype: Any) -> None:
    x = np.resize(specials(dtype), (6, 17, 20))
    check(lambda x: x.view((2, 9, 19), (3, 8, 1)), lambda x: x[3:5, 8:, 1:], x)
    check(lambda x: x.reshape((-1, 34)), lambda x: x.reshape(-1, 34), x)
    check(Tensor.transpose, lambda x: x.swapaxes(-1, -2), x)
    turn = operator.methodcaller("transpose", (2, 0, 1))
    check(lambda x: turn(x).reshape(-1), lambda x: turn(x).reshape(-1), x)


@in_types(ALL)
def test_concat_and_assemble(dtype: Any) -> None:
    x, y = np.resize(specials(dtype), (5, 19)), sample(dtype, (5, 3))
    for join in ("concat", "assemble"):
        graph = plait.Graph()
        a, b = graph.input("a", dtype, x.shape), graph.input("b", dtype, y.shape)
        if join == "concat":
            graph.output("c", graph.concat([a, b, a], -1))
            exact = np.concatenate([x, y, x], -1)
        else:
            graph.output("c", graph.assemble((9, 22), [a, b], [(1, 2), (4, 19)]))
            exact = np.zeros((9, 22), dtype)
            exact[1:6, 2:21], exact[4:, 19:] = x, y
        check_graph(graph, [x, y], exact)


@in_types(ALL)
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gather(index_type: Any, dtype: Any) -> None:
    table = np.resize(specials(dtype), (11, 3, 7))
    indices = np.array([[10, 0, 3], [3, 7, 1]], index_type)
    check(Tensor.gather, operator.getitem, table, indices)


@in_types(ALL)
def test_atomic_adds_count_what_the_output_held(dtype: Any) -> None:
    x, start = sample(dtype, (4, 33), 1), sample(dtype, (7, 40), 2)
    if dtype in FLOATS:
        x[0, :3], start[0, :3] = (np.nan, np.inf, np.inf), (1, 1, -np.inf)
    graph = plait.Graph()
    value = graph.input("x", dtype, x.shape)
    graph.atomic_add("total", start.shape, value)
    graph.atomic_add("total", start.shape, value, (3, 7))
    exact = wide(start).copy()
    exact[:4, :33] += wide(x)
    exact[3:, 7:] += wide(x)
    for run in (graph.interpret, graph.compile()):
        assert_close(run(x, out=start.copy()), exact, ulps=2, scale=4)


@in_types(FLOATS[:3])
@pytest.mark.parametrize("profile", ["host", "ascend910b", "ascend950"])
def test_a_smaller_batch_counts_only_its_own_rows(profile: str, dtype: Any) -> None:
    weight = sample(dtype, (48, 24), 1)
    graph = plait.Graph()
    x = graph.input("x", dtype, (40, 48), batched=True)
    graph.set_cube_tile((16, 16, 16))
    graph.set_vector_tile((16, 24))
    graph.output("rows", (x @ graph.constant(weight)).relu())
    graph.output("mean", x.mean(0))
    graph.output("max", (-abs(x)).max(0))
    graph.output("gram", x.matmul(x, transpose_left=True))
    for run in (graph.interpret, graph.compile(profile=profile)):
        for batch in (40, 1, 17, 16):
            values = sample(dtype, (batch, 48), batch)
            v = wide(values)
            exact = (np.maximum(v @ wide(weight), 0), v.mean(0), (-abs(v)).max(0), v.T @ v)
            for result, expected in zip(run(values), exact, strict=True):
                assert_close(result, expected, ulps_of(dtype, 32), scale=1, of=f"batch {batch}")
        assert run(sample(dtype, (0, 48)))[0].shape == (0, 24)
