"""Functional collectives in compiled graphs."""

import copy
from datetime import timedelta

import plait.torch
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from .compiling import assert_same, check, compiled
from .jobs import on_ranks

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def collectives_in(names):
    prefix = "_c10d_functional."
    return {name.removeprefix(prefix): n for name, n in names.items() if name.startswith(prefix)}


def own(job, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(job.rank))


@on_ranks(2)
def test_each_collective_runs_in_plait_and_meets_the_eager_call_of_a_peer(job):
    world = dist.group.WORLD
    sent, received = ([1, 3], [1, 2]) if job.rank == 0 else ([2, 2], [3, 2])

    def exchange(x, wide):
        y = x * 2
        functional.all_reduce(y, "min", world)
        results = [
            functional.all_reduce(y.T, "avg", world),
            functional.all_reduce(wide.T @ wide, "sum", world),
            functional.broadcast(y, 1, world),
            functional.all_gather_tensor(y, 0, world),
            functional.reduce_scatter_tensor(y, "max", 0, world),
            functional.all_to_all_single(y, received, sent, world),
            *functional.all_reduce_coalesced([y, x], "product", world),
        ]
        return [result + 1 for result in results]

    fast, inputs = compiled(exchange), (own(job, 4, 3), own(job, 2, 512))
    assert_same(exchange, fast, *inputs)
    assert not plait.torch.compile_report().in_pytorch
    assert_same(exchange, fast if job.rank == 0 else exchange, *inputs)


@on_ranks(2)
def test_collectives_that_stay_in_pytorch_keep_their_order(job):
    world, gloo = dist.group.WORLD, dist.new_group(backend="gloo")

    def mixed(x, precise):
        first = functional.all_reduce(x * 2, "sum", world)
        second = functional.all_reduce(precise, "sum", world)
        mask = functional.broadcast(x > 0, 1, world)
        return first + functional.all_reduce(x, "sum", gloo), second + 1, mask + 1

    fast, inputs = compiled(mixed), (own(job, 5), own(job, 7).double())
    assert_same(mixed, fast, *inputs)
    report = plait.torch.compile_report()
    assert collectives_in(report.in_plait) == {"all_reduce": 1}
    assert collectives_in(report.in_pytorch) == {"all_reduce": 2, "broadcast": 1, "wait_tensor": 3}
    assert_same(mixed, fast if job.rank == 0 else mixed, *inputs)


@on_ranks(2)
def test_gradients_flow_through_collectives_and_tensor_parallel_layers(job):
    def averaged(x):
        return functional.all_reduce(x.tanh(), "sum", dist.group.WORLD) * x

    for graph in check(averaged, own(job, 3, 4).requires_grad_()).graphs:
        assert collectives_in(graph.in_plait) == {"all_reduce": 1}

    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
    x = torch.randn(6, 16, requires_grad=True)
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    split = parallelize_module(copy.deepcopy(whole), init_device_mesh("cpu", (2,)), plan)
    results = []
    for model, forward in (whole, whole), (split, compiled(split)):
        y = forward(x)
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])])
    gathered = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in results[1]]
    torch.testing.assert_close(gathered, results[0])
    report = plait.torch.compile_report()
    for graph in report.graphs:
        assert (collectives_in(graph.in_plait), graph.segments) == ({"all_reduce": 1}, 1)
    assert len(report.graphs) == 2
    assert not report.in_pytorch


@on_ranks(2, joined=False)
def test_a_graph_follows_a_new_group_of_its_name_and_keeps_its_timeout(job):
    def total(x):
        return functional.wait_tensor(torch.ops._c10d_functional.all_reduce(x, "sum", "0")) * 2

    fast = compiled(total)
    for backend in "plait", "gloo", "plait":
        job.folder /= "next"
        job.folder.mkdir(exist_ok=True)
        if dist.is_initialized():
            dist.destroy_process_group()
        job.join(backend)
        assert fast(torch.ones(2) * (job.rank + 1)).tolist() == [6, 6]

    hasty = dist.new_group(timeout=timedelta(seconds=0.2))
    if job.rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            compiled(lambda x: functional.all_reduce(x, "sum", hasty) * 2)(torch.ones(2))
    job.meet("end")
