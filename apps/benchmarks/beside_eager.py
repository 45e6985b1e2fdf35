"""Times a compiled xdivy beside PyTorch's form of it, in interleaved rounds.

    python apps/benchmarks/beside_eager.py

Every contestant gets 2 threads. Plait writes into a buffer that it was given.
"""

import statistics
import time
from collections.abc import Callable

import plait
import torch

SHAPE = (7, 13, 200, 100)
THREADS = 2
ROUNDS = 15
CALLS = 30


def compiled(function: Callable[[plait.Tensor, plait.Tensor], plait.Tensor]) -> plait.CompiledGraph:
    graph = plait.Graph()
    graph.output("z", function(*(graph.input(name, "float32", SHAPE) for name in "xy")))
    return graph.compile(threads=THREADS)


def seconds_per_call(call: Callable[[], object]) -> float:
    time.sleep(0.25)  # OpenMP's threads spin on after their work.
    call()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS


def main() -> None:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    x, y, z = torch.randn(SHAPE).relu(), torch.randn(SHAPE), torch.empty(SHAPE)
    xdivy = compiled(lambda x, y: x.xdivy(y))
    calls: dict[str, Callable[[], object]] = {
        "Plait's xdivy": lambda: xdivy(x, y, out=z),
        "torch's where(x == 0, 0, x / y)": lambda: torch.where(x == 0, 0, x / y),
    }
    xdivy(x, y, out=z)
    torch.testing.assert_close(z, torch.where(x == 0, 0, x / y), rtol=0, atol=0)
    rounds = [[seconds_per_call(call) for call in calls.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(samples) for samples in zip(*rounds, strict=True)]
    for name, seconds in zip(calls, medians, strict=True):
        print(f"{name:32} {seconds * 1e6:8.0f} µs {seconds / medians[0]:6.2f}")


if __name__ == "__main__":
    main()
