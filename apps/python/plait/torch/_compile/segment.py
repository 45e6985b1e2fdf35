"""Runs a recipe in Plait, on the memory of PyTorch's tensors."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

import plait
from plait._torch_entry import FIRST_PROCESS
from plait.torch._compile.groups import plait_backend_named
from plait.torch._compile.layout import Layout, dense_strides, is_plain, layout_of
from plait.torch._compile.operators.collectives import UNSAFE_PASS
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.value import Integers, UnsupportedError, inverse

#: For each segment. Each holds a workspace for its intermediate results.
MOST_PROGRAMS = 32

_NOT_PLAIN = "in some calls, a tensor's elements do not lie in its memory as they are"


class _Output(NamedTuple):
    shape: Integers
    strides: Integers
    dtype: torch.dtype

    def like(self, eager: torch.Tensor) -> "_Output":
        """With eager mode's strides, if they put the elements in the same places."""
        axes = zip(self.shape, self.strides, eager.stride(), strict=True)
        fits = all(extent == 1 or own == other for extent, own, other in axes)
        return self._replace(strides=eager.stride()) if fits else self


@dataclass
class _Program:
    compiled: plait.CompiledGraph
    outputs: list[_Output]
    #: Whether the outputs' strides are known to be eager mode's.
    is_settled: bool


class Segment:
    """Any thread may call it. Calls with equal layouts take turns."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups = recipe.groups
        self._program_for = functools.lru_cache(MOST_PROGRAMS)(functools.partial(_compile, recipe))
        #: Why PyTorch has had to stand in, for tensors other than those that were traced.
        self.refusal: str | None = None

    @property
    def compilations(self) -> int:
        return self._program_for.cache_info().misses

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        if forward_ad._current_level >= 0:
            return self._leave_to_pytorch(inputs, "in some calls, tensors may have tangents")
        layouts: list[Layout | int] = []
        addresses = []
        copies = []
        for given in inputs:
            if not isinstance(given, torch.Tensor):
                layouts.append(given)
            elif not is_plain(given):
                return self._run_unusual(inputs)
            elif layout := layout_of(given):
                layouts.append(layout)
                addresses.append(given.data_ptr() - layout.lead_bytes)
            else:
                copies.append(given.contiguous())
                layouts.append(Layout(given.dtype, given.shape))
                addresses.append(copies[-1].data_ptr())

        backends = tuple(map(plait_backend_named, self._groups))
        program = self._program_for(tuple(layouts), backends, torch.get_num_threads(), os.getpid())
        if isinstance(program, str):
            return self._leave_to_pytorch(inputs, f"at some sizes, {program}")
        if not program.is_settled:
            eager = self._recipe.run_in_pytorch(inputs)
            program.outputs = list(map(_Output.like, program.outputs, eager))
            program.is_settled = True
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in program.outputs
        ]
        # A transform or a mode that is active wraps all new tensors alike.
        if outputs and not is_plain(outputs[0]):
            return self._leave_to_pytorch(inputs, _NOT_PLAIN)
        addresses += [output.data_ptr() for output in outputs]
        try:
            program.compiled._run_at(addresses)
        except plait.Error as error:
            if str(error).startswith("gather: "):
                raise IndexError(f"index out of range in an embedding ({error})") from None
            if backends:
                raise torch.distributed.DistBackendError(f"Plait error: {error}") from error
            raise
        return outputs

    def _run_unusual(self, inputs: Sequence[Any]) -> Sequence[torch.Tensor]:
        """Autograd and `vmap` bring kinds of tensor that no guard has seen."""
        filled = [given.clone() if _is_lazy(given) else given for given in inputs]
        if all(is_plain(given) for given in filled if isinstance(given, torch.Tensor)):
            return self.run(*filled)
        return self._leave_to_pytorch(inputs, _NOT_PLAIN)

    def _leave_to_pytorch(self, inputs: Sequence[Any], reason: str) -> Sequence[torch.Tensor]:
        self.refusal = reason
        return self._recipe.run_in_pytorch(inputs)


def _is_lazy(given: object) -> bool:
    return isinstance(given, torch.Tensor) and (given.is_neg() or given._is_zerotensor())


def _has_ambiguous_strides(inputs: Sequence[Layout | int], outputs: Sequence[_Output]) -> bool:
    """An axis of one element may have any stride. Tracing and eager mode choose differently, and
    later operations take the choice for a memory format."""
    ambiguous = [output for output in outputs if 1 in output.shape]
    tensors: list[Layout | _Output] = [*ambiguous, *(x for x in inputs if isinstance(x, Layout))]
    return bool(ambiguous) and any(x.strides not in (None, dense_strides(x.shape)) for x in tensors)


def _compile(
    recipe: Recipe,
    inputs: Sequence[Layout | int],
    backends: Sequence[Any],
    threads: int,
    process: int,
) -> _Program | str:
    """Or else the reason why not. A forked child needs programs of its own."""
    graph = plait.Graph()
    outputs = []
    try:
        if any(isinstance(given, Layout) and 0 in given.shape for given in inputs):
            raise UnsupportedError("it has an empty tensor")
        values = recipe.lower(graph, inputs)
        for index, (value, (_, form)) in enumerate(zip(values, recipe.outputs, strict=True)):
            stored = value.permute(form.order)
            graph.output(f"output{index}", stored.tensor)
            strides = dense_strides(stored.shape)
            in_order = tuple(strides[axis] for axis in inverse(form.order))
            outputs.append(_Output(value.shape, in_order, value.dtype))
        compiled = graph.compile(
            [name for name in plait.default_passes() if name != UNSAFE_PASS],
            threads=threads,
            deterministic=True,
            openmp=process == FIRST_PROCESS,  # GNU's OpenMP hangs after a fork.
            groups=dict(zip(recipe.groups, backends, strict=True)),
        )
        # Collectives cannot be run a second time, to see the strides.
        is_settled = bool(backends) or not _has_ambiguous_strides(inputs, outputs)
        return _Program(compiled, outputs, is_settled)
    except (UnsupportedError, plait.Error) as refusal:
        if isinstance(refusal, plait.Error) and refusal.kind != "invalid_argument":
            raise
        return str(refusal)
