"""A fine-tuning step of a pretrained encoder under DDP, beside eager mode and Inductor on Gloo.

    torchrun --nproc-per-node 2 apps/benchmarks/parallel_fine_tuning.py

The programs differ only in the names of the two backends. A step is the forward pass with dropout,
the backward pass and PyTorch's fused AdamW. The ranks are unpinned, and each has a batch of its
own. Plait's losses and gradients are compared with eager mode's, and all ranks' weights.
"""

import argparse
import copy
import os
import sys
from typing import Any

import torch
import torch.distributed as dist
from early_and_late import make_twice, print_times, race_pairs
from fine_tuning import Batch, batch_for
from heats import Heat, check_job, join_both_backends, timed
from tables import print_headline
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

EAGER, INDUCTOR, PLAIT = "Gloo, eager", "Gloo, with Inductor", "Plait, compiled by Plait"


class Trainer:
    def __init__(
        self, model: nn.Module, batch: Batch, group: dist.ProcessGroup, compiler: str | None
    ) -> None:
        model = DistributedDataParallel(copy.deepcopy(model), process_group=group)
        self._forward: Any = torch.compile(model, backend=compiler) if compiler else model
        self._batch = batch
        self.parameters = list(model.parameters())
        self._optimizer = torch.optim.AdamW(self.parameters, lr=2e-5, fused=True)
        self.losses: list[float] = []

    def step(self) -> None:
        # All contestants drop the same elements, except that Inductor draws in its own way.
        torch.manual_seed(len(self.losses) * dist.get_world_size() + dist.get_rank())
        self._optimizer.zero_grad()
        loss = self._forward(**self._batch).loss
        loss.backward()
        self._optimizer.step()
        self.losses.append(float(loss.detach()))

    def heat(self) -> Heat:
        self.step()  # It compiles, and in the next step DDP makes its buckets again.
        return lambda: timed(self.step, 1)

    def gradients(self) -> torch.Tensor:
        return parameters_to_vector(one.grad for one in self.parameters if one.grad is not None)


def check_ranks_agree(trainer: Trainer) -> None:
    own = parameters_to_vector(trainer.parameters).detach()
    dist.broadcast(first := own.clone(), 0)
    if not torch.equal(own, first):
        raise SystemExit(f"the weights of rank {dist.get_rank()} differ from those of rank 0")


def check_alike(trainer: Trainer, eager: Trainer) -> None:
    torch.testing.assert_close(trainer.losses, eager.losses, rtol=1e-3, atol=0)
    expected = eager.gradients()
    if not (error := float((trainer.gradients() - expected).norm() / expected.norm())) < 1e-2:
        raise SystemExit(f"the last step's gradients differ from eager mode's by {error:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--batch", type=int, default=8, help="sequences on each rank")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", help="the folder in which Inductor keeps what it has compiled")
    parser.add_argument("--without-inductor", action="store_true")
    options = parser.parse_args()
    check_job(parser, options.rounds)
    if options.cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath(options.cache)
    # Transformers would take this folder's kernels.py for a package that it knows.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    import transformers

    groups = join_both_backends()
    torch.manual_seed(dist.get_rank())
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.model, use_kernels=False
    ).train()
    batch = batch_for(model, options.batch, options.tokens)
    makers = {
        EAGER: lambda: Trainer(model, batch, groups["gloo"], None),
        INDUCTOR: lambda: Trainer(model, batch, groups["gloo"], "inductor"),
        PLAIT: lambda: Trainer(model, batch, groups["plait"], "plait"),
    }
    if options.without_inductor:
        del makers[INDUCTOR]
    trainers = make_twice(makers)
    times = race_pairs(trainers, Trainer.heat, options.rounds)
    for trainer in trainers[PLAIT]:
        check_ranks_agree(trainer)
        check_alike(trainer, trainers[EAGER][0])

    if dist.get_rank() == 0:
        work = f"DDP step of fine-tuning {options.model.rpartition('/')[2]}"
        peer = min(times.keys() - {PLAIT}, key=lambda name: min(times[name]))
        sizes = f"{options.batch} sequences of {options.tokens} tokens for each rank"
        print_times(f"A {work} in fp32, with {sizes}", times, peer)
        if INDUCTOR in times:
            lead = min(times[peer]) / min(times[PLAIT])
            print_headline(f"a compiled {work}", "the faster of eager and Inductor on Gloo", lead)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
