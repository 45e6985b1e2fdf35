"""Has `torch.export` turn a model into the ATen operations that the rules know."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from plait._errors import ArgumentValueError
from plait.torch._compile.decompositions import DECOMPOSITIONS
from plait.torch._compile.operators import RULES
from plait.torch._export.branches import noting_branches
from plait.torch._export.decompositions import ONLY_IN_EXPORTS
from plait.torch._export.folding import BATCH_NORM
from plait.torch._export.products import PRODUCTS
from plait.torch._export.sizes import Sizes
from plait.torch._export.updates import UPDATES

Path = tuple[Any, ...]


@dataclass
class Traced:
    graph: fx.Graph
    sizes: Sizes
    #: The names of the arguments that are tensors, and of the buffers that it writes.
    ports: dict[fx.Node, str]
    #: For each of those that it writes, the last contents.
    states: dict[fx.Node, fx.Node]
    #: Parameters, and whatever else never changes.
    frozen: dict[fx.Node, torch.Tensor]
    results: dict[str, fx.Node | float]
    #: What the buffers that it writes hold now, by name.
    first_contents: dict[str, torch.Tensor] = field(default_factory=dict)


def trace(
    model: torch.nn.Module, positional: tuple[Any, ...], named: dict[str, Any], dynamic_shapes: Any
) -> Traced:
    with torch.no_grad(), _without_new_cache(model):
        with noting_branches() as branches, _noting_assignments(model) as assigned:
            program = torch.export.export(
                model,
                positional,
                named,
                dynamic_shapes=dynamic_shapes,
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
        for name in sorted(assigned & program.constants.keys()):
            raise ArgumentValueError(
                "invalid_argument",
                f"the model reads and assigns its attribute {name}; make that a state with "
                "register_buffer",
            )
        program = program.run_decompositions(_decompositions())
    traced = Traced(program.graph, Sizes(), {}, {}, {}, {})
    arguments = {**inspect.signature(model.forward).bind_partial(*positional).arguments, **named}
    _find_inputs(traced, program, arguments, dynamic_shapes)
    _find_outputs(traced, program)
    for condition in branches:
        traced.sizes.note_branch(condition)
    return traced


@contextlib.contextmanager
def _noting_assignments(model: torch.nn.Module) -> Iterator[set[str]]:
    """Of tensors that are plain attributes, which `torch.export` takes for constants."""

    def attributes() -> dict[str, torch.Tensor]:
        return {
            f"{path}.{name}".lstrip("."): value
            for path, module in model.named_modules()
            for name, value in vars(module).items()
            if isinstance(value, torch.Tensor)
        }

    def compare(*_: object) -> None:
        after = attributes()
        assigned.update(name for name, value in before.items() if after.get(name) is not value)

    before: dict[str, torch.Tensor] = {}
    assigned: set[str] = set()
    with (
        model.register_forward_pre_hook(lambda *_: before.update(attributes())),
        model.register_forward_hook(compare),
    ):
        yield assigned


@contextlib.contextmanager
def _without_new_cache(model: torch.nn.Module) -> Iterator[None]:
    """A causal model of Hugging Face would return a cache object, which no port can hold."""
    configs = [getattr(module, "config", None) for module in model.modules()]
    caching: list[Any] = [each for each in configs if getattr(each, "use_cache", None) is True]
    try:
        for config in caching:
            config.use_cache = False
        yield
    finally:
        for config in caching:
            config.use_cache = True


def _decompositions() -> Any:
    """PyTorch spells out what has no rule, as far as it can."""
    table: Any = torch.export.default_decompositions()
    for operation in {*RULES, *PRODUCTS, *UPDATES, BATCH_NORM} & set(table.keys()):
        del table[operation]
    table.update(DECOMPOSITIONS)
    table.update({each: how for each, how in ONLY_IN_EXPORTS.items() if each not in RULES})
    return table


def _find_inputs(
    traced: Traced, program: torch.export.ExportedProgram, arguments: dict[str, Any], shapes: Any
) -> None:
    if isinstance(shapes, (tuple, list)):
        shapes = dict(zip(arguments, shapes, strict=False))
    leaves = iter(pytree.tree_leaves_with_path(arguments))
    weights = {**program.state_dict, **program.constants}
    nodes = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            traced.frozen[node] = weights[str(spec.target)].detach().cpu()
            continue
        path, _ = next(leaves)
        traced.sizes.name(node.meta.get("val"), _name_of(path), _follow(shapes, path))
        if isinstance(node.meta.get("val"), torch.Tensor):
            traced.ports[node] = _name_of(path)
    traced.sizes.note_ranges(program.range_constraints)


def _find_outputs(traced: Traced, program: torch.export.ExportedProgram) -> None:
    signature = program.graph_signature
    inputs = zip(program.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    by_target = {spec.target or node.name: node for node, spec in inputs}
    outputs: Any = program.graph.output_node().args[0]
    results = []
    for node, spec in zip(outputs, signature.output_specs, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(node)
        elif spec.target is not None:
            state = by_target[spec.target]
            traced.states[state] = node
            traced.ports.setdefault(state, spec.target)
            if state in traced.frozen:
                traced.first_contents[spec.target] = traced.frozen.pop(state)

    # Containers such as Hugging Face's outputs must be given tensors.
    tree = program.call_spec.out_spec.unflatten([torch.empty(0) for _ in results])
    for (path, _), node in zip(pytree.tree_leaves_with_path(tree), results, strict=True):
        name = _name_of(path)
        if not name[:1].isalpha() or name in traced.ports.values():
            name = f"output_{name}".rstrip("_")
        while name in traced.results or name in traced.ports.values():
            name += "_"
        if isinstance(node, (fx.Node, int, float)):
            traced.results[name] = node


def _key_of(step: Any) -> Any:
    return next(getattr(step, part) for part in ("key", "idx", "name") if hasattr(step, part))


def _name_of(path: Path) -> str:
    return "_".join(str(_key_of(step)) for step in path)


def _follow(shapes: Any, path: Path) -> Any:
    """What `dynamic_shapes` says about one argument."""
    for key in map(_key_of, path):
        if isinstance(shapes, Mapping):
            shapes = shapes.get(key)
        else:
            shapes = shapes[key] if isinstance(shapes, Sequence) and isinstance(key, int) else None
    return shapes
