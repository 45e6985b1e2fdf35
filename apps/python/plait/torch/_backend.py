"""Loads the native backend, if it fits the installed torch, and makes groups with it."""

import importlib
import json
import shlex
import sys
from importlib import metadata
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import torch
import torch.distributed as dist

from plait import _build, _exit


def load_native() -> tuple[Any, Any]:
    """The extension module, and this process's runtime."""
    if not _build.TORCH_VERSION:
        raise _refusal("Plait was built without its PyTorch backend, since pip hid torch from it")
    if _release(_build.TORCH_VERSION) != _release(torch.__version__):
        raise _refusal(
            f"Plait's backend was built for torch {_build.TORCH_VERSION}, "
            f"but this is torch {torch.__version__}"
        )
    try:
        native = importlib.import_module("plait.torch._c10d")
    except ImportError as error:
        raise _refusal(f"Plait's backend does not fit this build of torch ({error})") from error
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
    backend = group._get_backend(torch.device("cpu"))
    backend = getattr(backend, "wrapped_pg", backend)
    if backend.name() != "plait":
        raise ValueError(f'this group\'s backend is "{backend.name()}", not "plait"')
    return backend


def _release(version: str) -> str:
    """The builds of one release for CPUs and for each CUDA have the same c10d."""
    return version.partition("+")[0]


def _refusal(cause: str) -> ImportError:
    pip = f"{shlex.quote(sys.executable)} -m pip install"
    return ImportError(
        f"{cause}. To build it for this torch, run:\n"
        f"  {pip} meson-python nanobind ninja\n"
        f"  {pip} --no-build-isolation --no-deps --no-cache-dir --force-reinstall {_source()}"
    )


def _source() -> str:
    """Where pip got this package, if that can be built again."""
    try:
        origin = json.loads(metadata.distribution("plait").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "vcs_info" in origin:
        return shlex.quote(f"git+{origin['url']}@{origin['vcs_info']['commit_id']}")
    if "dir_info" in origin:
        return shlex.quote(url2pathname(urlparse(origin["url"]).path))
    return "PATH_OF_A_CHECKOUT_OF_PLAIT"
