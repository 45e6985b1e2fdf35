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

    # The group's own methods, since some of `dist`'s functions turn complex tensors into real ones.
    def exchange(group, data):
        if job.rank == 0:
            group.send([data], 1, 0).wait()
        group.recv([data], 1 - job.rank, 0).wait()

    calls = [
        lambda group, data: group.broadcast(data, 0).wait(),
        lambda group, data: group.allgather([torch.empty_like(data) for _ in "ab"], data).wait(),
        lambda group, data: group.alltoall_base(torch.empty_like(data), data, [], []).wait(),
        exchange,
    ]
    for words, dtypes in pairs.items():
        for call in calls:
            group = dist.new_group()
            with pytest.raises(RuntimeError, match=f"mismatch.*{words}"):
                call(group, torch.zeros(16, dtype=torch.uint8).view(dtypes[job.rank]))
                group.barrier().wait()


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
