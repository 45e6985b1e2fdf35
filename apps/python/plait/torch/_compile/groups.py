"""Finds the process groups that a traced graph names."""

from typing import Any

import torch


def plait_backend_named(name: str, device: torch.device) -> Any:
    """None unless that device's tensors go straight to Plait. A name may outlive its group."""
    try:
        group = torch._C._distributed_c10d._resolve_process_group(name)  # type: ignore[arg-type]
        backend = group._get_backend(device)
    except RuntimeError:
        return None
    return backend if hasattr(backend, "_plait_group") else None
