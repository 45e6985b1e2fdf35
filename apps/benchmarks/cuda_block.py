"""Times a transformer block in bf16 through `torch.compile`, beside eager mode and Inductor.

    python apps/benchmarks/cuda_block.py

It is inference, at 1 token and at 4,096. Inductor runs with its defaults, and with CUDA graphs
(`mode="reduce-overhead"`).
"""

import functools
from collections.abc import Callable

import plait.torch
import torch
from llama_block import Block, long_length, make_block, make_inputs, reference
from on_a_card import Bench, check, read_options, run_rows


def contestants(bench: Bench, block: Block) -> dict[str, Callable[..., torch.Tensor]]:
    torch.compiler.reset()  # Each length gets code of its own.
    if bench.is_dry:  # Inductor's C++ would take long to compile.
        inductor = with_graphs = torch.compile(block, backend="aot_eager")
    else:
        inductor, with_graphs = torch.compile(block), torch.compile(block, mode="reduce-overhead")
    return {
        "Plait": torch.compile(block, backend="plait"),
        "eager": block,
        "Inductor": inductor,
        "with graphs": with_graphs,
    }


def compare(bench: Bench, block: Block, tokens: int) -> str:
    inputs = make_inputs(bench, block, tokens)
    expected = reference(block, inputs)
    plait.torch.compile_report(reset=True)
    calls = {
        name: functools.partial(one, *inputs) for name, one in contestants(bench, block).items()
    }
    for name, call in calls.items():
        for _ in range(3):  # A repeat call may take another path than the first.
            bench.poison_free_memory()
            check(name, call(), expected)
    seconds = bench.race(calls)

    ours, usual = seconds["Plait"], min(seconds["eager"], seconds["Inductor"])
    cells = "".join(f"{time * 1e6:13.1f}" for time in seconds.values())
    left = ", ".join(plait.torch.compile_report().in_pytorch) or "nothing"
    return (
        f"{tokens:6}{cells}{usual / ours:15.2f}x{seconds['with graphs'] / ours:20.2f}x\n"
        f"{'':6}  Plait left to PyTorch: {left}"
    )


def main() -> None:
    bench = read_options(__doc__, rounds=11)
    bench.start()
    bench.announce("a block of Llama 2 7B in bf16, in µs")
    names = "".join(f"{name:>13}" for name in ("Plait", "eager", "Inductor", "with graphs"))
    print(f"tokens{names}{'faster / Plait':>16}{'with graphs / Plait':>21}")
    block = make_block(bench)
    run_rows(functools.partial(compare, bench, block, tokens) for tokens in (1, long_length(bench)))


if __name__ == "__main__":
    main()
