"""Recognises a call that is like an earlier one, in far less time than its layouts take to find."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards

from plait.torch._compile.devices import Setting
from plait.torch._compile.programs import Binding


class Repeat:
    """For inputs that each fill the dense array in which they lie. It keeps none of them alive."""

    def __init__(self, inputs: Sequence[Any], setting: Setting, binding: Binding) -> None:
        self.binding = binding
        self._setting = setting
        self._places = [i for i, given in enumerate(inputs) if isinstance(given, torch.Tensor)]
        self._numbers = [(i, given) for i, given in enumerate(inputs) if i not in self._places]
        tensors = [inputs[place] for place in self._places]
        sizes: list[Any] = [list(tensor.shape) for tensor in tensors]
        strides: list[Any] = [list(tensor.stride()) for tensor in tensors]
        # They also compare the dtypes, the devices, and the modes and transforms that are active.
        self._guards = TensorGuards(
            *tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides
        )

    def addresses_of(self, inputs: Sequence[Any], setting: Setting) -> list[int] | None:
        """None unless the binding holds for this call too."""
        if self._numbers:
            if any(inputs[place] != number for place, number in self._numbers):
                return None
            inputs = [inputs[place] for place in self._places]
        if setting != self._setting or not self._guards.check(*inputs):
            return None
        return list(map(torch.Tensor.data_ptr, inputs))
