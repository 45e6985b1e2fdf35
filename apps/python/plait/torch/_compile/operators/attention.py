"""Scaled dot-product attention, and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from plait import Tensor
from plait.torch._compile.assumptions import fixed, is_at_least
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import replaced
from plait.torch._compile.value import UnsupportedError, Value


@rule(aten._scaled_dot_product_flash_attention_for_cpu.default)
def flash_attention(
    forms: Sequence[Form],
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    options = _options(query, dropout_p, is_causal, scale)
    others = _with_one_length([*_without_repeats(key, value), *_mask(attn_mask)])
    if forms[1].is_read:
        result, logsumexp = query.tensor.attention(*others, **options, logsumexp=True)
    else:
        result = query.tensor.attention(*others, **options)
        logsumexp = query.graph.zeros(query.shape[:3])
    return [query.holding(result), query.holding(logsumexp, torch.float32).reshape(query.shape[:3])]


@rule(aten.scaled_dot_product_attention.default, on_cpu_only=True)
def attention(
    _: Form,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    """Only an exported program has it. Tracing for `torch.compile` chooses a kernel."""
    if max(query.rank, key.rank, value.rank) > 4:
        raise UnsupportedError("it has more than four axes")
    options = _options(query, dropout_p, is_causal, scale)
    q, k, v = (x.with_rank(4) for x in (query, key, value))
    k, v = (x.expand((q.shape[0], *x.shape[1:])) for x in (k, v))
    result = q.tensor.attention(*_without_repeats(k, v), *_mask(attn_mask), **options)
    return query.holding(result).reshape(result.shape[-max(query.rank, key.rank, value.rank) :])


@rule(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def flash_attention_backward(
    _: Sequence[Form],
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    logsumexp: Value,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    others = (key, value, result, logsumexp.reshape((*logsumexp.shape, 1)), grad)
    gradients = query.tensor.attention_gradient(
        *(x.tensor for x in others),
        *_mask(attn_mask),
        **_options(query, dropout_p, is_causal, scale),
    )
    return [query.holding(gradient) for gradient in gradients]


def _options(query: Value, dropout: float, is_causal: bool, scale: float | None) -> dict[str, Any]:
    if dropout != 0:
        raise UnsupportedError("it drops some weights at random")
    scale = 1 / math.sqrt(fixed(query.shape[-1])) if scale is None else scale
    return {"scale": float(scale), "causal": is_causal}


def _with_one_length(operands: list[Tensor]) -> list[Tensor]:
    """Dynamo gives the keys, the values and a mask each a name of its own for their length."""
    length = operands[0].shape[2]
    for place, x in enumerate(operands[1:], 1):
        axis = 2 if place == 1 else x.ndim - 1
        own = x.shape[axis] if x.ndim else 1
        if own not in (1, length) and is_at_least(own, length) and is_at_least(length, own):
            operands[place] = x.view(replaced(x.shape, axis, length), [0] * x.ndim)
    return operands


def _without_repeats(key: Value, value: Value) -> list[Tensor]:
    """A model with grouped heads may repeat each key head, which the operator does by itself."""
    once = [_heads_once(key), _heads_once(value)]
    return [x.tensor for x in (once if once[0].shape[1] == once[1].shape[1] else [key, value])]


def _heads_once(x: Value) -> Value:
    repeated = x.reshaped_from or x
    source = repeated.expanded_from
    if source is None or source.shape[0] != x.shape[0] or source.shape[-2:] != x.shape[-2:]:
        return x
    if repeated is x:
        return source
    if source.rank != 5 or source.shape != (*repeated.shape[:2], 1, *repeated.shape[3:]):
        return x
    return source.reshape((*source.shape[:2], *source.shape[3:]))


def _mask(mask: Value | None) -> list[Tensor]:
    """As floats, which all layers then share."""
    if mask is None:
        return []
    mask = mask.expanded_from or mask
    is_bool = mask.dtype == torch.bool
    if mask.frozen is not None and bool((mask.frozen == is_bool).all()):
        return []
    if not is_bool:
        return [mask.tensor]
    return [mask.tensor.where(mask.graph.zeros(()), -math.inf)]
