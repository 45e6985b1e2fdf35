"""Computes in PyTorch what depends on weights alone."""

import operator
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten

BATCH_NORM = aten._native_batch_norm_legit_no_training.default


def fold(graph: fx.Graph, frozen: dict[fx.Node, Any]) -> None:
    """Adds each such node to `frozen`, with its result."""
    for node in graph.nodes:
        if node.op == "call_function" and _can_fold(node, frozen):
            args: Any = fx.map_arg(node.args, frozen.__getitem__)
            kwargs: Any = fx.map_arg(node.kwargs, frozen.__getitem__)
            placement = {"device": "cpu"} if "device" in kwargs else {}
            frozen[node] = node.target(*args, **{**kwargs, **placement})
    for node in graph.find_nodes(op="call_function", target=BATCH_NORM):
        _fold_into_convolution(node, frozen)


def _can_fold(node: fx.Node, frozen: dict[fx.Node, Any]) -> bool:
    operation: Any = node.target
    is_pure = operation is operator.getitem or (
        getattr(operation, "namespace", None) in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in operation.tags
        and node.meta.get("val") is not None
    )
    return is_pure and all(source in frozen for source in node.all_input_nodes)


def _fold_into_convolution(norm: fx.Node, frozen: dict[fx.Node, Any]) -> None:
    arguments: Any = norm.args
    convolution, *statistics, _momentum, epsilon = arguments
    if convolution.target is not aten.convolution.default or len(convolution.users) > 1:
        return
    _, filters, bias, _stride, _padding, _dilation, is_transposed, *_ = convolution.args
    parts = [filters, bias, *statistics]
    if is_transposed or any(part is not None and part not in frozen for part in parts):
        return
    if any(user.args[1:] != (0,) for user in norm.users):
        return

    def wide(part: fx.Node | None, otherwise: float = 0) -> Any:
        return otherwise if part is None else frozen[part].double()

    gain, shift, mean, variance = statistics
    factor = wide(gain, 1) * (wide(variance) + epsilon).rsqrt()
    scaled = (wide(filters).movedim(0, -1) * factor).movedim(-1, 0)
    for place, folded in (1, scaled), (2, (wide(bias) - wide(mean)) * factor + wide(shift)):
        with norm.graph.inserting_before(convolution):
            node = norm.graph.placeholder("folded")
        frozen[node] = node.meta["val"] = folded.to(frozen[filters].dtype)
        convolution.update_arg(place, node)
    for user in list(norm.users):
        user.replace_all_uses_with(convolution)
        norm.graph.erase_node(user)
    norm.graph.erase_node(norm)
