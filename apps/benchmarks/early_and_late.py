"""Races in which each contestant has two models: one made before the others', and one after.

A step frees its gradients and allocates them again. glibc gives free memory at the top of its heap
back to the kernel, so the model that lies there, usually the last, has page faults in every step.
A ratio therefore compares each contestant's faster model.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch.distributed as dist
from heats import Heat, race
from tables import print_table, ratio

Model = TypeVar("Model")
#: In µs, of each contestant's early and late model.
Times = dict[str, tuple[float, float]]


def make_twice(makers: Mapping[str, Callable[[], Model]]) -> dict[str, tuple[Model, Model]]:
    early = {name: make() for name, make in makers.items()}
    late = {name: make() for name, make in reversed(list(makers.items()))}
    return {name: (early[name], late[name]) for name in makers}


def race_pairs(
    pairs: dict[str, tuple[Model, Model]], heat_of: Callable[[Model], Heat], rounds: int
) -> Times:
    """The first steps, which allocate, come in the order in which the models were made."""
    heats = {f"early {name}": heat_of(early) for name, (early, _) in pairs.items()}
    heats |= {f"late {name}": heat_of(late) for name, (_, late) in reversed(pairs.items())}
    times = race(heats, rounds)
    return {name: (times[f"early {name}"], times[f"late {name}"]) for name in pairs}


def print_times(work: str, times: Times, peer: str) -> None:
    print_table(
        f"{work}, on {dist.get_world_size()} ranks, in ms",
        ["on", "an early model", "a late model", f"times as fast as {peer}"],
        (
            [name, *(time_us / 1e3 for time_us in pair), ratio(min(times[peer]) / min(pair))]
            for name, pair in times.items()
        ),
    )
