"""Hugging Face's models, small and random, and its libraries' own switches for compiling."""

import sys

import plait.torch
import pytest
import torch

from .compiling import compiled, in_child
from .interpreters import PROGRAMS, run_together

transformers = pytest.importorskip("transformers", reason="these tests need transformers")
pytestmark = pytest.mark.usefixtures("warm_dynamo")

SIZES = {"vocab_size": 60, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 6}
SIZES |= {"intermediate_size": 40, "initializer_range": 0.3, "eos_token_id": None}
# Looked up here, so that each forked test need not import them.
LLAMA, GPT2 = transformers.LlamaForCausalLM, transformers.GPT2LMHeadModel
BERT = transformers.BertModel


def small(family, **more):
    return family(family.config_class(**SIZES, bos_token_id=None, **more)).eval()


def padded_tokens():
    return torch.randint(60, (2, 7)), (torch.arange(7) >= torch.tensor([[0], [3]])).long()


@pytest.mark.parametrize(("family", "cache"), [(LLAMA, None), (LLAMA, "static"), (GPT2, None)])
@in_child
def test_a_decoding_step_is_one_segment_that_is_compiled_once(family, cache):
    model, (tokens, mask) = small(family, num_key_value_heads=2), padded_tokens()

    def generate():
        return model.generate(
            tokens,
            attention_mask=mask,
            max_new_tokens=12,
            cache_implementation=cache,
            output_logits=True,
            return_dict_in_generate=True,
        )

    wanted = generate()
    model.forward = compiled(model.forward)
    got = generate()
    assert got.sequences.equal(wanted.sequences)
    torch.testing.assert_close(got.logits, wanted.logits, rtol=0, atol=1e-3)
    report = plait.torch.compile_report()
    assert [(graph.segments, graph.compilations) for graph in report.graphs] == [(1, 1)] * (
        2 if cache else 3
    ), report
    assert not report.in_pytorch, report


@in_child
def test_an_encoder_with_padding_is_one_segment():
    model, (tokens, mask) = small(BERT), padded_tokens()
    with torch.no_grad():
        got, wanted = (each(tokens, mask).to_tuple() for each in (compiled(model), model))
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4)
    (graph,) = plait.torch.compile_report().graphs
    assert (graph.segments, graph.in_pytorch) == (1, {}), graph


def test_the_trainer_and_generate_take_the_backend_by_its_name(tmp_path):
    pytest.importorskip("accelerate", reason="this test needs accelerate")
    run_together([sys.executable, PROGRAMS / "named_backend.py", tmp_path], HF_HUB_OFFLINE="1")
