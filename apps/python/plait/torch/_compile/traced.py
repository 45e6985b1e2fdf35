"""What tracing has noted about a node's result."""

from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from plait.torch._compile.layout import Layout, layout_of, memory_order
from plait.torch._compile.value import Integers, UnsupportedError


def example_of(node: fx.Node) -> Any:
    """A fake tensor, a number that may be symbolic, a sequence of those, or None."""
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    example = example_of(node)
    parts = example if isinstance(example, (tuple, list)) else [example]
    return [part for part in parts if isinstance(part, torch.Tensor)]


def device_of(node: fx.Node) -> torch.device:
    """Of a node that gives tensors, or of the tuple that it is a part of."""
    tensors = tensors_of(node)
    return tensors[0].device if tensors else device_of(node.all_input_nodes[0])


def expected_layout(node: fx.Node) -> Layout | int | None:
    """That of the traced call, unless it would depend on a storage or on data."""
    example = example_of(node)
    try:
        if not isinstance(example, torch.Tensor):
            return hint(example)
        shape, strides = shape_of(example), tuple(map(hint, example.stride()))
    except UnsupportedError:
        return None
    with _disable_current_modes():
        layout = layout_of(torch.empty_strided(shape, strides, dtype=example.dtype, device="meta"))
    return None if layout is None or layout.has_gaps else layout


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
