"""Each collective, blocking and not, against plain tensor arithmetic."""

import functools

import plait.torch
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from .jobs import on_ranks
from .samples import COMPLEX, FLOATS, INTEGERS, assert_same, sample, total

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def blocking(collective, *args, **kwargs):
    assert collective(*args, **kwargs) is None


def waited_for(collective, *args, **kwargs):
    pending = collective(*args, **kwargs, async_op=True)
    pending.wait()


each_way = pytest.mark.parametrize("call", [blocking, waited_for])

FOLDS = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)


def check_reductions(job, call, op, dtype, reference):
    """All five reducing calls. `reference` takes every rank's input."""
    inputs = [sample(rank, job.size, 37, dtype=dtype) for rank in job.ranks]
    own, expected = inputs[job.rank], reference(inputs)

    call(dist.all_reduce, data := own.clone(), op)
    torch.testing.assert_close(data, expected)
    call(dist.all_reduce_coalesced, pair := [own.clone(), own[1].clone()], op)
    torch.testing.assert_close(pair, [expected, expected[1]])
    call(dist.reduce, data := own.clone(), 1, op)
    torch.testing.assert_close(data, expected if job.rank == 1 else own)

    call(dist.reduce_scatter, part := torch.empty(37, dtype=dtype), list(data := own.clone()), op)
    torch.testing.assert_close(part, expected[job.rank])
    call(dist.reduce_scatter_tensor, part := torch.empty(37, dtype=dtype), data.view(-1), op)
    torch.testing.assert_close(part, expected[job.rank])
    assert_same(data, own)


@each_way
@on_ranks(3)
def test_every_op_reduces_every_dtype_that_it_fits(job, call):
    for op, fold in FOLDS.items():
        dtypes = (torch.bool, *INTEGERS, *(() if op in BITWISE else FLOATS))
        for dtype in dtypes + (COMPLEX if op == ReduceOp.SUM else ()):
            check_reductions(job, call, op, dtype, functools.partial(functools.reduce, fold))


@each_way
@on_ranks(3)
def test_avg_is_the_mean_and_rounds_integers_towards_zero(job, call):
    for dtype in FLOATS + COMPLEX:
        check_reductions(job, call, ReduceOp.AVG, dtype, lambda inputs: sum(inputs) / 3)
    for dtype in INTEGERS:
        check_reductions(
            job, call, ReduceOp.AVG, dtype, lambda inputs: sum(inputs).div(3, rounding_mode="trunc")
        )


@each_way
@on_ranks(3)
def test_premul_sum_scales_each_input_by_its_own_ranks_factor(job, call):
    def reference(inputs):
        return sum(data * (rank + 0.5) for rank, data in enumerate(inputs))

    for factor in (job.rank + 0.5, torch.tensor([job.rank + 0.5])):
        for dtype in FLOATS:
            check_reductions(job, call, dist._make_nccl_premul_sum(factor), dtype, reference)


@on_ranks(2)
def test_a_sum_of_bools_stays_a_valid_bool(job):
    dist.all_reduce(flags := torch.tensor([True, job.rank == 0, False]))
    assert flags.view(torch.uint8).tolist() == [1, 1, 0]


@each_way
@on_ranks(3)
def test_copying_collectives_carry_the_bits_of_any_dtype(job, call):
    unreduced = (torch.float8_e4m3fn, torch.float8_e5m2, torch.uint16, torch.uint64, torch.bits16)
    for dtype in INTEGERS + FLOATS + COMPLEX + unreduced:
        generator = torch.Generator().manual_seed(1)
        bits = torch.randint(256, (3, 3, 48), generator=generator, dtype=torch.uint8)
        own = bits[job.rank].view(dtype)

        def room(*shape, dtype=dtype):
            return torch.zeros(*shape, 48, dtype=torch.uint8).view(dtype)

        def check(result, expected):
            assert_same(result.view(torch.uint8), expected)

        call(dist.broadcast, out := bits[job.rank].clone().view(dtype), 2)
        check(out, bits[2])
        call(dist.all_gather, list(out := room(3, 3)), own)
        check(out, bits)
        call(dist.all_gather_into_tensor, out := room(9), own)
        check(out, bits.view(9, 48))
        out = room(3, 3)
        call(dist.gather, own, list(out) if job.rank == 1 else None, 1)
        check(out, bits * (job.rank == 1))
        call(dist.scatter, out := room(), list(own) if job.rank == 2 else None, 2)
        check(out, bits[2, job.rank])
        call(dist.all_to_all, list(out := room(3)), list(own))
        check(out, bits[:, job.rank])
        call(dist.all_to_all_single, out := room(3), own)
        check(out, bits[:, job.rank])


