"""Operations that put elements in new places."""

import dataclasses
from collections.abc import Sequence

import torch

from plait import Tensor
from plait.torch._compile.assumptions import Extent, fixed, is_at_least, position
from plait.torch._compile.channels_last import ChannelsLast, channels_first, channels_last
from plait.torch._compile.operators.pointwise import to_copy
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import bounds, narrow, replaced, unsqueeze
from plait.torch._compile.value import UnsupportedError, Value


@rule(aten.clone.default, aten.lift_fresh_copy.default)
def clone(_: Form, x: Value, memory_format: object = None) -> Value:
    """A value has no layout until it leaves the graph."""
    return x


@rule(aten.cat.default)
def cat(form: Form, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [part for part in parts if 0 not in part.shape]
    first = parts[0]
    if len(parts) == 1:
        return first.holding(first.cast(form.dtype), form.dtype)
    if any(isinstance(part, ChannelsLast) for part in parts):
        axis = (0, -1, *range(1, first.rank))[first.axis(dim)]
        return channels_first(cat(form, [channels_last(part) for part in parts], axis))
    joined = first.graph.concat([part.cast(form.dtype) for part in parts], first.axis(dim))
    result = first.holding(joined, form.dtype)
    kinds = [(part.dtype, part.shape) for part in parts]
    if form.is_read_once and kinds == [(form.dtype, first.shape)] * 2:
        return dataclasses.replace(result, halves=(first.axis(dim), first, parts[1]))
    return result


@rule(aten.stack.default, on_cpu_only=True)
def stack(form: Form, parts: Sequence[Value], dim: int = 0) -> Value:
    return cat(form, [unsqueeze(form, part, dim) for part in parts], dim)


@rule(aten.repeat.default, takes_sizes=True, on_cpu_only=True)
def repeat(_: Form, x: Value, repeats: Sequence[Extent]) -> Value:
    x = x.with_rank(len(repeats))
    for axis, count in enumerate(repeats):
        if count != 1:
            extent = x.shape[axis]
            apart = x.reshape(replaced(x.shape, axis, 1, extent))
            many = apart.expand(replaced(x.shape, axis, count, extent))
            x = many.reshape(replaced(x.shape, axis, count * extent))
    return x


@rule(aten.constant_pad_nd.default, takes_sizes=True, on_cpu_only=True)
def pad(_: Form, x: Value, widths: Sequence[Extent], value: float = 0) -> Value:
    """The widths start with the last axis, and a negative one cuts."""
    margins: list[list[Extent]] = [[0, 0] for _ in x.shape]
    for place, width in enumerate(widths):
        axis, side = x.rank - 1 - place // 2, place % 2
        if is_at_least(width, 0):
            margins[axis][side] = width
        else:
            x = narrow(x, axis, 0 if side else -width, x.shape[axis] + width)
    return x.holding(x.tensor.pad(margins, int(value != 0) if x.dtype == torch.bool else value))


@rule(aten.tril.default, takes_sizes=True, on_cpu_only=True)
def tril(_: Form, x: Value, diagonal: Extent = 0) -> Value:
    return x.holding(x.tensor.tril(diagonal))


@rule(aten.triu.default, takes_sizes=True, on_cpu_only=True)
def triu(_: Form, x: Value, diagonal: Extent = 0) -> Value:
    return x.holding(x.tensor.triu(diagonal))


@rule(aten.copy.default, aten.fill.Tensor, on_cpu_only=True)
def copy(form: Form, x: Value, source: Value, _non_blocking: bool = False) -> Value:
    return source.holding(to_copy(form.dtype, source), form.dtype).expand(x.shape)


@rule(aten.slice_scatter.default, takes_sizes=True, updates=True, on_cpu_only=True)
def slice_scatter(
    form: Form,
    x: Value,
    source: Value,
    dim: int = 0,
    start: Extent | None = None,
    end: Extent | None = None,
    step: Extent = 1,
) -> Value:
    first, last = bounds(x.shape[dim], start, end)
    part = to_copy(x.dtype, source)
    result = writable(form, x, part)
    if step == 1:
        result.write(part, replaced([0] * x.rank, x.axis(dim), first))
    else:
        result[(*[slice(None)] * x.axis(dim), slice(first, last, fixed(step)))] = part
    return x.holding(result)


@rule(aten.select_scatter.default, takes_sizes=True, updates=True, on_cpu_only=True)
def select_scatter(form: Form, x: Value, source: Value, dim: int, index: Extent) -> Value:
    start = position(index, x.shape[dim])
    return slice_scatter(form, x, unsqueeze(form, source, x.axis(dim)), dim, start, start + 1)


def writable(form: Form, x: Value, part: Tensor) -> Tensor:
    """What an update of `x` with this part may write in place."""
    return x.tensor if form.is_in_place and part is not x.tensor else x.tensor.copy()


@rule(aten.embedding.default)
def embedding(_: Form, table: Value, indices: Value, *_for_backward: object) -> Value:
    return table.holding(table.tensor.gather(indices.tensor))


@rule(aten.embedding_dense_backward.default, takes_sizes=True, on_cpu_only=True)
def embedding_backward(
    _: Form, grad: Value, indices: Value, rows: Extent, padding: int, scales_by_frequency: bool
) -> Value:
    if scales_by_frequency:
        raise UnsupportedError("it scales by frequency")
    terms = grad.reshape((-1, grad.shape[-1]))
    places = indices.tensor.reshape(-1)
    return grad.holding(terms.tensor.gather_gradient(places, rows=rows, skipped=padding))


@rule(aten.slice_backward.default, takes_sizes=True)
def slice_backward(
    _: Form, grad: Value, sizes: Sequence[Extent], dim: int, start: Extent, end: Extent, step: int
) -> Value:
    if step != 1:
        raise UnsupportedError("it has a step")
    return _among_zeros(grad, sizes, grad.axis(dim), position(start, sizes[dim]))


@rule(aten.select_backward.default, takes_sizes=True)
def select_backward(
    _: Form, grad: Value, sizes: Sequence[Extent], dim: int, index: Extent
) -> Value:
    axis = dim % len(sizes)
    return _among_zeros(
        grad.reshape(replaced(sizes, axis, 1)), sizes, axis, position(index, sizes[axis])
    )


def _among_zeros(part: Value, shape: Sequence[Extent], axis: int, start: Extent) -> Value:
    offset = replaced([0] * part.rank, axis, start)
    return part.holding(part.graph.assemble(shape, [part.tensor], [offset]))
