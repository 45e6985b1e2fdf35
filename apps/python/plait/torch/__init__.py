"""Plait as the backend "plait" of `torch.distributed` and `torch.compile`."""

import json
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from plait import _torch_entry
from plait.torch._backend import load_native, plait_backend_of
from plait.torch._compile.report import compile_report
from plait.torch._custom_op import custom_op
from plait.torch._experts import combine, dispatch
from plait.torch._export import export
from plait.torch._tuning import apply_profile, tune

__all__ = [
    "apply_profile",
    "combine",
    "compile_report",
    "custom_op",
    "dispatch",
    "empty",
    "export",
    "recent_calls",
    "tune",
]

_torch_entry.register()
_torch_entry.register_compiler()


def empty(*size: int | Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
    """A zeroed tensor that ranks on the same host read in place, which saves collectives a copy."""
    native, runtime = load_native()
    model = torch.empty(*size, dtype=dtype, device="meta")  # type: ignore[arg-type]
    tensor: torch.Tensor = native.empty_like(runtime, model)
    return tensor


def recent_calls(group: dist.ProcessGroup | None = None) -> dict[str, Any]:
    """This rank's last 64 collective calls on a group, and the group's error if it has failed."""
    record: dict[str, Any] = json.loads(plait_backend_of(group).recent_calls_json())
    return record
