"""Operations that go along a line: running sums, and searches for the largest or for truth."""

import functools
from collections.abc import Callable, Sequence

import torch

from plait import Tensor
from plait.torch._compile.assumptions import Extent
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import UnsupportedError, Value, widened

_scan = functools.partial(rule, on_cpu_only=True)


@_scan(aten.cumsum.default)
def cumsum(form: Form, x: Value, dim: int, **_dtype: object) -> Value:
    if x.dtype.is_floating_point and not form.dtype.is_floating_point:
        raise UnsupportedError(f"it sums {x.dtype} as {form.dtype}")
    terms = x.holding(x.cast(form.dtype), form.dtype).cast(widened(form.dtype))
    return x.holding(terms.cumsum(x.axis(dim)), form.dtype)


@_scan(aten.topk.default, takes_sizes=True)
def topk(
    _: object, x: Value, k: Extent, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> list[Value]:
    if x.dtype == torch.bool:
        raise UnsupportedError("it orders bools")
    values, indices = x.tensor.topk(k, x.axis(dim), largest)
    return [x.holding(values), x.holding(indices, torch.int64)]


def _place_of(
    find: Callable[..., Tensor], form: Form, x: Value, dim: int | None = None, keepdim: bool = False
) -> Value:
    return x.holding(find(x.tensor, dim, keepdims=keepdim), form.dtype)


_scan(aten.argmax.default)(functools.partial(_place_of, Tensor.argmax))
_scan(aten.argmin.default)(functools.partial(_place_of, Tensor.argmin))


def _truth_of(
    fold: Callable[..., Tensor],
    form: Form,
    x: Value,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
) -> Value:
    truths = x.cast(torch.bool)
    if x.rank > 0 and (dim is None or isinstance(dim, int) or dim):
        truths = fold(truths, dim, keepdims=keepdim)
    return x.holding(truths, form.dtype)


_scan(aten.any.default, aten.any.dim, aten.any.dims)(functools.partial(_truth_of, Tensor.max))
_scan(aten.all.default, aten.all.dim, aten.all.dims)(functools.partial(_truth_of, Tensor.min))
