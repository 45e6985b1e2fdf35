"""The values that collectives, sends and receives deliver."""

import functools
import mmap
import tempfile
from typing import Any

import numpy as np
import plait
from numpy.testing import assert_array_equal
from numpy_ranks import data, on_ranks

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.float16, np.float32, np.float64]
OPAQUE = ["U3", "S5", "datetime64[s]", "i2,f8", np.longdouble]
BITWISE = {"bit_and": np.bitwise_and, "bit_or": np.bitwise_or, "bit_xor": np.bitwise_xor}
ARITHMETIC = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


@on_ranks(3)
def test_reductions_match_numpy(world: plait.Communicator) -> None:
    cases: list[tuple[Any, Any]] = [(dtype, ARITHMETIC | BITWISE) for dtype in [*INTEGERS, bool]]
    cases += [(dtype, ARITHMETIC) for dtype in FLOATS]
    cases += [(dtype, {"sum": np.add}) for dtype in (np.complex64, np.complex128)]
    for dtype, ops in cases:
        # Negative values tell signed types from unsigned ones.
        inputs = [data(rank, 33, dtype) for rank in range(3)]
        inputs[1] = inputs[1] if dtype is bool else -inputs[1]
        for op, reference in ops.items():
            array = inputs[world.rank].copy()
            world.all_reduce(array, op=op)
            expected = functools.reduce(reference, inputs)
            assert (array == expected).all(), (dtype, op)
            assert dtype is not bool or array.view(np.uint8).max() <= 1

    total = sum(data(rank, 12, complex) for rank in range(3))
    array, out = data(world.rank, 12, complex), np.zeros((3, 4), complex)
    world.all_reduce(3 * array, out, op="avg")
    assert_array_equal(out.ravel(), total)
    world.reduce_scatter(array, out[0])
    assert_array_equal(out[0], np.reshape(total, (3, 4))[world.rank])
    counts, offsets = [2, 0, 5], [9, 0, 1]
    part = np.zeros(counts[world.rank], complex)
    world.reduce_scatter(array, part, counts=counts, offsets=offsets)
    assert_array_equal(part, np.asarray(total)[offsets[world.rank] :][: part.size])
    world.reduce(array, root=2)
    assert_array_equal(array, total if world.rank == 2 else data(world.rank, 12, complex))


@on_ranks(3)
def test_copies_take_any_plain_dtype(world: plait.Communicator) -> None:
    me = world.rank
    dtype: Any
    for dtype in [np.int16, bool, np.complex64, *OPAQUE]:
        inputs = np.stack([data(rank, 12, dtype).reshape(3, 4) for rank in range(3)])
        array = inputs[me].copy()
        world.broadcast(array, root=1)
        assert (array == inputs[1]).all()

        out = np.zeros_like(inputs)
        world.all_gather(inputs[me], out)
        assert (out == inputs).all()

        out = np.zeros_like(inputs)
        world.gather(inputs[me], out if me == 2 else None, root=2)
        assert me != 2 or (out == inputs).all()

        world.scatter(inputs if me == 1 else None, array, root=1)
        assert (array == inputs[me]).all()

        world.all_to_all(array)
        assert (array == inputs[:, me]).all()

        flat = np.zeros(6, dtype)
        world.all_gather(inputs[me, 0, : me + 1], flat, counts=np.arange(1, 4))
        assert (flat == np.concatenate([inputs[r, 0, : r + 1] for r in range(3)])).all()

        # Rank s sends rank r the first (s + 2r) % 4 elements of its row r.
        counts = np.add.outer(np.arange(3), 2 * np.arange(3)) % 4
        out, expected = np.zeros((2, 3, 5), dtype)
        world.all_to_all(
            inputs[me],
            out,
            counts=counts[me],
            offsets=range(0, 12, 4),
            out_counts=counts[:, me],
            out_offsets=(0, 5, 10),
        )
        for sender, count in enumerate(counts[:, me]):
            expected[sender, :count] = inputs[sender, me, :count]
        assert (out == expected).all()


@on_ranks(3)
def test_arrays_may_be_shared_read_only_empty_or_scalar(world: plait.Communicator) -> None:
    count = 300_000
    shared = plait.empty((3, count // 3), np.float32)
    shared.flat[:] = data(world.rank, count)
    world.all_reduce(shared)
    assert_array_equal(shared.ravel(), sum(data(rank, count) for rank in range(3)))

    # A write to these pages would end the process.
    with tempfile.TemporaryFile() as file:
        data(world.rank, count).tofile(file)
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    frozen = np.frombuffer(pages, np.int64)
    with plait.Communicator.from_environment(name="far", transport="tcp", topology="3x1") as far:
        for group in (world, far):
            out = np.zeros(count, np.int64)
            group.broadcast(frozen if group.rank == 0 else out)
            assert group.rank == 0 or (out == data(0, count)).all()
            group.reduce(frozen, out, root=1)
            assert group.rank != 1 or (out == shared.ravel()).all()

    scalar = np.array(0.0)
    world.all_reduce(np.float64(world.rank + 1), scalar)
    assert scalar == 6
    world.all_reduce(np.zeros((4, 0))[::2])
    unaligned = np.zeros(41, np.uint8)[1:].view(np.int64)
    world.all_reduce(data(world.rank, 5), unaligned)
    assert_array_equal(unaligned, sum(data(rank, 5) for rank in range(3)))
    text = bytearray(3)
    world.all_gather(b"abc"[world.rank :][:1], text)
    assert text == b"abc"


@on_ranks(3)
def test_receives_match_by_source_and_tag(world: plait.Communicator) -> None:
    left, right = (world.rank - 1) % 3, (world.rank + 1) % 3
    # Too large to wait at the receiver, so blocking sends would deadlock.
    large, small = np.zeros(100_000, np.int64), np.zeros(9, complex)
    sends = [
        world.send(data(world.rank, large.size), right, tag=1, blocking=False),
        world.send(data(world.rank, 4, complex), right, tag=2, blocking=False),
    ]
    received = world.receive(small, tag=2)
    assert (received.source, received.count) == (left, 4)
    assert_array_equal(small, [*data(left, 4, complex), 0, 0, 0, 0, 0])
    event = world.receive(large, left, tag=1, blocking=False)
    assert (event.wait().source, event.wait().count) == (left, large.size)
    assert_array_equal(large, data(left, large.size))
    assert [send.wait() for send in sends] == [None, None]


@on_ranks(2)
def test_bfloat16_is_summed_and_float8_is_copied(world: plait.Communicator) -> None:
    import ml_dtypes  # Here, since it takes each rank a second.

    array = data(world.rank, 33, ml_dtypes.bfloat16)
    world.all_reduce(array)
    assert_array_equal(array.astype(int), data(0, 33) + data(1, 33))
    out = np.zeros((2, 5), ml_dtypes.float8_e4m3fn)
    world.all_gather(data(world.rank, 5, out.dtype), out)
    assert_array_equal(out.astype(int), [data(0, 5), data(1, 5)])
