"""Dtypes that travel as other types."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

from .jobs import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@on_ranks(2)
def test_ranks_whose_dtypes_only_travel_alike_get_a_mismatch(job):
    pairs = {
        "uint8 holding bool.*uint8(?! holding)": (torch.bool, torch.uint8),
        "float8_e4m3fn.*float8_e5m2": (torch.float8_e4m3fn, torch.float8_e5m2),
        "fp32 holding complex64.*fp32": (torch.complex64, torch.float32),
    }

    def broadcast(group, data):
        # `dist.broadcast` itself turns 8-bit floats into bytes.
        dist.broadcast(data, 0, group) if data.itemsize > 1 else group.broadcast(data, 0).wait()

    def exchange(group, data):
        if job.rank == 0:
            dist.send(data, 1, group)
        dist.recv(data, 1 - job.rank, group)

    calls = [
        broadcast,
        lambda group, data: dist.all_gather([torch.empty_like(data) for _ in "ab"], data, group),
        lambda group, data: dist.all_to_all_single(torch.empty_like(data), data, group=group),
        exchange,
    ]
    for words, dtypes in pairs.items():
        for call in calls:
            group = dist.new_group()
            with pytest.raises(RuntimeError, match=f"mismatch.*{words}"):
                call(group, torch.zeros(16, dtype=torch.uint8).view(dtypes[job.rank]).clone())
                group.barrier().wait()


@on_ranks(2)
def test_pairs_of_floats_that_may_be_complex_meet_both_kinds(job):
    def sum_of(data):
        dist.all_reduce(data)
        return data.flatten().tolist()

    with torch.inference_mode(job.rank == 0):
        assert sum_of(torch.full((3,), 1 + 2j)) == [2 + 4j] * 3
    assert sum_of(torch.ones((3, 2) if job.rank == 0 else 6)) == [2] * 6
    gathered = torch.zeros(2, 1, 2).view(4)
    dist.all_gather_into_tensor(gathered, torch.view_as_real(torch.tensor(job.rank + 5j)))
    assert gathered.tolist() == [0, 5, 1, 5]


@on_ranks(2)
def test_floats_and_complex_numbers_may_be_coalesced_wherever_they_lie(job):
    whole = torch.ones(2, dtype=torch.complex64)
    real, pair = whole[job.rank : job.rank + 1], whole[1 - job.rank : 2 - job.rank]
    real = torch.from_numpy(real.numpy().view("float32")[:1])
    dist.all_reduce_coalesced([real, pair])
    assert (real.item(), pair.item()) == (2, 2)


@on_ranks(2)
def test_a_view_that_is_negated_lazily_gets_its_result(job):
    def negated(value):
        return torch.tensor([-value * 1j]).conj().imag

    dist.all_reduce(total := negated(job.rank + 1))
    dist.broadcast(last := negated(job.rank + 1), 1)
    dist.all_gather(each := [negated(0), negated(0)], negated(job.rank + 1))
    assert total.is_neg() and [x.item() for x in (total, last, *each)] == [3, 2, 1, 2]

    on_gloo = [torch.zeros(1), torch.zeros(1)]
    dist.all_gather(on_gloo, negated(job.rank + 1), dist.new_group(backend="gloo"))
    assert [x.item() for x in on_gloo] == [1, 2]


@on_ranks(2)
def test_any_byte_but_zero_is_reduced_as_true(job):
    own = torch.tensor([[0, 0, 255, 2, 255], [0, 7, 0, 128, 1]][job.rank], dtype=torch.uint8)
    either, both, one = [0, 1, 1, 1, 1], [0, 0, 0, 1, 1], [0, 1, 1, 0, 0]
    ops = [(op, either) for op in (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.BOR)]
    ops += [(op, both) for op in (ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.BAND)]
    for op, expected in [*ops, (ReduceOp.BXOR, one)]:
        dist.all_reduce((data := own.clone()).view(torch.bool), op)
        assert data.tolist() == expected
        dist.reduce_scatter_tensor(data.view(torch.bool), own.repeat(2).view(torch.bool), op)
        assert data.tolist() == expected
