"""Tuning changes which gradients travel together, and nothing else."""

import copy
import json
import random

import plait.torch
import pytest
import torch
import torch._dynamo  # Every optimizer imports it, which would take each rank seconds.
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .jobs import on_ranks
from .training_test import batch, mlp, train


def noisy_model(**options):
    layers = nn.Sequential(nn.BatchNorm1d(7), nn.Dropout(0.2), *mlp())
    return DistributedDataParallel(layers, **options)


def backward_of(model):
    def step():
        (model(batch(0)[0]).sum() * random.random()).backward()

    return step


def reduced_counts(model):
    """The elements of each floating-point all-reduce of one step."""
    dist.barrier()
    backward_of(model)()
    calls = plait.torch.recent_calls()["calls"]
    start = max(i for i, call in enumerate(calls) if call["collective"] == "barrier")
    reduced = (call for call in calls[start:] if call["collective"] == "all_reduce")
    return [call["count"] for call in reduced if call["type"].startswith("fp")]


def counts_of(model, buckets):
    return [sum(model.module.get_parameter(name).numel() for name in names) for names in buckets]


@on_ranks(2)
def test_a_tuned_model_trains_like_plain_ddp(job):
    for options in (
        {},
        {"gradient_as_bucket_view": True},
        {"static_graph": True},
        {"find_unused_parameters": True},
    ):
        plain, model = noisy_model(**options), noisy_model(**options)
        buckets = plait.torch.tune(model, backward_of(model))
        assert all(parameter.grad is None for parameter in model.parameters())
        losses = []
        for each in (plain, model):
            torch.manual_seed(job.rank)
            losses.append(train(each, job.rank, job.size))
        assert torch.equal(*losses), options
        assert reduced_counts(model) == counts_of(model, buckets), options


@on_ranks(2)
def test_tuning_leaves_the_state_as_it_was(job):
    model = noisy_model(gradient_as_bucket_view=True)
    train(model, job.rank, job.size)

    def state():
        grads = [parameter.grad for parameter in model.parameters()]
        return copy.deepcopy([model.state_dict(), grads, torch.get_rng_state()])

    before, generator = state(), random.getstate()
    plait.torch.tune(model, lambda: train(model, steps=[0]))
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert random.getstate() == generator


@on_ranks(2)
def test_a_later_job_gets_exactly_the_stored_buckets(job):
    folder = job.folder / "tuning"
    first, later = noisy_model(), noisy_model()
    assert plait.torch.apply_profile(first, backward_of(first), folder) is None
    tuned = plait.torch.tune(first, backward_of(first), folder)
    assert plait.torch.apply_profile(later, backward_of(later), folder) == tuned

    if job.rank == 0:
        file = folder / "gradient_fusion.json"
        [entry] = json.loads(file.read_text())
        assert all(time_ns > 0 for time_ns in entry["modelvalue"]["gradientTime"][1:])
        file.write_text(json.dumps([entry | {"split": [1, 5, 7]}]))
    buckets = plait.torch.apply_profile(later, backward_of(later), folder)
    assert sorted(buckets[0]) == ["6.bias", "6.weight"]
    for _ in range(3):
        assert reduced_counts(later) == [33, 330 + 256, 14]


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(4, 7, sparse=True)
        self.wide = nn.Linear(7, 7, dtype=torch.float64)
        self.unused = nn.Linear(2, 2)
        self.rest = mlp()

    def forward(self, inputs):
        return self.rest(self.wide((inputs + self.table(torch.tensor([1]))).double()).float())


@on_ranks(2)
def test_sparse_unused_and_differently_typed_gradients(job):
    plain, model = (DistributedDataParallel(Mixed(), find_unused_parameters=True) for _ in range(2))
    buckets = plait.torch.tune(model, backward_of(model))
    assert ["table.weight"] in buckets and "unused.weight" in buckets[0]
    assert torch.equal(train(model, job.rank, job.size), train(plain, job.rank, job.size))


@on_ranks(2)
def test_what_cannot_be_tuned_is_refused(job):
    model = noisy_model()
    with pytest.raises(TypeError, match="not a Sequential"):
        plait.torch.tune(model.module, backward_of(model))
    with pytest.raises(ValueError, match="must call backward"):
        plait.torch.tune(model, lambda: None)
    job.announce("a file")
    with pytest.raises(dist.DistBackendError, match="rank 0: cannot write"):
        plait.torch.tune(model, backward_of(model), job.folder / "a file")
    on_gloo = noisy_model(process_group=dist.new_group(backend="gloo"))
    with pytest.raises(ValueError, match='is "gloo"'):
        plait.torch.tune(on_gloo, backward_of(on_gloo))


@on_ranks(2)
def test_a_model_is_tuned_through_the_wrapper_of_torch_compile(job):
    model = noisy_model()
    buckets = plait.torch.tune(torch.compile(model, backend="eager"), backward_of(model))
    assert sum(map(len, buckets)) == len(list(model.parameters()))


@on_ranks(2)
def test_a_step_that_raises_on_one_rank_leaves_no_rank_waiting(job):
    model = noisy_model()
    step = backward_of(model) if job.rank == 0 else lambda: 1 / 0
    with pytest.raises((ZeroDivisionError, RuntimeError), match=r"by zero|abort"):
        plait.torch.tune(model, step)
