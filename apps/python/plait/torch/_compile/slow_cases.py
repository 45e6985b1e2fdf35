"""The convolutions and poolings that `torch.compile` leaves to PyTorch, which is faster at them.

A direct convolution alone is somewhat slower in Plait. It gains in a *chain*, where images stay
channels-last and elementwise work is fused. Training has no chains, since each result is saved.
"""

import math
from typing import Any

import torch
from torch import fx

from plait.torch._compile.traced import example_of, hint, shape_of, tensors_of
from plait.torch._compile.winograd import Window, best_step

aten = torch.ops.aten

_POOLINGS = (
    aten.max_pool2d_with_indices.default,
    aten.avg_pool2d.default,
    aten._adaptive_avg_pool2d.default,
)

#: Less costs less than ending a segment does. In multiply-adds, and in elements that are pooled.
_LEAST_PRODUCTS = 1 << 23
_LEAST_ELEMENTS = 1 << 17
#: Fewer channels leave most of a vector empty.
_LEAST_CHANNELS = 16

_UNCHAINED = "PyTorch is faster at it, except among other convolutions in inference"
_NARROW = f"PyTorch is faster at it with fewer than {_LEAST_CHANNELS} channels"


def has_chains(graph: fx.Graph) -> bool:
    return sum(node.target in (aten.convolution.default, *_POOLINGS) for node in graph.nodes) > 1


def why_slower(node: fx.Node, is_chained: bool) -> str | None:
    if node.target is aten.convolution.default:
        return _why_convolution_is_slower(node, is_chained)
    if node.target not in _POOLINGS:
        return None
    x = example_of(node.all_input_nodes[0])
    shape = shape_of(x)
    if math.prod(shape) < _LEAST_ELEMENTS:
        return None
    if shape[-3] < _LEAST_CHANNELS:
        return _NARROW
    # PyTorch pools with vectors only if the channels lie side by side.
    return None if is_chained or hint(x.stride(-3)) > 1 else _UNCHAINED


def _why_convolution_is_slower(node: fx.Node, is_chained: bool) -> str | None:
    arguments: Any = fx.map_arg(node.args, example_of)
    x, weight, _, stride, padding, dilation, _, _, groups = arguments
    filters, depth, *taps = shape_of(weight)
    products = math.prod(shape_of(tensors_of(node)[0])) * depth * math.prod(taps)
    if products < _LEAST_PRODUCTS or x.dtype == torch.float16:
        return None
    if x.dtype == torch.bfloat16:
        return "PyTorch is faster at it in bfloat16"
    if hint(groups) == 1:
        window = Window.of(taps, *([*map(hint, each)] for each in (stride, padding, dilation)))
        if best_step(shape_of(x), filters, window, is_frozen=False):
            return None
    elif (depth, filters) != (1, hint(groups)):
        return "PyTorch is faster at it with groups"
    if filters < _LEAST_CHANNELS:
        return _NARROW
    return None if is_chained else _UNCHAINED
