"""Operations that read or write at places which a tensor of indices gives."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from plait import Tensor
from plait.torch._compile.assumptions import Extent, Extents
from plait.torch._compile.operators.moves import writable
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import replaced
from plait.torch._compile.value import Integers, UnsupportedError, Value, inverse

#: `put` writes row by row. For shorter ones `scatter` is faster, though it copies the whole.
_LEAST_ROW = 64

_indexed = functools.partial(rule, on_cpu_only=True)


@_indexed(aten.index_select.default)
def index_select(_: Form, x: Value, dim: int, index: Value) -> Value:
    return x.holding(x.tensor.take(index.with_rank(1).tensor, x.axis(dim)))


@_indexed(aten.gather.default)
def gather(_: Form, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    if x.rank != index.rank:
        raise UnsupportedError("it has a scalar")
    return x.holding(x.tensor.gather(x.axis(dim), index.tensor))


@_indexed(aten.scatter.src)
def scatter(_: Form, x: Value, dim: int, index: Value, source: Value) -> Value:
    return x.holding(x.tensor.scatter(x.axis(dim), index.tensor, source.tensor))


@_indexed(aten.scatter.value)
def scatter_number(_: Form, x: Value, dim: int, index: Value, value: float) -> Value:
    number = int(value != 0) if x.dtype == torch.bool else value
    return x.holding(x.tensor.scatter(x.axis(dim), index.tensor, number))


@_indexed(aten.scatter_add.default)
def scatter_add(_: Form, x: Value, dim: int, index: Value, source: Value) -> Value:
    if x.dtype == torch.bool:
        raise UnsupportedError("it is arithmetic on bools")
    return x.holding(x.tensor.scatter_add(x.axis(dim), index.tensor, source.tensor))


@_indexed(aten.index_copy.default, updates=True)
def index_copy(form: Form, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _put(form, x, x.axis(dim), index.with_rank(1).tensor, source)


@_indexed(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(_: Form, x: Value, indices: Sequence[Value | None]) -> Value:
    places = _Places.of(x, indices)
    return x.holding(places.merged(x).tensor.take(places.indices, places.axis))


@_indexed(aten.index_put.default, updates=True)
def index_put(
    form: Form, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    if accumulate:
        raise UnsupportedError("it accumulates")
    places = _Places.of(x, indices)
    target, axis, flat = places.merged(x), places.axis, places.indices.reshape(-1)
    spread = values.expand(replaced(target.shape, axis, *places.indices.shape))
    slices = spread.reshape(replaced(target.shape, axis, *flat.shape))
    if target is x:
        return _put(form, x, axis, flat, slices)
    written = _put(form._replace(is_in_place=False), target, axis, flat, slices)
    return written.reshape([x.shape[each] for each in places.order]).permute(inverse(places.order))


def _put(form: Form, x: Value, axis: int, indices: Tensor, slices: Value) -> Value:
    row = x.shape[-1]
    is_short = isinstance(row, int) and row < _LEAST_ROW
    if axis < x.rank - 1 and (form.is_in_place or not is_short):
        result = writable(form, x, slices.tensor)
        result.put(indices, slices.tensor, axis=axis)
        return x.holding(result)
    spread = indices.reshape(replaced([1] * x.rank, axis, *indices.shape)).expand(slices.shape)
    return x.holding(x.tensor.scatter(axis, spread, slices.tensor))


class _Places(NamedTuple):
    """What tensors of indices choose, as indices along one axis."""

    #: Brings the indexed axes together. They come first, unless they are neighbours already.
    order: Integers
    #: The shape once they are one axis.
    shape: Extents
    axis: int
    indices: Tensor

    @staticmethod
    def of(x: Value, indices: Sequence[Value | None]) -> "_Places":
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        if any(each.dtype in (torch.bool, torch.uint8) for each in given.values()):
            raise UnsupportedError("it chooses by a mask")
        axes = list(given)
        others = [axis for axis in range(x.rank) if axis not in given]
        first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        parts = [_from_start(each, x.shape[axis]) for axis, each in given.items()]
        if len(parts) > 1:
            # Each must be refused on its own axis, before it can spill into the next.
            pairs = zip(axes, parts, strict=True)
            parts = [x.graph.arange(x.shape[axis]).take(part, 0) for axis, part in pairs]
        merged = parts[0]
        for axis, part in zip(axes[1:], parts[1:], strict=True):
            merged = merged * x.shape[axis] + part
        shape = [x.shape[axis] for axis in others]
        shape.insert(first, math.prod(x.shape[axis] for axis in axes))
        return _Places((*others[:first], *axes, *others[first:]), tuple(shape), first, merged)

    def merged(self, x: Value) -> Value:
        return x.permute(self.order).reshape(self.shape)


def _from_start(indices: Value, extent: Extent) -> Tensor:
    """One that is too far below 0 stays, so that the error quotes it."""
    given = indices.cast(torch.int64)
    return ((given < 0) & (given >= -extent)).where(given + extent, given)
