"""Times Plait and Gloo through torch.distributed, in interleaved rounds of one job.

    torchrun --nproc-per-node 2 apps/benchmarks/beside_gloo.py

A sample is the slowest rank's mean over a batch of calls, and a cell is the median of its rounds.
Each rank is pinned to its share of the CPUs, and computes on one thread. Values are checked.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from typing import cast

import plait
import plait.torch
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BACKENDS = ("gloo", "plait")
SIZES = {"16 B": 16, "1 KiB": 1 << 10, "16 KiB": 16 << 10, "256 KiB": 256 << 10}
SIZES |= {"4 MiB": 4 << 20, "64 MiB": 64 << 20}
#: A batch sums in place this many times at most, so that the values stay finite.
GROWTH_BITS = 100
LEARNING_RATE = 0.01

#: Runs one batch, and returns the seconds that each of its calls took.
Heat = Callable[[], float]


def timed(call: Callable[[], object], times: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def all_reduce_heat(data: torch.Tensor, group: dist.ProcessGroup, async_op: bool) -> Heat:
    rank, size = dist.get_rank(), dist.get_world_size()
    pattern = torch.arange(len(data)).remainder(251).add(1).float()
    times = max(2, min(GROWTH_BITS // size.bit_length(), (16 << 20) // data.nbytes))

    def blocking() -> None:
        dist.all_reduce(data, group=group)

    def queued() -> None:
        dist.all_reduce(data, group=group, async_op=True).wait()

    def heat() -> float:
        call = queued if async_op else blocking
        torch.mul(pattern, rank + 1, out=data)
        call()
        seconds = timed(call, times)
        expected = pattern * (size * (size + 1) / 2 * float(size) ** times)
        if not torch.allclose(data, expected):
            raise SystemExit(f"wrong values at {data.nbytes} bytes")
        return seconds

    return heat


def mlp() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(*(part for _ in range(8) for part in (nn.Linear(1024, 1024), nn.ReLU())))


def own_batch() -> torch.Tensor:
    return torch.randn(32, 1024, generator=torch.Generator().manual_seed(dist.get_rank()))


def training_heat(step: Callable[[], None]) -> Heat:
    def heat() -> float:
        step()  # Caches and the threads' places are still as the rival's heat left them.
        return timed(step, 5)

    return heat


def eager_step(model: nn.Module) -> Callable[[], None]:
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    inputs = own_batch()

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
        self.inputs, self.loss = own_batch(), torch.empty(())
        graph = training_graph([one.shape for one in self.parameters], dist.get_world_size())
        self.world = plait.Communicator.from_environment()
        self.compiled = graph.compile(groups=self.world, threads=torch.get_num_threads())

    def __call__(self) -> None:
        self.compiled(self.inputs, *self.parameters, out=[self.loss, *self.updated])
        self.parameters, self.updated = self.updated, self.parameters


def race(heats: dict[str, Heat], rounds: int) -> dict[str, float]:
    """Each contestant's time in µs. A first round warms up, and the order rotates."""
    names = list(heats)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            dist.all_reduce(slowest := torch.tensor(heats[name]()), dist.ReduceOp.MAX)
            samples[name].append(slowest.item() * 1e6)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def race_all_reduce(
    groups: dict[str, dist.ProcessGroup], count: int, rounds: int, async_op: bool
) -> dict[str, float]:
    heats = {
        name: all_reduce_heat(torch.empty(count), group, async_op) for name, group in groups.items()
    }
    heats["plait, shared"] = all_reduce_heat(plait.torch.empty(count), groups["plait"], async_op)
    return race(heats, rounds)


def race_training(groups: dict[str, dist.ProcessGroup], rounds: int) -> dict[str, float]:
    models: dict[str, nn.Module] = {
        name: DistributedDataParallel(mlp(), process_group=group) for name, group in groups.items()
    }
    models["no communication"] = mlp()
    graph = GraphStep()
    steps = {name: eager_step(model) for name, model in models.items()} | {"plait, graph": graph}
    times = race({name: training_heat(step) for name, step in steps.items()}, rounds)
    torch.testing.assert_close(graph.parameters, list(models["gloo"].parameters()))
    graph.world.close()
    torch.testing.assert_close(models["plait"].state_dict(), models["gloo"].state_dict())
    return times


def pin() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    rank, size = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    os.sched_setaffinity(0, cpus[rank::size] or cpus)
    torch.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=("all_reduce", "ddp"))
    parser.add_argument("--async-op", action="store_true", help="queue each call, then wait")
    parser.add_argument("--unpinned", action="store_true", help="let the ranks use all CPUs")
    parser.add_argument("--json", action="store_true", help="print one object of times in µs")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")
    if not options.unpinned:
        pin()
    os.environ.pop("PLAIT_REPLACE_GLOO", None)
    dist.init_process_group("plait")
    groups = {name: cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in BACKENDS}

    results = {}
    if options.only != "ddp":
        for label, size in SIZES.items():
            results[label] = race_all_reduce(groups, size // 4, options.rounds, options.async_op)
    if options.only != "all_reduce":
        results["DDP step"] = race_training(groups, options.rounds)

    if dist.get_rank() == 0 and options.json:
        print(json.dumps(results))
    elif dist.get_rank() == 0:
        for label, times in results.items():
            cells = "  ".join(f"{name} {time_us:9.1f} µs" for name, time_us in times.items())
            print(f"{label:>8}  {times['gloo'] / times['plait']:7.2f} times as fast  {cells}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