@pytest.mark.skipif(
    not hasattr(dist, "gather_single"), reason="this torch has no gather into one tensor"
)
@on_ranks(3)
def test_gather_fills_one_tensor(job):
    out = torch.zeros(15) if job.rank == 1 else None
    dist.gather_single(sample(job.rank, 5), out, 1)
    if job.rank == 1:
        assert_same(out, torch.cat([sample(rank, 5) for rank in job.ranks]))


@each_way
@on_ranks(3)
def test_parts_may_be_uneven_or_empty(job, call):
    def rows(source, target):
        return (2 * source + target) % 4

    sent = [sample(10 * job.rank + peer, rows(job.rank, peer), 5) for peer in job.ranks]
    expected = [sample(10 * peer + job.rank, rows(peer, job.rank), 5) for peer in job.ranks]
    call(dist.all_to_all, out := [torch.empty_like(part) for part in expected], sent)
    assert_same(out, expected)
    out = torch.empty_like(torch.cat(expected))
    call(dist.all_to_all_single, out, torch.cat(sent), [*map(len, expected)], [*map(len, sent)])
    assert_same(out, torch.cat(expected))

    parts = [sample(rank, 2 * rank) for rank in job.ranks]
    call(dist.all_gather, out := [torch.empty_like(part) for part in parts], parts[job.rank])
    assert_same(out, parts)
    out = torch.empty(2 * job.rank)
    call(dist.reduce_scatter, out, list(sample(job.rank, 6).split([0, 2, 4])))
    assert_same(out, total(job.ranks, 6).split([0, 2, 4])[job.rank])


@pytest.mark.parametrize("size", [1, 2, 4])
def test_tensors_may_be_scalar_empty_or_large(size):
    @on_ranks(size)
    def check(job):
        for shape in [(), (0,), (3, 0), (1,), (1_000_003,)]:
            dist.all_reduce(data := sample(job.rank, *shape))
            assert_same(data, total(job.ranks, *shape))
            out = [torch.empty(shape) for _ in job.ranks]
            dist.all_gather(out, sample(job.rank, *shape))
            assert_same(out, [sample(rank, *shape) for rank in job.ranks])

    check()


