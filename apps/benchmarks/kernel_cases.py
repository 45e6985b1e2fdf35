"""The work that kernels.py times, and the same written in torch."""

import dataclasses
import functools
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, randn
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[1] / "examples" / "kernels"))

from elementwise import scale_and_squash
from experts import mixture_of_experts
from flash_attention import flash_attention
from norms import rms_norm, softmax
from paged_attention import paged_attention
from prologue import prologue
from recurrence import linear_recurrence
from swiglu import swiglu


@dataclasses.dataclass
class Case:
    #: Plait's call, which writes a result of `shape`.
    run: Callable[[Tensor], None]
    shape: tuple[int, ...]
    peers: dict[str, Callable[..., Tensor]]
    inputs: tuple[Any, ...]
    has_inductor: bool = True
    is_dynamic: bool = False
    bytes_read: int = 0


def alike(kernel: Callable[..., None], eager: Callable[..., Tensor], *inputs: Tensor) -> Case:
    return Case(functools.partial(kernel, *inputs), inputs[0].shape, {"eager": eager}, inputs)


def weights(*shape: int) -> Tensor:
    return randn(shape) / math.sqrt(shape[-2])


def flash(tokens: int) -> Case:
    q, k, v = randn(3, 12, tokens, 64)
    fused = functools.partial(functional.scaled_dot_product_attention, is_causal=True)
    run = functools.partial(flash_attention, q, k, v)
    return Case(run, q.shape, {"fused": fused}, (q[None], k[None], v[None]), has_inductor=False)


