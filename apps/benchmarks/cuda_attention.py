"""Times the flash attention example beside each of torch's fused attentions: causal, in bf16.

python apps/benchmarks/cuda_attention.py
"""

import functools
import math
import sys
from pathlib import Path

import torch
from on_a_card import Bench, Call, check, read_options, run_rows
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.append(str(Path(__file__).parents[1] / "examples" / "kernels"))

from flash_attention import ON_A_GPU, flash_attention

PEERS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def attend(backend: SDPBackend, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def compare(bench: Bench, heads: int, tokens: int, width: int) -> str:
    inputs = torch.randn(3, heads, tokens, width, device=bench.device, dtype=torch.bfloat16)
    expected = torch.cat(
        [attend(SDPBackend.MATH, *head.float()) for head in inputs.chunk(heads, 1)]
    )
    q, k, v = inputs
    result = torch.full_like(q, math.nan)
    calls: dict[str, Call] = {"Plait": lambda: flash_attention(q, k, v, result, **ON_A_GPU)}
    calls["Plait"]()
    check("Plait", result, expected)
    for name, backend in PEERS.items():
        try:
            theirs = attend(backend, q, k, v)
        except RuntimeError:  # This device, or this build of torch, lacks it.
            continue
        check(name, theirs, expected)
        calls[name] = functools.partial(attend, backend, q, k, v)

    seconds = bench.race(calls)
    cells = "".join(
        f"{seconds[name] * 1e6:11.1f}" if name in seconds else f"{'none':>11}"
        for name in ("Plait", *PEERS)
    )
    ours = seconds.pop("Plait")
    operations = 2 * heads * tokens**2 * width  # Two products, each over half of the scores.
    return f"{width:5}{cells}{operations / ours / 1e12:17.0f}{min(seconds.values()) / ours:16.2f}x"


def main() -> None:
    bench = read_options(__doc__, rounds=11)
    bench.start()
    heads, tokens = (2, 200) if bench.is_dry else (32, 4096)
    bench.announce(f"causal attention in bf16, {heads} heads, {tokens} tokens, in µs")
    names = "".join(f"{name:>11}" for name in ("Plait", *PEERS))
    print(f"width{names}{'Plait, TFLOP/s':>17}{'fastest / Plait':>17}")
    run_rows(functools.partial(compare, bench, heads, tokens, width) for width in (128, 64))


if __name__ == "__main__":
    main()
