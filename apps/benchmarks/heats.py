"""Interleaved rounds of contestants, on all ranks of a job of torch.distributed."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import cast

import torch
import torch.distributed as dist

Groups = dict[str, dist.ProcessGroup]
#: Runs one batch, and returns the seconds that each of its calls took.
Heat = Callable[[], float]


def pin() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    rank, size = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    os.sched_setaffinity(0, cpus[rank::size] or cpus)
    torch.set_num_threads(1)


def check_job(parser: argparse.ArgumentParser, rounds: int) -> None:
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")


def join_both_backends() -> Groups:
    os.environ.pop("PLAIT_REPLACE_GLOO", None)
    dist.init_process_group("plait")
    return {
        name: cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in ("gloo", "plait")
    }


def timed(call: Callable[[], object], times: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def race(heats: dict[str, Heat], rounds: int) -> dict[str, float]:
    """Each contestant's time in µs. A first round warms up, and the order rotates."""
    names = list(heats)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            dist.all_reduce(slowest := torch.tensor(heats[name]()), dist.ReduceOp.MAX)
            samples[name].append(slowest.item() * 1e6)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}
