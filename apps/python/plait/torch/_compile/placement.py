"""Decides which nodes Plait runs, by lowering each one alone at the sizes that were traced."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

import plait
from plait.torch._compile.devices import CPU, is_cpu_scalar
from plait.torch._compile.layout import Layout
from plait.torch._compile.operators import RULES, Rule
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.slow_cases import has_chains, why_slower
from plait.torch._compile.traced import (
    device_of,
    example_of,
    expected_layout,
    hint,
    shape_of,
    tensors_of,
)
from plait.torch._compile.value import UnsupportedError
from plait.torch._compile.writes import ends_of, is_write

_FLOATS = {torch.float32, torch.bfloat16, torch.float16}
_WHOLES = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}


@dataclass
class Placement:
    #: What Plait computes.
    computed: set[fx.Node] = field(default_factory=set)
    #: Views and fills that both can make. Each side makes those that it reads, so none is copied.
    views: set[fx.Node] = field(default_factory=set)
    #: The `copy_`s into inputs that a segment can make.
    writes: list[fx.Node] = field(default_factory=list)
    #: Why PyTorch runs each of the other operations.
    reasons: dict[fx.Node, str] = field(default_factory=dict)
    #: Whether any tensor of the graph is on a card.
    uses_card: bool = False
    #: The trials that have passed, which a model's equal layers need not repeat.
    fitting: set[str] = field(default_factory=set)


def place(graph: fx.Graph, is_inference: bool = True) -> Placement:
    is_chained = is_inference and has_chains(graph)
    placement = Placement(uses_card=any(x.is_cuda for n in graph.nodes for x in tensors_of(n)))
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        if node.target is operator.getitem:
            for side in (placement.computed, placement.views):
                if node.all_input_nodes[0] in side:
                    side.add(node)
            continue
        try:
            if is_write(node):
                _check_write(node)
                placement.writes.append(node)
                continue
            rule = _rule_that_fits(node, placement)
            if reason := why_slower(node, is_chained):
                raise UnsupportedError(reason)
        except (UnsupportedError, plait.Error) as refusal:
            placement.reasons[node] = str(refusal)
        else:
            (placement.views if rule.is_view or rule.fills else placement.computed).add(node)
    return placement


def _check_write(write: fx.Node) -> None:
    state, contents = map(example_of, ends_of(write))
    _check(state)
    _check(contents)
    if state.device != CPU or contents.device != CPU:
        raise UnsupportedError("Plait has it only for the CPU")
    if state.dtype in (torch.bool, torch.float64) or contents.dtype != state.dtype:
        raise UnsupportedError(f"it writes {contents.dtype} to {state.dtype}")
    layout = expected_layout(ends_of(write)[0])
    if not isinstance(layout, Layout) or layout.window is not None:
        raise UnsupportedError("it changes an input that is not contiguous")
    if shape_of(contents) != shape_of(state) or any(user.op != "output" for user in write.users):
        raise UnsupportedError("it does not give an input its last contents")


def _rule_that_fits(node: fx.Node, placement: Placement) -> Rule:
    rule = RULES.get(node.target)
    if rule is None or not tensors_of(node) or not (node.all_input_nodes or rule.fills):
        raise UnsupportedError("Plait has no such operation")
    if rule.on_cpu_only and device_of(node) != CPU:
        raise UnsupportedError("Plait has it only for the CPU")
    if rule.waits and not placement.computed.issuperset(node.all_input_nodes):
        raise UnsupportedError("its collective runs in PyTorch")
    for result in _read_results(node):
        # A number that changes from call to call comes as a float64 scalar, so Plait may read one.
        if result.dtype == torch.float64:
            raise UnsupportedError(f"it has a tensor of {result.dtype}")
        _check(result)
        if placement.uses_card and is_cpu_scalar(result):
            raise UnsupportedError("it gives a scalar of the CPU, between the work of a card")
    for source in (x for each in node.all_input_nodes for x in tensors_of(each)):
        if source.device != device_of(node) and not is_cpu_scalar(source):
            raise UnsupportedError("it has tensors on several devices")

    inputs = node.all_input_nodes
    given = [_stand_in(each, _takes_as_size(node, rule, each)) for each in inputs]
    recipe = Recipe.of(inputs, [node], [node])
    trial = repr((recipe.steps, given))
    if trial in placement.fitting:
        return rule
    (lowered,) = recipe.lower(plait.Graph(), given)
    values = lowered if isinstance(lowered, list) else [lowered]
    forms = [value and (value.dtype, value.shape) for value in _that_are_read(node, values)]
    if forms != [(result.dtype, shape_of(result)) for result in _read_results(node)]:
        raise UnsupportedError("Plait's result would have another type or shape")
    if not rule.is_view and not rule.communicates:
        _try_eagerly(node, rule)
    placement.fitting.add(trial)
    return rule


def _that_are_read(node: fx.Node, parts: Sequence[Any]) -> list[Any]:
    """A rule may leave out the others, such as the indices of a pooling."""
    examples = example_of(node)
    if not isinstance(examples, (tuple, list)):
        return list(parts)
    read = {user.args[1] for user in node.users if user.target is operator.getitem}
    if len(parts) != len(examples):
        raise UnsupportedError("Plait would give another number of results")
    wanted = [i in read or not read for i in range(len(examples))]
    pairs = zip(parts, examples, wanted, strict=True)
    return [part for part, example, is_read in pairs if is_read and example is not None]


def _read_results(node: fx.Node) -> list[torch.Tensor]:
    example = example_of(node)
    return _that_are_read(node, example if isinstance(example, (tuple, list)) else [example])


def _try_eagerly(node: fx.Node, rule: Rule) -> None:
    """Tracing lets types and numbers pass that PyTorch's kernels refuse. One element shows that."""
    operation: Any = node.target
    names = [parameter.name for parameter in operation._schema.arguments]
    given = {**dict(zip(names, node.args, strict=False)), **node.kwargs}
    if "normalized_shape" in given:
        given["normalized_shape"] = [1] * len(cast(list[object], given["normalized_shape"]))
    elif rule.takes_sizes:
        return
    # A card's are tried on the CPU too, since each kernel that PyTorch loads there takes long.
    if device_of(node) != CPU and (rule.differs_on_cards or given.get("half_to_float")):
        return
    if "device" in given:
        given["device"] = CPU

    def one_element(source: fx.Node) -> torch.Tensor | int:
        example = example_of(source)
        if not isinstance(example, torch.Tensor):
            return hint(example)
        return torch.zeros((1,) * example.ndim, dtype=example.dtype, device="cpu")

    try:
        with _disable_current_modes(), torch.autocast("cpu", enabled=False):
            result = operation(**fx.map_arg(given, one_element))
    except (RuntimeError, IndexError, TypeError) as error:
        raise UnsupportedError(f"PyTorch refuses it: {error}") from None
    if isinstance(result, torch.Tensor) and result.dtype != example_of(node).dtype:
        raise UnsupportedError(f"PyTorch gives {result.dtype}, and not the type that was traced")


