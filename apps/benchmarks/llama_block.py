"""One transformer block with the shapes of Llama 2 7B, in bf16, with random weights."""

import copy

import torch
from on_a_card import Bench
from torch import Tensor, nn
from torch.nn import functional


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.weight.shape, self.weight, 1e-5)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.attention_norm, self.mlp_norm = Norm(width), Norm(width)
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        batch, tokens, _ = x.shape
        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).view(batch, tokens, self.heads, -1).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(
            rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True
        )
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        normed = self.mlp_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


def make_block(bench: Bench) -> Block:
    with torch.device(bench.device):
        return (Block(32, 2, 48) if bench.is_dry else Block(4096, 32, 11008)).bfloat16().eval()


def long_length(bench: Bench) -> int:
    return 8 if bench.is_dry else 4096


def make_inputs(bench: Bench, block: Block, tokens: int) -> list[Tensor]:
    """`x` is small, so that what the block adds to it is most of the result."""
    half = block.width // block.heads // 2
    with torch.device(bench.device):
        x = torch.randn(1, tokens, block.width) / 16
        rates = 10000.0 ** -(torch.arange(half) / half)
        angles = torch.outer(torch.arange(1.0, tokens + 1), rates).repeat(1, 2)
    return [one.bfloat16() for one in (x, angles.cos(), angles.sin())]


def reference(block: Block, inputs: list[Tensor]) -> Tensor:
    result: Tensor = copy.deepcopy(block).float()(*(one.float() for one in inputs))
    return result
