"""Times the kernels of apps/examples/kernels beside their peers, in fp32 on 2 threads.

    python apps/benchmarks/kernels.py [CASE...]

All contestants make their results anew in each call. Their rounds are interleaved, and the median
counts. Inductor needs a C++ compiler.
"""

import argparse
import functools
import gc
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import plait
import torch
from kernel_cases import CASES, TINY_CALLS, TITLES, Case
from tables import Cell, print_table, ratio

THREADS = 2
ROUND_SECONDS = 0.1


def seconds_of(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def race(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    names = list(calls)
    times = {name: max(int(ROUND_SECONDS / seconds_of(call, 2)), 1) for name, call in calls.items()}
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(seconds_of(calls[name], times[name]))
    return {name: statistics.median(own) for name, own in samples.items()}


def memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def first_call(case: Case) -> tuple[torch.Tensor, int]:
    """Plait's result, and how far the process's peak rose meanwhile."""
    result = torch.zeros(case.shape)
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    case.run(result)
    return result, memory("VmHWM") - before


def readers() -> dict[str, Callable[[], object]]:
    """Each reads 1 GiB."""
    a, b = torch.ones(2, 1 << 27)
    matrix, vector = torch.ones(1 << 16, 1 << 12), torch.ones(1 << 12)
    return {
        "read by sum": matrix.sum,
        "read by dot": lambda: a @ b,
        "read by mv": lambda: matrix @ vector,
    }


def compare(name: str, case: Case, rounds: int) -> tuple[list[Cell], float]:
    """Its row, and its ratio."""
    result, grown = first_call(case)
    calls: dict[str, Callable[[], Any]] = {
        peer: functools.partial(function, *case.inputs) for peer, function in case.peers.items()
    }
    if case.has_inductor:
        compiled = torch.compile(case.peers["eager"], dynamic=case.is_dynamic or None)
        calls["Inductor"] = functools.partial(compiled, *case.inputs)
    for call in calls.values():
        torch.testing.assert_close(result, call().reshape(case.shape), rtol=2e-3, atol=2e-4)
    others = readers() if case.bytes_read else {}
    seconds = race({"Plait": lambda: case.run(torch.empty(case.shape)), **calls, **others}, rounds)
    peer = min(calls, key=seconds.__getitem__)
    lead = seconds[peer] / seconds["Plait"]
    title = TITLES[name]
    if others:
        own = case.bytes_read / seconds["Plait"] / 1e9
        best = 2**30 / min(seconds[reader] for reader in others) / 1e9
        title += f"; it reads {own:.0f} GB/s, where memory gives {best:.0f}"
    times = (seconds[who] * 1e3 for who in ("Plait", peer))
    return [title, *times, peer, ratio(lead), f"{grown / 2**20:.1f}"], lead


def compare_all(names: list[str], rounds: int) -> None:
    rows, leads = [], []
    for name in names:
        torch.manual_seed(0)
        case = CASES[name]()
        row, lead = compare(name, case, rounds)
        rows.append(row)
        leads += [lead] if case.has_inductor else []
    if len(leads) > 1:
        mean = ratio(statistics.geometric_mean(leads))
        rows.append([f"geometric mean of the last {len(leads)}", "", "", "", mean, ""])
    heads = ["kernel", "Plait", "fastest peer", "which is", "ratio", "workspace in MiB"]
    print_table(f"Kernels in fp32 on {THREADS} threads, in ms", heads, rows)


def time_compiling() -> list[list[Cell]]:
    """Each kernel's first call in this process. A graph has started the runtime before."""
    plait.Graph().compile()
    seconds = {}
    for name, (kernel, arguments) in TINY_CALLS.items():
        gc.collect()
        seconds[name] = seconds_of(functools.partial(kernel, *arguments))
    quickest, *_, slowest = sorted(seconds, key=seconds.__getitem__)
    return [
        [f"recording and compiling the {rank} example ({name}), in ms", seconds[name] * 1e3]
        for rank, name in (("quickest", quickest), ("slowest", slowest))
    ]


def time_tiny_calls(rounds: int) -> list[list[Cell]]:
    kernel, _ = TINY_CALLS["softmax"]
    arrays = np.ones((2, 8), np.float32), np.ones((2, 8), np.float32)
    calls = {
        "NumPy arrays": functools.partial(kernel, *arrays),
        "torch tensors": functools.partial(kernel, *map(torch.tensor, arrays)),
    }
    return [
        [
            f"a softmax of 16 elements on {name}, in µs",
            statistics.median(seconds_of(call, 10_000) for _ in range(rounds)) * 1e6,
        ]
        for name, call in calls.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}, compiling and calling")
    parser.add_argument("--rounds", type=int, default=11)
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    names = given.cases or ["compiling", "calling", *CASES]
    overheads = time_compiling() if "compiling" in names else []
    overheads += time_tiny_calls(given.rounds) if "calling" in names else []
    if cases := [name for name in CASES if name in names]:
        compare_all(cases, given.rounds)
    if overheads:
        print_table("What a kernel costs besides its work", ["", "time"], overheads)


if __name__ == "__main__":
    main()
