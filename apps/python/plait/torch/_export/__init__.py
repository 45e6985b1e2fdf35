"""Writes a PyTorch model as a graph file, which runs without PyTorch."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import torch

from plait._errors import ArgumentTypeError, ArgumentValueError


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
    from plait.torch._export.calibration import find_importances
    from plait.torch._export.lowering import lower
    from plait.torch._export.tracing import trace

    if not isinstance(model, torch.nn.Module):
        raise ArgumentTypeError("invalid_argument", f"the model is a {type(model)}; give a Module")
    if not isinstance(args, (tuple, list, Mapping)):
        raise ArgumentTypeError(
            "invalid_argument", f"args is a {type(args)}; give a tuple, or a dict by name"
        )
    if weights not in (None, *FORMATS):
        raise ArgumentValueError(
            "invalid_argument", f"weights is {weights!r}; give None or one of {', '.join(FORMATS)}"
        )
    positional, named = ((), dict(args)) if isinstance(args, Mapping) else (tuple(args), {})
    traced = trace(model, positional, named, dynamic_shapes)
    importances = find_importances(model, positional, named) if weights == "int4" else {}
    lower(traced, weights, importances).save(path, weights_file=True)
    for name, contents in traced.first_contents.items():
        file = Path(f"{os.fspath(path)}.{quote(name, safe='')}.npy")
        if contents.any() or file.exists():
            # NumPy has no bf16.
            np.save(
                file, (contents.float() if contents.dtype == torch.bfloat16 else contents).numpy()
            )
