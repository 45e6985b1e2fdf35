"""Where a segment runs: on the CPU, or on one CUDA card."""

import os
from typing import Any, NamedTuple

import torch

from plait import _core
from plait._torch_entry import FIRST_PROCESS

CPU = torch.device("cpu")


class Setting(NamedTuple):
    """What a program depends on, apart from its inputs."""

    backends: tuple[Any, ...]
    #: On the CPU. A forked child needs programs of its own.
    threads: int = 0
    process: int = 0
    #: On a card.
    allows_tf32: bool = False


def current_setting(device: torch.device, backends: tuple[Any, ...]) -> Setting:
    if device == CPU:
        return Setting(backends, torch.get_num_threads(), os.getpid())
    # Unlike `allow_tf32`, this answers whichever of torch's switches the program has used.
    return Setting(backends, 0, 0, torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")


def options_for(device: torch.device, setting: Setting) -> dict[str, Any]:
    """For `Graph.compile`. A card other than the one that this process uses is refused."""
    if device == CPU:
        is_first = setting.process == FIRST_PROCESS  # GNU's OpenMP hangs after a fork.
        return {"device": "cpu", "threads": setting.threads, "openmp": is_first}
    byte = torch.empty(1, dtype=torch.uint8, device=device)
    _core.use_card_of(byte.data_ptr())
    return {"device": "cuda", "allow_tf32": setting.allows_tf32}


def current_stream(device: torch.device) -> int | None:
    return None if device == CPU else torch._C._cuda_getCurrentRawStream(device.index)


def is_cpu_scalar(tensor: torch.Tensor) -> bool:
    """PyTorch takes one among the tensors of a card."""
    return tensor.ndim == 0 and tensor.device == CPU
