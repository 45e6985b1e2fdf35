"""What tracing has noted about a node's result."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims.rng_prims import run_with_rng_state
from torch.utils._python_dispatch import _disable_current_modes

from plait.torch._compile.layout import Layout, layout_of, memory_order
from plait.torch._compile.value import Integers, UnsupportedError

_UNDECLARED_VIEWS = {
    torch.ops.aten._unsafe_view.default,
    torch.ops.aten.unsafe_split.Tensor,
    torch.ops.aten.unsafe_split_with_sizes.default,
}


def example_of(node: fx.Node) -> Any:
    """A fake tensor, a number that may be symbolic, a sequence of those, or None."""
    return node.meta.get("val")


def note_missing_examples(graph: fx.Graph) -> None:
    """Checkpointing notes nothing about the random numbers that it draws again."""
    for node in filter(is_drawn_again, graph.nodes):
        if example_of(node) is None and any(map(tensors_of, node.all_input_nodes[1:])):
            operation: Any = node.args[1]
            args, kwargs = fx.map_arg((node.args[2:], node.kwargs), example_of)
            node.meta["val"] = operation(*args, **kwargs)


def is_drawn_again(node: fx.Node) -> bool:
    return node.target is run_with_rng_state


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    example = example_of(node)
    parts = example if isinstance(example, (tuple, list)) else [example]
    return [part for part in parts if isinstance(part, torch.Tensor)]


def replace_target(node: fx.Node, function: Callable[..., Any]) -> None:
    """With one that gives the same. The node keeps its name in reports."""
    node.meta["traced_target"], node.target = node.target, function


def name_of(node: fx.Node) -> str | None:
    """Of one that computes tensors: not a view, a part of a tuple, or arithmetic on sizes."""
    operation: Any = node.meta.get("traced_target", node.target)
    if isinstance(operation, HigherOrderOperator):
        # Checkpointing wraps a random operation in one, so that it draws the same twice.
        operation = next((arg for arg in node.args if isinstance(arg, OpOverload)), operation)
    elif not tensors_of(node) or not hasattr(operation, "namespace") or is_view(operation):
        return None
    return str(getattr(operation, "overloadpacket", operation))


def is_view(operation: object) -> bool:
    return operation in _UNDECLARED_VIEWS or getattr(operation, "is_view", False)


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