def _takes_as_size(node: fx.Node, rule: Rule, source: fx.Node) -> bool:
    """A name's value is never negative, and an operand must fit its tensor's type in every call."""
    example = example_of(source)
    symbols = example.node.expr.free_symbols if isinstance(example, torch.SymInt) else ()
    if not all(symbol.is_nonnegative for symbol in symbols):
        return False
    if not rule.takes_size_as_operand or node.args[1] is not source or device_of(node) != CPU:
        return rule.takes_sizes
    types = [x.dtype for x in tensors_of(node.all_input_nodes[0])]
    return len(node.args) == 2 and not node.kwargs and types in ([torch.int64], [torch.float32])


def _stand_in(node: fx.Node, may_be_size: bool) -> Layout | int:
    example = example_of(node)
    if isinstance(example, torch.Tensor):
        _check(example)
        return Layout(example.dtype, shape_of(example))
    if may_be_size and isinstance(example, (int, torch.SymInt)):
        return hint(example)
    raise UnsupportedError("an argument changes from call to call")


def _check(example: torch.Tensor) -> None:
    if example.device.type not in ("cpu", "cuda") or (example.is_cuda and torch.version.hip):
        raise UnsupportedError(f"it has a tensor on {example.device.type}")
    if example.dtype not in _FLOATS | _WHOLES | {torch.float64}:
        raise UnsupportedError(f"it has a tensor of {example.dtype}")
    is_lazy = example.is_neg() or example._is_zerotensor()
    if example.layout != torch.strided or example.is_nested or is_lazy:
        raise UnsupportedError("a tensor's elements do not lie in its memory as they are")
    if 0 in shape_of(example):
        raise UnsupportedError("it has an empty tensor")
