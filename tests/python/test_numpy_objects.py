"""Numbers, lists and any other objects in place of arrays."""

import math
import operator
import threading
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal, assert_equal
from numpy_ranks import data, launch, on_ranks


@on_ranks(3)
def test_numbers_are_reduced_as_python_would(world: Any) -> None:
    me = world.rank
    cases: list[tuple[list[Any], str, Any]] = [
        ([1, 2, 3], "sum", 6),
        ([1, 0.5, True], "sum", 2.5),
        ([2**63, 2**63, -1], "sum", 2**64 - 1),
        ([2**100] * 3, "prod", 2**300),
        ([1, 2, 2], "avg", 5 / 3),
        ([1, 2j, 3.0], "prod", 6j),
        ([3, 7.5, -2], "min", -2.0),
        ([1.0, math.nan, 2.0], "max", math.nan),
        ([True, False, True], "sum", 2),
        ([True, False, True], "min", False),
        ([6, 3, -1], "bit_and", 2),
        ([np.float32(0.5)] * 3, "sum", np.float32(1.5)),
        ([np.float16(60_000)] * 3, "sum", 180_000.0),
        ([np.int8(40)] * 3, "sum", np.int8(120)),
        ([np.int8(100)] * 3, "sum", 300),
        ([np.float64(1), np.uint8(2), 3], "sum", 6.0),
        ([np.True_] * 3, "bit_xor", np.True_),
        ([[1, 0.5], [2, 1], [3, 1]], "sum", [6, 2.5]),
        ([(1,), (2,), (3,)], "max", (3,)),
        ([[], [], []], "sum", []),
    ]
    for values, op, expected in cases:
        assert repr(world.all_reduce(values[me], op=op)) == repr(expected)
        on_root = world.reduce(values[me], op=op, root=1, blocking=False).wait()
        assert repr(on_root) == repr(expected if me == 1 else None)

    assert world.scan(me + 1) == [1, 3, 6][me]
    assert repr(world.exclusive_scan(me + 1)) == repr([0, 1, 3][me])
    assert world.exclusive_scan(-me, op="min") == [math.inf, 0, -1][me]
    mixed = [1, np.float32(2), 3j]
    assert repr(world.all_gather(mixed[me])) == repr(mixed)
    assert world.gather([me, 5], root=2) == ([[0, 5], [1, 5], [2, 5]] if me == 2 else None)
    assert repr(world.broadcast(mixed[me] if me else None, root=1)) == repr(mixed[1])

    for value, op, text in [
        (1 << 200 * me, "sum", "rank 1 has an integer"),
        ([1, 1.0, 1][me], "bit_or", "float"),
    ]:
        with pytest.raises(plait.Error, match=text):
            world.all_reduce(value, op=op)

    world.all_reduce([2**63 + 1, me], hashes := np.zeros(2, np.uint64), op="max")
    assert hashes.tolist() == [2**63 + 1, 2]
    out = np.zeros(3, np.float32)
    world.all_reduce([me, 1, 0.5], out)
    assert out.tolist() == [3, 3, 1.5]
    world.gather(10 * me, out if me == 0 else None)
    world.scatter([7, 8, 9] if me == 1 else None, out[:1], root=1)
    assert out.tolist() == [[7, 10, 20], [8, 3, 1.5], [9, 3, 1.5]][me]
    world.send([me, 0.5], (me + 1) % 3)
    world.receive(pair := np.zeros(2))
    assert pair.tolist() == [(me - 1) % 3, 0.5]


def made(source: int, destination: int = 0) -> Any:
    """It has 0 to 2 large arrays, of odd sizes."""
    large = [data(source, 300_001 + n, np.int8) for n in range((source + destination) % 3)]
    return {"from": source, "to": destination, "large": large, "small": np.eye(3)[:, ::2].T}


