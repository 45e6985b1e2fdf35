"""Writes all of a traced model in one graph of Plait."""

import operator
from collections import Counter
from typing import Any

import torch
from torch import fx

import plait
from plait._errors import ArgumentValueError
from plait.torch._compile.assumptions import Extent, noting_assumptions, value_of
from plait.torch._compile.layout import Layout
from plait.torch._compile.operators import RULES
from plait.torch._compile.operators.matmuls import linear
from plait.torch._compile.operators.views import narrow
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.rotary import join_rotations
from plait.torch._compile.traced import example_of, tensors_of
from plait.torch._compile.value import Frozen, UnsupportedError, Value
from plait.torch._export.calibration import Importances
from plait.torch._export.folding import fold
from plait.torch._export.products import Products
from plait.torch._export.tracing import Traced
from plait.torch._export.updates import Part, counted_from_start, find_updates

aten = torch.ops.aten

_NO_RULE = "Plait has no such operation"
_OF_TRAINING = ("bernoulli", "dropout", "batch_norm")


def lower(traced: Traced, weights: str | None, importances: Importances) -> plait.Graph:
    join_rotations(traced.graph)
    fold(traced.graph, traced.frozen)
    lowering = _Lowering(traced, weights, importances)
    with noting_assumptions(traced.sizes.values) as assumptions:
        for node in traced.graph.nodes:
            lowering.add(node)
        lowering.finish()
    for size in assumptions:
        traced.sizes.require(size, f"{size} must not be negative, as in the exported example")
    for size, text in traced.sizes.conditions.items():
        lowering.graph.require(size, text)
    return lowering.graph


class _Lowering:
    def __init__(self, traced: Traced, weights: str | None, importances: Importances) -> None:
        self.graph = plait.Graph()
        self._traced = traced
        self._sizes = traced.sizes
        self._weights = weights
        self._products = Products(self.graph, traced.graph, traced.frozen, weights, importances)
        self._updates = {
            node: update
            for state, last in traced.states.items()
            for node, update in find_updates(state, last).items()
        }
        self._states: dict[fx.Node, Part] = {}
        self._values: dict[fx.Node, Any] = {}
        #: The nodes that have no value, and how often each operation was to blame for which reason.
        self._failed: set[fx.Node] = set()
        self._lacking: Counter[tuple[str, str]] = Counter()

    def add(self, node: fx.Node) -> None:
        """Goes on after a failure, so that one error can name all that Plait lacks."""
        if node.target is aten._assert_scalar.default:
            self._sizes.note_assertion(example_of(node.all_input_nodes[0]))
        is_work = tensors_of(node) or node.target is aten._local_scalar_dense.default
        if node in self._values or node in self._traced.frozen or not is_work:
            return
        try:
            if node in self._traced.ports:
                self._values[node] = self._port(node)
            elif not self._is_known(node):
                raise UnsupportedError(_NO_RULE)
            elif self._failed.isdisjoint(node.all_input_nodes):
                self._compute(node)
            else:
                self._failed.add(node)
        except (UnsupportedError, plait.Error) as refusal:
            self._failed.add(node)
            self._lacking[_name_of(node), str(refusal)] += 1

    def finish(self) -> None:
        if self._lacking:
            lines = [f"  {count:3} {name}: {why}" for (name, why), count in self._lacking.items()]
            if any(word in name for name, _ in self._lacking for word in _OF_TRAINING):
                lines.append("The model may be in training mode: call its eval() first.")
            message = "\n".join(["the model cannot be exported, since it has", *lines])
            raise ArgumentValueError("invalid_argument", message)
        for name, node in self._traced.results.items():
            result = self._value_of(node) if isinstance(node, fx.Node) else node
            if isinstance(result, Value):
                self.graph.output(name, result.tensor)
            elif isinstance(result, float):
                self.graph.output(name, self.graph.full((), result, "float64"))
            else:
                self.graph.output(name, self.graph.full((), result + 0, "int64"))
        for state, last in self._traced.states.items():
            if last not in self._updates:
                self._states[state].write(self._value_of(last).cast(example_of(state).dtype))

    def _is_known(self, node: fx.Node) -> bool:
        is_own = node.target in (operator.getitem, aten.linear.default)
        return is_own or node.target in RULES or node in self._updates or node in self._products

    def _value_of(self, node: fx.Node) -> Any:
        if node in self._values:
            return self._values[node]
        known = self._traced.frozen.get(node, example_of(node))
        if isinstance(known, torch.Tensor):
            self._values[node] = Frozen(self.graph, known, self._weights)
            return self._values[node]
        if isinstance(known, (torch.SymFloat, torch.SymBool)):
            raise UnsupportedError("a number that is no integer changes from call to call")
        return self._sizes.extent_of(known)

    def _port(self, node: fx.Node) -> Value:
        name, example = self._traced.ports[node], example_of(node)
        shape = self._sizes.shape_of(example)
        if node not in self._traced.states:
            return Layout(example.dtype, shape).read(self.graph, name)
        stored_as = torch.uint8 if example.dtype == torch.bool else example.dtype
        self._states[node] = Part.whole(self.graph.state(name, str(stored_as), shape))
        return Value(self.graph, self._states[node].read(), example.dtype)

    def _compute(self, node: fx.Node) -> None:
        self.graph.name_work(_name_of(node))
        if node in self._products:
            self._values.update(self._products.lower(node, self._value_of))
            return
        args: Any = fx.map_arg(node.args, self._value_of)
        if node in self._updates:
            self._values[node] = self._update(node, *args)
        elif node.target is aten.slice.Tensor and args[4:] in ((), (1,)):
            self._values[node] = self._slice(node, *args[:3])
        elif node.target is aten.linear.default:
            self._values[node] = linear(*args)
        else:
            inputs = node.all_input_nodes
            given = [self._value_of(source) for source in inputs]
            (self._values[node],) = Recipe.of(inputs, [node], [node]).lower(self.graph, given)

    def _slice(self, node: fx.Node, x: Value, dim: int = 0, start: Extent | None = None) -> Value:
        """The rule would hold only while the end stays on its side of the extent. This takes the
        count that PyTorch has found for all sizes."""
        count = self._sizes.extent_of(example_of(node).shape[dim])
        if count == x.shape[dim]:
            return x
        first = (
            counted_from_start(start, x.shape[dim]) if value_of(count, self._sizes.values) else 0
        )
        return narrow(x, x.axis(dim), first, count)

    def _update(self, node: fx.Node, base: Value, *args: Any) -> Value:
        update = self._updates[node]
        part = self._states[update.state]
        for outer in update.outer:
            part = self._replaced_by(outer, part)
        if node.target is aten.index_copy.default:
            dim, index, source = args
            part.write(source.cast(base.dtype), {dim: index})
        elif node.target is aten.index_put.default:
            indices = {dim: index for dim, index in enumerate(args[0]) if index is not None}
            part.write(args[1].cast(base.dtype), indices)
        elif update.writes:
            self._replaced_by(node, part).write(args[0].cast(base.dtype))
        return base.holding(part.read())

    def _replaced_by(self, update: fx.Node, base: Part) -> Part:
        place: Any = fx.map_arg(update.args[2:], self._value_of)
        dim, start = (*place, 0, 0)[:2]
        if update.target is aten.select_scatter.default:
            return base.narrow(dim, start, None)
        source: Any = update.args[1]
        return base.narrow(dim, start, self._sizes.extent_of(example_of(source).shape[dim]))


def _name_of(node: fx.Node) -> str:
    if node.op == "placeholder":
        return f"argument {node.name}"
    return str(getattr(node.target, "overloadpacket", node.target))
