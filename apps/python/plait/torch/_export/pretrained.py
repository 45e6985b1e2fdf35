"""The process in which `plait.generation` exports a pretrained model."""

import json
import logging
import sys
from pathlib import Path

import torch
import transformers

import plait
from plait.generation._preparing import FACTS, GRAPH, REFUSAL, STAGE, TOKENIZER
from plait.torch._export.causal import context_of, export_step

_log = logging.getLogger("plait.export")


def export_pretrained(
    source: str, revision: str, weights: str, rank: str, ranks: str, folder: str
) -> None:
    _log.info("loading the model")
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
    export_step(model, Path(folder, GRAPH), weights, int(rank), int(ranks))


if __name__ == "__main__":
    _stages = logging.StreamHandler(sys.stdout)
    _stages.setFormatter(logging.Formatter(f"{STAGE}%(message)s"))
    _log.addHandler(_stages)
    _log.setLevel(logging.INFO)
    try:
        export_pretrained(*sys.argv[1:])
    except (plait.Error, OSError, ValueError) as error:
        print(*(REFUSAL + line for line in str(error).splitlines()), sep="\n")
        sys.exit(1)
