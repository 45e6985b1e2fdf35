"""Dtypes that travel as other types, and the calls that go through a copy."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest

#: Two dtypes, and what a mismatch says of them.
PAIRS = [
    ("M8[s]", "M8[ms]", r"datetime64\[s\].*datetime64\[ms\]"),
    ("M8[s]", "m8[s]", r"datetime64\[s\].*timedelta64\[s\]"),
    ("M8[10s]", "M8[20s]", r"holding type \w{5}.*holding type \w{5}"),
    ("c8", "f4", r"fp32 holding complex64.*fp32"),
    ("?", "u1", r"uint8 holding bool.*uint8"),
    ("S4", "U1", r"S4.*U1"),
    ("S4", "S8", r"S4.*S8"),
    ("i4,f4", "f4,i4", r"holding type"),
    ([("x", "i4")], [("y", "i4")], r"holding type"),
    ([("x", "i4", 2)], [("x", "u4", 2)], r"holding type"),
]
CALLS = {
    "broadcast": lambda world, array, **how: world.broadcast(array, **how),
    "gather": lambda world, array, **how: world.gather(array, np.tile(array, 2), **how),
    "uneven": lambda world, array, **how: world.all_gather(
        array, np.tile(array, 2), counts=[array.size] * 2, **how
    ),
    "all_to_all": lambda world, array, **how: world.all_to_all(array, **how),
    "message": lambda world, array, **how: (
        world.receive(array, **how) if world.rank else world.send(array, 1, **how)
    ),
}


@pytest.fixture
def pair():
    token = plait.create_root_token()
    with ThreadPoolExecutor(2) as pool:
        ranks = list(pool.map(lambda rank: plait.Communicator.from_token(token, rank, 2), (0, 1)))
    with ranks[0], ranks[1]:
        yield ranks


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def assert_mismatch(events, words):
    with pytest.raises(plait.Error) as raised:
        for event in events:
            event.wait()
    assert raised.value.kind == "mismatch"
    assert re.search(words, str(raised.value)), raised.value


@pytest.mark.parametrize(
    ("call", "dtypes"),
    [("broadcast", dtypes) for dtypes in PAIRS] + [(call, PAIRS[0]) for call in list(CALLS)[1:]],
)
def test_ranks_whose_dtypes_only_travel_alike_get_a_mismatch(pair, call, dtypes):
    arrays = [np.zeros(32, np.uint8).view(dtype) for dtype in dtypes[:2]]
    events = [CALLS[call](*each, blocking=False) for each in zip(pair, arrays, strict=True)]
    assert_mismatch(events, dtypes[2])


def test_a_sum_of_complex_numbers_is_not_one_of_floats(pair):
    arrays = [OnlyDLPack(np.ones(2, np.complex64)), np.ones(4, np.float32)]
    events = [world.all_reduce(arrays[world.rank], blocking=False) for world in pair]
    assert_mismatch(events, r"4 fp32 holding complex64, sum.*4 fp32, sum")
    assert pair[0].recent_calls()["calls"][0]["holding"] == "complex64"


def test_one_dtype_matches_however_it_is_given(pair):
    padded = np.dtype("u1,f8", align=True)
    spelt_out = {"names": ["f0", "f1"], "formats": ["u1", "f8"], "offsets": [0, 8]}
    for source, target, wrap in [
        (np.ones(3, bool), np.zeros(3, bool), OnlyDLPack),
        (np.ones(3, complex), np.zeros(3, complex), OnlyDLPack),
        (np.ones(3, padded), np.zeros(3, spelt_out), np.asarray),
        (np.ones(3, padded), np.zeros(3, padded), lambda array: array.view(np.recarray)),
    ]:
        pair[0].broadcast(source, blocking=False)
        pair[1].broadcast(wrap(target))
        assert target.tolist() == source.tolist()


def test_any_byte_but_zero_is_reduced_as_true(pair):
    either, both, one = [0, 1, 1, 1, 1], [0, 0, 0, 1, 1], [0, 1, 1, 0, 0]
    for op, expected in {"sum": either, "prod": both, "bit_and": both, "bit_xor": one}.items():
        rows = np.array([[0, 0, 255, 2, 255], [0, 7, 0, 128, 1]], np.uint8)
        event = pair[0].all_reduce(rows[0].view(bool), op=op, blocking=False)
        pair[1].all_reduce(rows[1].view(bool), op=op)
        event.wait()
        assert rows.tolist() == [expected, expected]


def test_a_read_only_array_is_broadcast_as_the_call_before_leaves_it(pair):
    total, copy = np.ones(5), np.zeros(5)
    view = total.view()
    view.flags.writeable = False
    pair[0].all_reduce(total, blocking=False)
    with pytest.raises(ValueError, match="the root is 2"):  # By then its copy is queued.
        pair[0].reduce(np.ones(1 << 20, bool), root=2, blocking=False)
    pair[0].broadcast(view, blocking=False)
    pair[1].all_reduce(np.ones(5))
    pair[1].broadcast(copy)
    assert copy.tolist() == [2] * 5
