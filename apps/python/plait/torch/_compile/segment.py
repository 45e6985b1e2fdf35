"""Runs a recipe in Plait, on the memory of PyTorch's tensors."""

import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import plait
from plait._torch_entry import FIRST_PROCESS
from plait.torch._compile.groups import plait_backend_named
from plait.torch._compile.layout import Layout, dense_strides, layout_of
from plait.torch._compile.operators.collectives import UNSAFE_PASS
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.value import Integers, UnsupportedError, inverse

#: For each segment. Each holds a workspace for its intermediate results.
MOST_PROGRAMS = 32


class _Program(NamedTuple):
    compiled: plait.CompiledGraph
    #: The shape, strides and type of each.
    outputs: list[tuple[Integers, Integers, torch.dtype]]


class Segment:
    """Any thread may call it. Calls with equal layouts take turns."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups = recipe.groups
        self._program_for = functools.lru_cache(MOST_PROGRAMS)(functools.partial(_compile, recipe))
        #: Why PyTorch has had to stand in, for sizes other than those that were traced.
        self.refusal: str | None = None

    @property
    def compilations(self) -> int:
        return self._program_for.cache_info().misses

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        layouts: list[Layout | int] = []
        addresses = []
        copies = []
        for given in inputs:
            if not isinstance(given, torch.Tensor):
                layouts.append(given)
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
            self.refusal = program
            return self._recipe.run_in_pytorch(inputs)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in program.outputs
        ]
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
            outputs.append((value.shape, in_order, value.dtype))
        compiled = graph.compile(
            [name for name in plait.default_passes() if name != UNSAFE_PASS],
            threads=threads,
            deterministic=True,
            openmp=process == FIRST_PROCESS,  # GNU's OpenMP hangs after a fork.
            groups=dict(zip(recipe.groups, backends, strict=True)),
        )
        return _Program(compiled, outputs)
    except (UnsupportedError, plait.Error) as refusal:
        if isinstance(refusal, plait.Error) and refusal.kind != "invalid_argument":
            raise
        return str(refusal)
