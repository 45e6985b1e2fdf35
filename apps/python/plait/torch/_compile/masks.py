"""Draws dropout's masks in whole blocks. They are what PyTorch's generator gives one by one."""

import functools
from typing import Any

import torch
from torch import fx

from plait.torch._backend import load_native
from plait.torch._compile.traced import example_of, replace_target


def draw_masks_in_blocks(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.bernoulli.p):
        mask = example_of(node)
        has_fixed_chance = isinstance(node.args[-1], float) and not node.kwargs
        if mask.is_cpu and mask.dtype == torch.bool and has_fixed_chance and _native():
            replace_target(node, _draw_mask)


def _draw_mask(like: torch.Tensor, chance: float) -> Any:
    return _native().draw_mask(like, chance)


@functools.cache
def _native() -> Any:
    """The compiler also works in a Plait that was built without torch, or for another release."""
    try:
        return load_native()[0]
    except ImportError:
        return None
