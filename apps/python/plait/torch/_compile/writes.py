"""A traced graph is functional, and ends with a `copy_` into each input that the program changes.
Plait makes such an input a state of the segment that computes its new contents."""

import operator
from collections.abc import Collection, Iterator

import torch
from torch import fx

from plait.torch._compile.operators import RULES
from plait.torch._compile.traced import example_of, is_view


def is_write(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.copy_.default and ends_of(node)[0].op == "placeholder"


def ends_of(write: fx.Node) -> tuple[fx.Node, fx.Node]:
    """The input, and its new contents."""
    nodes = write.all_input_nodes
    return nodes[0], nodes[-1]


def write_early(graph: fx.Graph, writes: Collection[fx.Node]) -> None:
    """Moves each to where its contents are ready and the old ones have been read."""
    times = {node: time for time, node in enumerate(graph.nodes)}
    for write in writes:
        state, contents = ends_of(write)
        readers = [node for node in _readers_of(state) if node is not write and node.op != "output"]
        last = max([contents, *readers], key=times.__getitem__)
        # One input's contents may be another, which PyTorch could have yet to write.
        is_tangled = any(each.op == "placeholder" for each in _bases_of(contents))
        if not is_tangled and not any(map(is_write, readers)):
            last.append(write)


def updates_in_place(write: fx.Node, among: Collection[fx.Node]) -> list[fx.Node]:
    """The updates that lead from the input to its new contents, if each may overwrite the last."""
    state, node = ends_of(write)
    updates = []
    while node in among and (rule := RULES.get(node.target)) and rule.updates:
        updates.append(node)
        node = node.all_input_nodes[0]
        if not _only_feeds(node, updates[-1], write):
            return []
    return updates if node is state else []


def may_stay_in_state(write: fx.Node) -> bool:
    """Whether those that read the new contents could read the input instead."""
    state, contents = ends_of(write)
    strides = [str(example_of(node).stride()) for node in (state, contents)]
    return strides[0] == strides[1] and all(node.op != "output" for node in _readers_of(contents))


def _only_feeds(old: fx.Node, update: fx.Node, write: fx.Node) -> bool:
    """Whether nothing that was made from `old` is read after the update."""
    waiting, seen = list(old.users), {update, write}
    while waiting:
        if (node := waiting.pop()) not in seen:
            if node > update:
                return False
            seen.add(node)
            waiting += node.users
    return True


def _readers_of(node: fx.Node) -> Iterator[fx.Node]:
    for user in node.users:
        yield user
        if _may_alias(user):
            yield from _readers_of(user)


def _bases_of(node: fx.Node) -> Iterator[fx.Node]:
    yield node
    if is_view(node.target) or (node.target is operator.getitem and _may_alias(node)):
        yield from _bases_of(node.all_input_nodes[0])


def _may_alias(node: fx.Node) -> bool:
    maker = node.all_input_nodes[0] if node.target is operator.getitem else node
    # A collective of PyTorch's may go on reading until its result is waited for.
    return is_view(maker.target) or getattr(maker.target, "namespace", "aten") != "aten"
