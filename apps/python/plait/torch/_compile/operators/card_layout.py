"""Lays out an elementwise operation for a card, where each kernel more is a trip to its memory.

The optimizer fuses operations of one shape, with no view between them. So an operand is expanded
before it is cast. And what reads a `cat` of two halves, as a rotary embedding does, is computed
again from its sources, with that axis as two: one for the half, and one within it.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from plait.torch._compile.assumptions import Extent, Extents
from plait.torch._compile.operators.registry import Form
from plait.torch._compile.operators.views import replaced
from plait.torch._compile.value import Formula, Value, inverse, widened

_MOST_DEPTH = 16


def on_card(
    apply: Callable[[Sequence[Value]], Value], form: Form, operands: Sequence[Value]
) -> Value:
    shapes = [(1,) * (len(form.order) - x.rank) + x.shape for x in operands]
    shape = tuple(next((n for n in axis if n != 1), 1) for axis in zip(*shapes, strict=True))
    whole = [x for x in operands if x.shape == shape]
    earlier = [x.formula for x in whole if x.formula]
    axes = [x.halves[0] for x in whole if x.halves] + [formula.axis for formula in earlier]
    formula = Formula(
        apply,
        tuple(operands),
        axis=next((axis for axis in axes if axis is not None), None),
        depth=1 + max((formula.depth for formula in earlier), default=0),
    )
    stored = tuple(shape[axis] for axis in form.order)
    if formula.axis is None:
        result = apply([spread(_in_order(x, form), stored) for x in operands])
    else:
        result = _ByHalves(form, shape, formula.axis).compute(formula, shape).reshape(stored)
    result = result.permute(inverse(form.order))
    is_kept = form.is_read_once and formula.depth < _MOST_DEPTH
    return dataclasses.replace(result, formula=formula) if is_kept else result


def spread(x: Value, shape: Extents) -> Value:
    """One value for each row stays as it is, so that it fuses with the reduction that made it."""
    is_cast = x.dtype != widened(x.dtype)
    return x.expand(shape) if is_cast and x.rank > 0 and x.shape[-1] != 1 else x


def _in_order(x: Value, form: Form) -> Value:
    """A scalar stays one, since that counts in the promotion of types."""
    is_plain = x.rank == 0 or form.order == tuple(range(len(form.order)))
    return x if is_plain else x.with_rank(len(form.order)).permute(form.order)


class _ByHalves:
    """Its results are in the order of the memory, with the axis as two."""

    def __init__(self, form: Form, shape: Extents, axis: int) -> None:
        self._form = form
        self._shape = shape
        self._axis = axis
        self._place = form.order.index(axis)
        self._half: Extent = shape[axis] // 2
        self._stored = replaced([shape[each] for each in form.order], self._place, 2, self._half)

    def compute(self, formula: Formula, shape: Extents) -> Value:
        """`shape` is the formula's: that of the whole, or of a half."""
        return formula.apply([self._operand(x, shape) for x in formula.operands])

    def _operand(self, x: Value, shape: Extents) -> Value:
        if x.rank == 0:
            return x
        if x.formula and x.shape == shape:
            return self.compute(x.formula, shape)
        if x.halves and x.halves[0] == self._axis and x.shape == shape == self._shape:
            first, second = (self._operand(half, half.shape).tensor for half in x.halves[1:])
            ones = (1,) * (len(self._stored) - self._place - 1)
            is_first = x.graph.constant(np.array([1, 0], np.uint8).reshape(2, *ones))
            return x.holding(is_first.where(first, second))
        x = _in_order(x.with_rank(len(shape)), self._form)
        extent = x.shape[self._place]
        parts = (2, self._half) if extent == self._shape[self._axis] else (1, extent)
        x = x.reshape(replaced(x.shape, self._place, *parts))
        is_single = all(extent == 1 for extent in x.shape)
        return x if is_single and shape == self._shape else x.expand(self._stored)
