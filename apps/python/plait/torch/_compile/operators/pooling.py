"""Pooling of images. PyTorch turns that of sequences into it."""

from collections.abc import Callable, Sequence

import plait
from plait.torch._compile.assumptions import Extent, fixed
from plait.torch._compile.channels_last import channels_first, channels_last
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import Integers, UnsupportedError, Value


@rule(aten.max_pool2d_with_indices.default, takes_sizes=True, on_cpu_only=True)
def max_pool(
    forms: Sequence[Form],
    x: Value,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    rounds_up: bool = False,
) -> list[Value | None]:
    if forms[1].is_read:
        raise UnsupportedError("its indices are needed")
    window, stride, padding, dilation = map(_pair, (window, stride or window, padding, dilation))
    spans = [(taps - 1) * step + 1 for taps, step in zip(window, dilation, strict=True)]
    margins = _margins(spans, stride, padding, rounds_up)

    def pool(images: plait.Tensor) -> object:
        return images.max_pool(window=window, stride=stride, padding=margins, dilation=dilation)

    return [_pooled(x, pool), None]


@rule(aten.avg_pool2d.default, takes_sizes=True, on_cpu_only=True)
def average_pool(
    _: Form,
    x: Value,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    rounds_up: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    window, stride, padding = map(_pair, (window, stride or window, padding))
    margins = _margins(window, stride, padding, rounds_up)
    # What rounding up adds to the padding never counts.
    pads_first = counts_padding and any(padding) and margins[2:] != padding and divisor is None
    counts = divisor is not None or (counts_padding and margins[2:] == padding)

    def pool(images: plait.Tensor) -> object:
        rest = margins
        if pads_first:
            images = images.pad([(0, 0), *((width, width) for width in padding), (0, 0)])
            rest = tuple(
                all_ - own for all_, own in zip(margins, (*padding, *padding), strict=True)
            )
        means = images.average_pool(
            window=window, stride=stride, padding=rest, counts_padding=counts
        )
        return means if divisor is None else means * (window[0] * window[1] / divisor)

    return _pooled(x, pool)


@rule(aten._adaptive_avg_pool2d.default, takes_sizes=True, on_cpu_only=True)
def adaptive_average_pool(_: Form, x: Value, size: Sequence[Extent]) -> Value:
    return _pooled(x, lambda images: images.adaptive_average_pool(size=size))


def _pair(numbers: Sequence[int]) -> Integers:
    return fixed(numbers[0]), fixed(numbers[-1])


def _margins(
    spans: Sequence[int], strides: Sequence[int], padding: Sequence[int], rounds_up: bool
) -> Integers:
    """Before each axis, and then after each. A last window must still begin in the image."""
    axes = zip(spans, strides, padding, strict=True)
    after = (min(width + stride, span) - 1 if rounds_up else width for span, stride, width in axes)
    return (*padding, *after)


def _pooled(x: Value, pool: Callable[[plait.Tensor], object]) -> Value:
    if not x.dtype.is_floating_point:
        raise UnsupportedError("it pools integers")
    pooled = pool(channels_last(x.with_rank(4)).tensor)
    assert isinstance(pooled, plait.Tensor)
    result = channels_first(x.holding(pooled))
    return result.reshape(result.shape[-x.rank :])
