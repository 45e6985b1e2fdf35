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

    @staticmethod
    def of(
        inputs: Sequence[fx.Node], nodes: Sequence[fx.Node], outputs: Sequence[fx.Node]
    ) -> "Recipe":
        slots = {node: Slot(index) for index, node in enumerate([*inputs, *nodes])}

        def step(node: fx.Node) -> Step:
            args, kwargs = fx.map_arg((node.args, node.kwargs), slots.__getitem__)  # type: ignore
            return Step(node.target, args, kwargs, _form_of(example_of(node), node))

        results = tuple((slots[node], _form_of(example_of(node), node)) for node in outputs)
        return Recipe(tuple(map(step, nodes)), results, device_of(nodes[-1]))

    @property
    def groups(self) -> list[str]:
        return sorted({step.group for step in self.steps if step.group is not None})

    def lower(self, graph: plait.Graph, inputs: Sequence[Layout | Extent]) -> list[Any]:
        """Adds an input for each layout, and the steps. Returns the outputs' values."""
        values = [
            given.read(graph, f"input{index}") if isinstance(given, Layout) else given
            for index, given in enumerate(inputs)
        ]
        return self._follow(values, lambda step: functools.partial(step.lower, graph))

    def run_in_pytorch(self, inputs: Sequence[Any]) -> list[Any]:
        return self._follow(list(inputs), lambda step: step.run_in_pytorch)

    def _follow(self, values: list[Any], function_of: Callable[[Step], Any]) -> list[Any]:
        def fill(argument: Any) -> Any:
            return values[argument.index] if isinstance(argument, Slot) else argument

        for step in self.steps:
            args: Any = fx.node.map_aggregate(step.args, fill)
            kwargs: Any = fx.node.map_aggregate(step.kwargs, fill)
            values.append(function_of(step)(*args, **kwargs))
        return [fill(slot) for slot, _ in self.outputs]


def _form_of(example: Any, node: fx.Node) -> Any:
    if isinstance(example, (tuple, list)):
        return tuple(_form_of(part, node) for part in example)
    if not isinstance(example, torch.Tensor):
        return None
    form = Form(example.dtype, order_of(example), example.device, is_read_once=False)
    # Only where it counts, since equal segments share their compilation.
    return form._replace(is_read_once=form.is_on_card and len(node.users) == 1)
