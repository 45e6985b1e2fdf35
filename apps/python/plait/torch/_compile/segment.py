"""Runs a recipe in Plait, on the memory of PyTorch's tensors."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

import plait
from plait.torch._compile.groups import plait_backend_named
from plait.torch._compile.layout import Layout, is_plain, layout_of
from plait.torch._compile.naming import Naming
from plait.torch._compile.programs import Programs, Setting
from plait.torch._compile.recipe import Recipe

#: For each segment, the calls whose sizes need not be worked out again.
_MOST_BINDINGS = 64

_NOT_PLAIN = "in some calls, a tensor's elements do not lie in its memory as they are"


class Segment:
    """Any thread may call it. Calls of one program take turns."""

    def __init__(self, recipe: Recipe, naming: Naming) -> None:
        self._recipe = recipe
        self._groups = recipe.groups
        self._programs = Programs(recipe, naming)
        self._binding_for = functools.lru_cache(_MOST_BINDINGS)(self._programs.bind)
        #: Why PyTorch has had to stand in, for tensors other than those that were traced.
        self.refusal: str | None = None

    @property
    def compilations(self) -> int:
        return self._programs.compilations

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
        setting = Setting(backends, torch.get_num_threads(), os.getpid())
        binding = self._binding_for(tuple(layouts), setting)
        if isinstance(binding, str):
            return self._leave_to_pytorch(inputs, f"at some sizes, {binding}")
        # Collectives cannot be run a second time, to see the strides.
        if not binding.is_settled and not backends:
            binding.settle(self._recipe.run_in_pytorch(inputs))
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in binding.outputs
        ]
        # A transform or a mode that is active wraps all new tensors alike.
        if outputs and not is_plain(outputs[0]):
            return self._leave_to_pytorch(inputs, _NOT_PLAIN)
        addresses += [output.data_ptr() for output in outputs]
        try:
            binding.compiled._run_at(addresses, binding.sizes)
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
