"""When Winograd's convolution pays, and the transforms that `winograd_convolution` takes.

A *square* of m by m pixels comes from one of s by s, where s = m + r - 1 for r taps a side.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

import plait
from plait.torch._compile.packing import PANEL, packed
from plait.torch._compile.value import Value

#: The polynomials are evaluated at the first s - 1 of these, and at infinity. Small numbers and
#: their reciprocals keep the rounding errors low, and larger squares would not.
_POINTS = (0, 1, -1, 1 / 2, -2)
_STEPS = (2, 4)

# In multiply-adds of a matmul, for each element.
_COST_OF_A_PATCH = 6
_COST_OF_A_TRANSFORM = 24
_COST_OF_READING_A_WEIGHT = 12
_COST_OF_MAKING_A_WEIGHT = 60


class Work(NamedTuple):
    images: int
    #: Of the result.
    height: int
    width: int
    taps: int
    channels: int
    filters: int
    is_frozen: bool

    def direct_cost(self) -> int:
        pixels, length = self.images * self.height * self.width, self.taps**2 * self.channels
        return pixels * length * (self.filters + _COST_OF_A_PATCH) + self._cost_of_weights(
            self.taps
        )

    def cost_in_squares(self, step: int) -> int:
        side = step + self.taps - 1
        squares = self.images * math.ceil(self.height / step) * math.ceil(self.width / step)
        transforms = _COST_OF_A_TRANSFORM * (self.channels + self.filters)
        products = self.channels * math.ceil(self.filters / PANEL) * PANEL
        return squares * side**2 * (products + transforms) + self._cost_of_weights(side)

    def _cost_of_weights(self, side: int) -> int:
        each = _COST_OF_READING_A_WEIGHT if self.is_frozen else _COST_OF_MAKING_A_WEIGHT
        return side**2 * self.channels * self.filters * each

    def best_step(self) -> int | None:
        """The cheapest m, or None for a direct convolution."""
        steps = [step for step in _STEPS if step + self.taps - 2 <= len(_POINTS)]
        best = min(steps, key=self.cost_in_squares, default=None)
        return best if best and self.cost_in_squares(best) < self.direct_cost() else None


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
