"""Times many outstanding calls on Plait and Gloo, through torch.distributed.

    torchrun --nproc-per-node 2 apps/benchmarks/outstanding_calls.py

One rank makes all its calls before the other makes any, and then both wait. A time is from the
first call to the end of the slower rank's last wait. Each call moves one number, which is checked.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
import torch.distributed as dist
from heats import pin
from tables import Cell, print_table


@dataclass(frozen=True)
class Pattern:
    #: Rank 0 sends, and rank 1 receives.
    first_rank: int = 1
    distinct_tags: bool = False
    any_source: bool = False
    #: The later rank makes its calls in reverse, which needs distinct tags.
    reversed_calls: bool = False
    reversed_waits: bool = False
    collective: bool = False


PATTERNS = {
    "one tag": Pattern(),
    "distinct tags": Pattern(distinct_tags=True),
    "any source": Pattern(any_source=True),
    "sent in reverse": Pattern(distinct_tags=True, reversed_calls=True),
    "waited for in reverse": Pattern(reversed_waits=True),
    "unexpected": Pattern(first_rank=0),
    "unexpected, in reverse": Pattern(first_rank=0, distinct_tags=True, reversed_calls=True),
    "all_reduce": Pattern(collective=True),
}


def starter(pattern: Pattern, group: dist.ProcessGroup) -> Callable[[int, torch.Tensor], Any]:
    step, source = int(pattern.distinct_tags), None if pattern.any_source else 0
    if pattern.collective:
        return lambda _, cell: dist.all_reduce(cell, group=group, async_op=True)
    if dist.get_rank() == 0:
        return lambda index, cell: dist.isend(cell, 1, group, tag=index * step)
    return lambda index, cell: dist.irecv(cell, source, group, tag=index * step)


def seconds_for(pattern: Pattern, group: dist.ProcessGroup, count: int) -> float:
    expected = torch.arange(count)
    values = expected.clone() if dist.get_rank() == 0 else torch.zeros_like(expected)
    cells = list(enumerate(torch.split(values, 1)))
    is_first = dist.get_rank() == pattern.first_rank
    if pattern.reversed_calls and not is_first:
        cells.reverse()
    start_call = starter(pattern, group)

    dist.barrier()
    start = time.perf_counter()
    if not is_first:
        dist.barrier()
    works = [start_call(index, cell) for index, cell in cells]
    if is_first:
        dist.barrier()
    for work in reversed(works) if pattern.reversed_waits else works:
        work.wait()
    dist.all_reduce(slowest := torch.tensor(time.perf_counter() - start), dist.ReduceOp.MAX)
    if not torch.equal(values, expected):
        raise SystemExit(f"wrong values with {pattern}")
    return slowest.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[4000, 100_000])
    parser.add_argument("--backends", nargs="+", choices=("plait", "gloo"))
    parser.add_argument("--only", nargs="+", choices=PATTERNS)
    options = parser.parse_args()
    if min(options.calls) < 1:
        parser.error("--calls must be at least 1")
    if os.environ.get("WORLD_SIZE") != "2":
        parser.error("start this with torchrun, on 2 ranks")
    pin()
    os.environ.pop("PLAIT_REPLACE_GLOO", None)
    dist.init_process_group("plait")
    names = options.backends or ("plait", "gloo")
    groups = {name: cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in names}
    columns = [(count, name) for count in options.calls for name in groups]
    rows: list[list[Cell]] = [
        [label, *(seconds_for(PATTERNS[label], groups[name], count) for count, name in columns)]
        for label in options.only or PATTERNS
    ]
    if dist.get_rank() == 0:
        heads = ["calls", *(f"{count:,} on {name.capitalize()}" for count, name in columns)]
        print_table("Seconds until all outstanding calls have ended", heads, rows)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
