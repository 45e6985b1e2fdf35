"""Times xdivy, softmax and RMS norm as graphs on 1 GiB of input, beside a copy and torch's own.

    python apps/benchmarks/cuda_bandwidth.py

A rate counts each input's bytes once, and the output's. The copy is of 1 GiB, within the card.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import plait
import torch
from on_a_card import Bench, check, read_options, run_rows
from torch.nn import functional

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
LENGTHS = (4096, 128, 1000, 32768)
EPSILON = 1e-6
#: The reference is in fp64, so it is made a part at a time.
PARTS = 16


@dataclass(frozen=True)
class Work:
    ours: Callable[..., plait.Tensor]
    torchs: Callable[..., torch.Tensor]
    lengths: tuple[int, ...] = LENGTHS
    #: The inputs are so many matrices, and then so many rows.
    matrices: int = 1
    weights: int = 0


WORKS = {
    "xdivy": Work(
        lambda x, y: x.xdivy(y), lambda x, y: torch.where(x == 0, 0, x / y), LENGTHS[:1], matrices=2
    ),
    "softmax": Work(lambda x: x.softmax(), lambda x: x.softmax(-1)),
    "RMS norm": Work(
        lambda x, weight: x.rms_norm(weight, EPSILON),
        lambda x, weight: functional.rms_norm(x, weight.shape, weight, EPSILON),
        weights=1,
    ),
}


def compile_graph(bench: Bench, work: Work, dtype: str, length: int) -> plait.CompiledGraph:
    graph = plait.Graph()
    ports = [graph.input(f"x{i}", dtype, ("rows", length)) for i in range(work.matrices)]
    ports += [graph.input(f"w{i}", dtype, (length,)) for i in range(work.weights)]
    graph.output("y", work.ours(*ports))
    return graph.compile(device=bench.device)


def compare(bench: Bench, name: str, dtype: str, length: int) -> str:
    work, total = WORKS[name], 1 << (17 if bench.is_dry else 30)
    rows = total // (work.matrices * length * TYPES[dtype].itemsize)
    random = functools.partial(torch.randn, device=bench.device, dtype=TYPES[dtype])
    matrices = [random(rows, length) for _ in range(work.matrices)]
    weights = [random(length) for _ in range(work.weights)]
    if name == "xdivy":  # Half of the dividends are 0, and no quotient drowns the others.
        matrices[0].relu_()
        matrices[1].abs_().add_(0.5)
    result = torch.full_like(matrices[0], math.nan)
    ours = functools.partial(
        compile_graph(bench, work, dtype, length), *matrices, *weights, out=result
    )

    ours()
    for part, *inputs in zip(*(one.chunk(PARTS) for one in (result, *matrices)), strict=True):
        check("Plait", part, work.torchs(*(one.double() for one in (*inputs, *weights))))

    source = torch.randn(total // 4, device=bench.device)
    target = torch.empty_like(source)
    seconds = bench.race(
        {
            "Plait": ours,
            "torch": lambda: work.torchs(*matrices, *weights),
            "copy": lambda: target.copy_(source),
        }
    )
    moved = sum(one.nbytes for one in (*matrices, *weights, result))
    rate, torchs_rate = moved / seconds["Plait"], moved / seconds["torch"]
    ceiling = 2 * total / seconds["copy"]
    return (
        f"{name:9}{dtype:5}{length:7}{rate / 1e9:13.0f}{ceiling / 1e9:12.0f}"
        f"{rate / ceiling:14.0%}{torchs_rate / ceiling:14.0%}"
    )


def main() -> None:
    bench = read_options(__doc__, rounds=5)
    bench.start()
    bench.announce("graphs on 1 GiB")
    print(
        f"{'row':>21}{'Plait, GB/s':>13}{'copy, GB/s':>12}{'Plait / copy':>14}{'torch / copy':>14}"
    )
    run_rows(
        functools.partial(compare, bench, name, dtype, length)
        for name, work in WORKS.items()
        for length in work.lengths
        for dtype in TYPES
    )


if __name__ == "__main__":
    main()
