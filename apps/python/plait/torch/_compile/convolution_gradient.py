"""The gradient of a convolution's input is a convolution too, which Winograd's method speeds up."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from plait.torch._compile.traced import hint, shape_of
from plait.torch._compile.value import UnsupportedError
from plait.torch._compile.winograd import Window, best_step

aten = torch.ops.aten


def split_convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> Any:
    """PyTorch keeps the gradients of the weight and the bias."""
    is_plain = not is_transposed and hint(groups) == 1 and x.is_cpu and x.dtype == torch.float32
    if not wanted[0] or not is_plain or x.ndim != 4:
        return NotImplemented
    margins = [
        taps - 1 - padding[axis % len(padding)] for axis, taps in enumerate(weight.shape[2:])
    ]
    try:
        lists = weight.shape[2:], stride, margins, dilation
        window = Window.of(*([*map(hint, each)] for each in lists))
        step = best_step(shape_of(grad), hint(x.shape[1]), window, is_frozen=False)
    except UnsupportedError:
        return NotImplemented
    if not step or min(window.padding) < 0:
        return NotImplemented
    turned = weight.flip(2, 3).transpose(0, 1)
    of_x = aten.convolution(grad, turned, None, [1, 1], margins, [1, 1], False, [0, 0], 1)
    if not any(wanted[1:]):
        return of_x, None, None
    placing = stride, padding, dilation, is_transposed, output_padding, groups
    rest = aten.convolution_backward(grad, x, weight, bias_sizes, *placing, [False, *wanted[1:]])
    return of_x, *rest[1:]
