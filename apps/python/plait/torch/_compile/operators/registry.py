"""The table of rules. A rule writes one ATen operation in Plait's, or raises `UnsupportedError`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from plait.torch._compile.value import Integers

aten = torch.ops.aten

Function = TypeVar("Function", bound=Callable[..., Any])


class Form(NamedTuple):
    """Of a result, as far as it is the same for all sizes."""

    dtype: torch.dtype
    #: The axes in PyTorch's memory, the outermost first.
    order: Integers
    device: torch.device
    #: Never true on the CPU.
    is_read_once: bool
    #: For a rule that `updates`: nothing needs its first argument any more, which is a state.
    is_in_place: bool = False
    #: False for one of several results that nothing reads.
    is_read: bool = True
    #: So the rule may apply that relu at once.
    feeds_only_relu: bool = False

    @property
    def is_on_card(self) -> bool:
        return self.device.type == "cuda"


@dataclass(frozen=True)
class Rule:
    #: Takes the result's `Form`, or a tuple of them, and then the operation's own arguments, with
    #: a `Value` for each tensor. Returns the result's `Value`, or a sequence of them.
    lower: Callable[..., Any]
    #: The result shares the memory of the first argument.
    is_view: bool = False
    #: Its integers are extents, and may have names. No other number may change from call to call.
    takes_sizes: bool = False
    #: A collective, whose argument `group_name` names its group. It runs even if nothing reads it.
    communicates: bool = False
    #: It waits for a collective, and so belongs to the side that runs that.
    waits: bool = False
    #: PyTorch's kernel for the CPU is missing, or takes other types than that for a card.
    differs_on_cards: bool = False
    #: PyTorch runs it for tensors on a card.
    on_cpu_only: bool = False
    #: It reads no tensor's elements, so `lower` takes the graph after the form.
    fills: bool = False
    #: The result is the first argument with a part replaced: see `Form.is_in_place`.
    updates: bool = False
    #: Its second argument may be a size, which counts as a number of the tensor's type.
    takes_size_as_operand: bool = False


RULES: dict[object, Rule] = {}


def rule(*operations: object, **traits: bool) -> Callable[[Function], Function]:
    def register(lower: Function) -> Function:
        RULES.update(dict.fromkeys(operations, Rule(lower, **traits)))
        return lower

    return register
