"""Finds again the writes in place that tracing has turned into copies.

`cache[0, past:end] = keys` arrives as two *updates*, each of which gives a copy of its base with a
part replaced: `select_scatter(cache, slice_scatter(select(cache, 0, 0), keys, ...), 0, 0)`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx

import plait
from plait.torch._compile.assumptions import Extent, Extents, is_at_least
from plait.torch._compile.value import UnsupportedError, Value

aten = torch.ops.aten

#: Each with the view that takes the part which it replaces.
_VIEWS: dict[object, object] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
UPDATES = (*_VIEWS, aten.index_copy.default, aten.index_put.default)


class Update(NamedTuple):
    state: fx.Node
    #: The updates around it, whose parts lead from the state to its base.
    outer: tuple[fx.Node, ...]
    #: False if those inside it have done all.
    writes: bool


def find_updates(state: fx.Node, last: fx.Node) -> dict[fx.Node, Update]:
    """Those that lead from the state to its last contents; or none, if anything else does."""
    found: dict[fx.Node, Update] = {}

    def follow(node: Any, is_origin: Callable[[Any], bool], outer: tuple[fx.Node, ...]) -> bool:
        chain = []
        while node.target in UPDATES and _can_write(node):
            chain.append(node)
            node = node.args[0]
        if not chain or not is_origin(node):
            return False
        for link in chain:
            is_nested = link.target in _VIEWS and follow(
                link.args[1], _is_part_of(link), (*outer, link)
            )
            found[link] = Update(state, outer, writes=not is_nested)
        return True

    follow(last, lambda node: node is state, ())
    return found


def _can_write(update: fx.Node) -> bool:
    args: Any = update.args
    if update.target is aten.index_put.default:
        axes = [axis for axis, index in enumerate(args[1]) if index is not None]
        are_numbers = all(args[1][axis].meta["val"].dtype != torch.bool for axis in axes)
        return are_numbers and axes[-1] - axes[0] < len(axes) and not any(args[3:])
    return update.target is not aten.slice_scatter.default or args[5:] in ((), (1,))


def _is_part_of(update: fx.Node) -> Callable[[fx.Node], bool]:
    def is_part(view: fx.Node) -> bool:
        base, _source, *place = update.args
        return view.target is _VIEWS[update.target] and view.args == (base, *place)

    return is_part


class Part(NamedTuple):
    """Of a state."""

    state: plait.Tensor
    #: For each of the state's axes, a start and a count; or an index, and None.
    ranges: tuple[tuple[Extent, Extent | None], ...]

    @staticmethod
    def whole(state: plait.Tensor) -> "Part":
        return Part(state, tuple((0, extent) for extent in state.shape))

    @property
    def shape(self) -> Extents:
        return tuple(count for _, count in self.ranges if count is not None)

    def narrow(self, dim: int, start: Extent | None, count: Extent | None) -> "Part":
        axis = self._axes()[dim]
        first, _ = self.ranges[axis]
        place = (first + counted_from_start(start, self.shape[dim]), count)
        return self._replace(ranges=(*self.ranges[:axis], place, *self.ranges[axis + 1 :]))

    def read(self) -> plait.Tensor:
        """A value of its own, which later writes do not change."""
        counts = [1 if count is None else count for _, count in self.ranges]
        window = self.state.view(counts, [start for start, _ in self.ranges])
        return window if window.shape == self.shape else window.reshape(self.shape)

    def write(self, source: plait.Tensor, indices: dict[int, Value] | None = None) -> None:
        key: list[Any] = [
            at if count is None else slice(at, at + count) for at, count in self.ranges
        ]
        for dim, index in (indices or {}).items():
            axis, given = self._axes()[dim], index.cast(torch.int64)
            start, count = self.ranges[axis]
            assert count is not None
            if count != self.state.shape[axis] or start != 0:
                raise UnsupportedError("it has indices into a slice of a state")
            key[axis] = (given < 0).where(given + count, given)
        self.state[tuple(key)] = source

    def _axes(self) -> list[int]:
        return [axis for axis, (_, count) in enumerate(self.ranges) if count is not None]


def counted_from_start(index: Extent | None, extent: Extent) -> Extent:
    if index is None:
        return 0
    return index if is_at_least(index, 0) else extent + index
