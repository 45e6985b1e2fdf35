"""What is accepted as an array or an option, and how the rest is refused."""

import array
import ctypes
import pickle
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import plait
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from numpy_ranks import data


class OnlyDLPack:
    def __init__(self, values: Any) -> None:
        self.values = values

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.values.__dlpack__(**keywords)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self) -> Any:  # type: ignore[override]
        return self.values.__dlpack__()


@pytest.fixture(scope="module")
def alone() -> Iterator[Any]:
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as world:
        yield world


@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack, memoryview])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f2", "f4", "c8", "c16", "?"])
def test_every_protocol_gives_the_same_dtype(alone: Any, wrap: Any, dtype: str) -> None:
    values, between, out = data(1, 9, dtype)[3:], np.zeros((2, 1, 3), dtype), np.zeros(6, dtype)
    alone.all_reduce(values, wrap(between))
    alone.all_reduce(wrap(between), out)
    assert_array_equal(out, values)


def test_a_lender_that_gives_a_copy_gets_no_result(alone: Any) -> None:
    class Copying(OnlyDLPack):
        def __dlpack__(self, **keywords: Any) -> Any:
            return self.values.__dlpack__(**{**keywords, "copy": True})

    out = np.zeros(2)
    alone.all_reduce(Copying(np.ones(2)), out)
    assert_array_equal(out, [1, 1])
    with pytest.raises(ValueError, match="read-only"):
        alone.all_reduce(np.ones(2), Copying(out))


def test_arrays_of_the_standard_library_are_taken(alone: Any) -> None:
    out = (ctypes.c_double * 2)()
    alone.all_reduce(array.array("d", [1.5, -2]), out)
    assert list(out) == [1.5, -2]


def test_bfloat16_of_torch_is_that_of_ml_dtypes(alone: Any) -> None:
    torch = pytest.importorskip("torch")
    out = torch.zeros(7, dtype=torch.bfloat16)
    alone.all_reduce(data(1, 5, ml_dtypes.bfloat16), out[2:])
    assert out.tolist() == [0, 0, *data(1, 5)]
    with pytest.raises(ValueError, match="detach"):
        alone.all_reduce(torch.ones(2, requires_grad=True))


