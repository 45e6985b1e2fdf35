"""Makes the backend known to torch. Every `import torch` runs this, so it loads no native code."""

import contextlib
import functools
import inspect
import os
from typing import Any

from plait import _exit  # noqa: F401 (its handler must be among the first)
from plait._hugging_face import adapt_once_imported

#: The process that imported torch.
FIRST_PROCESS = os.getpid()

#: A segment is one call already, so the second asks for nothing more.
_MODES = ("default", "reduce-overhead")


def on_import_of_torch() -> None:
    """The entry point. An exception here would break torch for programs that never use Plait."""
    with contextlib.suppress(Exception):
        register()


def register() -> None:
    from torch.distributed import distributed_c10d as c10d

    adapt_once_imported()
    if "PLAIT" not in c10d.Backend._plugins:
        c10d.Backend.register_backend("plait", _create, extended_api=True, devices=["cpu", "cuda"])
        _stand_in_for_gloo_on_request(c10d)


def compile_graph(module: Any, example_inputs: Any, **settings: Any) -> Any:
    """The backend of `torch.compile`, and its entry point."""
    if "options" in settings:
        raise TypeError('the backend "plait" takes no options')
    if (mode := settings.get("mode", "default")) not in _MODES:
        raise TypeError(f'the backend "plait" takes no mode "{mode}"; give {" or ".join(_MODES)}')
    from plait.torch._compile import backend

    return backend.compile_graph(module, example_inputs)


def register_compiler() -> None:
    """Only a package without its metadata needs this, which pays for importing Dynamo."""
    from importlib import metadata

    if not metadata.entry_points(group="torch_dynamo_backends", name="plait"):
        from torch._dynamo import register_backend

        register_backend(compile_graph, name="plait")


def _create(group: Any, _options: object) -> Any:
    from plait.torch._backend import create_backend
    from plait.torch._sharded_tensors import keep_on_cpu

    _choose_recorder()
    keep_on_cpu()
    return create_backend(group)


def _choose_recorder() -> None:
    """Plait records its own calls, for far less than torch's flight recorder takes to do so."""
    from torch.distributed import distributed_c10d as c10d

    unrecorded: set[str] = getattr(c10d, "_FR_SELF_RECORDING_BACKENDS", set())
    if os.environ.get("TORCH_FR_BUFFER_SIZE") or os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE"):
        unrecorded.discard("plait")
    else:
        unrecorded.add("plait")


def _stand_in_for_gloo_on_request(c10d: Any) -> None:
    """Libraries compare a group's backend with "gloo", so it keeps the name that was asked for."""
    make_group = c10d._new_process_group_helper

    @functools.wraps(make_group)
    def make_group_with_plait(*args: Any, **kwargs: Any) -> Any:
        if not _is_gloo_replaced():
            return make_group(*args, **kwargs)
        call = inspect.signature(make_group).bind(*args, **kwargs)
        asked = call.arguments["backend"]
        call.arguments["backend"] = _without_gloo(c10d, asked)
        group, store = make_group(*call.args, **call.kwargs)
        if store is not None:
            c10d._world.pg_map[group] = (asked, store)
        return group, store

    c10d._new_process_group_helper = make_group_with_plait


def _is_gloo_replaced() -> bool:
    value = os.environ.get("PLAIT_REPLACE_GLOO", "")
    word = value.strip().lower()
    if word not in ("", "0", "1", "false", "true"):
        raise ValueError(f'PLAIT_REPLACE_GLOO is "{value}"; give 1 or 0')
    return word in ("1", "true")


def _without_gloo(c10d: Any, backend: str) -> str:
    import torch

    by_device: dict[str, str] = dict(c10d.BackendConfig(backend).get_device_backend_map())
    if by_device.get("cpu") != "gloo":
        return backend
    by_device["cpu"] = "plait"
    if not torch.cuda.is_available():
        by_device.pop("cuda", None)
    if len(by_device) == 1:
        return "plait"
    return ",".join(f"{device}:{name}" for device, name in by_device.items())
