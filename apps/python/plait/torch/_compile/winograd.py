"""When Winograd's convolution pays, and the transforms that `winograd_convolution` takes.

A *square* of m by m pixels comes from one of s by s, where s = m + r - 1 for r taps a side.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

import plait
from plait.torch._compile.assumptions import fixed
from plait.torch._compile.packing import PANEL, packed
from plait.torch._compile.value import Integers, Value

#: The polynomials are evaluated at the first s - 1 of these, and at infinity. Small numbers and
#: their reciprocals keep the rounding errors low, and larger squares would not.
_POINTS = (0, 1, -1, 1 / 2, -2)
_STEPS = (2, 3, 4)

# In multiply-adds of a matmul, for each element.
_COST_OF_A_PATCH = 6
_COST_OF_A_TRANSFORM = 24
_COST_OF_READING_A_WEIGHT = 20
_COST_OF_MAKING_A_WEIGHT = 80


class Window(NamedTuple):
    """Of a convolution, with a number for each axis. The names are the operators' attributes."""

    window: Integers
    stride: Integers
    padding: Integers
    dilation: Integers

    @staticmethod
    def of(taps: Sequence[int], *rest: Sequence[int]) -> "Window":
        axes = range(len(taps))
        return Window(*(tuple(fixed(each[i % len(each)]) for i in axes) for each in (taps, *rest)))


class _Work(NamedTuple):
    images: int
    #: Of the result.
    height: int
    width: int
    taps: int
    channels: int
    filters: int
    is_frozen: bool

    def direct_cost(self) -> float:
        pixels = self.images * self.height * self.width
        patches = pixels * self.channels * _COST_OF_A_PATCH
        return self.taps**2 * (patches + self._cost_of_a_matmul(pixels))

    def cost_in_squares(self, step: int) -> float:
        squares = self.images * math.ceil(self.height / step) * math.ceil(self.width / step)
        transforms = squares * (self.channels + self.filters) * _COST_OF_A_TRANSFORM
        return (step + self.taps - 1) ** 2 * (transforms + self._cost_of_a_matmul(squares))

    def _cost_of_a_matmul(self, rows: int) -> float:
        """Frozen weights come from memory while it computes, which hides most of the lesser."""
        weights = self.channels * math.ceil(self.filters / PANEL) * PANEL
        if self.is_frozen:
            return weights * math.hypot(rows, _COST_OF_READING_A_WEIGHT)
        return weights * (rows + _COST_OF_MAKING_A_WEIGHT)


def best_step(shape: Integers, filters: int, window: Window, is_frozen: bool) -> int | None:
    """The cheapest m for an input with PyTorch's axes, or None for a direct convolution."""
    taps = window.window[0]
    if window.window != (taps, taps) or taps == 1 or math.prod(window.stride + window.dilation) > 1:
        return None
    images, channels, *extents = shape
    height, width = (n + 2 * pad - taps + 1 for n, pad in zip(extents, window.padding, strict=True))
    work = _Work(images, height, width, taps, channels, filters, is_frozen)
    steps = [step for step in _STEPS if step + taps - 2 <= len(_POINTS)]
    best = min(steps, key=work.cost_in_squares, default=None)
    return best if best and work.cost_in_squares(best) < work.direct_cost() else None


class _Transforms(NamedTuple):
    #: [s, s]
    into: torch.Tensor
    #: [m, s]
    back: torch.Tensor
    #: [s², r²]
    of_weight: torch.Tensor


@functools.cache
def _transforms(step: int, taps: int) -> _Transforms:
    """Toom and Cook's product of polynomials, transposed."""
    side = step + taps - 1

    def evaluation(terms: int) -> torch.Tensor:
        finite = [[point**power for power in range(terms)] for point in _POINTS[: side - 1]]
        at_infinity = [0] * (terms - 1) + [1]
        return torch.tensor([*finite, at_infinity], dtype=torch.float64, device="cpu")

    with _disable_current_modes():
        return _Transforms(
            evaluation(side).inverse().T.float().contiguous(),
            evaluation(step).T.float().contiguous(),
            torch.kron(evaluation(taps), evaluation(taps)).float(),
        )


def convolve_in_squares(
    images: Value, weight: Value, bias: Value | None, step: int, **attributes: object
) -> plait.Tensor:
    """`weight` is PyTorch's: [filters, channels, r, r]."""
    graph, (filters, channels, taps, _) = images.graph, weight.shape
    assert isinstance(filters, int)
    into, back, of_weight = _transforms(step, taps)
    if weight.frozen is not None:
        by_position = torch.einsum("pt,fct->pcf", of_weight, weight.frozen.flatten(2))
        panels = packed(weight.freeze(by_position), "fp32").weight
    else:
        missing = -filters % PANEL
        whole = weight.tensor.pad([(0, missing), *[(0, 0)] * 3]) if missing else weight.tensor
        by_tap = whole.reshape((-1, PANEL, channels, taps * taps)).transpose((3, 0, 2, 1))
        by_positions = graph.constant(of_weight).matmul(by_tap.reshape((taps * taps, -1)))
        panels = by_positions.reshape((-1, channels, PANEL))
    shift = graph.zeros((filters,), "float32") if bias is None else bias.tensor
    result: plait.Tensor = images.tensor.winograd_convolution(
        panels, shift, graph.constant(into), graph.constant(back), **attributes
    )
    return result
