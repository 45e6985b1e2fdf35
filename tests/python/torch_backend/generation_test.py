"""`plait.generation` and its example, on small random models in folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import plait
import pytest
import torch

from .compiling import in_child
from .forking import describe, fork_ranks

transformers = pytest.importorskip("transformers", reason="these tests need transformers")
pytestmark = pytest.mark.usefixtures("warm_export")

EXAMPLE = Path(__file__).parents[3] / "apps/examples/generate.py"
WORDS = 101
CONTEXT = 600
PROMPT = [3, 100, 41, 0, 77]


def save_model(folder, family, seed=0):
    """Its heads divide among neither 2 nor 4 ranks."""
    import tokenizers

    torch.manual_seed(seed)
    shared = {
        "vocab_size": WORDS,
        "num_hidden_layers": 2,
        "max_position_embeddings": CONTEXT,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    if family == "llama":
        heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
        config = transformers.LlamaConfig(hidden_size=72, intermediate_size=100, **heads, **shared)
    else:
        config = transformers.GPT2Config(n_embd=48, n_head=3, **shared)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return model


def greedy(model, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture(autouse=True)
def exports(tmp_path, monkeypatch):
    """They are made in this process, which has imported torch already."""
    from plait.generation import _preparing
    from plait.torch._export import pretrained

    def export(arguments, _progress):
        made.append(arguments)
        pretrained.export_pretrained(*arguments)

    made = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(_preparing, "_export", export)
    return made


@pytest.mark.parametrize(("family", "ranks"), [("llama", 1), ("gpt2", 4)])
def test_tokens_are_those_of_eager_mode(tmp_path, family, ranks):
    check_tokens(tmp_path, family, ranks)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "ranks"), [("llama", 5), ("gpt2", 1), ("gpt2", 2)])
def test_tokens_are_those_of_eager_mode_on_other_counts_of_ranks(tmp_path, family, ranks):
    check_tokens(tmp_path, family, ranks)


def check_tokens(folder, family, ranks):
    from plait.generation import CausalModel

    def main(rank, _folder):
        eager = save_model(folder / f"{rank}", family)
        with plait.Communicator.from_token(root, rank, ranks) as world:
            model = CausalModel(folder / f"{rank}", world=world, threads=1)
            for prompt in [5], PROMPT, torch.randint(WORDS, (CONTEXT - 6,)).tolist():
                assert list(model.generate(prompt, 6)) == greedy(eager, prompt, 6)

    root = plait.create_root_token()
    endings = fork_ranks(ranks, main, patience_s=600)
    assert [ending.exit_code for ending in endings] == [0] * ranks, describe(endings)


@in_child
def test_an_export_is_kept_until_the_model_changes(tmp_path, exports):
    from plait.generation import CausalModel

    for seed in range(2):
        eager = save_model(tmp_path / "model", "gpt2", seed)
        wanted = eager(torch.tensor([PROMPT])).logits[0, 2:].numpy()
        for _ in range(2):
            model = CausalModel(tmp_path / "model", "int8")
            error = np.linalg.norm(model.logits(PROMPT, last=3) - wanted) / np.linalg.norm(wanted)
            assert error < 0.05
        assert len(exports) == seed + 1
    assert len(list((tmp_path / "cache").rglob("*.safetensors"))) == 1

    with pytest.raises(ValueError, match=f"5 tokens and 596 new ones .* context of {CONTEXT}"):
        model.generate(PROMPT, CONTEXT - 4)
    with pytest.raises(ValueError, match="no token"):
        model.generate([], 1)


@in_child
def test_the_example_streams_on_two_ranks_and_needs_torch_only_once(tmp_path):
    def run(*options, **variables):
        prompt = ["--prompt", " ".join(f"w{token}" for token in PROMPT)]
        command = ["plait", "launch", "--ranks", "2", "--", sys.executable, EXAMPLE, tmp_path / "m"]
        return subprocess.run(
            [*command, *prompt, "--tokens", "9", *options],
            capture_output=True,
            text=True,
            env=os.environ | variables,
            check=False,
        )

    wanted = greedy(save_model(tmp_path / "m", "llama"), PROMPT, 9)
    first = run()
    assert first.stdout.split() == [f"w{token}" for token in PROMPT + wanted], first.stderr
    assert "tracing the model" in first.stderr

    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    second = run("--json", PYTHONPATH=str(tmp_path))
    result = json.loads(second.stdout)
    assert (result["token_ids"], second.stderr) == (wanted, "")
    assert result.keys() == {"text", "token_ids", "prompt_tokens_per_s", "tokens_per_s"}


@in_child
def test_a_damaged_export_is_made_again(tmp_path, exports):
    from plait.generation import CausalModel

    model = save_model(tmp_path / "model", "gpt2")
    Path(f"{CausalModel(tmp_path / 'model').path}.safetensors").unlink()
    assert list(CausalModel(tmp_path / "model").generate(PROMPT, 3)) == greedy(model, PROMPT, 3)
    assert len(exports) == 2


@in_child
def test_attention_that_is_not_causal_is_refused():
    from plait.torch._export.causal import step_of

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.LlamaConfig(vocab_size=WORDS, num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config)
    model.model.layers[0].self_attn.is_causal = False
    with pytest.raises(ValueError, match="not causal"):
        step_of(model, "fp32", 0, 1, print)


@in_child
def test_a_dynamic_rotary_embedding_is_the_plain_one_within_the_context(tmp_path):
    from plait.generation import CausalModel

    save_model(tmp_path / "model", "llama")
    file = tmp_path / "model/config.json"
    config = json.loads(file.read_text())
    config["rope_parameters"] |= {"rope_type": "dynamic", "factor": 2.0}
    file.write_text(json.dumps(config))
    model = transformers.AutoModelForCausalLM.from_pretrained(file.parent).requires_grad_(False)
    assert list(CausalModel(file.parent).generate(PROMPT, 5)) == greedy(model, PROMPT, 5)
