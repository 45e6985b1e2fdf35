"""A collective sees what the group's earlier ones have written, whichever go through a copy."""

import itertools

import pytest
import torch
import torch.distributed as dist

from .jobs import on_ranks
from .samples import assert_same, sample, total

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def channels_last(data):
    return data.contiguous(memory_format=torch.channels_last)


@on_ranks(2)
def test_a_blocking_all_reduce_sums_what_a_pending_one_gives(job):
    for index in range(20):
        data = channels_last(torch.ones(2, 3, 4, 5))
        if job.rank == 1:
            job.await_flag(f"queued{index}")
        dist.all_reduce(data, async_op=True)
        job.announce(f"queued{index}")
        dist.all_reduce(data)
        assert_same(data, torch.full((2, 3, 4, 5), 4.0))


def calls_on(square, rank):
    """Each reads and writes the 4 by 4 tensor, and takes `async_op`."""
    halves = list(square.chunk(2))
    tripled = dist._make_nccl_premul_sum(3.0)
    return [
        lambda **how: dist.all_reduce(square, **how),
        lambda **how: dist.all_reduce(square.t(), **how),
        lambda **how: dist.all_reduce(square, tripled, **how),
        lambda **how: dist.all_reduce_coalesced([square[:, 0], square[1], square[1]], **how),
        lambda **how: dist.broadcast(square[:, 1], 1, **how),
        lambda **how: dist.reduce(square[:, 2], 0, **how),
        lambda **how: dist.all_gather(halves, halves[1 - rank], **how),
        lambda **how: dist.all_gather_into_tensor(square, halves[1 - rank], **how),
        lambda **how: dist.reduce_scatter(halves[0], halves, **how),
        lambda **how: dist.scatter(halves[1], halves if rank == 0 else None, 0, **how),
        lambda **how: dist.all_to_all_single(square, square, **how),
    ]


@pytest.mark.parametrize("last_is_queued", [False, True])
@on_ranks(2)
def test_any_two_calls_in_flight_give_what_they_give_one_by_one(job, last_is_queued):
    square = torch.empty(4, 4)
    for index, (first, last) in enumerate(itertools.product(calls_on(square, job.rank), repeat=2)):
        square.copy_(sample(job.rank, 4, 4))
        first(async_op=False)
        last(async_op=False)
        expected = square.clone()

        square.copy_(sample(job.rank, 4, 4))
        is_late = job.rank == index % 2
        if is_late:
            job.await_flag(f"queued{index}")
        first(async_op=True)
        pending = last(async_op=True) if last_is_queued else None
        job.announce(f"queued{index}")  # So a queued call does not wait for the one before.
        pending.wait() if last_is_queued else last(async_op=False)
        assert_same(square, expected)


@on_ranks(2)
def test_a_large_queued_copy_is_whole(job):
    data = channels_last(sample(job.rank, 1, 3, 701, 1001))
    if job.rank == 1:
        job.await_flag("queued")
    works = [dist.all_reduce(data, dist._make_nccl_premul_sum(2.0), async_op=True) for _ in "ab"]
    job.announce("queued")
    works[1].wait()
    assert_same(data, 8 * total(job.ranks, 1, 3, 701, 1001))


@on_ranks(2)
def test_a_sparse_all_reduce_reads_its_values_in_its_turn(job):
    sparse = torch.sparse_coo_tensor([[2, 0, 2]], torch.ones(3), (3,), check_invariants=True)
    if job.rank == 1:
        job.await_flag("queued")
    dist.all_reduce(sparse._values(), async_op=True)
    job.announce("queued")
    dist.all_reduce(sparse)
    assert_same(sparse.to_dense(), torch.tensor([4.0, 0.0, 8.0]))
