"""Gives Plait's names to the sizes that Dynamo has left open, and finds their values in a call."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import fx

from plait import Size
from plait.torch._compile.assumptions import Extent, Extents, Values, value_of
from plait.torch._compile.layout import Layout
from plait.torch._compile.traced import example_of

# By the names of their classes in sympy and torch.
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": Size.min,
    "Max": Size.max,
}


class NamedInput(NamedTuple):
    #: A tensor's shape, or a number by itself.
    extents: Extents
    #: Whether the array that a tensor lies in may change its shape from call to call.
    has_open_strides: bool


@dataclass(frozen=True)
class Naming:
    """Names count in the order in which they are met, so that equal layers have equal ones."""

    inputs: tuple[NamedInput, ...]
    #: In order, each name with the input and the axis that tell it.
    sources: tuple[tuple[str, int, int], ...]

    @staticmethod
    def of(inputs: Sequence[fx.Node]) -> "Naming":
        namer = _Namer(inputs)
        named = tuple(
            NamedInput(tuple(map(namer.extent_of, numbers)), _has_open_strides(example_of(node)))
            for node, numbers in zip(inputs, namer.numbers, strict=True)
        )
        return Naming(named, tuple(namer.sources))

    def apply(
        self, given: Sequence[Layout | int]
    ) -> tuple[tuple[Layout | Extent, ...], Values] | None:
        """The inputs with names for their numbers, and those names' values; if they fit."""
        shapes = [tuple(x.shape) if isinstance(x, Layout) else (x,) for x in given]
        values: Values = {}
        for name, index, axis in self.sources:
            extent = self.inputs[index].extents[axis]
            start, after = (value_of(extent, {**values, name: tried}) for tried in (0, 1))
            values[name] = max(
                (value_of(shapes[index][axis], {}) - start) // (after - start or 1), 0
            )
        named: list[Layout | Extent] = []
        for one, shape, (extents, has_open_strides) in zip(given, shapes, self.inputs, strict=True):
            if shape != tuple(value_of(extent, values) for extent in extents):
                return None
            named.append(
                one.named(extents, values, has_open_strides)
                if isinstance(one, Layout)
                else extents[0]
            )
        return tuple(named), values


def untold_symbols(inputs: Sequence[fx.Node]) -> list[Any]:
    """Those in the inputs' sizes that no extent tells by itself, as when only a product occurs."""
    return _Namer(inputs).untold


def symbol_of(node: fx.Node) -> Any:
    example = example_of(node)
    return example.node.expr if isinstance(example, torch.SymInt) else None


class _Namer:
    def __init__(self, inputs: Sequence[fx.Node]) -> None:
        examples = [example_of(node) for node in inputs]
        self.numbers = [tuple(x.shape) if isinstance(x, torch.Tensor) else (x,) for x in examples]
        self.sources: list[tuple[str, int, int]] = []
        self._names: dict[Any, Size] = {}
        places = [
            (number.node.expr, index, axis)
            for index, numbers in enumerate(self.numbers)
            for axis, number in enumerate(numbers)
            if isinstance(number, torch.SymInt)
        ]
        # A symbol by itself is the surest source.
        places.sort(key=lambda place: not place[0].is_Symbol)
        while any([self._solve(*place) for place in places]):  # noqa: C419 (all must be tried)
            pass
        self.untold = sorted({s for place in places for s in self._unknown(place[0])}, key=str)
        for expression, index, axis in places:
            if self._convert(expression) is None:
                self._name(expression.as_coeff_Mul()[1], index, axis)

    def extent_of(self, number: int | torch.SymInt) -> Extent:
        extent = self._convert(number.node.expr) if isinstance(number, torch.SymInt) else number
        assert extent is not None
        return extent

    def _unknown(self, expression: Any) -> set[Any]:
        return set(expression.free_symbols) - set(self._names)

    def _name(self, expression: Any, index: int, axis: int) -> None:
        name = f"n{len(self._names)}"
        self._names[expression] = Size(name)
        self.sources.append((name, index, axis))

    def _solve(self, expression: Any, index: int, axis: int) -> bool:
        unknown = self._unknown(expression)
        if len(unknown) != 1 or not expression.is_polynomial():
            return False
        (symbol,) = unknown
        if expression.as_poly(symbol).degree() != 1:
            return False
        self._name(symbol, index, axis)
        return True

    def _convert(self, expression: Any) -> Extent | None:
        if expression.is_Integer:
            return int(expression)
        factor, rest = expression.as_coeff_Mul()
        if rest in self._names and factor.is_Integer:
            return int(factor) * self._names[rest]
        parts: list[Any] = [self._convert(part) for part in expression.args]
        if not parts or None in parts:
            return None
        if expression.is_Pow and isinstance(parts[1], int) and parts[1] > 0:
            return math.prod([parts[0]] * parts[1])
        function = _FUNCTIONS.get(type(expression).__name__)
        return functools.reduce(function, parts) if function else None


def _has_open_strides(example: Any) -> bool:
    if not isinstance(example, torch.Tensor):
        return False
    numbers = (*example.shape, *example.stride(), example.storage_offset())
    return any(isinstance(number, torch.SymInt) for number in numbers)
