"""Gives Plait's names to the sizes that Dynamo has left open, and finds their values in a call."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import fx

from plait import Size
from plait.torch._compile.assumptions import Extent, Extents, Values, numbers_of, value_of
from plait.torch._compile.layout import Layout
from plait.torch._compile.traced import example_of, hint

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
    def of(inputs: Sequence[fx.Node]) -> "Namings":
        return tuple(dict.fromkeys(_Namer(inputs, joins).naming() for joins in (True, False)))

    @functools.cached_property
    def open_places(self) -> list[int]:
        """Of the inputs that have a name in their sizes."""
        return sorted(place for places in self._open_extents.values() for place in places)

    @functools.cached_property
    def _open_extents(self) -> dict[Extents, list[int]]:
        places: dict[Extents, list[int]] = {}
        for place, (extents, _) in enumerate(self.inputs):
            if any(isinstance(extent, Size) for extent in extents):
                places.setdefault(extents, []).append(place)
        return places

    def values_for(self, shapes: Mapping[int, Extents]) -> Values | None:
        """What gives the inputs at the open places these shapes, if anything does."""
        values: Values = {}
        for name, index, axis in self.sources:
            extent = self.inputs[index].extents[axis]
            start, after = (value_of(extent, {**values, name: tried}) for tried in (0, 1))
            values[name] = max(
                (value_of(shapes[index][axis], {}) - start) // (after - start or 1), 0
            )
        for extents, places in self._open_extents.items():
            shape = numbers_of(extents, values)
            if any(shapes[place] != shape for place in places):
                return None
        return values

    def apply(
        self, given: Sequence[Layout | int]
    ) -> tuple[tuple[Layout | Extent, ...], Values] | None:
        """The inputs with names for their numbers, and those names' values; if they fit."""
        shapes = {i: tuple(x.shape) if isinstance(x, Layout) else (x,) for i, x in enumerate(given)}
        values = self.values_for(shapes)
        if values is None:
            return None
        named: list[Layout | Extent] = []
        for place, (extents, has_open_strides) in enumerate(self.inputs):
            if shapes[place] != numbers_of(extents, values):
                return None
            one = given[place]
            named.append(
                one.named(extents, values, has_open_strides)
                if isinstance(one, Layout)
                else extents[0]
            )
        return tuple(named), values


#: The first that fits a call counts. Dynamo gives each layer's cache a symbol of its own, so the
#: first takes those of tensors that were traced with one shape to be equal.
Namings = tuple[Naming, ...]


def untold_symbols(inputs: Sequence[fx.Node]) -> list[Any]:
    """Those in the inputs' sizes that no extent tells by itself, as when only a product occurs."""
    return _Namer(inputs, joins=False).untold


def symbol_of(node: fx.Node) -> Any:
    example = example_of(node)
    return example.node.expr if isinstance(example, torch.SymInt) else None


class _Namer:
    def __init__(self, inputs: Sequence[fx.Node], joins: bool) -> None:
        self._examples = examples = [example_of(node) for node in inputs]
        self.numbers = [tuple(x.shape) if isinstance(x, torch.Tensor) else (x,) for x in examples]
        self.sources: list[tuple[str, int, int]] = []
        self._names: dict[Any, Size] = {}
        places = [
            (number.node.expr, index, axis)
            for index, numbers in enumerate(self.numbers)
            for axis, number in enumerate(numbers)
            if isinstance(number, torch.SymInt)
        ]
        self._twins: dict[object, Size] | None = {} if joins else None
        # A symbol by itself is the surest source.
        places.sort(key=lambda place: (not place[0].is_Symbol, len(self.numbers[place[1]]) == 1))
        while any([self._solve(*place) for place in places]):  # noqa: C419 (all must be tried)
            pass
        self.untold = sorted({s for place in places for s in self._unknown(place[0])}, key=str)
        for expression, index, axis in places:
            if converted(expression, self._names) is None:
                self._name(expression.as_coeff_Mul()[1], index, axis)

    def naming(self) -> Naming:
        named = tuple(
            NamedInput(tuple(map(self.extent_of, numbers)), _has_open_strides(example))
            for example, numbers in zip(self._examples, self.numbers, strict=True)
        )
        return Naming(named, tuple(self.sources))

    def extent_of(self, number: int | torch.SymInt) -> Extent:
        extent = (
            converted(number.node.expr, self._names) if isinstance(number, torch.SymInt) else number
        )
        assert extent is not None
        return extent

    def _unknown(self, expression: Any) -> set[Any]:
        return set(expression.free_symbols) - set(self._names)

    def _name(self, expression: Any, index: int, axis: int) -> None:
        name = f"n{len(self.sources)}"
        self._names[expression] = size = Size(name)
        number: Any = self.numbers[index][axis]
        if (
            self._twins is not None
            and number.node.expr == expression
            and len(self.numbers[index]) > 1
        ):
            traced = tuple(map(hint, self.numbers[index])), axis
            self._names[expression] = self._twins.setdefault(traced, size)
            if self._names[expression] is not size:
                return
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


def converted(expression: Any, names: dict[Any, Size]) -> Extent | None:
    """Of sympy's, if it is made of these named ones."""
    if expression.is_Integer:
        return int(expression)
    factor, rest = expression.as_coeff_Mul()
    if rest in names and factor.is_Integer:
        return int(factor) * names[rest]
    parts: list[Any] = [converted(part, names) for part in expression.args]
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
