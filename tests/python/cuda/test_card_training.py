"""Parallel training on ranks of one card must give the losses of one process."""

import pytest

pytest.importorskip("torch", reason="these tests need torch")

import plait.torch
import torch
import torch._dynamo  # Every optimizer imports it, which would take each rank seconds.
from card_jobs import CARD, run_on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch_backend import training_test
from torch_backend.training_test import check_mean

pytestmark = pytest.mark.card


def mlp(seed=0):
    return training_test.mlp(seed).to(CARD)


def train(model, rank=0, size=1):
    def batch(step):
        return [part.to(CARD) for part in training_test.batch(step)]

    # One kernel for all parameters would refuse those that are split beside those that are not.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5, foreach=False)
    return training_test.train(model, rank, size, optimizer, batch)


def ddp(rank, size):
    for options in ({}, {"bucket_cap_mb": 0.0001, "find_unused_parameters": True}):
        model = DistributedDataParallel(mlp(rank), **options)
        check_mean(train(model, rank, size), train(mlp()))


def ddp_with_a_hook_on_another_stream(rank, size):
    with torch.cuda.stream(torch.cuda.Stream()):
        model = DistributedDataParallel(mlp(rank), bucket_cap_mb=0.0001)
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
        check_mean(train(model, rank, size), train(mlp()), 2e-3)


def fsdp2(rank, size):
    for shape in [(size,), (2, size // 2)]:
        mesh = init_device_mesh(
            CARD.type, shape, mesh_dim_names=("copies", "shards")[-len(shape) :]
        )
        model = mlp()
        for part in (*model[::2], model):
            fully_shard(part, mesh=mesh)
        check_mean(train(model, rank, size), train(mlp()))


def split(size):
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    return parallelize_module(mlp(), init_device_mesh(CARD.type, (size,)), plan)


def tensor_parallelism(rank, size):
    model = split(size)
    assert model[0].weight.to_local().shape == (32 // size, 7)
    torch.testing.assert_close(train(model), train(mlp()))


def compiled_tensor_parallelism(rank, size):
    model = torch.compile(split(size), backend="plait", fullgraph=True)
    torch.testing.assert_close(train(model), train(mlp()))
    report = plait.torch.compile_report()
    assert report.in_plait["_c10d_functional.all_reduce"] > 0, report


def synchronized_batch_norm(rank, size):
    def normed():
        return nn.Sequential(nn.BatchNorm1d(7), mlp()).to(CARD)

    model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(normed()))
    check_mean(train(model, rank, size), train(normed()), 1e-4)


def test_two_ranks_train_as_one_process_does():
    run_on_ranks(2, [ddp, fsdp2, tensor_parallelism, compiled_tensor_parallelism])


def test_four_ranks_train_as_one_process_does():
    run_on_ranks(
        4,
        [
            ddp,
            ddp_with_a_hook_on_another_stream,
            synchronized_batch_norm,
            fsdp2,
            tensor_parallelism,
        ],
    )
