"""A recipe's compiled graphs. One serves all sizes, as long as the inputs lie in memory alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

import plait
from plait.torch._compile.assumptions import Extent, Extents, Values, noting_assumptions, numbers_of
from plait.torch._compile.devices import CPU, Setting, options_for
from plait.torch._compile.layout import Layout, dense_strides
from plait.torch._compile.naming import Naming, Namings
from plait.torch._compile.operators.collectives import UNSAFE_PASS
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.value import Integers, UnsupportedError, inverse

#: For each segment.
MOST_PROGRAMS = 32


class Output(NamedTuple):
    shape: Integers
    strides: Integers
    dtype: torch.dtype


@dataclass
class _Program:
    #: Or else the reason why there is none.
    compiled: plait.CompiledGraph | str
    #: Sizes that must not be negative.
    assumptions: list[plait.Size]
    #: The outputs' distinct shapes, strides and types; and each output's place among those.
    kinds: list[tuple[Extents, Extents, torch.dtype]] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    #: By the outputs' axes that have one element: see `Binding.settle`.
    stride_choices: dict[object, list[list[int | None]]] = field(default_factory=dict)

    def serves(self, values: Values) -> bool:
        return all(size.at(values) >= 0 for size in self.assumptions)


class Binding:
    """A program with the sizes of one call."""

    def __init__(
        self, program: _Program, naming: Naming | None, values: Values, has_odd_strides: bool
    ) -> None:
        assert not isinstance(program.compiled, str)
        self.compiled = program.compiled
        self.naming = naming
        self.sizes = [values[name] for name in self.compiled.size_names]
        kinds = [
            Output(numbers_of(shape, values), numbers_of(strides, values), dtype)
            for shape, strides, dtype in program.kinds
        ]
        self.outputs = [kinds[kind] for kind in program.outputs]
        #: Whether the outputs' strides are known to be eager mode's.
        self.is_settled = not _has_ambiguous_strides(has_odd_strides, kinds)
        self._program = program
        self._values = values
        self._has_odd_strides = has_odd_strides
        self._choices = program.stride_choices
        self._key = tuple(tuple(extent == 1 for extent in kind.shape) for kind in kinds)
        if not self.is_settled and self._key in self._choices:
            self.outputs = list(map(_with_choices, self.outputs, self._choices[self._key]))
            self.is_settled = True

    def resized(self, shapes: Mapping[int, Integers]) -> "Binding | None":
        """For a call that differs only in the shapes of contiguous inputs, if it is ready."""
        is_empty = any(0 in shape for shape in shapes.values())
        values = self.naming.values_for(shapes) if self.naming and not is_empty else None
        if values is None or not self._program.serves(values := {**self._values, **values}):
            return None
        binding = Binding(self._program, self.naming, values, self._has_odd_strides)
        return binding if binding.is_settled else None

    def settle(self, eager: Sequence[torch.Tensor]) -> None:
        """Takes eager mode's strides, if they put the elements in the same places. Where each is
        1 or the length of a run of axes, other sizes will make the same choice."""
        choices: list[list[int | None]] = []
        for index, (output, tensor) in enumerate(zip(self.outputs, eager, strict=True)):
            axes = list(zip(output.shape, output.strides, tensor.stride(), strict=True))
            if all(extent == 1 or own == other for extent, own, other in axes):
                self.outputs[index] = output._replace(strides=tensor.stride())
            runs: dict[int, int | None] = {1: None}
            runs.update(
                {extent * own: axis for axis, (extent, own, _) in enumerate(axes) if extent > 1}
            )
            if runs.keys() >= set(self.outputs[index].strides):
                choices.append([runs[stride] for stride in self.outputs[index].strides])
        if len(choices) == len(self.outputs):
            self._choices[self._key] = choices
        self.is_settled = True


class Programs:
    """Any thread may use it."""

    def __init__(self, recipe: Recipe, namings: Namings) -> None:
        self.compilations = 0
        self._recipe = recipe
        self._namings = namings
        #: The latest first.
        self._kept: list[tuple[object, _Program]] = []

    def bind(self, inputs: tuple[Layout | int, ...], setting: Setting) -> Binding | str:
        """Or else the reason why not."""
        if any(isinstance(given, Layout) and 0 in given.shape for given in inputs):
            return "it has an empty tensor"
        has_odd_strides = any(map(_has_odd_strides, (x for x in inputs if isinstance(x, Layout))))
        for naming in self._namings:
            if applied := naming.apply(inputs):
                program = self._find(*applied, setting)
                if not isinstance(program.compiled, str):
                    return Binding(program, naming, applied[1], has_odd_strides)
        # Names can hide that two extents agree. Then these sizes get a program of their own.
        program = self._find(inputs, {}, setting)
        if isinstance(program.compiled, str):
            return program.compiled
        return Binding(program, None, {}, has_odd_strides)

    def _find(
        self, inputs: Sequence[Layout | Extent], values: Values, setting: Setting
    ) -> _Program:
        key = (inputs, setting)
        for known, program in self._kept:
            if known == key and program.serves(values):
                break
        else:
            program = _compile(self._recipe, inputs, values, setting)
            self.compilations += not isinstance(program.compiled, str)
        others = [entry for entry in self._kept if entry[1] is not program]
        self._kept = [(key, program), *others[: MOST_PROGRAMS - 1]]
        return program


def _with_choices(output: Output, choices: Sequence[int | None]) -> Output:
    runs = (1 if axis is None else output.shape[axis] * output.strides[axis] for axis in choices)
    return output._replace(strides=tuple(runs))


def _has_ambiguous_strides(has_odd_inputs: bool, outputs: Sequence[Output]) -> bool:
    """An axis of one element may have any stride. Tracing and eager mode choose differently, and
    later operations take the choice for a memory format."""
    ambiguous = [output for output in outputs if 1 in output.shape]
    return bool(ambiguous) and (has_odd_inputs or any(map(_has_odd_strides, ambiguous)))


def _has_odd_strides(tensor: Layout | Output) -> bool:
    return tensor.strides is not None and tensor.strides != dense_strides(tensor.shape)


def _passes_for(device: torch.device) -> list[str]:
    """On a card, a cast that two kernels shared would go through the memory, as fp32."""
    left_out = [UNSAFE_PASS] if device == CPU else [UNSAFE_PASS, "common_subexpressions"]
    return [name for name in plait.default_passes() if name not in left_out]


def _compile(
    recipe: Recipe, inputs: Sequence[Layout | Extent], values: Values, setting: Setting
) -> _Program:
    graph = plait.Graph()
    outputs = []
    with noting_assumptions(values) as assumptions:
        try:
            results = recipe.lower(graph, inputs)
            for index, (value, (_, form)) in enumerate(zip(results, recipe.outputs, strict=True)):
                stored = value.permute(form.order)
                graph.output(f"output{index}", stored.tensor)
                strides = dense_strides(stored.shape)
                outputs.append(
                    (value.shape, tuple(strides[axis] for axis in inverse(form.order)), value.dtype)
                )
            compiled = graph.compile(
                _passes_for(recipe.device),
                deterministic=True,
                groups=dict(zip(recipe.groups, setting.backends, strict=True)),
                **options_for(recipe.device, setting),
            )
        except (UnsupportedError, plait.Error) as refusal:
            if isinstance(refusal, plait.Error) and refusal.kind != "invalid_argument":
                raise
            return _Program(str(refusal), assumptions)
    kinds = list(dict.fromkeys(outputs))
    return _Program(
        compiled, list(dict.fromkeys(assumptions)), kinds, list(map(kinds.index, outputs))
    )
