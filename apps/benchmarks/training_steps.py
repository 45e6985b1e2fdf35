"""Times training steps with DDP and FSDP2 on Plait and Gloo, in interleaved rounds of one job.

    torchrun --nproc-per-node 2 apps/benchmarks/training_steps.py

The ranks run as torchrun leaves them, unpinned. A sample is the slowest rank's mean of five steps.
Each race ends by comparing the contestants' weights.
"""

import argparse
from collections.abc import Callable

import plait
import torch
import torch.distributed as dist
from early_and_late import make_twice, print_times, race_pairs
from heats import Groups, Heat, check_job, join_both_backends, pin, timed
from tables import print_headline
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


class EagerStep:
    def __init__(self, model: nn.Module, inputs: torch.Tensor) -> None:
        self.model, self.inputs = model, inputs
        self.parameters = list(model.parameters())
        self.optimizer = torch.optim.SGD(self.parameters, lr=LEARNING_RATE)

    def __call__(self) -> None:
        self.optimizer.zero_grad()
        (self.model(self.inputs) - self.inputs).square().mean().backward()
        self.optimizer.step()


def training_graph(shapes: list[torch.Size], ranks: int) -> plait.Graph:
    """What `EagerStep` does under DDP: from a batch and parameters to the loss and new ones."""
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

    def __init__(self, world: plait.Communicator, inputs: torch.Tensor) -> None:
        self.parameters = [parameter.detach() for parameter in mlp().parameters()]
        self.updated = [torch.empty_like(parameter) for parameter in self.parameters]
        self.inputs, self.loss = inputs, torch.empty(())
        graph = training_graph([one.shape for one in self.parameters], dist.get_world_size())
        self.compiled = graph.compile(groups=world, threads=torch.get_num_threads())

    def __call__(self) -> None:
        self.compiled(self.inputs, *self.parameters, out=[self.loss, *self.updated])
        self.parameters, self.updated = self.updated, self.parameters


def race_ddp(groups: Groups, rounds: int) -> None:
    inputs, world = own_batch(32, 1024), plait.Communicator.from_environment()
    alone, _ = dist.new_subgroups(1)

    def under_ddp(group: dist.ProcessGroup) -> EagerStep:
        return EagerStep(DistributedDataParallel(mlp(), process_group=group), inputs)

    makers: dict[str, Callable[[], EagerStep | GraphStep]] = {
        "Gloo": lambda: under_ddp(groups["gloo"]),
        "Plait": lambda: under_ddp(groups["plait"]),
        "Plait, the whole step as one graph": lambda: GraphStep(world, inputs),
        "DDP with no other rank": lambda: under_ddp(alone),
        "no DDP": lambda: EagerStep(mlp(), inputs),
    }
    steps = make_twice(makers)
    times = race_pairs(steps, training_heat, rounds)
    for step in (*steps["Plait"], *steps["Plait, the whole step as one graph"]):
        torch.testing.assert_close(step.parameters, steps["Gloo"][0].parameters)
    world.close()
    if dist.get_rank() == 0:
        print_times("A DDP step of an MLP of 8 layers of 1024 at batch 32", times, "Gloo")
        print_headline("a DDP step of an MLP", "Gloo", min(times["Gloo"]) / min(times["Plait"]))


def sharded_encoder(group: dist.ProcessGroup) -> nn.Module:
    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(512, 8, 2048, 0, batch_first=True) for _ in range(4)]
    model = nn.Sequential(*layers)
    mesh = DeviceMesh.from_group(group, "cpu")
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    return model


def race_fsdp(groups: Groups, rounds: int) -> None:
    inputs = own_batch(2, 64, 512)
    steps = make_twice(
        {
            "Gloo": lambda: EagerStep(sharded_encoder(groups["gloo"]), inputs),
            "Plait": lambda: EagerStep(sharded_encoder(groups["plait"]), inputs),
        }
    )
    times = race_pairs(steps, training_heat, rounds)

    def shards_of(step: EagerStep) -> list[torch.Tensor]:
        return [shard.to_local() for shard in step.model.state_dict().values()]

    for step in steps["Plait"]:
        torch.testing.assert_close(shards_of(step), shards_of(steps["Gloo"][0]))
    if dist.get_rank() == 0:
        work = "An FSDP2 step of an encoder of 4 layers, 512 wide, on 2 sequences of 64 tokens"
        print_times(work, times, "Gloo")


def main() -> None:
    races = {"ddp": race_ddp, "fsdp": race_fsdp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=races)
    parser.add_argument("--pinned", action="store_true", help="give each rank its own CPUs")
    options = parser.parse_args()
    check_job(parser, options.rounds)
    if options.pinned:
        pin()
    groups = join_both_backends()
    for name, race in races.items():
        if options.only in (None, name):
            race(groups, options.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
