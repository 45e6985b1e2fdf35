"""Training steps for beside_gloo.py. Each race ends by comparing the contestants' weights."""

from collections.abc import Callable

import plait
import torch
import torch.distributed as dist
from heats import Groups, Heat, race, timed
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

LEARNING_RATE = 0.01


def mlp() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(*(part for _ in range(8) for part in (nn.Linear(1024, 1024), nn.ReLU())))


def own_batch(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(dist.get_rank()))


def training_heat(step: Callable[[], None]) -> Heat:
    def heat() -> float:
        step()  # Caches and the threads' places are still as the rival's heat left them.
        return timed(step, 5)

    return heat


def eager_step(model: nn.Module, inputs: torch.Tensor) -> Callable[[], None]:
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)

    def step() -> None:
        optimizer.zero_grad()
        (model(inputs) - inputs).square().mean().backward()
        optimizer.step()

    return step


def training_graph(shapes: list[torch.Size], ranks: int) -> plait.Graph:
    """What `eager_step` does under DDP: from a batch and parameters to the loss and new ones."""
    graph = plait.Graph()
    layers = [graph.input("x", "float32", (32, 1024))]
    parameters = [graph.input(f"p{i}", "float32", tuple(shape)) for i, shape in enumerate(shapes)]
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        layers.append((layers[-1].matmul(weight, transpose_right=True) + bias).relu())
    miss = layers[-1] - layers[0]
    graph.output("loss", (miss * miss).mean())
    error = miss * (2 / (32 * 1024))
    for i in reversed(range(len(layers) - 1)):
        error = (layers[i + 1] > 0).where(error, 0)
        gradients = {2 * i + 1: error.sum(0), 2 * i: error.matmul(layers[i], transpose_left=True)}
        error = error @ parameters[2 * i]
        for index, gradient in gradients.items():
            parameters[index] -= gradient.all_reduce() * (LEARNING_RATE / ranks)
    for i, parameter in enumerate(parameters):
        graph.output(f"new{i}", parameter)
    return graph


class GraphStep:
    """The whole step as one Plait graph, on as many threads as torch has."""

    def __init__(self) -> None:
        self.parameters = [parameter.detach() for parameter in mlp().parameters()]
        self.updated = [torch.empty_like(parameter) for parameter in self.parameters]
        self.inputs, self.loss = own_batch(32, 1024), torch.empty(())
        graph = training_graph([one.shape for one in self.parameters], dist.get_world_size())
        self.world = plait.Communicator.from_environment()
        self.compiled = graph.compile(groups=self.world, threads=torch.get_num_threads())

    def __call__(self) -> None:
        self.compiled(self.inputs, *self.parameters, out=[self.loss, *self.updated])
        self.parameters, self.updated = self.updated, self.parameters


def race_ddp(groups: Groups, rounds: int) -> dict[str, float]:
    models: dict[str, nn.Module] = {
        name: DistributedDataParallel(mlp(), process_group=group) for name, group in groups.items()
    }
    models["no communication"] = mlp()
    graph = GraphStep()
    steps = {name: eager_step(model, graph.inputs) for name, model in models.items()} | {
        "plait, graph": graph
    }
    times = race({name: training_heat(step) for name, step in steps.items()}, rounds)
    torch.testing.assert_close(graph.parameters, list(models["gloo"].parameters()))
    graph.world.close()
    torch.testing.assert_close(models["plait"].state_dict(), models["gloo"].state_dict())
    return times


def sharded_encoder(group: dist.ProcessGroup) -> nn.Module:
    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(512, 8, 2048, 0, batch_first=True) for _ in range(4)]
    model = nn.Sequential(*layers)
    mesh = DeviceMesh.from_group(group, "cpu")
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    return model


def race_fsdp(groups: Groups, rounds: int) -> dict[str, float]:
    models = {name: sharded_encoder(group) for name, group in groups.items()}
    inputs = own_batch(2, 64, 512)
    times = race(
        {name: training_heat(eager_step(model, inputs)) for name, model in models.items()}, rounds
    )
    torch.testing.assert_close(
        *([shard.to_local() for shard in model.state_dict().values()] for model in models.values())
    )
    return times