def paged(heads: int = 8, group: int = 4, width: int = 128, page_size: int = 16) -> Case:
    """Torch's time leaves out the gathering and the padding."""
    lengths = torch.logspace(4, 12, 16, base=2).round().int()[torch.randperm(16)]
    counts = ((lengths + page_size - 1) // page_size).tolist()
    keys, values = randn(2, sum(counts), heads, page_size, width)
    table = torch.nn.utils.rnn.pad_sequence(
        list(torch.split(torch.randperm(len(keys)), counts)), True
    )
    q = randn(16, heads, group, width)
    k, v = (cache[table].transpose(1, 2).flatten(2, 3) for cache in (keys, values))
    is_used = (torch.arange(k.shape[2]) < lengths[:, None])[:, None, None]

    def by_matmuls(q: Tensor, k: Tensor, v: Tensor, is_used: Tensor) -> Tensor:
        return torch.where(is_used, (q * width**-0.5) @ k.mT, -torch.inf).softmax(-1) @ v

    return Case(
        functools.partial(paged_attention, q, keys, values, table, lengths),
        q.shape,
        {"fused": functional.scaled_dot_product_attention, "matmuls": by_matmuls},
        (q, k, v, is_used),
        has_inductor=False,
        bytes_read=int(lengths.sum()) * heads * width * 8,
    )


def rms() -> Case:
    def eager(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    return alike(rms_norm, eager, randn(2048, 1024), randn(1024))


def feed_forward(width: int = 768, hidden: int = 2048) -> Case:
    def eager(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return (functional.silu(x @ gate) * (x @ up)) @ down

    gate, up, down = weights(width, hidden), weights(width, hidden), weights(hidden, width)
    return alike(swiglu, eager, randn(1024, width), gate, up, down)


def experts(count: int = 16, width: int = 512, hidden: int = 1024) -> Case:
    def eager(x: Tensor, router: Tensor, up: Tensor, down: Tensor) -> Tensor:
        best, chosen = (x @ router).sigmoid().topk(2)
        order = chosen.flatten().argsort()
        tokens, shares = order // 2, (best / best.sum(-1, keepdim=True)).flatten()[order]
        parts = torch.split(x[tokens], chosen.flatten().bincount(minlength=count).tolist())
        results = [functional.silu(part @ up[i]) @ down[i] for i, part in enumerate(parts)]
        return torch.zeros_like(x).index_add_(0, tokens, torch.cat(results) * shares[:, None])

    up, down = weights(count, width, hidden), weights(count, hidden, width)
    case = alike(mixture_of_experts, eager, randn(1024, width), weights(width, count), up, down)
    return dataclasses.replace(case, is_dynamic=True)


def recurrence(heads: int = 8, width: int = 64, chunk: int = 64) -> Case:
    """Torch pads each sequence to whole chunks, and does all but the carry for all at once."""
    lengths = [1500, 37, 700, 256, 1000, 90, 413, 100]
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    q, k, v = randn(3, sum(lengths), heads, width) * width**-0.25
    decay = -torch.rand(sum(lengths), heads) / 10
    counts = [-(-length // chunk) for length in lengths]
    firsts = np.cumsum([0, *counts]).tolist()
    places = torch.cat([torch.arange(n) + firsts[i] * chunk for i, n in enumerate(lengths)])

    def in_chunks(x: Tensor) -> Tensor:
        padded = x.new_zeros(firsts[-1] * chunk, *x.shape[1:]).index_copy_(0, places, x)
        return padded.view(-1, chunk, *x.shape[1:]).transpose(1, 2)

    def eager(q: Tensor, k: Tensor, v: Tensor, decay: Tensor) -> Tensor:
        q, k, v, since = in_chunks(q), in_chunks(k), in_chunks(v), in_chunks(decay).cumsum(-1)
        since, in_all = since[..., None], since[..., -1, None, None]
        within = ((q @ k.mT) * (since - since.mT).clamp(max=0).exp().tril()) @ v
        gains, fades = (k * (in_all - since).exp()).mT @ v, in_all.exp()
        states: list[Tensor] = []
        for i in range(firsts[-1]):
            is_first = i in firsts
            states += [gains[i] * 0 if is_first else states[-1] * fades[i - 1] + gains[i - 1]]
        result = within + since.exp() * (q @ torch.stack(states))
        return result.transpose(1, 2).flatten(0, 1)[places]

    run = functools.partial(linear_recurrence, q, k, v, decay, offsets)
    return Case(run, v.shape, {"eager": eager}, (q, k, v, decay))


CASES: dict[str, Callable[[], Case]] = {
    **{f"flash_{tokens}": functools.partial(flash, tokens) for tokens in (512, 2048, 8192)},
    "paged": paged,
    "softmax": lambda: alike(softmax, lambda x: x.softmax(-1), randn(2048, 1024)),
    "rms_norm": rms,
    "swiglu": feed_forward,
    "experts": experts,
    "recurrence": recurrence,
}


TITLES = {
    "flash_512": "causal flash attention, 12 heads of 64, at 512 tokens",
    "flash_2048": "the same at 2,048 tokens",
    "flash_8192": "the same at 8,192 tokens",
    "paged": "paged decoding of 16 sequences of 16 to 4,096 tokens, 32 heads of 128 on 8 key heads",
    "softmax": "softmax of 2,048 rows of 1,024",
    "rms_norm": "RMS norm of 2,048 rows of 1,024",
    "swiglu": "SwiGLU of 1,024 tokens of 768, with 2,048 hidden",
    "experts": "a router and 2 of 16 experts for 1,024 tokens of 512, with 1,024 hidden",
    "recurrence": "a linear recurrence over 4,096 tokens in 8 sequences, 8 heads of 64",
}


def arrays(*shapes: tuple[int, ...], dtype: str = "float32") -> list[Any]:
    return [np.zeros(shape, dtype) for shape in shapes]


#: Calls with the widths above, and with no tokens, so that a first one's time is all compiling.
TINY_CALLS: dict[str, tuple[Any, list[Any]]] = {
    "softmax": (softmax, arrays((0, 1024), (0, 1024))),
    "rms_norm": (rms_norm, arrays((0, 1024), (1024,), (0, 1024))),
    "elementwise": (scale_and_squash, arrays((0, 0), (0,), (0,), (0, 0))),
    "swiglu": (swiglu, arrays((0, 768), (768, 2048), (768, 2048), (2048, 768), (0, 768))),
    "flash": (flash_attention, arrays(*[(12, 0, 64)] * 4)),
    "paged": (
        paged_attention,
        arrays((0, 8, 4, 128), (0, 8, 16, 128), (0, 8, 16, 128))
        + arrays((0, 0), (0,), dtype="int32")
        + arrays((0, 8, 4, 128)),
    ),
    "prologue": (
        prologue,
        arrays((0, 768), (0, 768), (768,))
        + arrays((768, 1280), dtype="int8")
        + arrays((1280,))
        + arrays((0,), (0,), dtype="int32")
        + arrays((0, 12, 64), (0, 4, 16, 64), (0, 4, 16, 64)),
    ),
    "experts": (
        mixture_of_experts,
        arrays((0, 512), (512, 16), (16, 512, 1024), (16, 1024, 512), (0, 512)),
    ),
    "recurrence": (
        linear_recurrence,
        arrays(*[(0, 8, 64)] * 3, (0, 8)) + arrays((1,), dtype="int64") + arrays((0, 8, 64)),
    ),
}
