"""Attention and its gradient under `torch.compile`."""

import math

import plait.torch
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

from .compiling import assert_same, check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")

FORWARD = "aten._scaled_dot_product_flash_attention_for_cpu"


def heads(batch, count, tokens, dtype=torch.float32, seed=0):
    """As a projection gives them, with each token's heads side by side."""
    return leaf(batch, tokens + seed, count, 16, dtype=dtype)[:, seed:].transpose(1, 2)


def repeated(x, times):
    batch, count, tokens, width = x.shape
    spread = x[:, :, None].expand(batch, count, times, tokens, width)
    return spread.reshape(batch, count * times, tokens, width)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
@in_child
def test_masks_and_grouped_heads_give_eagers_values_and_gradients(dtype, tolerance):
    torch.manual_seed(0)
    seen = torch.rand(2, 1, 70, 45) < 0.7
    seen[1, :, 3] = False
    bias = torch.randn(70, 45).masked_fill(~seen[1, 0], -math.inf).to(dtype)

    def each_kind(q, k, v):
        return (
            attend(q, k, v, seen, enable_gqa=True),
            attend(q[:, :2], k, v, bias, scale=0.1),
            attend(q, repeated(k, 3), repeated(v, 3), is_causal=True),
        )

    inputs = heads(2, 6, 70, dtype), heads(2, 2, 45, dtype), heads(2, 2, 45, dtype, seed=1)
    report = check(each_kind, *inputs, tolerance=tolerance)
    assert report.in_plait[FORWARD] == report.in_plait[f"{FORWARD}_backward"] == 3
    assert not report.in_pytorch


@in_child
def test_one_compilation_attends_at_every_length():
    def attention(q, k, v):
        return attend(q, repeated(k, 2), repeated(v, 2))

    fast = compiled(attention, dynamic=True)
    with torch.no_grad():
        for queries, keys in (5, 9), (130, 1100), (3, 2):
            inputs = heads(1, 6, queries), heads(1, 3, keys), heads(1, 3, keys, seed=1)
            assert_same(attention, fast, *(x.contiguous() for x in inputs))
    report = plait.torch.compile_report()
    assert report.in_plait[FORWARD] >= 1
    assert all(graph.compilations == 1 for graph in report.graphs), report
