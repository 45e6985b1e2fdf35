"""Operations that put elements in new places."""

import dataclasses
from collections.abc import Sequence

from plait.torch._compile.assumptions import Extent, position
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import replaced
from plait.torch._compile.value import UnsupportedError, Value


@rule(aten.clone.default)
def clone(_: Form, x: Value, memory_format: object = None) -> Value:
    """A value has no layout until it leaves the graph."""
    return x


@rule(aten.cat.default)
def cat(form: Form, parts: Sequence[Value], dim: int = 0) -> Value:
    first = parts[0]
    joined = first.graph.concat([part.cast(form.dtype) for part in parts], first.axis(dim))
    result = first.holding(joined, form.dtype)
    kinds = [(part.dtype, part.shape) for part in parts]
    if form.is_read_once and kinds == [(form.dtype, first.shape)] * 2:
        return dataclasses.replace(result, halves=(first.axis(dim), first, parts[1]))
    return result


@rule(aten.embedding.default)
def embedding(_: Form, table: Value, indices: Value, *_for_backward: object) -> Value:
    return table.holding(table.tensor.gather(indices.tensor))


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
