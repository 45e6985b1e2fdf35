"""What `plait.empty` costs as arrays grow many, in µs for each array, and what a fork costs then.

python apps/benchmarks/many_arrays.py [COUNT ...]
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import plait

PAGE = os.sysconf("SC_PAGESIZE")


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def fork_and_wait() -> None:
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)


def holdings() -> tuple[int, int]:
    """Mappings and descriptors."""
    return len(Path("/proc/self/maps").read_text().splitlines()), len(os.listdir("/proc/self/fd"))


def measure(world: plait.Communicator, count: int) -> list[float]:
    arrays: dict[int, np.ndarray] = {}

    def make(keys: range, size: int) -> None:
        for key in keys:
            arrays[key] = plait.empty(size, np.uint8)

    def drop(keys: list[int]) -> None:
        for key in keys:
            del arrays[key]

    def reduce_each() -> None:
        for array in arrays.values():
            world.all_reduce(array)

    before = holdings()
    half = count // 2
    times = [seconds(lambda: make(range(count), PAGE)) / count, seconds(reduce_each) / count]
    # No later array fits into the gaps that this leaves.
    times.append(seconds(lambda: drop(list(range(0, count, 2)))) / half)
    times.append(seconds(lambda: make(range(count, count + half), 2 * PAGE)) / half)
    mappings, descriptors = (now - then for now, then in zip(holdings(), before, strict=True))
    fork_ms = seconds(fork_and_wait) * 1e3
    keys = random.Random(1).sample(list(arrays), len(arrays))
    times.append(seconds(lambda: drop(keys)) / len(keys))
    return [*(time * 1e6 for time in times), fork_ms, mappings, descriptors]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 20_000, 100_000])
    counts = parser.parse_args().counts
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as world:
        measure(world, 10)
        print(
            "| arrays | make | `all_reduce` | drop every other | make between gaps "
            "| drop at random | fork, in ms | new mappings | new descriptors |"
        )
        print("|---" * 9 + "|")
        for count in counts:
            cells = (f"{figure:.3g}" for figure in measure(world, count))
            print(f"| {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
