"""Times `torch.compile(backend="plait")` beside eager PyTorch and Inductor, in interleaved rounds.

    python apps/benchmarks/beside_inductor.py [--threads N] [--models mlp encoder]

A step is a forward and a backward pass. Inductor compiles into an empty cache, unless
TORCHINDUCTOR_CACHE_DIR is set.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
from torch import nn

Call = Callable[[], list[torch.Tensor]]

ROUND_SECONDS = 0.1


def mlp() -> tuple[nn.Module, torch.Tensor]:
    layers = [part for _ in range(8) for part in (nn.Linear(1024, 1024), nn.ReLU())]
    return nn.Sequential(*layers), torch.randn(32, 1024)


def encoder() -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 4), torch.randn(8, 128, 256)


MODELS = {"mlp": mlp, "encoder": encoder}


def inference(model: nn.Module, forward: Callable[..., torch.Tensor], x: torch.Tensor) -> Call:
    model.eval()
    return torch.no_grad()(lambda: [forward(x)])


def step(model: nn.Module, forward: Callable[..., torch.Tensor], x: torch.Tensor) -> Call:
    model.train()
    parameters = list(model.parameters())

    def call() -> list[torch.Tensor]:
        y = forward(x)  # It has the shape of x, which therefore serves as its gradient.
        return [y.detach(), *torch.autograd.grad(y, parameters, x)]

    return call


def seconds_per_call(call: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def check(results: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """By norms, since rounding flips a few ReLUs, and with each a whole row of a gradient."""
    for result, reference in zip(results, expected, strict=True):
        error = float((result - reference).norm() / reference.norm())
        if not error < 1e-2:
            raise SystemExit(f"a result is off by {error:.1e} of its norm")


def race(title: str, calls: dict[str, Call], rounds: int) -> None:
    first = {name: seconds_per_call(call, 1) for name, call in calls.items()}
    for call in calls.values():
        check(call(), calls["eager"]())
    count = max(round(ROUND_SECONDS / seconds_per_call(calls["eager"], 1)), 1)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()  # The threads and caches are now as this contestant leaves them.
            samples[name].append(seconds_per_call(call, count))
    medians = {name: statistics.median(times) for name, times in samples.items()}
    for name, seconds in medians.items():
        ratio = seconds / medians["plait"]
        print(f"{title:18} {name:9} {seconds * 1e3:9.2f} {ratio:9.2f} {first[name]:14.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--without-inductor", action="store_true")
    arguments = parser.parse_args()
    backends = ["plait"] if arguments.without_inductor else ["plait", "inductor"]
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cache)
        for backend in backends:  # What a process pays only once is not a model's compile time.
            torch.compile(lambda x: x.relu() + 1, backend=backend)(torch.ones(64))
        print(f"{'':28} {'ms':>9} {'/ plait':>9} {'first call, s':>14}")
        for name in arguments.models:
            model, x = MODELS[name]()
            for mode in (inference, step):
                torch.compiler.reset()
                calls = {"eager": mode(model, model, x)}
                for backend in backends:
                    calls[backend] = mode(model, torch.compile(model, backend=backend), x)
                race(f"{name} {mode.__name__}", calls, arguments.rounds)


if __name__ == "__main__":
    main()
