"""Times work of awkward shapes beside its peer, and finds the memory that it needs.

    python apps/benchmarks/odd_shapes.py

Each case has a process of its own, and 2 threads. Its memory is how far the process's peak rises
while Plait compiles and runs it, with the result.
"""

import argparse
import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import plait
import torch

THREADS = 2
ROUNDS = 15

Call = Callable[[], Any]
#: What prepares Plait's call, and the peer's call.
Case = tuple[Callable[[], Call], Call]


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def through_torch(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Case:
    def backend(graph: torch.fx.GraphModule, examples: list[torch.Tensor]) -> Callable[..., Any]:
        run = torch._dynamo.lookup_backend("plait")(graph, examples)
        is_first = [True]

        def watched(*arguments: Any) -> Any:
            # Plait compiles in the first call. Before it, Dynamo times its guards with 32 MiB.
            if is_first and is_first.pop():
                forget_peak()
            return run(*arguments)

        return watched

    torch.compile(lambda x: (x @ x).sum(), backend="plait")(torch.ones(256, 256))
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    return lambda: lambda: compiled(*inputs), lambda: function(*inputs)


def as_graph(function: Callable[..., Any], peer: Call, *inputs: Any, out: Any = None) -> Case:
    def prepare() -> Call:
        graph = plait.Graph()
        tensors = (graph.input(f"x{i}", "float32", x.shape) for i, x in enumerate(inputs))
        graph.output("y", function(*tensors))
        compiled = graph.compile(threads=THREADS)
        return lambda: compiled(*inputs, out=out)

    return prepare, peer


def shared_matrix() -> Case:
    return through_torch(lambda w, x: w @ x, torch.randn(1024, 1024), torch.randn(200, 1024, 4))


def tiny_matrices() -> Case:
    return through_torch(lambda a, b: a.bmm(b), *torch.randn(2, 200_000, 3, 3))


def widened_sum() -> Case:
    x = torch.randint(-128, 128, (32 << 20,), dtype=torch.int8)
    return through_torch(lambda x: x.to(torch.int64).sum(), x)


def dot_product() -> Case:
    row, column = torch.randn(1, 1 << 20).numpy(), torch.randn(1 << 20, 1).numpy()
    return as_graph(lambda a, b: a @ b, lambda: row @ column, row, column)


def add() -> Case:
    x, y, z = torch.randn(3, 7, 13, 200, 100)
    return as_graph(lambda a, b: a + b, lambda: torch.add(x, y, out=z), x, y, out=z)


CASES = {
    case.__name__: case for case in (shared_matrix, tiny_matrices, widened_sum, dot_product, add)
}


def mebibytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def seconds_per_call(call: Call) -> float:
    time.sleep(0.25)  # The other side's threads spin on after their work.
    call()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < 0.05:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def measure(name: str) -> None:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    plait.default_passes()  # It starts the runtime.
    prepare, peer = CASES[name]()
    gc.collect()
    forget_peak()
    before = mebibytes("VmRSS")
    own = prepare()
    result = np.asarray(own())
    growth = mebibytes("VmHWM") - before
    result = result.copy()
    np.testing.assert_allclose(result, peer(), rtol=1e-3, atol=1e-3)
    rounds = [[seconds_per_call(call) for call in (own, peer)] for _ in range(ROUNDS)]
    ours, theirs = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{name:14} {growth:6.1f} MiB {ours:9.3f} ms, peer {theirs:9.3f} ms: {ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES)
    if name := parser.parse_args().case:
        measure(name)
        return
    for name in CASES:
        subprocess.run([sys.executable, __file__, "--case", name], check=True)


if __name__ == "__main__":
    main()
