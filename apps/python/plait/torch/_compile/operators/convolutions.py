"""Convolutions, and the batch norm that follows one in inference."""

import math
from collections.abc import Sequence

import torch

import plait
from plait.torch._compile.assumptions import fixed, typical
from plait.torch._compile.channels_last import ChannelsLast, channels_first, channels_last
from plait.torch._compile.operators.matmuls import linear
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.packing import packed
from plait.torch._compile.value import Frozen, UnsupportedError, Value
from plait.torch._compile.winograd import Window, best_step, convolve_in_squares

#: With so many, writing all patches out costs little beside the matmul, which then takes the weight
#: as it lies or as it is packed, and fuses with what follows.
_MANY_FILTERS = 256


@rule(aten.convolution.default, takes_sizes=True, on_cpu_only=True)
def convolution(
    form: Form,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    _output_padding: Sequence[int],
    groups: int,
) -> Value:
    if is_transposed or x.rank > 4:
        raise UnsupportedError("it is transposed" if is_transposed else "it is 3-d")
    if not x.dtype.is_floating_point or any(y and y.dtype != x.dtype for y in (weight, bias)):
        raise UnsupportedError("its tensors are not floats of one type")
    groups, weight = fixed(groups), _with_fixed_shape(weight)
    bias = bias and _with_fixed_shape(bias)
    filters, _, *taps = map(fixed, weight.shape)
    window = Window.of(taps, stride, padding, dilation)
    images = channels_last(x)
    images = images.reshape((*images.shape[:-1], fixed(images.shape[-1])))
    relu = form.feeds_only_relu

    if groups == 1 and (step := _winograd_step(x, weight, window)):
        result = convolve_in_squares(images, weight, bias, step, padding=window.padding, relu=relu)
    elif groups == 1 and (math.prod(taps) == 1 or filters >= _MANY_FILTERS):
        return channels_first(_multiply_patches(images, weight, bias, window))
    else:
        factors = [weight.permute((*range(2, x.rank), 1, 0)), *([bias] if bias else [])]
        result = images.tensor.convolution(
            *(factor.tensor for factor in factors),
            stride=window.stride,
            padding=window.padding,
            dilation=window.dilation,
            groups=groups,
            relu=relu,
        )
    return channels_first(x.holding(result), is_rectified=relu)


def _with_fixed_shape(x: Value) -> Value:
    shape = tuple(map(fixed, x.shape))
    return x.window(shape, (0,) * x.rank)


def _winograd_step(x: Value, weight: Value, window: Window) -> int | None:
    """Its weights are fp32, which would undo an export's narrower format where that counts."""
    filters = fixed(weight.shape[0])
    is_narrowed = isinstance(weight, Frozen) and weight.weights not in (None, "fp32")
    if x.dtype != torch.float32 or (is_narrowed and filters >= _MANY_FILTERS):
        return None
    return best_step(tuple(map(typical, x.shape)), filters, window, weight.frozen is not None)


def _multiply_patches(images: Value, weight: Value, bias: Value | None, window: Window) -> Value:
    if math.prod(window.window + window.stride) > 1 or any(window.padding):
        images = images.holding(images.tensor.patches(**window._asdict()))
    filters = weight.shape[0]
    matrix = channels_last(weight).reshape((filters, -1))
    if matrix.frozen is None:
        return linear(images, matrix, bias)
    rows = images.reshape((math.prod(images.shape[:-1]), images.shape[-1]))
    total = packed(matrix.permute((1, 0))).multiply(rows.tensor)
    result = images.holding(total if bias is None else total + bias.cast(torch.float32))
    return result.reshape((*images.shape[:-1], filters))


@rule(aten._native_batch_norm_legit_no_training.default, on_cpu_only=True)
def batch_norm(
    forms: Sequence[Form],
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _momentum: float,
    epsilon: float,
) -> list[Value | None]:
    if forms[1].is_read or forms[2].is_read:
        raise UnsupportedError("its gradient needs what it saves")
    scale = (variance.wide() + epsilon).rsqrt()
    scale = scale if weight is None else scale * weight.wide()
    shift = -(mean.wide() * scale) if bias is None else bias.wide() - mean.wide() * scale

    def normalized(y: Value, axes_after_channels: int = 0) -> Value:
        def along_channels(factor: plait.Tensor) -> plait.Tensor:
            return factor.reshape((*factor.shape, *[1] * axes_after_channels))

        return y.holding(y.wide() * along_channels(scale) + along_channels(shift))

    if x.rank == 2 or not (isinstance(x, ChannelsLast) or forms[0].order[-1] == 1):
        return [normalized(x, x.rank - 2), None, None]
    images = channels_last(x)
    rows = images.reshape((math.prod(images.shape[:-1]), images.shape[-1]))
    return [channels_first(normalized(rows).reshape(images.shape)), None, None]
