"""Arrays that are not in C order, uneven gather and scatter, scans, and matching by any tag."""

import functools
import itertools
from typing import Any

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal
from numpy_ranks import data, on_ranks
from test_numpy_collectives import ARITHMETIC, BITWISE, FLOATS, INTEGERS


def laid_out(values: Any, layout: int) -> Any:
    """An equal array: in C order, in Fortran's, with gaps, or backwards."""
    values = np.asarray(values)
    if layout % 4 < 2:
        return values.copy("CF"[layout % 4])
    steps = slice(None, None, 2 if layout % 4 == 2 else -1)
    room = np.zeros([2 * extent for extent in values.shape], values.dtype)
    array = room[(steps,) * values.ndim][tuple(map(slice, values.shape))]
    array[...] = values
    return array


def test_any_view_is_read_and_written_by_its_indices() -> None:
    random = np.random.default_rng(1)
    shapes = [random.integers(1, 7, random.integers(1, 5)) for _ in range(200)]
    shapes += [(70, 3, 45), (1100, 1300), (2, 700_000)]
    dtypes = itertools.cycle(["i8", "u1", "f2", "c16", "S3", "i4", "f8"])

    def view_in(shape: Any, dtype: str) -> Any:
        order, steps = random.permutation(len(shape)), random.choice([1, 1, -1, 2], len(shape))
        room = np.zeros(np.take(shape, order) * abs(steps), dtype)
        return room, room[tuple(slice(None, None, step) for step in steps)].transpose(
            order.argsort()
        )

    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as alone:
        for shape, dtype in zip(shapes, dtypes, strict=False):
            (_, array), (room, out) = view_in(shape, dtype), view_in(shape, dtype)
            array[...] = random.integers(1, 256, shape)
            alone.all_gather(array, out)
            assert (out == array).all(), (array.strides, out.strides)
            assert np.count_nonzero(room) == out.size


@on_ranks(3)
def test_ranks_may_differ_in_layout(world: Any) -> None:
    me = world.rank
    inputs = np.stack([data(rank, 24).reshape(3, 2, 4) for rank in range(3)])
    for shift, blocking in itertools.product(range(4), (True, False)):

        def check(name: str, array: Any, expected: Any, has_out: bool = True, **how: Any) -> None:
            arrays = [laid_out(array, me + shift)]  # noqa: B023
            if has_out:
                arrays.append(laid_out(np.full_like(expected, -1), 2 * me + shift + 1))  # noqa: B023
            event = getattr(world, name)(*arrays, **how, blocking=blocking)  # noqa: B023
            assert event is None or event.wait() is None
            assert_array_equal(arrays[-1], expected, name)
            assert not has_out or (arrays[0] == array).all()

        own, total = inputs[me], inputs.sum(0)
        for has_out in (True, False):
            check("all_reduce", own, total, has_out)
            check("all_reduce", own > 3, (inputs > 3).any(0), has_out)
            check("scan", own, inputs.cumsum(0)[me], has_out)
            check("all_to_all", own, inputs[:, me], has_out)
        check("reduce", own, total if me == 1 else own, False, root=1)
        check("broadcast", own, inputs[2], False, root=2)
        check("reduce_scatter", own, total[me])
        check("all_gather", own, inputs)
        check("gather", own, inputs if me == 0 else -np.ones_like(inputs))
        check("scatter", inputs, own, root=1)
        with_gaps = np.pad(inputs[:, 0, 0], ((0, 0), (0, 1)), constant_values=-1)
        check("all_gather", own[0, 0], with_gaps, counts=[4] * 3, offsets=[0, 5, 10])

    # Each of these must see what the one before has written.
    chained = laid_out(inputs[me], me + 1)
    for _ in range(3):
        world.all_reduce(chained, blocking=False)
    world.all_reduce(chained)
    assert_array_equal(chained, 27 * inputs.sum(0))
    columns = np.zeros((3, 4), np.int64, order="F")
    columns[me] = inputs[me, 0, 0]
    world.all_gather(columns[me], columns)
    assert_array_equal(columns, inputs[:, 0, 0])
    world.all_reduce(np.broadcast_to(me, (3, 4)), columns)
    assert (columns == 3).all()


@on_ranks(2)
def test_a_column_is_sent_into_a_column(world: Any) -> None:
    other = 1 - world.rank
    for blocking in (True, False):
        grid = np.full((5, 4), world.rank + 1j)
        sent = world.send(grid[:3, 0], other, blocking=False)
        received = world.receive(grid[:, 3], other, blocking=blocking)
        assert (received if blocking else received.wait()).count == 3
        sent.wait()
        expected = np.full((5, 4), world.rank + 1j)
        expected[:3, 3] = other + 1j
        assert_array_equal(grid, expected)


@on_ranks(3)
def test_only_the_root_needs_the_counts_of_uneven_blocks(world: Any) -> None:
    me, counts, offsets = world.rank, [2, 0, 70_000], [70_001, 5, 0]
    for root, dtype in enumerate([np.int16, complex, "S3"]):
        blocks = [data(rank, counts[rank], dtype) for rank in range(3)]
        whole = np.concatenate([blocks[2], np.zeros(1, dtype), blocks[0]])
        how = {"root": root, "counts": counts, "offsets": offsets} if me == root else {}
        how = how or {"root": root, "counts": ()}
        out = np.zeros_like(whole) if me == root else None
        world.gather(blocks[me], out, **how)
        assert me != root or (out == whole).all()
        own = np.zeros(counts[me], dtype)
        world.scatter(out, own, **how, blocking=False).wait()
        assert (own == blocks[me]).all()

    packed = np.full(6, me)
    world.gather(packed[1:3] if me == 1 else packed[: me + 1], packed, root=1, counts=[1, 2, 3])
    assert me != 1 or packed.tolist() == [0, 1, 1, 2, 2, 2]
    assert world.recent_calls()["calls"][-1].items() >= {("collective", "gather_v"), ("root", 1)}


