"""Runs a recipe in Plait, on the memory of PyTorch's tensors."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad

import plait
from plait.torch._compile.devices import CPU, Setting, current_setting, current_stream
from plait.torch._compile.groups import plait_backend_named
from plait.torch._compile.layout import Layout, is_plain, layout_of
from plait.torch._compile.naming import Namings
from plait.torch._compile.programs import Binding, Programs
from plait.torch._compile.recipe import Recipe
from plait.torch._compile.repeat import Repeat, may_resize
from plait.torch._compile.report import Seconds
from plait.torch._compile.traced import expected_layout
from plait.torch._compile.value import UnsupportedError

#: For each segment, the calls whose sizes need not be worked out again.
_MOST_BINDINGS = 64
#: And those whose layouts need not. They are tried in turn.
_MOST_REPEATS = 4

_BAD_INDEX = re.compile(r"the index -?\d+ is outside")
_NOT_PLAIN = "in some calls, a tensor's elements do not lie in its memory as they are"

#: With the inputs' addresses, the outputs, and the copies that must last until it has run.
_Call = tuple[Binding, list[int], list[torch.Tensor], Sequence[Any]]


class Segment:
    """Any thread may call it. Calls of one program take turns."""

    def __init__(self, recipe: Recipe, namings: Namings) -> None:
        self._recipe = recipe
        self._device = recipe.device
        self._groups = recipe.groups
        self._programs = Programs(recipe, namings)
        self._binding_for = functools.lru_cache(_MOST_BINDINGS)(self._programs.bind)
        self._latest: Binding | None = None
        self._repeats: list[Repeat] = []
        #: Why PyTorch has had to stand in, for tensors other than those that were traced.
        self.refusal: str | None = None

    @property
    def compilations(self) -> int:
        return self._programs.compilations

    def reset_counts(self) -> None:
        self._programs.compilations = 0
        self.refusal = None

    def preparation(self, inputs: Sequence[fx.Node]) -> Callable[[], object] | None:
        """What compiles it for the traced call, on any thread. Only a card's compiler takes long
        enough for that to pay, and a graph with collectives is compiled in its groups' order."""
        if self._device == CPU or self._groups:
            return None
        expected = tuple(map(expected_layout, inputs))
        if None in expected:
            return None
        return lambda: self._binding_for(expected, self._setting())

    def run(self, *inputs: Any, seconds: Seconds | None = None) -> Sequence[torch.Tensor]:
        """With `seconds`, it adds the time of each operation to those."""
        try:
            binding, addresses, outputs, _copies = self._prepare(inputs)
            addresses += map(torch.Tensor.data_ptr, outputs)
            if seconds is None:
                binding.compiled._run_at(addresses, binding.sizes, current_stream(self._device))
            else:
                _add_times(binding.compiled._timeline_at(addresses, binding.sizes), seconds)
            return outputs
        except UnsupportedError as refusal:
            self.refusal = str(refusal)
        except plait.Error as error:
            self._raise_for(error)
        return self._recipe.run_in_pytorch(inputs)

    def _raise_for(self, error: plait.Error) -> None:
        if _BAD_INDEX.search(str(error)):
            raise IndexError(f"index out of range ({error})") from None
        if str(error).endswith("overlaps another"):
            self.refusal = "in some calls, it changes an input that shares memory with another"
        elif self._groups:
            raise torch.distributed.DistBackendError(f"Plait error: {error}") from error
        else:
            raise error

    def _prepare(self, inputs: Sequence[Any]) -> _Call:
        if forward_ad._current_level >= 0:
            raise UnsupportedError("in some calls, tensors may have tangents")
        setting = self._setting()
        for repeat in self._repeats:
            if found := repeat.match(inputs, setting):
                return *found, self._outputs_for(found[0]), ()
        return self._prepare_anew(inputs, setting)

    def _setting(self) -> Setting:
        names, device = self._groups, self._device
        backends = tuple(plait_backend_named(name, device) for name in names) if names else ()
        return current_setting(device, backends)

    def _prepare_anew(self, inputs: Sequence[Any], setting: Setting) -> _Call:
        is_on_card = self._device != CPU
        layouts: list[Layout | int] = []
        addresses = []
        copies = []
        for place, given in enumerate(inputs):
            if not isinstance(given, torch.Tensor):
                layouts.append(given)
            elif not is_plain(given):
                return self._prepare_unusual(inputs)
            elif given.is_cuda == is_on_card and (layout := layout_of(given)):
                layouts.append(layout)
                addresses.append(given.data_ptr() - layout.lead_bytes)
            elif any(state.index == place for state, _ in self._recipe.writes):
                raise UnsupportedError("in some calls, it changes an input that is not contiguous")
            else:
                copies.append(self._copy_of(given))
                layouts.append(Layout(given.dtype, given.shape))
                addresses.append(copies[-1].data_ptr())

        binding = self._binding_for(tuple(layouts), setting)
        if isinstance(binding, str):
            raise UnsupportedError(f"at some sizes, {binding}")
        # Collectives cannot be run a second time, to see the strides. On a card it would load
        # PyTorch's kernels for all of the recipe, which takes longer than to compile it.
        if not binding.is_settled and not setting.backends and not is_on_card:
            binding.settle(self._recipe.run_in_pytorch(inputs, writes=False))
        outputs = self._outputs_for(binding)
        # A transform or a mode that is active wraps all new tensors alike.
        if outputs and not is_plain(outputs[0]):
            raise UnsupportedError(_NOT_PLAIN)
        latest, self._latest = self._latest, binding
        is_alike = latest and binding.compiled is latest.compiled and may_resize(inputs, binding)
        if (binding is latest or is_alike) and addresses and not copies:
            self._note_repeat(inputs, layouts, setting, binding)
        return binding, addresses, outputs, copies

    def _copy_of(self, given: torch.Tensor) -> torch.Tensor:
        if given.device == self._device:
            return given.contiguous()
        # A scalar of the CPU. A copy would wait for the card, and could not be captured.
        return torch.full((), given.item(), dtype=given.dtype, device=self._device)

    def _note_repeat(
        self,
        inputs: Sequence[Any],
        layouts: Sequence[Layout | int],
        setting: Setting,
        binding: Binding,
    ) -> None:
        if any(isinstance(layout, Layout) and layout.has_gaps for layout in layouts):
            return
        repeat = Repeat(inputs, setting, binding)
        if repeat.match(inputs, setting):  # It refuses a tensor that is given twice.
            self._repeats = [repeat, *self._repeats[: _MOST_REPEATS - 1]]

    def _outputs_for(self, binding: Binding) -> list[torch.Tensor]:
        return [
            torch.empty_strided(shape, strides, dtype=dtype, device=self._device)
            for shape, strides, dtype in binding.outputs
        ]

    def _prepare_unusual(self, inputs: Sequence[Any]) -> _Call:
        """Autograd and `vmap` bring kinds of tensor that no guard has seen."""
        filled = [given.clone() if _is_lazy(given) else given for given in inputs]
        if any(filled[state.index] is not inputs[state.index] for state, _ in self._recipe.writes):
            raise UnsupportedError(_NOT_PLAIN)
        if not all(is_plain(given) for given in filled if isinstance(given, torch.Tensor)):
            raise UnsupportedError(_NOT_PLAIN)
        binding, addresses, outputs, copies = self._prepare(filled)
        return binding, addresses, outputs, (*filled, *copies)


def _add_times(timeline: plait.Timeline, seconds: Seconds) -> None:
    """The cores' idle time is shared out as their work is."""
    times = timeline.time_by_label
    scale = timeline.duration / (sum(times.values()) or 1)
    for name, time in times.items():
        seconds["Plait", name] = seconds.get(("Plait", name), 0) + time * scale


def _is_lazy(given: object) -> bool:
    return isinstance(given, torch.Tensor) and (given.is_neg() or given._is_zerotensor())
