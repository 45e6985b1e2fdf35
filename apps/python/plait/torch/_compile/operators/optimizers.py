"""What the steps of `torch.optim` are made of, beside plain arithmetic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import inductor_prims

from plait import Tensor
from plait.torch._compile.operators.pointwise import Operand, convert, formula
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import Value

_step = functools.partial(formula, on_cpu_only=True)


@_step(aten.lerp.Scalar, aten.lerp.Tensor)
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, so that both are met exactly."""
    distance = end - start
    near, far = start + distance * weight, end - distance * (1 - weight)
    if isinstance(weight, Tensor):
        return (weight.abs() < 0.5).where(near, far)
    return near if abs(weight) < 0.5 else far


@_step(aten.addcmul.default)
def addcmul(x: Tensor, first: Tensor, second: Tensor, value: float = 1) -> Tensor:
    return (first if value == 1 else first * value) * second + x


@_step(aten.addcdiv.default)
def addcdiv(x: Tensor, dividend: Tensor, divisor: Tensor, value: float = 1) -> Tensor:
    return (dividend if value == 1 else dividend * value) / divisor + x


@_step(aten.pow.Scalar, aten.pow.Tensor_Tensor, rounds_numbers=True)
def power_of(base: Operand, exponent: Tensor) -> Tensor:
    return base**exponent


@rule(torch.ops.prims.convert_element_type.default, on_cpu_only=True)
def convert_element_type(form: Form, x: Value, _dtype: object) -> Value:
    """That of a learning rate which changes from call to call."""
    return convert(form, x)


@_step(inductor_prims.fma)
def multiply_add(first: Operand, second: Operand, x: Operand) -> Operand:
    """Dynamo writes `addcmul_` with it."""
    return first * second + x


def _for_each(operation: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> Any:
    """Each tensor's operations then fuse into one pass. A card has PyTorch's own kernels."""
    lists = [arg for arg in args if isinstance(arg, Sequence)]
    if not all(tensor.is_cpu for tensor in lists[0]):
        return NotImplemented
    return [
        operation(*(arg[i] if isinstance(arg, Sequence) else arg for arg in args), **kwargs)
        for i in range(len(lists[0]))
    ]


def _with_value(operation: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda x, first, second, value=1: operation(x, first, second, value=value)


def _larger(x: torch.Tensor, other: torch.Tensor | float) -> torch.Tensor:
    return x.maximum(other) if isinstance(other, torch.Tensor) else x.clamp_min(other)


_EACH: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "pow", "lerp")},
    **{name: getattr(torch, name) for name in ("neg", "abs", "sqrt", "rsqrt", "reciprocal")},
    "addcmul": _with_value(torch.addcmul),
    "addcdiv": _with_value(torch.addcdiv),
    "maximum": _larger,
}

#: Decompositions. The overload `Tensor` of `addcmul` and `addcdiv` has its values in a tensor.
FOR_EACH: dict[Any, Callable[..., Any]] = {
    getattr(packet, overload): functools.partial(_for_each, operation)
    for name, operation in _EACH.items()
    for packet in [getattr(aten, f"_foreach_{name}")]
    for overload in packet.overloads()
    if not overload.endswith("out") and not (name.startswith("addc") and overload == "Tensor")
}
