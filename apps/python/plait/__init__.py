"""Collectives over shared memory, TCP and RDMA, and a compiler of tensor graphs.

Importing this loads no native code and no NumPy, since every `import torch` comes through here.
"""

import importlib
from typing import TYPE_CHECKING

from plait import _exit  # noqa: F401 (its handler must be among the first)
from plait._errors import Error

__all__ = [
    "Communicator",
    "CompiledGraph",
    "Error",
    "Event",
    "Graph",
    "Kernel",
    "Port",
    "Received",
    "Size",
    "Task",
    "Tensor",
    "Timeline",
    "arange",
    "atomic_add",
    "concat",
    "create_root_token",
    "default_passes",
    "empty",
    "full",
    "kernel",
    "label",
    "loop",
    "parallel",
    "receive",
    "send",
    "set_cube_tile",
    "set_split_k",
    "set_vector_tile",
    "supported_operations",
    "synchronize",
    "when",
    "where",
    "zeros",
]

# `import *` must not hide Python's own min and max.
_UNLISTED = ("__version__", "max", "min")

if TYPE_CHECKING:
    from plait._core import (
        Communicator,
        CompiledGraph,
        Event,
        Graph,
        Port,
        Received,
        Size,
        Task,
        Tensor,
        Timeline,
        create_root_token,
        default_passes,
        supported_operations,
        synchronize,
    )
    from plait._core import __version__ as __version__
    from plait._kernel import (
        Kernel,
        arange,
        atomic_add,
        concat,
        full,
        kernel,
        label,
        loop,
        parallel,
        receive,
        send,
        set_cube_tile,
        set_split_k,
        set_vector_tile,
        when,
        where,
        zeros,
    )
    from plait._kernel import max as max
    from plait._kernel import min as min
    from plait._shared_array import empty
else:

    def __getattr__(name: str) -> object:
        if name == "torch":
            return importlib.import_module("plait.torch")
        if name not in (*__all__, *_UNLISTED):
            from plait._mpi4py_names import OF_PACKAGE, missing

            if name in OF_PACKAGE:
                raise missing(name, OF_PACKAGE[name])
            raise AttributeError(f"module 'plait' has no attribute {name!r}")
        home = importlib.import_module("plait._shared_array" if name == "empty" else "plait._core")
        if not hasattr(home, name):
            home = importlib.import_module("plait._kernel")
        value = globals()[name] = getattr(home, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_UNLISTED})