@on_ranks(3)
def test_coalesced_calls_take_tensors_of_different_sizes(job):
    sizes = (6, 3, 300)
    inputs = [sample(job.rank, size) for size in sizes]
    everyones = [[sample(rank, size) for size in sizes] for rank in job.ranks]
    sums = [total(job.ranks, size) for size in sizes]

    lists = [[torch.empty(size) for size in sizes] for _ in job.ranks]
    dist.all_gather_coalesced(lists, inputs)
    assert_same(lists, everyones)

    gathered = [torch.empty(3 * size) for size in sizes]
    with dist._coalescing_manager():
        for out, data in zip(gathered, inputs, strict=True):
            dist.all_gather_into_tensor(out, data)
    assert_same(gathered, [torch.cat(parts) for parts in zip(*everyones, strict=True)])

    scattered = [torch.empty(size // 3) for size in sizes]
    with dist._coalescing_manager(async_ops=True) as pending:
        for out, data in zip(scattered, inputs, strict=True):
            dist.reduce_scatter_tensor(out, data)
    pending.wait()
    assert_same(scattered, [whole.chunk(3)[job.rank] for whole in sums])

    with dist._coalescing_manager():
        for data in inputs:
            dist.all_reduce(data)
    assert_same(inputs, sums)


@on_ranks(3)
def test_functional_collectives_work(job):
    world = dist.group.WORLD
    own, whole = sample(job.rank, 6, 3), total(job.ranks, 6, 3)
    everyones = [sample(rank, 6, 3) for rank in job.ranks]

    def check(result, expected):
        assert_same(result + 0, expected)

    check(functional.all_reduce(own, "sum", world), whole)
    check(functional.broadcast(own, 1, world), everyones[1])
    check(functional.all_gather_tensor(own, 1, world), torch.cat(everyones, 1))
    check(functional.reduce_scatter_tensor(own, "sum", 0, world), whole.chunk(3)[job.rank])
    check(
        functional.all_to_all_single(own, None, None, world),
        torch.cat([data.chunk(3)[job.rank] for data in everyones]),
    )
    floats, integers = functional.all_reduce_coalesced([own, own.long()], "sum", world)
    check(floats, whole)
    check(integers, whole.long())


@on_ranks(3)
def test_objects_travel(job):
    def thing(rank):
        return {"rank": rank, "text": "x" * 100_000 * rank}

    everyones = [thing(rank) for rank in job.ranks]
    dist.all_gather_object(out := [None] * 3, thing(job.rank))
    assert out == everyones
    dist.broadcast_object_list(out := [thing(job.rank), job.rank], 2)
    assert out == [thing(2), 2]
    dist.gather_object(thing(job.rank), out := [None] * 3 if job.rank == 1 else None, 1)
    assert out == (everyones if job.rank == 1 else None)
    dist.scatter_object_list(out := [None], everyones if job.rank == 0 else None, 0)
    assert out == [thing(job.rank)]
    if job.rank == 2:
        dist.send_object_list(everyones, 0)
    if job.rank == 0:
        assert dist.recv_object_list(out := [None] * 3, 2) == 2
        assert out == everyones


@on_ranks(3)
def test_no_rank_leaves_a_barrier_before_the_last_has_come(job):
    if job.rank == 2:
        job.await_flag("asked")
        dist.barrier()
    else:
        pending = dist.barrier(async_op=True)
        if job.rank == 0:
            assert not pending.is_completed()
            job.announce("asked")
        pending.wait()


@each_way
@on_ranks(3)
def test_sparse_tensors_are_summed(job, call):
    def sparse(rank, dtype):
        """Rank 0 has no entries, and the others have some twice."""
        rows = sample(rank, 1, 4 * rank, dtype=torch.uint8).long()
        return torch.sparse_coo_tensor(rows, sample(rank, 4 * rank, 2, dtype=dtype), (7, 2))

    for dtype in (torch.float32, torch.float64, torch.int64):
        call(dist.all_reduce, data := sparse(job.rank, dtype))
        assert data.is_sparse and data.is_coalesced()
        assert_same(data.to_dense(), sum(sparse(rank, dtype).to_dense() for rank in job.ranks))
    call(dist.all_reduce, mean := sparse(job.rank, torch.float64), ReduceOp.AVG)
    torch.testing.assert_close(mean.to_dense(), data.to_dense().double() / 3)


@on_ranks(2)
def test_shared_tensors_are_zeroed_live_as_long_as_a_view_and_mix_with_private_ones(job):
    shared = plait.torch.empty(300, 1000)
    assert_same(shared, torch.zeros(300, 1000))
    assert_same(plait.torch.empty((2, 0), dtype=torch.int8), torch.zeros(2, 0, dtype=torch.int8))
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "memfd:" in line]
    assert any(int(first, 16) <= shared.data_ptr() < int(end, 16) for first, end in spans)

    view = shared[100:]
    del shared
    for data in (view, view if job.rank == 0 else torch.empty(200, 1000)):
        dist.all_reduce(data.copy_(sample(job.rank, 200, 1000)))
        assert_same(data, total(job.ranks, 200, 1000))
