"""Whole models under `torch.compile`."""

import plait.torch
import pytest
import torch
from torch import nn

from .compiling import MATMULS, assert_same, check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(*(part for _ in range(3) for part in (nn.Linear(96, 96), nn.ReLU())))


def encoder(**options):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def matmuls_in_plait(report):
    assert not MATMULS & report.in_pytorch.keys(), report
    return [sum(graph.in_plait[name] for name in MATMULS) for graph in report.graphs]


@in_child
def test_an_mlp_is_one_call_into_plait_each_way():
    report = check(mlp(), leaf(32, 96))
    assert [(each.kind, each.segments) for each in report.graphs] == [
        ("forward", 1),
        ("backward", 1),
    ]
    assert matmuls_in_plait(report) == [3, 6]
    assert not report.in_pytorch


@in_child
def test_an_mlp_runs_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        report = check(mlp(), leaf(32, 96), tolerance=2e-2)
    assert matmuls_in_plait(report) == [3, 6]


@in_child
def test_an_encoder_trains_at_changing_batches_and_lengths():
    model = encoder(dropout=0.0, activation="gelu", norm_first=True)
    fast = compiled(model, dynamic=True)
    for batch, length in (3, 10), (2, 17), (6, 5):
        assert_same(model, fast, leaf(batch, length, 32))
    report = plait.torch.compile_report()
    assert matmuls_in_plait(report) == [8, 16]
    assert all(graph.compilations <= graph.segments for graph in report.graphs), report


@in_child
def test_dropout_draws_what_it_does_in_eager_mode():
    report = check(encoder(dropout=0.3).layers[0], leaf(3, 10, 32))
    assert matmuls_in_plait(report) == [6, 12]


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
@in_child
def test_the_matmuls_of_an_encoders_fused_inference_run_in_plait(options):
    model = encoder(**options).eval()
    padding = torch.arange(10) >= torch.tensor([[10], [4], [7]])
    causal = torch.ones(10, 10, dtype=torch.bool).triu(1)

    def each_mask(x):
        return model(x), model(x, None, padding), model(x, causal, padding, is_causal=False)

    with torch.no_grad():
        assert matmuls_in_plait(check(each_mask, leaf(3, 10, 32))) == [24]


@in_child
def test_an_encoders_fused_inference_adds_a_float_mask_to_the_scores():
    layer, x = encoder().layers[0].eval(), leaf(3, 10, 32).detach()
    bias, padding = torch.rand(10, 10) - 1.1, torch.rand(3, 10) - 1.1

    def each_mask(x):
        return layer(x, bias), layer(x, None, padding), layer(x, bias, padding)

    slow = each_mask(x)  # With gradients enabled, the layer is not fused.
    with torch.no_grad():
        torch.testing.assert_close(compiled(each_mask)(x), slow)
    assert matmuls_in_plait(plait.torch.compile_report()) == [12]


@in_child
def test_distilgpt2_gives_eagers_logits_and_gradients():
    import transformers

    class Logits(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, tokens):
            return self.model(tokens, use_cache=False).logits

    tokens = torch.tensor([[464, 2068, 7586, 21831, 18045, 625], [15496, 11, 616, 1438, 318, 257]])
    assert matmuls_in_plait(check(Logits(), tokens, tolerance=1e-3)) == [25, 50]
