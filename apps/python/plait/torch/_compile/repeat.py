"""Recognises a call that is like an earlier one, in far less time than its layouts take to find."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards

from plait.torch._compile.devices import Setting
from plait.torch._compile.layout import dense_strides
from plait.torch._compile.programs import Binding


class Repeat:
    """For inputs that each fill the dense array in which they lie. It keeps none of them alive.

    Contiguous inputs may have other sizes, where those have names. So a growing cache repeats."""

    def __init__(self, inputs: Sequence[Any], setting: Setting, binding: Binding) -> None:
        self._setting = setting
        self._places = [i for i, given in enumerate(inputs) if isinstance(given, torch.Tensor)]
        numbers = sorted(set(range(len(inputs))).difference(self._places))
        named = binding.naming.open_places if binding.naming else []
        self._may_resize = may_resize(inputs, binding)
        self._open = sorted({*numbers, *named}) if self._may_resize else numbers
        self._open_tensors = [place for place in self._open if place not in numbers]
        self._latest = self._shapes_of(inputs), binding

        def guarded(place: int, numbers: Sequence[int]) -> Any:
            return [None if place in self._open_tensors else number for number in numbers]

        # They also compare the dtypes, the devices, and the modes and transforms that are active.
        self._guards = TensorGuards(
            *(inputs[place] for place in self._places),
            dynamic_dims_sizes=[guarded(place, inputs[place].shape) for place in self._places],
            dynamic_dims_strides=[guarded(place, inputs[place].stride()) for place in self._places],
        )

    def match(self, inputs: Sequence[Any], setting: Setting) -> tuple[Binding, list[int]] | None:
        """The binding for this call, and its tensors' addresses."""
        is_all_tensors = len(inputs) == len(self._places)
        tensors = inputs if is_all_tensors else [inputs[place] for place in self._places]
        if setting != self._setting or not self._guards.check(*tensors):
            return None
        known, binding = self._latest
        if self._open:
            if not all(_is_dense(inputs[place]) for place in self._open_tensors):
                return None
            if (shapes := self._shapes_of(inputs)) != known:
                if not (resized := self._may_resize and binding.resized(shapes)):
                    return None
                self._latest = shapes, (binding := resized)
        return binding, list(map(torch.Tensor.data_ptr, tensors))

    def _shapes_of(self, inputs: Sequence[Any]) -> dict[int, tuple[int, ...]]:
        return {place: getattr(inputs[place], "shape", (inputs[place],)) for place in self._open}


def may_resize(inputs: Sequence[Any], binding: Binding) -> bool:
    named = [inputs[place] for place in binding.naming.open_places] if binding.naming else []
    return bool(named) and all(_is_dense(x) for x in named if isinstance(x, torch.Tensor))


def _is_dense(tensor: torch.Tensor) -> bool:
    """Also on its axes of one element, whose strides PyTorch may pass on."""
    return tensor.stride() == _dense_strides(tensor.shape)


_dense_strides = functools.lru_cache(maxsize=256)(dense_strides)
