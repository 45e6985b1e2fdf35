"""The process in which `plait.generation` exports a pretrained model."""

import json
import sys
from pathlib import Path

import torch
import transformers

import plait
from plait.generation._preparing import FACTS, GRAPH, REFUSAL, STAGE, TOKENIZER
from plait.torch._export.causal import context_of, step_of


def _begin(stage: str) -> None:
    print(STAGE + stage, flush=True)


def export_pretrained(
    source: str, revision: str, weights: str, rank: str, ranks: str, folder: str
) -> None:
    _begin("loading the model")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        source, revision=revision, dtype=torch.float32
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
    if not hasattr(tokenizer, "backend_tokenizer") or tokenizer.vocab_size < 2:
        raise ValueError(f"{source} has no tokenizer that the package tokenizers can read")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.save(str(Path(folder, TOKENIZER)))
    Path(folder, FACTS).write_text(json.dumps({"context": context_of(model.config)}))
    step = step_of(model, weights, int(rank), int(ranks), _begin)
    step.save(Path(folder, GRAPH), weights_file=True)


if __name__ == "__main__":
    try:
        export_pretrained(*sys.argv[1:])
    except Exception as error:
        lines = str(error).splitlines()
        if not isinstance(error, (plait.Error, OSError, ValueError)):
            lines = [f"PyTorch cannot export this model: {type(error).__name__}", *lines[:1]]
        print(*(REFUSAL + line for line in lines), sep="\n")
        sys.exit(1)
