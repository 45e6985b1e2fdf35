"""Operations on each element. Their formulas take Plait's tensors, already of one type."""

import functools
import math
import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from plait import Size, Tensor
from plait.torch._compile.assumptions import Extents
from plait.torch._compile.channels_last import ChannelsLast, channels_first, channels_last
from plait.torch._compile.operators.card_layout import on_card
from plait.torch._compile.operators.registry import Form, Function, aten, rule
from plait.torch._compile.value import UnsupportedError, Value, inverse, widened

Operand = Tensor | float

_TANH_GELU_SCALE = math.sqrt(2 / math.pi)
_TANH_GELU_CUBIC = 0.044715


def pointwise(*operations: object, **traits: bool) -> Callable[[Function], Function]:
    """For a function that takes the result's dtype, and values that it casts by itself."""

    def register(compute: Function) -> Function:
        rule(*operations, **traits)(functools.partial(_where_it_fuses, compute))
        return compute

    return register


def formula(
    *operations: object, rounds_numbers: bool = False, **traits: bool
) -> Callable[[Function], Function]:
    """Tensors take the result's type first. Some of PyTorch's kernels do that to numbers too."""

    def register(function: Function) -> Function:
        @pointwise(*operations, **traits)
        def compute(dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
            def operand(given: Any) -> Any:
                if isinstance(given, Value):
                    return _operand(given, dtype)
                return _rounded(given, dtype) if rounds_numbers else given

            return function(*map(operand, args), **{k: operand(v) for k, v in kwargs.items()})

        return function

    return register


def _operand(x: Value, dtype: torch.dtype) -> Tensor:
    if dtype == torch.bool:
        raise UnsupportedError("it is arithmetic on bools")
    return x.holding(x.cast(dtype), dtype).wide()


def _rounded(number: Any, dtype: torch.dtype) -> Any:
    if number is None or dtype == widened(dtype):
        return number
    if isinstance(number, Size):
        raise UnsupportedError(f"it rounds a size to {dtype}")
    with _disable_current_modes():
        return torch.tensor(number, dtype=torch.float32, device="cpu").to(dtype).item()


def _cast(operand: Any, dtype: torch.dtype) -> Any:
    return operand.cast(dtype) if isinstance(operand, Value) else operand


def _where_it_fuses(compute: Callable[..., Tensor], form: Form, *args: Any, **kwargs: Any) -> Value:
    """Computes in the order of the result's memory, and in the shape from before a reshape."""

    def each(change: Callable[[Value], Value]) -> list[Any]:
        return [change(arg) if isinstance(arg, Value) else arg for arg in args]

    def apply(operands: Sequence[Value]) -> Value:
        remaining = iter(operands)
        result = compute(form.dtype, *each(lambda _: next(remaining)), **kwargs)
        return operands[0].holding(result, form.dtype)

    values = [arg for arg in args if isinstance(arg, Value)]
    if form.is_on_card:
        return on_card(apply, form, values)

    rank = len(form.order)
    plain = form._replace(order=tuple(range(rank)))
    if any(isinstance(x, ChannelsLast) and x.rank == rank for x in values):
        turned = each(lambda x: channels_last(x.with_rank(rank)))
        return channels_first(_where_it_fuses(compute, plain, *turned, **kwargs))
    if form.order != tuple(range(rank)):
        turned = each(lambda x: x.with_rank(rank).permute(form.order))
        return _where_it_fuses(compute, plain, *turned, **kwargs).permute(inverse(form.order))

    if reshape := _shared_reshape(values):
        before, after = reshape
        shapes = {(*after[:-1], 1): (*before[:-1], 1), after[-1:]: after[-1:], after: before}
        return apply([x.reshape(shapes.get(x.shape, x.shape)) for x in values]).reshape(after)
    return apply(values)


def _shared_reshape(values: list[Value]) -> tuple[Extents, Extents] | None:
    """The shapes before and after one operand's reshape, if the others broadcast alike to both."""
    for value in values:
        if value.reshaped_from is None:
            continue
        before, after = value.reshaped_from.shape, value.shape
        lines = (after[-1:], (*after[:-1], 1)) if before[-1:] == after[-1:] else ()
        if all(other.shape in (after, (), *lines) for other in values):
            return before, after
    return None


# Arithmetic

for _name in ("abs", "exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sigmoid"):
    formula(getattr(aten, _name).default)(getattr(Tensor, _name))
for _name in ("sin", "cos", "floor", "ceil", "round"):
    formula(getattr(aten, _name).default, on_cpu_only=True)(getattr(Tensor, _name))
formula(aten.neg.default)(operator.neg)
formula(aten.minimum.default)(Tensor.minimum)
formula(aten.maximum.default)(Tensor.maximum)


@rule(aten.relu.default)
def relu(form: Form, x: Value) -> Value:
    if isinstance(x, ChannelsLast) and x.is_rectified:
        return x
    return _where_it_fuses(lambda dtype, y: _operand(y, dtype).relu(), form, x)


def _scale(apply: Callable[..., Tensor], dtype: torch.dtype, x: Value, y: Value | float) -> Tensor:
    """A factor or divisor of one element is not rounded to 16 bits."""
    if not isinstance(y, Value):
        return apply(_operand(x, dtype), y)
    is_single = all(extent == 1 for extent in y.shape)
    return apply(_operand(x, dtype), _operand(y, widened(dtype) if is_single else dtype))


for _packet, _apply in (aten.mul, operator.mul), (aten.div, operator.truediv):
    pointwise(_packet.Tensor, _packet.Scalar, takes_size_as_operand=True)(
        functools.partial(_scale, _apply)
    )


@formula(aten.add.Tensor, aten.add.Scalar, rounds_numbers=True, takes_size_as_operand=True)
def add(x: Operand, y: Operand, alpha: float = 1) -> Operand:
    return x + (y if alpha == 1 else y * alpha)


@formula(aten.sub.Tensor, aten.sub.Scalar, rounds_numbers=True, takes_size_as_operand=True)
def sub(x: Operand, y: Operand, alpha: float = 1) -> Operand:
    return x - (y if alpha == 1 else y * alpha)


@formula(aten.rsub.Tensor, aten.rsub.Scalar, rounds_numbers=True, takes_size_as_operand=True)
def rsub(x: Operand, y: Operand, alpha: float = 1) -> Operand:
    return sub(y, x, alpha)


@formula(aten.reciprocal.default)
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@formula(aten.pow.Tensor_Scalar, rounds_numbers=True)
def power(x: Tensor, exponent: float) -> Tensor:
    shortcuts: dict[float, Callable[[Tensor], Tensor]] = {
        1: lambda x: x,
        0.5: Tensor.sqrt,
        -0.5: Tensor.rsqrt,
        -1: reciprocal,
    }
    return shortcuts[exponent](x) if exponent in shortcuts else x**exponent


@formula(aten.clamp.default, aten.clamp_min.default, rounds_numbers=True)
def clamp(x: Tensor, low: float | None = None, high: float | None = None) -> Tensor:
    """A zero that equals its bound keeps its own sign."""
    if any(bound is not None and math.isnan(bound) for bound in (low, high)):
        raise UnsupportedError("what a bound of NaN does depends on PyTorch's version")
    if low is not None:
        x = (x < low).where(low, x) if low == 0 else x.maximum(low)
    if high is not None:
        x = (x > high).where(high, x) if high == 0 else x.minimum(high)
    return x


@formula(aten.clamp_max.default, rounds_numbers=True)
def clamp_max(x: Tensor, high: float) -> Tensor:
    return clamp(x, high=high)


# Activations, and their gradients


@formula(aten.gelu.default)
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate != "none":
        return x * _tanh_gelu_gate(x)
    return x.gelu().minimum(x + math.inf)  # PyTorch gives NaN at minus infinity, not the limit.


@formula(aten.silu.default)
def silu(x: Tensor) -> Tensor:
    """Unlike Plait's own, it gives NaN at minus infinity."""
    return x * x.sigmoid()


@formula(aten.gelu_backward.default)
def gelu_backward(grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        density = (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
        return grad * ((x * math.sqrt(0.5)).erf() * 0.5 + 0.5 + x * density)
    gate = _tanh_gelu_gate(x)
    slope = (x * x * (3 * _TANH_GELU_CUBIC) + 1) * (2 * _TANH_GELU_SCALE)
    return grad * (gate + x * gate * (1 - gate) * slope)


def _tanh_gelu_gate(x: Tensor) -> Tensor:
    """(1 + tanh(u)) / 2 is sigmoid(2u)."""
    return ((x * x * _TANH_GELU_CUBIC + 1) * x * (2 * _TANH_GELU_SCALE)).sigmoid()


@formula(aten.hardtanh.default, rounds_numbers=True, on_cpu_only=True)
def hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    return (x.relu() if min_val == 0 else x.maximum(min_val)).minimum(max_val)


@formula(aten.hardsigmoid.default, on_cpu_only=True)
def hardsigmoid(x: Tensor) -> Tensor:
    return (x + 3).relu().minimum(6) / 6


@formula(aten.hardswish.default, on_cpu_only=True)
def hardswish(x: Tensor) -> Tensor:
    return x * (x + 3).relu().minimum(6) / 6


@formula(aten.leaky_relu.default)
def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return (x > 0).where(x, x * negative_slope)


@formula(aten.leaky_relu_backward.default)
def leaky_relu_backward(grad: Tensor, x: Tensor, negative_slope: float, is_result: bool) -> Tensor:
    if is_result and negative_slope < 0:
        raise UnsupportedError("the input's sign is lost")
    return (x > 0).where(grad, grad * negative_slope)


@formula(aten.threshold_backward.default)
def threshold_backward(grad: Tensor, x: Tensor, threshold: float) -> Tensor:
    return (x <= threshold).where(0, grad)


@formula(aten.tanh_backward.default)
def tanh_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y * y)


@formula(aten.sigmoid_backward.default)
def sigmoid_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y) * y


@formula(aten.silu_backward.default)
def silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


@formula(aten.native_dropout_backward.default)
def dropout_backward(grad: Tensor, mask: Tensor, scale: float) -> Tensor:
    return grad * mask * scale


# Types and truth


@rule(aten._to_copy.default)
def convert(form: Form, x: Value, **_placement: object) -> Value:
    if form.is_on_card and _truncates(x.dtype, form.dtype):
        raise UnsupportedError("the integer for NaN, or a float out of range, is PyTorch's choice")
    return _where_it_fuses(to_copy, form, x)


def to_copy(result: torch.dtype, x: Value) -> Tensor:
    return _truncated(x, result) if _truncates(x.dtype, result) else x.cast(result)


def _truncates(source: torch.dtype, result: torch.dtype) -> bool:
    return source.is_floating_point and not result.is_floating_point and result != torch.bool


def _truncated(x: Value, result: torch.dtype) -> Tensor:
    """PyTorch wraps through a wider integer, and leaves what that cannot hold to the processor."""
    through = torch.int64 if result in (torch.int64, torch.uint8) else torch.int32
    whole = x.wide().cast(str(through))
    if platform.machine() == "x86_64":
        least = torch.iinfo(through).min
        whole = (x.wide().abs() < -float(least)).where(whole, least)
    return x.holding(whole, result).tensor


@pointwise(aten.where.self)
def where(dtype: torch.dtype, condition: Value, yes: Value | float, no: Value) -> Tensor:
    return condition.tensor.where(_cast(yes, dtype), no.cast(dtype))


@pointwise(aten.masked_fill.Scalar)
def masked_fill(dtype: torch.dtype, x: Value, mask: Value, value: float) -> Tensor:
    return where(dtype, mask, bool(value) if dtype == torch.bool else value, x)


@pointwise(aten.masked_fill.Tensor, on_cpu_only=True)
def masked_fill_from(dtype: torch.dtype, x: Value, mask: Value, value: Value) -> Tensor:
    if value.dtype != dtype:
        raise UnsupportedError("its value has another type")
    return where(dtype, mask, value, x)


@pointwise(aten.logical_not.default, aten.bitwise_not.default)
def logical_not(dtype: torch.dtype, x: Value) -> Tensor:
    return _truth(dtype, x) == 0


@pointwise(aten.logical_and.default, aten.bitwise_and.Tensor)
def logical_and(dtype: torch.dtype, x: Value, y: Value) -> Tensor:
    return _truth(dtype, x).minimum(_truth(dtype, y))


@pointwise(aten.logical_or.default, aten.bitwise_or.Tensor)
def logical_or(dtype: torch.dtype, x: Value, y: Value) -> Tensor:
    return _truth(dtype, x).maximum(_truth(dtype, y))


def _truth(result: torch.dtype, x: Value) -> Tensor:
    if result != torch.bool:
        raise UnsupportedError("it works on bits")
    return x.cast(torch.bool)


def _compare(test: Callable[..., Tensor], _: torch.dtype, x: Value, y: Value | float) -> Tensor:
    def stand_in(value: Value) -> torch.Tensor:
        return torch.empty((1,) * value.rank, dtype=value.dtype, device="meta")

    other = stand_in(y) if isinstance(y, Value) else 1 if isinstance(y, Size) else y
    common = torch.result_type(stand_in(x), other)
    return test(x.cast(common), _cast(y, common))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _packet = getattr(aten, _name)
    pointwise(_packet.Tensor, _packet.Scalar, takes_size_as_operand=True)(
        functools.partial(_compare, getattr(operator, _name))
    )
