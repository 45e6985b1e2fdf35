"""Times graphs on two ranks with and without fused collectives, and with and without overlap.

    python apps/benchmarks/fusion_and_overlap.py               # shared memory
    python apps/benchmarks/fusion_and_overlap.py --rate 5gbit  # two network namespaces; needs root

Each rank has one core. The rounds are interleaved, and both graphs must give the same bits.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import plait
from namespaces import ADDRESSES, parse_with_rate_and_rounds, two_hosts
from tables import Cell, print_table, ratio

TOKENS, WIDTH = 4096, 1024
LAYERS: dict[str, tuple[int, Callable[[plait.Tensor, plait.Tensor], plait.Tensor]]] = {
    "all-gather, matmul": (TOKENS // 2, lambda x, w: x.all_gather(2) @ w),
    "all-to-all, matmul": (TOKENS, lambda x, w: x.all_to_all() @ w),
    "matmul, all-to-all": (TOKENS, lambda x, w: (x @ w).all_to_all()),
}
SHAPES = [(2 * rows, 8) for rows in range(1, 33)]
NODES: dict[str, Callable[..., plait.Tensor]] = {
    "reduce": lambda x, **node: x.reduce(root=0, **node),
    "all-gather": lambda x, **node: x.all_gather(2, **node),
    "reduce-scatter": lambda x, **node: x.reduce_scatter(2, **node),
    "all-to-all": lambda x, **node: x.all_to_all(**node),
}


def race(
    world: plait.Communicator, steps: Sequence[plait.CompiledGraph], calls: int, rounds: int
) -> list[float]:
    """The seconds that a run of each takes."""
    generator = np.random.default_rng(world.rank)
    inputs = [generator.standard_normal(port.shape, np.float32) for port in steps[0].graph.inputs]
    results = steps[0](*inputs)
    np.testing.assert_equal(steps[1](*inputs), results)
    samples: list[list[float]] = [[], []]
    for turn in range(rounds):
        for index in (turn % 2, 1 - turn % 2):
            world.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                steps[index](*inputs, out=results)
            world.all_reduce(slowest := np.array([time.perf_counter() - start]), op="max")
            samples[index].append(slowest[0] / calls)
    return [statistics.median(times) for times in samples]


def compare_fusion(world: plait.Communicator, kind: str, rounds: int) -> list[Cell]:
    steps = []
    for fusion in (0, 2):
        graph = plait.Graph()
        for index, shape in enumerate(SHAPES):
            x = graph.input(f"x{index}", "float32", shape)
            graph.output(f"y{index}", NODES[kind](x * 2, fusion=fusion, fusion_id=0) + 1)
        steps.append(graph.compile(groups=world, threads=1))
    apart, fused = race(world, steps, 20, rounds)
    return [apart * 1e6, fused * 1e6, ratio(apart / fused)]


def compare_overlap(world: plait.Communicator, name: str, rounds: int) -> list[Cell]:
    rows, layer = LAYERS[name]
    graph = plait.Graph()
    x = graph.input("x", "float32", (rows, WIDTH))
    graph.output("y", layer(x, graph.input("w", "float32", (WIDTH, WIDTH))))
    uncut = [each for each in plait.default_passes() if each != "collective_pipelining"]
    steps = [graph.compile(passes, groups=world, threads=1) for passes in (uncut, None)]
    in_turn, overlapped = race(world, steps, 2, rounds)
    return [in_turn * 1e3, overlapped * 1e3, ratio(in_turn / overlapped)]


def be_rank(rate: str | None, rounds: int) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cpus[int(os.environ["PLAIT_RANK"]) % len(cpus)]])
    link = f"TCP at {rate}" if rate else "shared memory"
    with plait.Communicator.from_environment() as world:
        fusion = [[kind, link, *compare_fusion(world, kind, rounds)] for kind in NODES]
        overlap = [[name, link, *compare_overlap(world, name, rounds)] for name in LAYERS]
        if world.rank != 0:
            return
    print_table(
        f"A graph with {len(SHAPES)} collectives of 64 B to 2 KiB, in µs",
        ["collective", "link", "unfused", "fused", "unfused over fused"],
        fusion,
    )
    print_table(
        f"An fp32 matmul of {TOKENS} by {WIDTH} by {WIDTH} with a collective, in ms",
        ["graph", "link", "in turn", "overlapped", "in turn over overlapped"],
        overlap,
    )


def launch(rate: str | None) -> int:
    if not rate:
        return subprocess.call(["plait", "launch", "--ranks", "2", "--", sys.executable, *sys.argv])
    job = {"PLAIT_SIZE": "2", "PLAIT_SECRET": os.urandom(16).hex(), "PLAIT_ROOT": ADDRESSES[0]}
    with two_hosts(rate) as hosts:
        ranks = [
            subprocess.Popen(
                [*host, sys.executable, *sys.argv], env=os.environ | job | {"PLAIT_RANK": str(rank)}
            )
            for rank, host in enumerate(hosts)
        ]
        codes = [process.wait() for process in ranks]
    return int(any(codes))


def main() -> None:
    options = parse_with_rate_and_rounds(argparse.ArgumentParser(description=__doc__))
    if "PLAIT_RANK" in os.environ:
        return be_rank(options.rate, options.rounds)
    try:
        sys.exit(launch(options.rate))
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"cannot make the link, which takes root, iproute2 and a valid rate: {error}")


if __name__ == "__main__":
    main()
