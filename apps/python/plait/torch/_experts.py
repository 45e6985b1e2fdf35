"""Dispatch and combine as operators of torch. Each is the other's gradient."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._library.effects import EffectType

from plait.torch._backend import plait_backend_of


def dispatch(
    tokens: Tensor,
    choices: Tensor,
    *,
    experts: int,
    group: dist.ProcessGroup | None = None,
    room: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Sends each of the tokens, [n, width], to the experts in its choices, [n, k].

    Returns the rows of this rank's experts, one expert after the other, and how many each has.
    With `room` there are always so many rows, and those beyond the last expert's are zeros.
    """
    if room is None and torch.compiler.is_compiling():
        rows, counts = _dispatch_operator(tokens, _in_turn(choices), experts, _name_of(group), None)
        return rows, _in_turn(counts)
    operator = _dispatch_operator if room is None else _dispatch_into_room_operator
    run = operator if _is_recorded(tokens) else _dispatch
    return run(tokens, choices, experts, _name_of(group), room)


def combine(
    rows: Tensor,
    choices: Tensor,
    weights: Tensor | None = None,
    *,
    experts: int,
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """Sends the rows of a dispatch back, and returns each token's sum of them times its weights."""
    run = _combine_operator if _is_recorded(rows, weights) else _combine
    return run(rows, choices, weights, experts, _name_of(group))


def _is_recorded(*tensors: Tensor | None) -> bool:
    """An operator costs tens of microseconds, which plain inference need not pay."""
    return torch.compiler.is_compiling() or any(
        tensor is not None and (tensor.requires_grad or type(tensor) is not Tensor)
        for tensor in tensors
    )


def _name_of(group: dist.ProcessGroup | None) -> str:
    return (dist.distributed_c10d._get_default_group() if group is None else group).group_name


def _group_named(name: str) -> dist.ProcessGroup:
    return torch._C._distributed_c10d._resolve_process_group(name)  # type: ignore[arg-type]


def _plain(tensor: Tensor) -> Tensor:
    return (tensor.detach() if tensor.requires_grad else tensor).resolve_neg().contiguous()


def _dispatch(
    tokens: Tensor, choices: Tensor, experts: int, group: str, room: int | None
) -> tuple[Tensor, Tensor]:
    from plait._core import dispatch_on

    backend = plait_backend_of(_group_named(group))
    out = None if room is None else tokens.new_empty((room, *tokens.shape[1:]))
    rows, counts = dispatch_on(backend, _plain(tokens), _plain(choices), out, experts)
    if room is not None:
        rows[int(counts.sum()) :].zero_()
    return rows, counts


def _combine(
    rows: Tensor, choices: Tensor, weights: Tensor | None, experts: int, group: str
) -> Tensor:
    from plait._core import combine_on

    backend = plait_backend_of(_group_named(group))
    weights = None if weights is None else _plain(weights)
    tokens: Tensor = combine_on(backend, _plain(rows), _plain(choices), weights, experts)
    return tokens


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone()


_dispatch_operator = torch.library.custom_op("plait::dispatch", _dispatch, mutates_args=())
_dispatch_into_room_operator = torch.library.custom_op(
    "plait::dispatch_into_room", _dispatch, mutates_args=()
)
_combine_operator = torch.library.custom_op("plait::combine", _combine, mutates_args=())
_in_turn = torch.library.custom_op("plait::in_turn", _copy, mutates_args=())
# Peers wait for each call, so no compiler may drop or move one, even if its result is unused. But
# Inductor loses the size of a result that depends on data if its operator has an effect. So such a
# dispatch is held in place by two copies that have one: of its choices, and of its counts.
_dispatch_into_room_operator.register_effect(EffectType.ORDERED)
_combine_operator.register_effect(EffectType.ORDERED)
_in_turn.register_effect(EffectType.ORDERED)


def _dispatch_shapes(
    tokens: Tensor, choices: Tensor, experts: int, group: str, room: int | None
) -> tuple[Tensor, Tensor]:
    rows = torch.library.get_ctx().new_dynamic_size() if room is None else room
    own_experts = experts // _group_named(group).size()
    return tokens.new_empty(rows, tokens.shape[1]), tokens.new_empty(own_experts, dtype=torch.int64)


def _combine_shapes(
    rows: Tensor, choices: Tensor, weights: Tensor | None, experts: int, group: str
) -> Tensor:
    return rows.new_empty(choices.shape[0], rows.shape[1])


def _keep_choices(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    _, choices, ctx.experts, ctx.group, _ = inputs
    ctx.save_for_backward(choices)


def _dispatch_gradient(ctx: Any, of_rows: Tensor, _of_counts: object) -> tuple[Tensor | None, ...]:
    (choices,) = ctx.saved_tensors
    return _combine_operator(of_rows, choices, None, ctx.experts, ctx.group), None, None, None, None


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    rows, choices, weights, ctx.experts, ctx.group = inputs
    ctx.room = rows.shape[0]
    ctx.save_for_backward(rows if ctx.needs_input_grad[2] else None, choices, weights)


def _combine_gradient(ctx: Any, of_tokens: Tensor) -> tuple[Tensor | None, ...]:
    rows, choices, weights = ctx.saved_tensors
    arrived, _ = _dispatch_into_room_operator(of_tokens, choices, ctx.experts, ctx.group, ctx.room)
    if weights is None:
        return arrived, None, None, None, None
    # As tokens of their own, the choices keep their rows. So they can carry a number each.
    singly = choices.reshape(-1, 1)
    of_rows = of_weights = None
    if ctx.needs_input_grad[0]:
        scale, _ = _dispatch_into_room_operator(
            weights.reshape(-1, 1), singly, ctx.experts, ctx.group, ctx.room
        )
        of_rows = (arrived * scale).to(arrived.dtype)
    if ctx.needs_input_grad[2]:
        wide = torch.promote_types(rows.dtype, torch.float32)
        products = (arrived.to(wide) * rows).sum(1, keepdim=True)
        of_weights = _combine_operator(products, singly, None, ctx.experts, ctx.group)
        of_weights = of_weights.view(weights.shape).to(weights.dtype)
    return of_rows, None, of_weights, None, None


for _operator in (_dispatch_operator, _dispatch_into_room_operator):
    _operator.register_fake(_dispatch_shapes)
    _operator.register_autograd(_dispatch_gradient, setup_context=_keep_choices)
_combine_operator.register_fake(_combine_shapes)
_combine_operator.register_autograd(_combine_gradient, setup_context=_keep_operands)
_in_turn.register_fake(_copy)
