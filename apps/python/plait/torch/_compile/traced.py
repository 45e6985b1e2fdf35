"""What tracing has noted about a node's result."""

from typing import Any

import torch
from torch import fx

from plait.torch._compile.layout import memory_order
from plait.torch._compile.value import Integers, UnsupportedError


def example_of(node: fx.Node) -> Any:
    """A fake tensor, a number that may be symbolic, a sequence of those, or None."""
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    example = example_of(node)
    parts = example if isinstance(example, (tuple, list)) else [example]
    return [part for part in parts if isinstance(part, torch.Tensor)]


def hint(number: int | torch.SymInt) -> int:
    """Its value in the traced call. Unlike `int`, this does not tie the graph to that value."""
    value = number.node.hint if isinstance(number, torch.SymInt) else number
    if value is None:
        raise UnsupportedError("a size depends on data")
    return int(value)


def shape_of(example: torch.Tensor) -> Integers:
    return tuple(map(hint, example.shape))


def order_of(example: torch.Tensor) -> Integers:
    return memory_order(shape_of(example), tuple(map(hint, example.stride())))
