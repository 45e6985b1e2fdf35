"""Trains a mixture of experts that is divided among the ranks, and compares it with one process.

    torchrun --nproc-per-node 2 apps/examples/train_experts.py

Every rank has the router, its share of the experts, and its share of each batch.
"""

import argparse
import copy
import os

import plait.torch
import torch
import torch.distributed as dist
from torch import Tensor, nn

WIDTH, EXPERTS, CHOSEN, BATCH = 32, 12, 2, 256


class Mixture(nn.Module):
    """All experts in one process."""

    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))
            for _ in range(EXPERTS)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        scores, choices = self.router(tokens).topk(CHOSEN)
        results = torch.stack([expert(tokens) for expert in self.experts], 1)
        chosen = results.take_along_dim(choices[..., None], 1)
        return torch.sum(chosen * scores.softmax(1)[..., None], 1)


class DividedMixture(nn.Module):
    """This rank's part of a mixture."""

    def __init__(self, whole: Mixture) -> None:
        super().__init__()
        share = EXPERTS // dist.get_world_size()
        self.router = copy.deepcopy(whole.router)
        self.experts = copy.deepcopy(whole.experts[dist.get_rank() * share :][:share])

    def forward(self, tokens: Tensor) -> Tensor:
        scores, choices = self.router(tokens).topk(CHOSEN)
        rows, counts = plait.torch.dispatch(tokens, choices, experts=EXPERTS)
        parts = zip(self.experts, torch.split(rows, counts.tolist()), strict=True)
        results = torch.cat([expert(part) for expert, part in parts])
        return plait.torch.combine(results, choices, scores.softmax(1), experts=EXPERTS)


def loss_of(model: nn.Module, tokens: Tensor) -> Tensor:
    """The ranks' losses add up to that of the whole batch."""
    loss: Tensor = (model(tokens) - tokens.flip(1).sin()).square().sum() / BATCH
    loss.backward()  # type: ignore[no-untyped-call]
    return loss.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun")

    dist.init_process_group("plait")
    torch.manual_seed(0)
    # In fp32, a last bit could tip a token to another expert, and the two would drift apart.
    torch.set_default_dtype(torch.float64)
    whole = Mixture()
    divided = DividedMixture(whole)
    optimizer = torch.optim.SGD([*whole.parameters(), *divided.parameters()], lr=0.3)
    for step in range(1, options.steps + 1):
        batch = torch.randn(BATCH, WIDTH)
        optimizer.zero_grad()
        expected = loss_of(whole, batch)
        loss = loss_of(divided, batch.tensor_split(dist.get_world_size())[dist.get_rank()])
        # An expert has seen the tokens of all ranks, so only the router's gradients are summed.
        for parameter in divided.router.parameters():
            assert parameter.grad is not None
            dist.all_reduce(parameter.grad)
        dist.all_reduce(loss)
        optimizer.step()
        torch.testing.assert_close(loss, expected)
        if dist.get_rank() == 0 and (step == 1 or step % 20 == 0):
            print(f"step {step}: loss {loss:.6f}, and in one process {expected:.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
