"""Some nodes of a traced graph, as plain data that holds for all sizes."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map

import plait
from plait.torch._compile.assumptions import Extent
from plait.torch._compile.layout import Layout
from plait.torch._compile.operators import RULES, Form
from plait.torch._compile.traced import device_of, example_of, order_of
from plait.torch._compile.value import Value
from plait.torch._compile.writes import ends_of, updates_in_place

#: What the report calls the work of bringing tensors in and out.
_COPY = "aten.copy_"


@dataclass(frozen=True)
class Slot:
    """Stands for an input or a step's result. The inputs come first."""

    index: int


@dataclass(frozen=True)
class Step:
    operation: Any
    args: Any
    kwargs: Any
    form: Any

    def lower(self, graph: plait.Graph, /, *args: Any, **kwargs: Any) -> Any:
        if self.operation is operator.getitem:
            return operator.getitem(*args)
        rule = RULES[self.operation]
        return rule.lower(self.form, *([graph] if rule.fills else []), *args, **kwargs)

    def run_in_pytorch(self, *args: Any, **kwargs: Any) -> Any:
        result = self.operation(*args, **kwargs)
        if self.group is None:
            return result
        # What follows the segment takes its collectives for ended.
        return tree_map(torch.ops._c10d_functional.wait_tensor, result)

    @property
    def name(self) -> str:
        return str(getattr(self.operation, "overloadpacket", _COPY))

    @property
    def group(self) -> str | None:
        if self.operation is operator.getitem or not RULES[self.operation].communicates:
            return None
        names = [parameter.name for parameter in self.operation._schema.arguments]
        return str({**dict(zip(names, self.args, strict=False)), **self.kwargs}["group_name"])


@dataclass(frozen=True)
class Recipe:
    """The recipes of a model's equal layers have equal `repr`s."""

    steps: tuple[Step, ...]
    outputs: tuple[tuple[Slot, Form], ...]
    device: torch.device
    #: The inputs that it overwrites, each with its new contents.
    writes: tuple[tuple[Slot, Slot], ...] = ()

    @staticmethod
    def of(
        inputs: Sequence[fx.Node],
        nodes: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
        writes: Sequence[fx.Node] = (),
    ) -> "Recipe":
        slots = {node: Slot(index) for index, node in enumerate([*inputs, *nodes])}

        among = set(nodes)
        in_place = {node for write in writes for node in updates_in_place(write, among)}

        def step(node: fx.Node) -> Step:
            args, kwargs = fx.map_arg((node.args, node.kwargs), slots.__getitem__)  # type: ignore
            form = _form_of(example_of(node), node)
            return Step(
                node.target,
                args,
                kwargs,
                form._replace(is_in_place=True) if node in in_place else form,
            )

        results = tuple((slots[node], _form_of(example_of(node), node)) for node in outputs)
        written = tuple((slots[state], slots[new]) for state, new in map(ends_of, writes))
        return Recipe(tuple(map(step, nodes)), results, device_of(nodes[-1]), written)

    @property
    def groups(self) -> list[str]:
        return sorted({step.group for step in self.steps if step.group is not None})

    def lower(self, graph: plait.Graph, inputs: Sequence[Layout | Extent]) -> list[Any]:
        """Adds an input or a state for each layout, and the steps. Returns the outputs' values."""
        states = {state.index for state, _ in self.writes}
        graph.name_work(_COPY)
        values: list[Any] = [
            given.read(graph, f"input{index}", index in states)
            if isinstance(given, Layout)
            else given
            for index, given in enumerate(inputs)
        ]

        def labelled(step: Step) -> Callable[..., Any]:
            graph.name_work(step.name)
            return functools.partial(step.lower, graph)

        results = self._follow(values, labelled)
        graph.name_work(_COPY)
        return _written(results, [(values[to.index], values[new.index]) for to, new in self.writes])

    def run_in_pytorch(self, inputs: Sequence[Any], *, writes: bool = True) -> list[Any]:
        values = list(inputs)
        results = self._follow(values, lambda step: step.run_in_pytorch)
        for state, new in self.writes if writes else ():
            values[state.index].copy_(values[new.index])
        return results

    def _follow(self, values: list[Any], function_of: Callable[[Step], Any]) -> list[Any]:
        def fill(argument: Any) -> Any:
            return values[argument.index] if isinstance(argument, Slot) else argument

        for step in self.steps:
            args: Any = fx.node.map_aggregate(step.args, fill)
            kwargs: Any = fx.node.map_aggregate(step.kwargs, fill)
            values.append(function_of(step)(*args, **kwargs))
        return [fill(slot) for slot, _ in self.outputs]


def _written(results: list[Any], writes: Sequence[tuple[Value, Value]]) -> list[Any]:
    """Writes the states. A value may be a state itself, or remember one, so all are taken first."""
    changes = [(state.tensor, new) for state, new in writes if new.tensor is not state.tensor]
    states = {id(state) for state, _ in changes}

    def kept(value: Value) -> Value:
        source = value.permuted_from[0] if value.permuted_from else value
        return value.holding(value.tensor.copy()) if id(source.tensor) in states else value

    results = list(map(kept, results)) if states else results
    for state, new in [(state, kept(new)) for state, new in changes]:
        state.write(new.tensor)
    return results


def _form_of(example: Any, node: fx.Node) -> Any:
    if isinstance(example, (tuple, list)):
        read = {user.args[1] for user in node.users if user.target is operator.getitem}
        forms = (_form_of(part, node) for part in example)
        return tuple(form and form._replace(is_read=i in read) for i, form in enumerate(forms))
    if not isinstance(example, torch.Tensor):
        return None
    form = Form(example.dtype, order_of(example), example.device, is_read_once=False)
    # Only where it counts, since equal segments share their compilation.
    if node.target is torch.ops.aten.convolution.default:
        readers = {user.target for user in node.users}
        return form._replace(feeds_only_relu=readers == {torch.ops.aten.relu.default})
    return form._replace(is_read_once=form.is_on_card and len(node.users) == 1)
