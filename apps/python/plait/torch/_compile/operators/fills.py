"""Operations that make a tensor from numbers alone."""

import functools
from collections.abc import Sequence

import torch

from plait import Graph, Size
from plait.torch._compile.assumptions import Extent, is_at_least
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import UnsupportedError, Value

Number = float | Extent

_fill = functools.partial(rule, fills=True, takes_sizes=True, on_cpu_only=True)


@_fill(aten.scalar_tensor.default)
def scalar(form: Form, graph: Graph, value: Number, **_placement: object) -> Value:
    if form.dtype != torch.bool:
        return Value(graph, graph.full((), value, str(form.dtype)), form.dtype)
    if isinstance(value, Size):
        raise UnsupportedError("it takes a size for a bool")
    return Value(graph, graph.full((), int(value != 0), "uint8"), form.dtype)


@_fill(aten.full.default)
def full(form: Form, graph: Graph, size: Sequence[Extent], value: Number, **_: object) -> Value:
    number = scalar(form, graph, value)
    return number.holding(number.tensor.expand(size)) if size else number


@_fill(aten.full_like.default, aten.fill.Scalar)
def full_like(form: Form, graph: Graph, model: Value, value: Number, **_: object) -> Value:
    return full(form, graph, model.shape, value)


@_fill(aten.new_full.default)
def new_full(
    form: Form, graph: Graph, _model: Value, size: Sequence[Extent], value: Number, **_: object
) -> Value:
    return full(form, graph, size, value)


_fill(aten.zero.default)(functools.partial(full_like, value=0))
for _name, _value in ("zeros", 0), ("ones", 1):
    _fill(getattr(aten, _name).default)(functools.partial(full, value=_value))
    _fill(getattr(aten, f"{_name}_like").default)(functools.partial(full_like, value=_value))
    _fill(getattr(aten, f"new_{_name}").default)(functools.partial(new_full, value=_value))


@_fill(aten.arange.start, aten.arange.start_step)
def arange(
    form: Form, graph: Graph, start: Extent, end: Extent, step: Extent = 1, **_: object
) -> Value:
    if any(isinstance(number, float) for number in (start, end, step)):
        raise UnsupportedError("it counts in floats")
    distance, stride = (end - start, step) if is_at_least(step, 1) else (start - end, -step)
    numbers = graph.arange((distance + stride - 1) // stride, start=start, step=step)
    counted = Value(graph, numbers, torch.int64)
    return counted.holding(counted.cast(form.dtype), form.dtype)


@_fill(aten.arange.default)
def arange_from_zero(form: Form, graph: Graph, end: Extent, **_: object) -> Value:
    return arange(form, graph, 0, end)