FROZEN = np.frombuffer(bytes(16))
PAIR = np.zeros(2)


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "text"),
    [
        ([as_strided(PAIR, (2,), (0,))], {}, ValueError, "array has elements that may overlap"),
        ([np.zeros(4), as_strided(np.zeros(3), (2, 2), (8, 8))], {}, ValueError, "may overlap"),
        ([PAIR, OnlyDLPack(as_strided(PAIR, (2,), (0,)))], {}, ValueError, "may overlap"),
        ([PAIR, FROZEN[::-1]], {}, ValueError, "out is read-only"),
        ([np.zeros(6)[::2], np.zeros(8)[::2]], {}, ValueError, "3 elements, but the output 4"),
        ([FROZEN], {}, ValueError, "array is read-only"),
        ([PAIR, OnlyDLPack(FROZEN)], {}, ValueError, "out is read-only"),
        ([1.0, np.float64(1)], {}, ValueError, "out is read-only"),
        ([np.datetime64("2026")], {}, ValueError, "give an array in place of a .*datetime64"),
        ([np.zeros(2, np.dtype("f4").newbyteorder())], {}, ValueError, "byte order"),
        ([np.zeros(2, np.dtype("M8[s]").newbyteorder())], {}, ValueError, "byte order"),
        ([np.zeros(2, object)], {}, TypeError, "references to objects"),
        ([np.zeros(2, "i4,O")], {}, TypeError, "references to objects"),
        ([(ctypes.py_object * 2)()], {}, TypeError, "references to objects"),
        ([{"loss": 1.0}], {}, TypeError, "array is a dict.*ends in _object"),
        ([[1.0, "2"]], {}, TypeError, "not a list of plain numbers"),
        ([[PAIR, "d"], PAIR], {}, TypeError, "give the array alone"),
        ([[1.5, 2], np.zeros(2, int)], {}, TypeError, "cannot become int64"),
        ([[1, 300], np.zeros(2, "u1")], {}, ValueError, "does not fit uint8"),
        ([-1, np.zeros(1, "u8")], {}, ValueError, "does not fit uint64"),
        ([2**64, np.zeros(1, "u8")], {}, ValueError, "does not fit uint64"),
        ([1e300, np.zeros(1, "f4")], {}, ValueError, "does not fit float32"),
        ([1], {"op": "SUM"}, ValueError, "give one of sum, prod"),
        ([PAIR, np.zeros(2, "i8")], {}, TypeError, "float64, but out of int64"),
        ([np.zeros(2, "M8[s]"), np.zeros(2, "M8[D]")], {}, TypeError, r"out of datetime64\[D\]"),
        ([np.zeros(2, "U1")], {}, TypeError, "does not take elements of U1"),
        ([np.zeros(2, complex)], {"op": "prod"}, TypeError, "complex128"),
        ([np.zeros(2, bool)], {"op": "avg"}, TypeError, "bool"),
        ([PAIR], {"op": "mean"}, ValueError, "give one of sum, prod"),
        ([PAIR, np.zeros(3)], {}, ValueError, "3"),
        ([PAIR], {"timeout": -1}, ValueError, "timeout is -1"),
        ([PAIR], {"timeout": float("nan")}, ValueError, "timeout is nan"),
        ([PAIR], {"timeout": "1"}, TypeError, "seconds or a timedelta"),
    ],
)
@pytest.mark.parametrize("blocking", [True, False])
def test_a_refused_call_leaves_the_group_usable(
    alone: Any, arguments: Any, keywords: Any, error: Any, text: str, blocking: bool
) -> None:
    with pytest.raises(error, match=text) as raised:
        alone.all_reduce(*arguments, **keywords, blocking=blocking)
    assert isinstance(raised.value, plait.Error)
    assert raised.value.kind == "invalid_argument"
    alone.barrier(timeout=float("inf"), blocking=blocking)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"counts": [-2]}, ValueError, "0 or more"),
        ({"counts": [2.0]}, TypeError, "an integer"),
        ({"counts": 2}, TypeError, "for each rank"),
        ({"counts": [1, 1]}, ValueError, "2 counts for 1 ranks"),
        ({"counts": [2], "offsets": [2**70]}, ValueError, "has only 2"),
        ({"offsets": [0]}, ValueError, "needs counts"),
    ],
)
def test_bad_blocks_are_refused(alone: Any, keywords: Any, error: Any, text: str) -> None:
    with pytest.raises(error, match=text):
        alone.all_gather(PAIR, np.zeros(2), **keywords)


def test_all_gather_of_an_array_says_that_it_needs_room(alone: Any) -> None:
    with pytest.raises(TypeError, match=r"all_gather needs out.*all_gather_object"):
        alone.all_gather(PAIR)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"time_out": 1}, TypeError, 'no option "time_out"'),
        ({"name": 1}, TypeError, "give a str"),
        ({"transport": "pigeon"}, ValueError, "pigeon"),
        ({"algorithm": "pigeon"}, ValueError, "pigeon"),
        ({"deterministic": "pigeon"}, ValueError, "pigeon"),
        ({"retry": "pigeon"}, ValueError, "pigeon"),
        ({"buffer_mib": -1}, ValueError, "buffer_mib is -1"),
    ],
)
def test_bad_options_are_refused(options: Any, error: Any, text: str) -> None:
    with pytest.raises(error, match=text):
        plait.Communicator.from_token(plait.create_root_token(), 0, 1, **options)


def test_a_negated_view_of_torch_is_refused(alone: Any) -> None:
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="resolve_neg"):
        alone.all_reduce(torch.tensor([1 + 2j]).conj().imag)


def test_an_error_survives_pickling() -> None:
    copy = pickle.loads(pickle.dumps(plait.Error("timeout", "rank 1 is late")))
    assert (copy.kind, str(copy)) == ("timeout", "rank 1 is late")


@pytest.mark.parametrize(("shape", "dtype"), [(5, float), ((), "i2"), ((2, 0), "?"), ([3], "2f4")])
def test_empty_is_like_that_of_numpy(shape: Any, dtype: Any) -> None:
    ours, model = plait.empty(shape, dtype), np.empty(shape, dtype)
    assert (ours.shape, ours.dtype, ours.flags.carray) == (model.shape, model.dtype, True)


def test_empty_refuses_objects_and_negative_shapes() -> None:
    with pytest.raises(TypeError, match="references"):
        plait.empty(3, object)
    with pytest.raises(ValueError, match="negative"):
        plait.empty((-1, -1))
