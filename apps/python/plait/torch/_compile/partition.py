"""Rewrites a traced graph so that Plait's nodes become calls of a few segments.

Plait's nodes wait in the *open* segment until PyTorch needs one of their results. PyTorch's nodes
keep their order, so random numbers and collectives come as they would without Plait.
"""

import operator
from collections.abc import Callable, Iterable

from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

from plait.torch._compile.devices import CPU
from plait.torch._compile.naming import Naming, symbol_of, untold_symbols
from plait.torch._compile.placement import Placement
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.segment import Segment
from plait.torch._compile.traced import device_of
from plait.torch._compile.writes import ends_of, may_stay_in_state, write_early


class Partition:
    def __init__(self, traced: fx.Graph, placement: Placement) -> None:
        self.graph = fx.Graph()
        #: In the order of their calls, each with the nodes that it computes.
        self.segments: list[tuple[Segment, list[fx.Node]]] = []
        #: Each compiles a distinct segment before its first call.
        self.preparations: list[Callable[[], object]] = []
        self._views = placement.views
        self._copies: dict[fx.Node, fx.Node] = {}
        self._open: dict[fx.Node, None] = {}
        self._open_writes: dict[fx.Node, None] = {}
        self._by_recipe: dict[str, Segment] = {}
        self._by_symbol = {symbol_of(node): node for node in traced.find_nodes(op="placeholder")}

        writes = set(placement.writes)
        write_early(traced, placement.writes)
        for node in traced.nodes:
            if node in placement.computed:
                self._add_to_open(node)
            elif node in writes and self._open and device_of(next(iter(self._open))) == CPU:
                self._open_writes[node] = None
            elif node not in placement.views:
                if _must_follow_all(node) or self._reads_open(node):
                    self._close()
                if node in writes:
                    placement.reasons[node] = "PyTorch computes what it writes"
                self._copy_of(node)

    def _add_to_open(self, node: fx.Node) -> None:
        """The parts of a tuple come along at once, since a segment's results are tensors."""
        if node.target is not operator.getitem:
            if self._open and device_of(node) != device_of(next(iter(self._open))):
                self._close()
            parts = [user for user in node.users if user.target is operator.getitem]
            self._open.update(dict.fromkeys([node, *parts]))

    def _reads_open(self, node: fx.Node) -> bool:
        return any(
            source in self._open or (source in self._views and self._reads_open(source))
            for source in node.all_input_nodes
        )

    def _is_read_outside(self, node: fx.Node) -> bool:
        return any(
            self._is_read_outside(user)
            if user in self._views
            else user not in self._open and user not in self._open_writes
            for user in node.users
        )

    def _copy_of(self, node: fx.Node) -> fx.Node:
        """A view gets into the new graph only here, when PyTorch turns out to read it."""
        if node not in self._copies:
            self._copies[node] = self.graph.node_copy(node, self._copy_of)
        return self._copies[node]

    def _close(self) -> None:
        if not self._open:
            return
        writes = list(self._open_writes)
        states = [ends_of(write)[0] for write in writes]
        ends = [ends_of(write) for write in writes if may_stay_in_state(write)]
        homes = {new: state for state, new in ends if new in self._open}
        outputs = [node for node in self._open if node not in homes and self._is_read_outside(node)]
        inputs, nodes = self._with_views([*self._open, *writes])
        nodes = [node for node in nodes if node not in self._open_writes]
        # A graph's ports have the states after the inputs.
        inputs = [*(node for node in inputs if node not in states), *states]
        inputs += [self._by_symbol[s] for s in untold_symbols(inputs) if s in self._by_symbol]
        recipe = Recipe.of(inputs, nodes, outputs, writes)
        if outputs or writes or recipe.groups:
            segment = self._segment_for(recipe, inputs)
            self.segments.append((segment, [*self._open, *writes]))
            call = self.graph.call_function(segment.run, tuple(map(self._copy_of, inputs)))
            for index, node in enumerate(outputs):
                self._copies[node] = self.graph.call_function(operator.getitem, (call, index))
            for node, state in (*homes.items(), *zip(writes, states, strict=True)):
                self._copies.setdefault(node, self._copies[state])
        self._open, self._open_writes = {}, {}

    def _segment_for(self, recipe: Recipe, inputs: list[fx.Node]) -> Segment:
        namings = Naming.of(inputs)
        key = repr((recipe, namings))
        if key not in self._by_recipe:
            self._by_recipe[key] = Segment(recipe, namings)
            if preparation := self._by_recipe[key].preparation(inputs):
                self.preparations.append(preparation)
        return self._by_recipe[key]

    def _with_views(self, computed: Iterable[fx.Node]) -> tuple[list[fx.Node], list[fx.Node]]:
        """What the nodes read from outside; and the nodes, each after the views that it reads."""
        inputs: dict[fx.Node, None] = {}
        nodes: dict[fx.Node, None] = {}

        def add(node: fx.Node) -> None:
            for source in node.all_input_nodes:
                if source in nodes:
                    continue
                if source in self._views:
                    add(source)
                else:
                    inputs[source] = None
            nodes[node] = None

        for node in computed:
            add(node)
        return list(inputs), list(nodes)


def _must_follow_all(node: fx.Node) -> bool:
    """It might overwrite what the open segment has yet to read, or overtake its collectives."""
    if isinstance(node.target, OpOverload):
        return node.target.namespace not in ("aten", "prims") or node.target._schema.is_mutable
    return node.op == "output" or isinstance(node.target, HigherOrderOperator)
