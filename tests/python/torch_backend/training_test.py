"""Each kind of parallel training must give the losses of one process that has all the data."""

import contextlib
import copy

import pytest
import torch
import torch._dynamo  # Every optimizer imports it, which would take each rank seconds.
import torch.distributed as dist
from torch import nn
from torch.distributed import checkpoint, pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

from .jobs import on_ranks

STEPS = 6
BATCH = 12


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(7, 32), nn.Tanh(), nn.Linear(32, 10), nn.Tanh(), nn.Linear(10, 3)
    )


def batch(step):
    inputs = torch.randn(BATCH, 7, generator=torch.Generator().manual_seed(step))
    return inputs, inputs[:, :3].sin()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)


def train(model, rank=0, size=1, optimizer=None, batch=batch, steps=range(STEPS)):
    """The losses on this rank's part of each batch."""
    optimizer = optimizer or sgd(model)
    losses = []
    for step in steps:
        inputs, targets = (whole.chunk(size)[rank] for whole in batch(step))
        optimizer.zero_grad()
        loss = mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def check_mean(losses, expected, tolerance=1e-5):
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    torch.testing.assert_close(losses, expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"bucket_cap_mb": 0.0001, "gradient_as_bucket_view": True}, {"static_graph": True}],
    ids=str,
)
@on_ranks(3)
def test_ddp_starts_from_the_weights_of_rank_0(job, options):
    model = DistributedDataParallel(mlp(job.rank), **options)
    check_mean(train(model, job.rank, job.size), train(mlp()))


class Experts(nn.Module):
    """Each half of a batch goes through its own expert, and the third is never used."""

    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(mlp(seed) for seed in range(3))

    def forward(self, inputs):
        if len(inputs) < BATCH:
            return self.experts[dist.get_rank()](inputs)
        return torch.cat([self.experts[i](half) for i, half in enumerate(inputs.chunk(2))])


@on_ranks(2)
def test_ddp_with_parameters_that_some_or_all_ranks_leave_unused(job):
    model = DistributedDataParallel(Experts(), find_unused_parameters=True)
    check_mean(train(model, job.rank, job.size), train(Experts()))
    assert model.module.experts[2][0].weight.grad is None


@on_ranks(2)
def test_ddp_accumulates_under_no_sync(job):
    model = DistributedDataParallel(mlp())
    optimizer = sgd(model)
    losses = torch.zeros(STEPS)
    for step in range(STEPS):
        optimizer.zero_grad()
        for part in range(3):
            inputs, targets = (whole.chunk(6)[3 * job.rank + part] for whole in batch(step))
            with model.no_sync() if part < 2 else contextlib.nullcontext():
                (loss := mse_loss(model(inputs), targets) / 3).backward()
            losses[step] += loss.item()
        optimizer.step()
    check_mean(losses, train(mlp()))


def averaging_hook(_, bucket):
    work = dist.all_reduce(bucket.buffer(), dist.ReduceOp.AVG, async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


@pytest.mark.parametrize(
    ("hook", "tolerance"),
    [
        (averaging_hook, 1e-5),
        (default_hooks.allreduce_hook, 1e-5),
        (default_hooks.fp16_compress_hook, 2e-3),
    ],
)
@on_ranks(2)
def test_ddp_with_a_comm_hook(job, hook, tolerance):
    model = DistributedDataParallel(mlp(), bucket_cap_mb=0.0001)
    model.register_comm_hook(None, hook)
    check_mean(train(model, job.rank, job.size), train(mlp()), tolerance)


@on_ranks(2)
def test_ddp_with_power_sgd_whose_callbacks_wait_for_collectives(job):
    def losses(group, rank, size):
        model = DistributedDataParallel(mlp(), process_group=group)
        state = powerSGD_hook.PowerSGDState(group, 2, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        return train(model, rank, size)

    alone = [dist.new_group([rank], backend="gloo") for rank in job.ranks][job.rank]
    check_mean(losses(None, job.rank, job.size), losses(alone, 0, 1), 1e-4)


@on_ranks(3)
def test_ddp_with_sparse_embeddings(job):
    def words(step):
        inputs, targets = batch(step)
        return (inputs.abs() * 10).long(), targets

    torch.manual_seed(0)
    plain = nn.Sequential(nn.EmbeddingBag(100, 7, sparse=True), mlp())
    model = DistributedDataParallel(copy.deepcopy(plain))
    check_mean(train(model, job.rank, job.size, batch=words), train(plain, batch=words))
    torch.testing.assert_close(model.module[0].weight, plain[0].weight)


@on_ranks(3)
def test_ddp_with_a_sharded_optimizer(job):
    model = DistributedDataParallel(mlp())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.2, momentum=0.5)
    check_mean(train(model, job.rank, job.size, optimizer), train(mlp()))


def sharded(model, mesh):
    for layer in model[::2]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["sharded", "also replicated"])
