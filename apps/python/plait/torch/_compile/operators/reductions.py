"""Operations along axes: sums, softmax and norms, and their gradients."""

import math
from collections.abc import Sequence

import torch

from plait import Tensor
from plait.torch._compile.channels_last import ChannelsLast, channels_first, channels_last
from plait.torch._compile.operators.card_layout import spread
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import UnsupportedError, Value, widened

Dims = Sequence[int] | None


@rule(aten.sum.default, aten.sum.dim_IntList)
def sum_(form: Form, x: Value, dim: Dims = None, keepdim: bool = False, **_dtype: object) -> Value:
    total = _terms(form, x).sum(_axes(x, dim), keepdims=keepdim)
    return x.holding(total, form.dtype)


@rule(aten.mean.default, aten.mean.dim)
def mean(form: Form, x: Value, dim: Dims = None, keepdim: bool = False, **_dtype: object) -> Value:
    if isinstance(x, ChannelsLast) and sorted(map(x.axis, dim or ())) == [*range(2, x.rank)]:
        means = mean(form, channels_last(x), range(1, x.rank - 1), keepdim)
        return channels_first(means) if keepdim else means
    rows = x.reshaped_from
    is_of_rows = keepdim and x.rank > 0 and [*map(x.axis, dim or ())] == [x.rank - 1]
    if is_of_rows and rows and rows.shape[-1:] == x.shape[-1:] and not form.is_on_card:
        return mean(form, rows, [-1], keepdim).reshape((*x.shape[:-1], 1))  # Where it fuses.
    terms = x.cast(widened(form.dtype))  # Unlike a sum's, they are not rounded to 16 bits first.
    return x.holding(terms.mean(_axes(x, dim), keepdims=keepdim), form.dtype)


@rule(aten.amax.default)
def amax(_: Form, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return x.holding(x.tensor.max(_axes(x, dim), keepdims=keepdim))


@rule(aten._softmax.default)
def softmax(form: Form, x: Value, dim: int, _half_to_float: bool) -> Value:
    return x.holding(x.wide().softmax(dim), form.dtype)


@rule(aten._safe_softmax.default)
def safe_softmax(form: Form, x: Value, dim: int, dtype: object = None) -> Value:
    """Attention's form, in which a row that is all masked gives zeros."""
    scores = _terms(form, x)
    is_masked = scores.max(dim, keepdims=True) == -math.inf
    return x.holding(is_masked.where(0, scores.softmax(dim)), form.dtype)


@rule(aten._log_softmax.default)
def log_softmax(form: Form, x: Value, dim: int, _half_to_float: bool) -> Value:
    shifted = x.wide() - x.wide().max(dim, keepdims=True)
    return x.holding(shifted - shifted.exp().sum(dim, keepdims=True).log(), form.dtype)


@rule(aten._softmax_backward_data.default)
def softmax_backward(form: Form, grad: Value, y: Value, dim: int, _dtype: object) -> Value:
    along = (grad.wide() * y.wide()).sum(dim, keepdims=True)
    return y.holding(y.wide() * (grad.wide() - along), form.dtype)


@rule(aten._log_softmax_backward_data.default)
def log_softmax_backward(form: Form, grad: Value, y: Value, dim: int, _dtype: object) -> Value:
    total = grad.wide().sum(dim, keepdims=True)
    return y.holding(grad.wide() - y.wide().exp() * total, form.dtype)


@rule(aten.native_layer_norm.default, takes_sizes=True)
def layer_norm(
    forms: Sequence[Form],
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value | None]:
    inner = range(x.rank - len(normalized_shape), x.rank)
    estimate = x.wide().mean(inner, keepdims=True)
    near = x.wide() - estimate
    # The estimate's rounding error would be all the spread of a constant row.
    error = near.mean(inner, keepdims=True)
    centre = estimate + error
    centred = near - error
    scale = ((centred * centred).mean(inner, keepdims=True) + epsilon).rsqrt()
    y = centred * scale
    if forms[0].is_on_card:
        weight, bias = (row and spread(row, x.shape) for row in (weight, bias))
    y = y if weight is None else y * weight.wide()
    y = y if bias is None else y + bias.wide()
    return _results(forms, x, [y, centre, scale])


@rule(aten.native_layer_norm_backward.default, takes_sizes=True, differs_on_cards=True)
def layer_norm_backward(
    forms: Sequence[Form | None],
    grad: Value,
    x: Value,
    normalized_shape: Sequence[int],
    centre: Value,
    scale: Value,
    weight: Value | None,
    _bias: Value | None,
    _wanted: Sequence[bool],
) -> list[Value | None]:
    inner = range(x.rank - len(normalized_shape), x.rank)

    def over_rows(terms: Tensor) -> Tensor:
        return terms.reshape((-1, *normalized_shape)).sum(0)

    normal = (x.wide() - centre.wide()) * scale.wide()
    weighted = grad.wide() if weight is None else grad.wide() * weight.wide()
    along = (weighted * normal).mean(inner, keepdims=True)
    of_x = (weighted - weighted.mean(inner, keepdims=True) - normal * along) * scale.wide()
    return _results(forms, x, [of_x, over_rows(grad.wide() * normal), over_rows(grad.wide())])


@rule(aten._fused_rms_norm.default, takes_sizes=True, differs_on_cards=True)
def rms_norm(
    forms: Sequence[Form],
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None,
    epsilon: float | None,
) -> list[Value | None]:
    inner = range(x.rank - len(normalized_shape), x.rank)
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    wide = x.wide()
    scale = ((wide * wide).mean(inner, keepdims=True) + epsilon).rsqrt()
    y = wide * scale
    return _results(forms, x, [y if weight is None else y * spread(weight, x.shape).wide(), scale])


@rule(aten._fused_rms_norm_backward.default, takes_sizes=True, differs_on_cards=True)
def rms_norm_backward(
    forms: Sequence[Form | None],
    grad: Value,
    x: Value,
    normalized_shape: Sequence[int],
    scale: Value,
    weight: Value | None,
    _wanted: Sequence[bool],
) -> list[Value | None]:
    inner = range(x.rank - len(normalized_shape), x.rank)
    normal = x.wide() * scale.wide()
    weighted = grad.wide() if weight is None else grad.wide() * weight.wide()
    of_x = (weighted - normal * (weighted * normal).mean(inner, keepdims=True)) * scale.wide()
    of_weight = (grad.wide() * normal).reshape((-1, *normalized_shape)).sum(0)
    return _results(forms, x, [of_x, of_weight])


def _axes(x: Value, dims: Dims) -> list[int] | None:
    if x.rank == 0:
        raise UnsupportedError("it reduces a scalar")
    return [x.axis(dim) for dim in dims] if dims else None


def _terms(form: Form, x: Value) -> Tensor:
    """PyTorch converts to the result's type first."""
    if form.dtype == torch.bool or (x.dtype.is_floating_point and not form.dtype.is_floating_point):
        raise UnsupportedError(f"it sums {x.dtype} as {form.dtype}")
    return x.holding(x.cast(form.dtype), form.dtype).cast(widened(form.dtype))


def _results(forms: Sequence[Form | None], x: Value, tensors: list[Tensor]) -> list[Value | None]:
    pairs = zip(tensors, forms, strict=True)
    return [x.holding(tensor, form.dtype) if form else None for tensor, form in pairs]
