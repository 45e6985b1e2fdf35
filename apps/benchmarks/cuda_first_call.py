"""Times the first call of a compiled transformer block, with Plait and with Inductor.

    python apps/benchmarks/cuda_first_call.py

Each call has a new process and empty caches. That process has already imported both compilers, run
the block in eager mode, and had Dynamo trace another function. The block is that of cuda_block.py,
at 4,096 tokens.
"""

import importlib
import multiprocessing
import os
import statistics
import tempfile
from multiprocessing.connection import Connection

import torch
from llama_block import long_length, make_block, make_inputs, reference
from on_a_card import Bench, check, read_options

CACHES = ("PLAIT_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
IMPORTS = ("plait.torch", "torch._dynamo", "torch._inductor.compile_fx")


def contend(bench: Bench, backend: str, folder: str, parent: Connection) -> None:
    """Gets ready, and makes its call when it is told to."""
    os.environ.update({name: tempfile.mkdtemp(dir=folder) for name in CACHES})
    bench.start()
    for module in IMPORTS[: 2 if bench.is_dry else None]:
        importlib.import_module(module)
    block = make_block(bench)
    inputs = make_inputs(bench, block, long_length(bench))
    expected = reference(block, inputs)
    block(*inputs)
    torch.compile(lambda x: x.relu() + 1, backend="aot_eager")(inputs[0])
    bench.poison_free_memory()
    bench.wait()
    parent.send(None)

    parent.recv()
    results = []
    seconds = bench.seconds_of(
        lambda: results.append(torch.compile(block, backend=backend)(*inputs))
    )
    check(backend, results[0], expected)
    parent.send(seconds)


def measure(bench: Bench, backends: list[str], folder: str) -> list[float]:
    """All get ready at once, and then have the machine in turn."""
    context = multiprocessing.get_context("fork")  # This process has not touched CUDA.
    children = []
    try:
        for backend in backends:
            ours, theirs = context.Pipe()
            child = context.Process(target=contend, args=(bench, backend, folder, theirs))
            child.start()
            theirs.close()
            children.append((child, ours))
        for _, pipe in children:
            pipe.recv()
        times = []
        for child, pipe in children:
            pipe.send(None)
            times.append(pipe.recv())
            child.join()
    except EOFError:
        raise SystemExit("a contestant failed") from None
    finally:
        for child, _ in children:
            child.kill()
    return times


def main() -> None:
    bench = read_options(__doc__, rounds=2)
    peer = "aot_eager" if bench.is_dry else "inductor"  # Its C++ would take long to compile.
    with tempfile.TemporaryDirectory() as folder:
        times = measure(bench, ["plait", peer] * bench.rounds, folder)
    bench.announce("the first call of a block of Llama 2 7B, with cold caches")
    for name, own in (("Plait", times[::2]), ("Inductor", times[1::2])):
        each = ", ".join(f"{seconds:.2f}" for seconds in own)
        print(f"{name:9}{statistics.median(own):6.2f} s, the median of {each}")
    print(
        f"Inductor / Plait: {statistics.median(times[1::2]) / statistics.median(times[::2]):.2f}x"
    )


if __name__ == "__main__":
    main()
