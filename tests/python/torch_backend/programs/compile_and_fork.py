"""Compiles with no import of Plait, on two threads, and calls the result in a forked child."""

import os
import signal
from pathlib import Path

import torch


def is_loaded(name: str) -> bool:
    return name in Path("/proc/self/maps").read_text()


def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (x @ weight).softmax(-1)


assert "plait" in torch.compiler.list_backends()
fast = torch.compile(layer, backend="plait")
assert not is_loaded("libplait")

x, weight = torch.randn(300, 200), torch.randn(200, 400)
result = fast(x, weight)
assert is_loaded("libplait") and not is_loaded("/_c10d.")
torch.testing.assert_close(result, layer(x, weight), rtol=1e-3, atol=1e-5)

if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(0 if (fast(x, weight).numpy() == result.numpy()).all() else 1)
assert os.waitpid(child, 0)[1] == 0
