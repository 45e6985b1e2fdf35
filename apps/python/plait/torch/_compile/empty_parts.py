"""A cache that grows by `cat` starts as an empty tensor, which no segment takes as an input."""

from typing import Any

import torch
from torch import fx

from plait.torch._compile.traced import example_of

aten = torch.ops.aten


def drop_empty_parts(graph: fx.Graph) -> None:
    """Those that count in the promotion of types stay."""
    for node in graph.find_nodes(op="call_function", target=aten.cat.default):
        parts: Any = node.args[0]
        kept = [part for part in parts if not _is_empty(part)]
        if any(example_of(part).dtype == example_of(node).dtype for part in kept):
            node.update_arg(0, kept)
            for part in dict.fromkeys(parts):
                if not part.users and part.target is aten.lift_fresh_copy.default:
                    graph.erase_node(part)


def _is_empty(node: fx.Node) -> bool:
    return any(isinstance(extent, int) and extent == 0 for extent in example_of(node).shape)
