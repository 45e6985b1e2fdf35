"""A fine-tuning step of a pretrained encoder with AdamW, beside eager mode and Inductor.

A step is the forward pass with dropout, the loss, the backward pass and the optimizer. Each peer
runs with its fastest AdamW. All start from the same weights, and their losses are compared.
"""

import argparse
import copy
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from tables import Cell, print_headline, print_table, ratio
from torch import nn

Batch = dict[str, torch.Tensor]
#: The backend of the model and that of the optimizer. With none, it is PyTorch's fused AdamW.
CONTESTANTS = {
    "eager": (None, None),
    "inductor": ("inductor", None),
    "inductor, also for AdamW": ("inductor", "inductor"),
    "plait": ("plait", "plait"),
}


class Trainer:
    def __init__(self, model: nn.Module, backend: str | None, of_optimizer: str | None) -> None:
        model = copy.deepcopy(model)
        self._optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=not of_optimizer)
        self._forward = _compiled(model, backend)
        self._update = _compiled(self._optimizer.step, of_optimizer)
        #: The seconds of each step's forward pass, backward pass and update.
        self.times: list[tuple[float, float, float]] = []

    def step(self, batch: Batch) -> float:
        start = time.perf_counter()
        loss = self._forward(**batch).loss
        forward = time.perf_counter()
        loss.backward()
        backward = time.perf_counter()
        self._update()
        self._optimizer.zero_grad()
        self.times.append((forward - start, backward - forward, time.perf_counter() - backward))
        return float(loss.detach())


def _compiled(function: Callable[..., Any], backend: str | None) -> Callable[..., Any]:
    return torch.compile(function, backend=backend) if backend else function


def batch_for(model: Any, sequences: int, tokens: int) -> Batch:
    lengths = torch.randint(tokens // 2, tokens + 1, (sequences, 1))
    mask = (torch.arange(tokens) < lengths).long()
    words = torch.randint(1, model.config.vocab_size, (sequences, tokens))
    labels = torch.randint(model.config.num_labels, (sequences,))
    return {"input_ids": words * mask, "attention_mask": mask, "labels": labels}


def check_losses(trainers: dict[str, Trainer], batch: Batch) -> None:
    """Inductor draws other random numbers for dropout, so its losses are only printed."""
    losses = {}
    for name, trainer in trainers.items():
        torch.manual_seed(1)
        losses[name] = [trainer.step(batch) for _ in range(3)]
        trainer.times.clear()
        print(f"{name:26} losses", *(f"{loss:.5f}" for loss in losses[name]), flush=True)
    torch.testing.assert_close(losses["plait"], losses["eager"], rtol=1e-3, atol=0)


def report(options: argparse.Namespace, times: dict[str, list[tuple[float, float, float]]]) -> None:
    work = f"fine-tuning {options.model.rpartition('/')[2]}"
    steps = {name: statistics.median(map(sum, each)) for name, each in times.items()}
    rows: list[list[Cell]] = []
    for name, step in steps.items():
        parts = map(statistics.median, zip(*times[name], strict=True))
        rows.append([name, *(s * 1e3 for s in (*parts, step)), ratio(step / steps["plait"])])
    print_table(
        f"A step of {work} in fp32 on {options.batch} sequences of {options.tokens} tokens, in ms",
        ["backend", "forward", "backward", "AdamW", "step", "its time over Plait's"],
        rows,
    )
    if "inductor" in steps:
        own = steps.pop("plait")
        lead = min(steps.values()) / own
        print_headline(f"{work} under `torch.compile`", "the faster of eager and Inductor", lead)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cache", help="the folder in which Inductor keeps what it has compiled")
    parser.add_argument("--without-inductor", action="store_true")
    options = parser.parse_args()
    if options.cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath(options.cache)
    # Transformers would take this folder's kernels.py for a package that it knows.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    import transformers

    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.model, use_kernels=False
    ).train()
    batch = batch_for(model, options.batch, options.tokens)
    trainers = {
        name: Trainer(model, *backends)
        for name, backends in CONTESTANTS.items()
        if not (options.without_inductor and "inductor" in backends)
    }
    check_losses(trainers, batch)
    names = list(trainers)
    for turn in range(options.rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            trainers[name].step(batch)
    report(options, {name: trainer.times for name, trainer in trainers.items()})


if __name__ == "__main__":
    main()
