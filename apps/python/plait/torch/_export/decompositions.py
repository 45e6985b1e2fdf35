"""Spells out operations that `torch.compile` leaves to PyTorch, which is faster at them. An export
has no PyTorch to turn to."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from plait.torch._compile.value import widened

aten = torch.ops.aten


def _variance_and_mean(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    wide, axes = x.to(widened(x.dtype)), dim or list(range(x.dim()))
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    squares = (wide - wide.mean(axes, keepdim=True)).square().sum(axes, keepdim=keepdim)
    return (squares / count).to(x.dtype), wide.mean(axes, keepdim=keepdim).to(x.dtype)


def _group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
) -> tuple[Tensor, Tensor, Tensor]:
    grouped = x.to(widened(x.dtype)).reshape(batch, groups, channels // groups * area)
    variance, mean = _variance_and_mean(grouped, [2], correction=0, keepdim=True)
    factor = (variance + epsilon).rsqrt()
    result = ((grouped - mean) * factor).reshape(batch, channels, area)
    if weight is not None:
        result = result * weight[:, None]
    if bias is not None:
        result = result + bias[:, None]
    return result.reshape(x.shape).to(x.dtype), mean[..., 0], factor[..., 0]


def _chosen_by(choose: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def values_and_indices(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        indices = choose(x, dim, keepdim=True)
        values = x.gather(dim, indices)
        return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))

    return values_and_indices


def _least(x: Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Any:
    return -(-x).amax(list(dim), keepdim) if x.is_floating_point() else NotImplemented


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = x.index_select(dim, x.shape[dim] - 1 - torch.arange(x.shape[dim], device=x.device))
    return x


def _log1p(x: Tensor) -> Tensor:
    """Near 0, the quotient undoes the rounding of 1 + x."""
    wide = x.float()
    total = 1 + wide
    near = torch.where(total == 1, wide, total.log() * wide / (total - 1))
    return torch.where(wide.abs() < 1, near, total.log()).to(torch.result_type(x, 1.0))


def _expm1(x: Tensor) -> Tensor:
    wide = x.float()
    half = (wide / 2).tanh()
    near = 2 * half / (1 - half)
    return torch.where(wide.abs() < 1, near, wide.exp() - 1).to(torch.result_type(x, 1.0))


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, _expm1(x * input_scale) * (alpha * scale))


ONLY_IN_EXPORTS: dict[Any, Callable[..., Any]] = {
    aten.var_mean.correction: _variance_and_mean,
    aten.var.correction: lambda *given, **named: _variance_and_mean(*given, **named)[0],
    aten.native_group_norm.default: _group_norm,
    aten.max.dim: _chosen_by(torch.argmax),
    aten.min.dim: _chosen_by(torch.argmin),
    aten.max.default: torch.amax,
    aten.min.default: _least,
    aten.amin.default: _least,
    aten.flip.default: _flip,
    aten.log1p.default: _log1p,
    aten.expm1.default: _expm1,
    aten.elu.default: _elu,
}
