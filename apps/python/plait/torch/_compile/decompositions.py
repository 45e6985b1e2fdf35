"""Opens up those of PyTorch's operations that hide matmuls, or arithmetic that could fuse."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from plait.torch._compile.convolution_gradient import split_convolution_backward
from plait.torch._compile.operators.optimizers import FOR_EACH

aten = torch.ops.aten

_KEY_PADDING_MASK = 1


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = torch.addmm(bias, x.reshape(-1, x.shape[-1]), weight.t())
    return rows.view(*x.shape[:-1], weight.shape[0])


def _attend(packed: Tensor, heads: int, mask: Tensor | None, mask_type: int | None) -> Tensor:
    """`packed` has the query, key and value of each token side by side."""
    batch, length, _ = packed.shape
    query, key, value = packed.view(batch, length, 3, heads, -1).permute(2, 0, 3, 1, 4).unbind()
    if mask is not None:
        if mask_type == _KEY_PADDING_MASK:
            mask = mask.reshape(batch, 1, 1, length)
        # Floats are added to the scores, as the module says. The fused operation misreads them.
        if not mask.is_floating_point():
            mask = torch.zeros_like(mask, dtype=packed.dtype).masked_fill(mask != 0, -math.inf)
        elif mask.dtype != packed.dtype:
            mask = mask.float()
    attended: Tensor = aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, attn_mask=mask
    )[0]
    return attended.transpose(1, 2).reshape(batch, length, -1)


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Any:
    if x.is_nested or not x.is_cpu or x.numel() == 0 or x.dtype != qkv_weight.dtype:
        return NotImplemented

    def attention(x: Tensor) -> Tensor:
        attended = _attend(_linear(x, qkv_weight, qkv_bias), heads, mask, mask_type)
        return _linear(attended, out_weight, out_bias)

    def feed_forward(x: Tensor) -> Tensor:
        hidden = _linear(x, up_weight, up_bias)
        return _linear(aten.gelu(hidden) if use_gelu else hidden.relu(), down_weight, down_bias)

    for block, weight, bias in (
        (attention, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + block(aten.native_layer_norm(x, [width], weight, bias, epsilon)[0])
        else:
            x = aten.native_layer_norm(x + block(x), [width], weight, bias, epsilon)[0]
    return x.contiguous()


def _dropout(x: Tensor, share: float, is_training: bool | None) -> Any:
    """PyTorch draws the mask as it would have, but need not wait for `x`. The rest then fuses."""
    is_plain = x.is_cpu and x.is_floating_point() and x.is_contiguous()
    if not is_plain or is_training is False or not 0 < share < 1:
        return NotImplemented
    mask = aten.bernoulli.p(torch.empty(x.shape, dtype=torch.bool, device=x.device), 1 - share)
    return aten.native_dropout_backward(x, mask, 1 / (1 - share)), mask


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **FOR_EACH,
    aten.native_dropout.default: _dropout,
    aten.convolution_backward.default: split_convolution_backward,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