@on_ranks(4)
def test_fsdp2(job, shape):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("copies", "shards")[-len(shape) :])
    check_mean(train(sharded(mlp(), mesh), job.rank, job.size), train(mlp()))


@on_ranks(2)
def test_tensor_parallelism(job):
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    model = parallelize_module(mlp(), init_device_mesh("cpu", (2,)), plan)
    assert model[0].weight.to_local().shape == (16, 7)
    torch.testing.assert_close(train(model), train(mlp()))


@pytest.mark.parametrize("schedule", [pipelining.ScheduleGPipe, pipelining.Schedule1F1B])
@on_ranks(3)
def test_pipeline_parallelism(job, schedule):
    layers = mlp()[2 * job.rank : 2 * job.rank + 2]
    stage = pipelining.PipelineStage(layers, job.rank, job.size, torch.device("cpu"))
    pipeline = schedule(stage, n_microbatches=4, loss_fn=mse_loss)
    optimizer = sgd(layers)
    means = []
    for step in range(STEPS):
        inputs, targets = batch(step)
        optimizer.zero_grad()
        if stage.is_last:
            pipeline.step(target=targets, losses=(losses := []))
            means.append(torch.stack(losses).mean().item())
        else:
            pipeline.step(*([inputs] if stage.is_first else []))
        optimizer.step()
    if stage.is_last:
        torch.testing.assert_close(torch.tensor(means), train(mlp()))


@pytest.mark.parametrize("in_background", [False, True])
@on_ranks(3)
def test_training_goes_on_from_a_distributed_checkpoint(job, in_background):
    def state_of(model, optimizer):
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    mesh, path = init_device_mesh("cpu", (3,)), job.folder / "checkpoint"
    optimizer = sgd(model := sharded(mlp(), mesh))
    before = train(model, job.rank, job.size, optimizer, steps=range(3))
    if in_background:
        checkpoint.async_save(state_of(model, optimizer), checkpoint_id=path).result()
    else:
        checkpoint.save(state_of(model, optimizer), checkpoint_id=path)

    optimizer = sgd(model := sharded(mlp(seed=1), mesh))
    checkpoint.load(state := state_of(model, optimizer), checkpoint_id=path)
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    after = train(model, job.rank, job.size, optimizer, steps=range(3, STEPS))
    check_mean(torch.cat([before, after]), train(mlp()))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@on_ranks(2)
def test_an_fsdp1_checkpoint_loads_though_a_rank_has_no_shard(job):
    def wrapped(seed):
        torch.manual_seed(seed)
        model = FullyShardedDataParallel(nn.Linear(7, 1), device_id=torch.device("cpu"))
        FullyShardedDataParallel.set_state_dict_type(model, StateDictType.SHARDED_STATE_DICT)
        return model

    saved, loaded = wrapped(0), wrapped(1)
    checkpoint.save(saved.state_dict(), checkpoint_id=job.folder / "checkpoint")
    state = loaded.state_dict()
    assert len(state["weight"].local_shards()) == 1 - job.rank
    checkpoint.load(state, checkpoint_id=job.folder / "checkpoint")
    loaded.load_state_dict(state)
    torch.testing.assert_close(loaded(batch(0)[0]), saved(batch(0)[0]))
