"""Loads the native backend, if it fits the installed torch, and makes groups with it."""

import importlib
from typing import Any

import torch
import torch.distributed as dist

from plait import _build, _exit
from plait.torch._rebuilding import refusal


def load_native() -> tuple[Any, Any]:
    """The extension module, and this process's runtime."""
    if not _build.TORCH_VERSION:
        raise refusal(
            "Plait was built without its PyTorch backend: pip had no --no-build-isolation, "
            "or torch was installed later"
        )
    if _release(_build.TORCH_VERSION) != _release(torch.__version__):
        raise refusal(
            f"Plait's backend was built for torch {_build.TORCH_VERSION}, "
            f"but this is torch {torch.__version__}"
        )
    try:
        native = importlib.import_module("plait.torch._c10d")
    except ImportError as error:
        raise refusal(f"Plait's backend does not fit this build of torch ({error})") from error
    return native, importlib.import_module("plait._core").runtime()


def create_backend(group: Any) -> Any:
    native, runtime = load_native()
    name = group.group_id if group.global_ranks_in_group else "world"
    backend = native.Backend(
        runtime, group.store, group.group_rank, group.group_size, group.timeout, name
    )
    _exit.close_at_exit(native.close_all)
    return backend


def plait_backend_of(group: dist.ProcessGroup | None) -> Any:
    group = group or dist.distributed_c10d._get_default_group()
    backends = backends_of(group)
    for backend in backends:
        if backend.name() == "plait":
            return backend
    raise ValueError(f'this group\'s backend is "{backends[0].name()}", not "plait"')


def backends_of(group: dist.ProcessGroup) -> list[Any]:
    """For each of its types of device, without the wrapper that torch adds for debugging."""
    backends = map(group._get_backend, group._device_types)
    return [getattr(backend, "wrapped_pg", backend) for backend in backends]


def _release(version: str) -> str:
    """The builds of one release for CPUs and for each CUDA have the same c10d."""
    return version.partition("+")[0]
