"""Lets a rule ask about sizes that have names. The answer is that of the call at hand, and the
compiled graph then serves only calls with the same answer."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from plait import Size

Extent = int | Size
Extents = tuple[Extent, ...]
Values = dict[str, int]

_lowering: ContextVar[tuple[Values, list[Size]]] = ContextVar("lowering")


def value_of(extent: Extent, values: Values) -> int:
    return extent.at(values) if isinstance(extent, Size) else extent


def numbers_of(extents: Extents, values: Values) -> tuple[int, ...]:
    return tuple(value_of(extent, values) for extent in extents)


@contextlib.contextmanager
def noting_assumptions(values: Values) -> Iterator[list[Size]]:
    """Gives the sizes that must not be negative."""
    assumptions: list[Size] = []
    token = _lowering.set((values, assumptions))
    try:
        yield assumptions
    finally:
        _lowering.reset(token)


def is_at_least(a: Extent, b: Extent) -> bool:
    surplus = a - b
    if not isinstance(surplus, Size):
        return surplus >= 0
    values, assumptions = _lowering.get()
    holds = surplus.at(values) >= 0
    assumed = surplus if holds else -1 - surplus
    assert isinstance(assumed, Size)
    assumptions.append(assumed)
    return holds


def typical(extent: Extent) -> int:
    """Its number in the call at hand. It may guide a choice that is right for all numbers."""
    return value_of(extent, _lowering.get()[0]) if isinstance(extent, Size) else extent


def fixed(extent: Extent) -> int:
    """Its number. Each other one needs another compilation."""
    number = typical(extent)
    is_at_least(extent, number)
    is_at_least(number, extent)
    return number


def position(index: Extent, extent: Extent) -> Extent:
    """As in a Python slice: a negative one counts from the end, and it stays within the axis."""
    if not is_at_least(index, 0):
        return extent + index if is_at_least(extent + index, 0) else 0
    return extent if is_at_least(index, extent) else index
