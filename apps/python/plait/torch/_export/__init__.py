"""Writes a PyTorch model as a graph file, which runs without PyTorch."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from plait._errors import ArgumentValueError

_log = logging.getLogger("plait.export")


def export(
    model: torch.nn.Module,
    args: Sequence[Any] | Mapping[str, Any],
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    weights: str | None = None,
) -> None:
    """Writes the model's `forward` to `path`, and its weights to a safetensors file beside that.

    `args` are examples of the arguments, by position or by name. `dynamic_shapes` is as in
    `torch.export`. `weights` is "bf16", "int8" or "int4", and by default the model's own type.
    """
    # Importing `plait.torch` must load no native code.
    from plait.torch._compile.packing import FORMATS
    from plait.torch._export.lowering import lower
    from plait.torch._export.tracing import trace

    if weights not in (None, *FORMATS):
        raise ArgumentValueError(
            "invalid_argument", f"weights is {weights!r}; give None or one of {', '.join(FORMATS)}"
        )
    with torch.no_grad():
        _log.info("tracing the model")
        traced = trace(model, args, dynamic_shapes)
        _log.info("packing its weights")
        graph = lower(traced, weights)
    _log.info("saving it")
    graph.save(path, weights_file=True)
