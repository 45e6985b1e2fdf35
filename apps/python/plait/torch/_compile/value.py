"""A torch tensor's counterpart in a Plait graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

import plait
from plait.torch._compile.assumptions import Extent, Extents

Integers = tuple[int, ...]


class UnsupportedError(Exception):
    """Plait cannot do this as PyTorch would. The message is the reason that the report gives."""


def widened(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch computes a result of this one."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def inverse(order: Sequence[int]) -> Integers:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


class Formula(NamedTuple):
    """An elementwise operation, which can be done again on views of its operands."""

    apply: Callable[[Sequence[Value]], Value]
    operands: tuple[Value, ...]
    #: Along which a `cat` of two halves is among its sources.
    axis: int | None
    depth: int


@dataclass(frozen=True, eq=False)
class Value:
    """It remembers what it is a transpose or reshape of. So those cancel, and a rule can work on
    the original, where the optimizer fuses it with what came before."""

    graph: plait.Graph
    tensor: plait.Tensor
    #: Plait itself does not tell bool from uint8.
    dtype: torch.dtype
    permuted_from: tuple[Value, Integers] | None = None
    reshaped_from: Value | None = None
    #: How it was made, if it is on a card and read only once. Halves come with their axis.
    formula: Formula | None = None
    halves: tuple[int, Value, Value] | None = None
    #: It has as many axes.
    expanded_from: Value | None = None

    @property
    def shape(self) -> Extents:
        return self.tensor.shape

    @property
    def frozen(self) -> torch.Tensor | None:
        """Its elements, if they are known while exporting. Never under `torch.compile`."""
        return None

    def freeze(self, elements: torch.Tensor) -> Value:
        """Another value of this graph, which holds these elements in every run."""
        return Frozen(self.graph, elements)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int) -> int:
        """As in PyTorch, a scalar has the axes 0 and -1."""
        return dim % max(self.rank, 1)

    def cast(self, dtype: torch.dtype) -> plait.Tensor:
        if dtype == self.dtype:
            return self.tensor
        return self.tensor != 0 if dtype == torch.bool else self.tensor.cast(str(dtype))

    def wide(self) -> plait.Tensor:
        return self.cast(widened(self.dtype))

    def holding(self, tensor: plait.Tensor, dtype: torch.dtype | None = None) -> Value:
        """Another value of this graph, by default of this type. A bool must hold only 0 and 1."""
        dtype = dtype or self.dtype
        name = "uint8" if dtype == torch.bool else str(dtype).removeprefix("torch.")
        return Value(self.graph, tensor if tensor.dtype == name else tensor.cast(name), dtype)

    def permute(self, order: Sequence[int]) -> Value:
        source, earlier = self.permuted_from or (self, range(self.rank))
        axes = tuple(earlier[axis] for axis in order)
        if axes == tuple(range(self.rank)):
            return source
        return Value(self.graph, source.tensor.transpose(axes), self.dtype, (source, axes))

    def reshape(self, shape: Sequence[Extent]) -> Value:
        if tuple(shape) == self.shape:
            return self
        source = self.reshaped_from or self
        tensor = source.tensor.reshape(shape)
        if tensor.shape == source.shape:
            return source
        return Value(self.graph, tensor, self.dtype, reshaped_from=source)

    def with_rank(self, rank: int) -> Value:
        return self.reshape((1,) * (rank - self.rank) + self.shape)

    def window(self, shape: Sequence[Extent], offset: Sequence[Extent]) -> Value:
        return self if tuple(shape) == self.shape else self.holding(self.tensor.view(shape, offset))

    def expand(self, shape: Sequence[Extent]) -> Value:
        value = self.with_rank(len(shape))
        full = tuple(own if new == -1 else new for own, new in zip(value.shape, shape, strict=True))
        if full == value.shape:
            return value
        source = value.expanded_from or value
        return Value(self.graph, value.tensor.expand(full), self.dtype, expanded_from=source)


class Frozen(Value):
    """A weight, or what PyTorch has folded from weights. It becomes a constant of the graph only if
    its `tensor` is used, so a rule is free to store it in another form."""

    _elements: torch.Tensor
    #: The format in which it is packed, as `export` names it. None keeps its type.
    weights: str | None

    def __init__(
        self, graph: plait.Graph, elements: torch.Tensor, weights: str | None = None
    ) -> None:
        vars(self).update(graph=graph, dtype=elements.dtype, _elements=elements, weights=weights)

    def __repr__(self) -> str:
        return f"Frozen({self.dtype}, {self.shape})"

    @functools.cached_property
    def tensor(self) -> plait.Tensor:
        elements = self._elements.detach()
        once = elements[tuple(slice(None if stride else 1) for stride in elements.stride())]
        stored = once.to(torch.uint8) if self.dtype == torch.bool else once
        constant = self.graph.constant(stored.contiguous())
        return constant if once.shape == elements.shape else constant.expand(self.shape)

    @property
    def shape(self) -> Extents:
        return tuple(self._elements.shape)

    @property
    def frozen(self) -> torch.Tensor:
        return self._elements

    def freeze(self, elements: torch.Tensor) -> Value:
        return Frozen(self.graph, elements, self.weights)

    def cast(self, dtype: torch.dtype) -> plait.Tensor:
        return self.tensor if dtype == self.dtype else self.freeze(self._elements.to(dtype)).tensor

    def permute(self, order: Sequence[int]) -> Value:
        if tuple(order) == tuple(range(self.rank)):
            return self
        return self.freeze(self._elements.permute(*order))

    def reshape(self, shape: Sequence[Extent]) -> Value:
        numbers = _numbers(shape)
        if numbers is None or numbers == self.shape:
            return super().reshape(shape)
        return self.freeze(self._elements.reshape(numbers))

    def window(self, shape: Sequence[Extent], offset: Sequence[Extent]) -> Value:
        counts, starts = _numbers(shape), _numbers(offset)
        if counts is None or starts is None or counts == self.shape:
            return super().window(shape, offset)
        bounds = zip(starts, counts, strict=True)
        return self.freeze(self._elements[tuple(slice(at, at + count) for at, count in bounds)])

    def expand(self, shape: Sequence[Extent]) -> Value:
        numbers = _numbers(shape)
        if numbers is None or numbers == self.shape:
            return super().expand(shape)
        return self.freeze(self._elements.expand(numbers))


def _numbers(extents: Sequence[Extent]) -> Integers | None:
    """None if one has a name."""
    numbers = tuple(extent for extent in extents if isinstance(extent, int))
    return numbers if len(numbers) == len(extents) else None
