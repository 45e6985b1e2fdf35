"""Gives the sizes that `torch.export` has left open the names that the user chose."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from plait import Size
from plait.torch._compile.assumptions import Extent, Extents, Values
from plait.torch._compile.naming import converted
from plait.torch._compile.traced import hint
from plait.torch._compile.value import UnsupportedError

#: PyTorch traces as if no size were less, and takes its result to hold for 0 and 1 too.
_LEAST_TRACED = 2


class Sizes:
    def __init__(self) -> None:
        #: Those of the example arguments.
        self.values: Values = {}
        #: Sizes that must not be negative, each with what it demands.
        self.conditions: dict[Size, str] = {}
        self._names: dict[Any, Size] = {}

    def name(self, example: Any, argument: str, dims: Any) -> None:
        """`dims` is what `dynamic_shapes` has for the argument. A size without a `Dim` of its own
        is named after the argument and the axis."""
        if isinstance(example, torch.SymInt):
            self._name(example, argument)
        elif isinstance(example, torch.Tensor):
            by_axis = dims if isinstance(dims, Mapping) else dict(enumerate(dims or ()))
            for axis, number in enumerate(example.shape):
                dim = by_axis.get(axis)
                root = getattr(dim, "root", dim)
                self._name(number, getattr(root, "__name__", f"{argument}_{axis}"))

    def note_ranges(self, ranges: Mapping[Any, Any]) -> None:
        for symbol, size in self._names.items():
            if symbol not in ranges:
                continue
            least, most = ranges[symbol].lower, ranges[symbol].upper
            if least > _LEAST_TRACED:
                self.require(size - int(least), f"{size} must be at least {least}")
            if float(most) < 2**62:
                self.require(int(most) - size, f"{size} must be at most {most}")

    def note_assertion(self, condition: Any) -> None:
        """What the model or PyTorch has checked about sizes."""
        relation: Any = condition.node.expr if isinstance(condition, torch.SymBool) else None
        # PyTorch's own `!=` only chooses how a result lies in its memory.
        if getattr(relation, "rel_op", None) != "!=":
            self._note(relation, "the model needs {}")

    def note_branch(self, relation: Any) -> None:
        self._note(relation, "the model was exported for {}; export its other branch separately")

    def _note(self, relation: Any, demand: str) -> None:
        if not getattr(relation, "is_Relational", False):
            return
        sides: list[Any] = [converted(side, self._names) for side in relation.args]
        if None not in sides:
            for surplus in _surpluses(relation.rel_op, sides[0] - sides[1]):
                self.require(surplus, demand.format(f"{sides[0]} {relation.rel_op} {sides[1]}"))

    def require(self, at_least_zero: Extent, text: str) -> None:
        if isinstance(at_least_zero, Size):
            self.conditions.setdefault(at_least_zero, text)

    def extent_of(self, number: int | torch.SymInt) -> Extent:
        if not isinstance(number, torch.SymInt):
            return number
        extent = converted(number.node.expr, self._names)
        if extent is None:
            raise UnsupportedError("a size depends on data, or is no arithmetic on other sizes")
        return extent

    def shape_of(self, example: torch.Tensor) -> Extents:
        return tuple(map(self.extent_of, example.shape))

    def _name(self, number: int | torch.SymInt, name: str) -> None:
        if not isinstance(number, torch.SymInt):
            return
        unknown = number.node.expr.free_symbols - self._names.keys()
        if len(unknown) == 1:
            (symbol,) = unknown
            environment: Any = number.node.shape_env
            self._names[symbol] = Size(name)
            self.values[name] = hint(environment.create_symintnode(symbol, hint=None))


def _surpluses(relation: str, difference: Extent) -> Iterator[Extent]:
    if relation == "!=":
        yield abs(difference) - 1
    if relation in (">=", ">", "=="):
        yield difference - int(relation == ">")
    if relation in ("<=", "<", "=="):
        yield -difference - int(relation == "<")
