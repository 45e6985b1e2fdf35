"""Operations whose result shares the memory of their argument."""

import itertools
from collections.abc import Sequence

from plait.torch._compile.assumptions import Extent, Extents, fixed, is_at_least, position
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import UnsupportedError, Value


def replaced(items: Sequence[Extent], axis: int, *new: Extent) -> Extents:
    return (*items[:axis], *new, *items[axis + 1 :])


def narrow(x: Value, axis: int, start: Extent, count: Extent) -> Value:
    return x.window(replaced(x.shape, axis, count), replaced([0] * x.rank, axis, start))


@rule(aten.alias.default, aten.detach.default, is_view=True)
def alias(_: Form, x: Value) -> Value:
    return x


@rule(aten.view.default, aten._unsafe_view.default, is_view=True, takes_sizes=True)
def view(_: Form, x: Value, size: Sequence[Extent]) -> Value:
    return x.reshape(size)


@rule(aten.expand.default, is_view=True, takes_sizes=True)
def expand(_: Form, x: Value, size: Sequence[Extent], implicit: bool = False) -> Value:
    return x.expand(size)


@rule(aten.permute.default, is_view=True)
def permute(_: Form, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([x.axis(dim) for dim in dims])


@rule(aten.t.default, aten.transpose.int, is_view=True)
def transpose(_: Form, x: Value, dim0: int = 0, dim1: int = -1) -> Value:
    swapped = {x.axis(dim0): x.axis(dim1), x.axis(dim1): x.axis(dim0)}
    return x.permute([swapped.get(axis, axis) for axis in range(x.rank)])


@rule(aten.unsqueeze.default, is_view=True)
def unsqueeze(_: Form, x: Value, dim: int) -> Value:
    axis = dim % (x.rank + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


@rule(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, is_view=True)
def squeeze(_: Form, x: Value, dim: int | Sequence[int] | None = None) -> Value:
    dims = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = set(map(x.axis, dims))
    return x.reshape([n for axis, n in enumerate(x.shape) if axis not in axes or is_at_least(n, 2)])


def bounds(extent: Extent, start: Extent | None, end: Extent | None) -> tuple[Extent, Extent]:
    """Of a slice, within the axis and in order."""
    first = 0 if start is None else position(start, extent)
    last = extent if end is None else position(end, extent)
    return first, last if is_at_least(last, first) else first


@rule(aten.slice.Tensor, is_view=True, takes_sizes=True)
def slice_(
    form: Form,
    x: Value,
    dim: int = 0,
    start: Extent | None = None,
    end: Extent | None = None,
    step: Extent = 1,
) -> Value:
    first, last = bounds(x.shape[dim], start, end)
    if step == 1:
        return narrow(x, x.axis(dim), first, last - first)
    if form.is_on_card:
        raise UnsupportedError("it has a step")
    return x.holding(x.tensor[(*[slice(None)] * x.axis(dim), slice(first, last, fixed(step)))])


@rule(aten.select.int, is_view=True)
def select(_: Form, x: Value, dim: int, index: int) -> Value:
    axis = x.axis(dim)
    return narrow(x, axis, position(index, x.shape[axis]), 1).reshape(replaced(x.shape, axis))


@rule(aten.unbind.int, is_view=True, on_cpu_only=True)
def unbind(forms: Sequence[Form], x: Value, dim: int = 0) -> list[Value]:
    return [select(form, x, dim, index) for index, form in enumerate(forms)]


@rule(aten.split.Tensor, aten.split_with_sizes.default, is_view=True, takes_sizes=True)
def split(_: object, x: Value, sizes: Extent | Sequence[Extent], dim: int = 0) -> list[Value]:
    extent = x.shape[dim]
    if not isinstance(sizes, Sequence):
        full_parts = fixed((extent - 1) // sizes)
        sizes = [*[sizes] * full_parts, extent - full_parts * sizes]
    starts = itertools.accumulate(sizes, initial=0)
    return [narrow(x, x.axis(dim), *part) for part in zip(starts, sizes, strict=False)]
