"""When results are in their tensors, and what a program may do with those meanwhile."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import allow_inflight_collective_as_graph_input_ctx

from .jobs import on_ranks
from .samples import assert_same, sample, total

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@on_ranks(2)
def test_a_barrier_ends_after_earlier_results_are_in_place(job):
    own, expected = sample(job.rank, 300_000), sample(1, 300_000)
    for _ in range(40):
        parts = [torch.zeros(300_000) for _ in range(2)]
        dist.all_gather(parts, own, async_op=True)
        dist.barrier()
        assert parts[1][-1] == expected[-1]


@on_ranks(2)
def test_an_input_may_be_released_while_its_call_is_pending(job):
    own, whole = sample(job.rank, 10_000_000), torch.empty(20_000_000)
    if job.rank == 1:
        job.meet("released")
    work = dist.all_gather_into_tensor(whole, own, async_op=True)
    own.data = torch.empty(0)
    if job.rank == 0:
        job.meet("released")
    work.wait()
    assert_same(whole[:10_000_000], sample(0, 10_000_000))


@on_ranks(3)
def test_a_tensor_that_is_coalesced_twice_is_reduced_once(job):
    tied, other = sample(job.rank, 6), sample(job.rank, 3)
    dist.all_reduce_coalesced([tied, other, tied, tied[2:4]])
    assert_same(tied, total(range(3), 6))
    assert_same(other, total(range(3), 3))


@on_ranks(2)
def test_a_wait_takes_its_work_out_of_torchs_registry(job):
    registered = torch._C._distributed_c10d._get_work_registry_size
    data = torch.ones(4)
    with allow_inflight_collective_as_graph_input_ctx():
        for start in (
            lambda: dist.all_reduce(data, async_op=True),
            lambda: (dist.irecv if job.rank else dist.isend)(data, 1 - job.rank),
        ):
            work = start()
            assert registered() == 1
            work.wait()
            assert registered() == 0
        dist.all_reduce(data)
        assert registered() == 0
