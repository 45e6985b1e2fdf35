"""For beside_gloo.py: the all-reduce that ends each layer of tensor-parallel inference.

A matmul comes before each call, so the caches are cold and the ranks arrive at different times. The
time of a call is that of the rank that came last, which did not wait for the other's matmul.
"""

import time

import torch
import torch.distributed as dist
from heats import Groups

WIDTH = 4096
CALLS_IN_A_ROUND = 50


def call_times(group: dist.ProcessGroup, size: int, weights: torch.Tensor) -> list[float]:
    inputs = torch.full((size // (2 * WIDTH), len(weights)), dist.get_rank() + 1.0)
    ranks = dist.get_world_size()
    expected = (torch.ones_like(inputs) @ weights * (ranks * (ranks + 1) / 2)).bfloat16()
    times = []
    for _ in range(CALLS_IN_A_ROUND):
        partial = (inputs @ weights).bfloat16()
        start = time.perf_counter()
        dist.all_reduce(partial, group=group)
        times.append((time.perf_counter() - start) * 1e6)
        torch.testing.assert_close(partial, expected)
    return times


def race_tensor_parallel(groups: Groups, size: int, rounds: int) -> dict[str, float]:
    """Each backend's median and 99th percentile in µs, for bf16 of `size` bytes in place."""
    weights = torch.randn(256, WIDTH, generator=torch.Generator().manual_seed(0)).round()
    samples: dict[str, list[float]] = {name: [] for name in groups}
    for _ in range(rounds + 1):
        for name, group in groups.items():
            samples[name] += call_times(group, size, weights)
    results = {}
    for name, times in samples.items():
        dist.all_reduce(last := torch.tensor(times[CALLS_IN_A_ROUND:]), dist.ReduceOp.MIN)
        results[name] = last.median().item()
        results[f"{name}, p99"] = last.quantile(0.99).item()
    return results