@on_ranks(3)
def test_objects_reach_their_ranks(world: Any) -> None:
    me, ranks = world.rank, range(3)
    for root in ranks:
        assert_equal(world.broadcast_object(made(me), root=root), made(root))
        gathered = world.gather_object(made(me), root=root)
        assert_equal(gathered, [made(rank) for rank in ranks] if me == root else None)
        values = (made(root, rank) for rank in ranks) if me == root else None
        assert_equal(world.scatter_object(values, root=root), made(root, me))
    assert_equal(world.all_gather_object(made(me)), [made(rank) for rank in ranks])
    arrived = world.all_to_all_object([made(me, rank) for rank in ranks])
    assert_equal(arrived, [made(rank, me) for rank in ranks])
    assert all(array.flags.carray for one in arrived for array in one["large"])
    assert world.gather_object(None) == ([None] * 3 if me == 0 else None)
    assert world.all_reduce_object("abc"[me]) == "abc"
    assert world.reduce_object({me}, op=operator.or_, root=1) == ({0, 1, 2} if me == 1 else None)

    left, right = (me - 1) % 3, (me + 1) % 3
    pending = [world.receive_object(tag=None, status=True, blocking=False) for _ in range(3)]
    world.send_object(made(2), right, tag=7)
    changed = made(1)
    sent = world.send_object(changed, right, tag=3, blocking=False)
    changed["large"][0][:] = 0
    world.send_object(None, right)
    for event, expected, tag in zip(pending, [made(2), made(1), None], [7, 3, 0], strict=True):
        value, status = event.wait()
        assert_equal((value, status.source, status.tag), (expected, left, tag))
        assert event.wait()[0] is value
    sent.wait()


@on_ranks(2)
def test_large_arrays_in_objects_are_not_copied(world: Any) -> None:
    me = world.rank
    value = {"weights": np.asfortranarray(data(0, 1 << 20).reshape(1024, -1))}
    calls = [
        lambda: world.broadcast_object(value),
        lambda: world.scatter_object([value, value]),
        lambda: world.receive_object(0) if me else world.send_object(value, 1) or value,
    ]
    for call in calls:
        tracemalloc.start()
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < (me + 0.25) * value["weights"].nbytes
        assert_array_equal(result["weights"], value["weights"])


class Unloadable:
    def __reduce__(self) -> Any:
        return int, ("no number",)


@on_ranks(3)
def test_an_object_that_cannot_travel_raises_on_all_ranks(world: Any) -> None:
    me = world.rank
    for bad, text in [
        (threading.Lock(), "rank 1 cannot pickle"),
        (Unloadable(), "unpickle the object of rank 1"),
    ]:
        value = bad if me == 1 else made(2)
        for name in ("broadcast", "gather", "all_gather", "scatter", "all_to_all", "reduce"):
            given = [value] * 3 if name in ("scatter", "all_to_all") else value
            how = {} if name.startswith("all") else {"root": int(name in ("broadcast", "scatter"))}
            with pytest.raises(plait.Error, match=text):
                getattr(world, f"{name}_object")(given, **how)
        if me == 1 and isinstance(bad, Unloadable):
            world.send_object(bad, 0)
        elif me < 2:
            with pytest.raises(plait.Error, match=text) as raised:
                world.send_object(bad, 0) if me else world.receive_object(1)
            assert me == 0 or isinstance(raised.value.__cause__, TypeError)
    with pytest.raises(plait.Error, match="too few objects for 3 ranks"):
        world.scatter_object([1, 2] if me == 0 else None)
    with pytest.raises(plait.Error, match="rank 0 cannot reduce"):
        world.reduce_object([1, "a", 2][me])
    assert world.all_gather_object(me) == [0, 1, 2]


@on_ranks(2)
def test_objects_and_arrays_never_match_each_other(world: Any) -> None:
    as_a_pickle = np.frombuffer(b"K\x07." + bytes(8), np.uint8)
    sends = [lambda group: group.send(as_a_pickle, 1), lambda group: group.send_object(7, 1)]
    receives = [lambda group: group.receive_object(0), lambda group: group.receive(bytearray(99))]
    for call in [sends, receives][world.rank]:
        with world.split(0) as group, pytest.raises(plait.Error, match="holding Python objects"):
            call(group)
            group.barrier()


def test_the_ported_programs_of_mpi4py_give_their_results() -> None:
    printed = launch(3, str(Path(__file__).parents[2] / "apps/examples/from_mpi4py.py"))
    values = [float(pair.split(":")[1]) for pair in printed.strip("{}\n").split(",")]
    assert values == [round(math.pi, 6), sum(range(40)), 8, sum(map(math.factorial, range(10)))]
