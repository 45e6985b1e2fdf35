"""Losses, and their gradients. `cross_entropy` is a `log_softmax` and an `nll_loss`."""

import functools
import math
from collections.abc import Sequence

import torch

from plait import Tensor
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import replaced
from plait.torch._compile.value import UnsupportedError, Value, widened

_NONE, _MEAN = 0, 1

_loss = functools.partial(rule, on_cpu_only=True)


@_loss(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def nll_loss(
    forms: Sequence[Form], x: Value, target: Value, weight: Value | None, reduction: int, skip: int
) -> list[Value]:
    axis, is_counted, classes = _targets(x, target, skip)
    weights = _weights(x, is_counted, classes, weight)
    chosen = x.holding(x.tensor.take_along_axis(classes, axis)).wide()
    losses = is_counted.where(-chosen * weights, 0)
    if reduction == _NONE and x.rank > 1:
        results = [losses.reshape(target.shape), x.graph.zeros(())]
    else:
        total = weights.sum()
        results = [losses.sum() / total if reduction == _MEAN else losses.sum(), total]
    return [x.holding(result, form.dtype) for result, form in zip(results, forms, strict=True)]


@_loss(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def nll_loss_backward(
    _: Form,
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    skip: int,
    total: Value,
) -> Value:
    axis, is_counted, classes = _targets(x, target, skip)
    of_loss = grad.wide().reshape(classes.shape if reduction == _NONE else ())
    of_loss = of_loss / total.wide() if reduction == _MEAN else of_loss
    of_chosen = is_counted.where(-of_loss * _weights(x, is_counted, classes, weight), 0)
    # The forward pass has refused a class that is out of range, and int32 has vector loops.
    numbers = x.graph.arange(x.shape[axis], dtype="int32")
    is_chosen = numbers.reshape(replaced([1] * x.rank, axis, -1)) == classes.cast("int32")
    return x.holding(is_chosen.where(of_chosen, 0))


def _targets(x: Value, target: Value, skip: int) -> tuple[int, Tensor, Tensor]:
    """The axis of the classes; and with one element along it, which targets count, and theirs."""
    axis = min(x.rank - 1, 1)
    given = target.cast(torch.int64).reshape(replaced(x.shape, axis, 1))
    is_counted = given != skip
    return axis, is_counted, is_counted.where(given, 0)


def _weights(x: Value, is_counted: Tensor, classes: Tensor, weight: Value | None) -> Tensor:
    if weight is None:
        return is_counted.cast(str(widened(x.dtype)))
    return is_counted.where(weight.wide().take(classes, 0), 0)


@_loss(aten.mse_loss.default)
def mse_loss(form: Form, x: Value, target: Value, reduction: int = _MEAN) -> Value:
    error = _difference(form, x, target)
    return x.holding(_reduced(error * error, reduction), form.dtype)


@_loss(aten.mse_loss_backward.default)
def mse_loss_backward(form: Form, grad: Value, x: Value, target: Value, reduction: int) -> Value:
    factor = grad.cast(widened(form.dtype)) * 2
    if reduction == _MEAN:
        factor = factor / math.prod(x.shape)
    return x.holding(_difference(form, x, target) * factor, form.dtype)


def _difference(form: Form, x: Value, target: Value) -> Tensor:
    return x.cast(widened(form.dtype)) - target.cast(widened(form.dtype))


@_loss(aten.binary_cross_entropy_with_logits.default)
def binary_cross_entropy_with_logits(
    form: Form,
    x: Value,
    target: Value,
    weight: Value | None = None,
    pos_weight: Value | None = None,
    reduction: int = _MEAN,
) -> Value:
    """Autograd makes its gradient of simpler operations."""
    if any(each and each.dtype != x.dtype for each in (target, weight, pos_weight)):
        raise UnsupportedError("its tensors differ in type")
    logits, wanted = x.wide(), target.wide()
    log_sigmoid = logits.minimum(0) - _log1p((-logits.abs()).exp())
    if pos_weight is not None:
        log_sigmoid = log_sigmoid * ((pos_weight.wide() - 1) * wanted + 1)
    losses = (1 - wanted) * logits - log_sigmoid
    weighted = losses if weight is None else losses * weight.wide()
    return x.holding(_reduced(weighted, reduction), form.dtype)


def _log1p(x: Tensor) -> Tensor:
    """The second term is what rounding the sum has lost of a small x."""
    rounded = x + 1
    return rounded.log() + (x - (rounded - 1)) / rounded


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    if reduction == _NONE or not losses.shape:
        return losses
    return losses.mean() if reduction == _MEAN else losses.sum()