@on_ranks(3)
def test_scans_match_numpy(world: Any) -> None:
    me = world.rank
    cases: list[tuple[Any, Any]] = [(dtype, ARITHMETIC | BITWISE) for dtype in [*INTEGERS, bool]]
    cases += [(dtype, ARITHMETIC) for dtype in FLOATS] + [(complex, {"sum": np.add})]
    for (dtype, ops), count in zip(cases, itertools.cycle([2, 37, 1]), strict=False):
        inputs = [data(rank, count, dtype) for rank in range(3)]
        inputs[1] = inputs[1] if dtype is bool else -inputs[1]
        least, greatest = (-np.inf, np.inf) if dtype is not bool else (False, True)
        if dtype in INTEGERS:
            least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
        for op, reference in ops.items():
            neutral = {"prod": 1, "min": greatest, "max": least}.get(op, 0)
            first = ~np.zeros(count, dtype) if op == "bit_and" else np.full(count, neutral, dtype)
            expected = [first, *itertools.accumulate(inputs, reference)]
            array, out = inputs[me].copy(), np.zeros(count, dtype)
            world.exclusive_scan(array, out, op=op)
            world.scan(array, op=op)
            assert (array == expected[me + 1]).all(), (dtype, op)
            assert dtype is not bool or out.view(np.uint8).max() <= 1
            assert (out == expected[me]).all(), (dtype, op)

    means = np.array([127, -7, 5], np.int8) - np.int8(me == 1)
    world.scan(means, op="avg")
    assert means.tolist() == [[127, -7, 5], [126, -7, 4], [126, -7, 4]][me]
    halves = np.array([2048, 1, 1][me], np.float16)  # 2049 would round down.
    world.scan(halves)
    assert halves == [2048, 2048, 2050][me]
    world.scan(np.zeros(0))

    # Several rounds, of values whose sums depend on their order.
    floats = [np.random.default_rng(rank).random(700_001, np.float32) for rank in range(3)]
    with plait.Communicator.from_environment(name="far", transport="tcp", topology="3x1") as far:
        far.scan(floats[me], out := np.zeros_like(floats[me]), blocking=False).wait()
    assert_array_equal(out, functools.reduce(np.add, floats[: me + 1]))


@on_ranks(2)
def test_ranks_that_differ_in_a_composed_call_are_told_how(world: Any) -> None:
    me, one = world.rank, np.zeros(1)
    mistakes = [
        (r"scan #1 \(fp64, sum\).*\(fp64, max\)", "scan", [one], {"op": ["sum", "max"][me]}),
        ("counts differ", "scan", [np.zeros(131_072 * (me + 1))], {}),
        ("called scan.*called exclusive_scan", ["scan", "exclusive_scan"][me], [one], {}),
        (r"gather_v #1 \(0 fp64.*\(1 fp64", "gather", [one, np.zeros(1)], {"counts": [1, 0]}),
        ("root 0.*root 1", "gather", [one, np.zeros(2)], {"counts": [1, 1], "root": me}),
        (r"all_reduce \(sum\), but rank 1 called scan", ["all_reduce", "scan"][me], [1], {}),
        ("all ranks must give arrays, or all", "all_reduce", [[1.0, one][me]], {}),
        (r"broadcast_object \(root 0\).*root 1", "broadcast_object", [1], {"root": me}),
    ]
    for text, name, arguments, keywords in mistakes:
        with world.split(0) as group, pytest.raises(plait.Error, match=text) as raised:
            getattr(group, name)(*arguments, **keywords)
            group.barrier()
        assert raised.value.kind == "mismatch"


@on_ranks(2)
def test_a_rank_that_has_no_counts_is_told_what_to_give(world: Any) -> None:
    with world.split(0) as group, pytest.raises(plait.Error, match=r"gives counts=\(\)") as raised:
        group.gather(np.zeros(1), np.zeros(2), counts=group.gather(1))
        group.barrier()
    assert "must give arrays" not in str(raised.value)


@on_ranks(3)
def test_a_receive_of_any_tag_tells_source_tag_and_count(world: Any) -> None:
    sent = [(8, 3), (1, 50_000), (5, 0), (1, 2)]
    if world.rank > 0:
        arrays = [data(world.rank, count, complex) for _, count in sent]
        events = [
            world.send(array, 0, tag=tag, blocking=False)
            for array, (tag, _) in zip(arrays, sent, strict=True)
        ]
        assert [event.wait() for event in events] == [None] * 4
    else:
        arrived: dict[int, list[Any]] = {1: [], 2: []}
        for _ in range(8):
            found = world.probe(tag=None)
            out = np.zeros(found.count, complex)
            received = world.receive(out, tag=None)
            assert repr(received) == repr(found)
            assert_array_equal(out, data(received.source, received.count, complex))
            arrived[received.source].append((received.tag, received.count))
        assert arrived == {1: sent, 2: sent}
        assert world.try_probe(tag=None) is None
    world.barrier()
