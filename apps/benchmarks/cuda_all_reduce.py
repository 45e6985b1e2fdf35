"""Times Plait's all-reduce and Gloo's on CUDA tensors, with 2 processes on one card.

    python apps/benchmarks/cuda_all_reduce.py

A sample is the slower rank's mean over a batch of calls, until the card has finished them.
"""

import os
import tempfile
from typing import cast

import torch
import torch.distributed as dist
from heats import Heat, pin, race, timed
from on_a_card import Bench, read_options
from torch.multiprocessing.spawn import start_processes

RANKS = 2
SIZES = {"4 B": 4, "64 B": 64, "1 KiB": 1 << 10, "16 KiB": 16 << 10, "256 KiB": 256 << 10}
SIZES |= {f"{mib} MiB": mib << 20 for mib in (1, 4, 16, 64, 256)} | {"1 GiB": 1 << 30}
BATCH_BYTES = 128 << 20
MOST_CALLS = 20
ROUNDS_OF_LARGE_SIZES = 3


def all_reduce_heat(
    bench: Bench, inputs: torch.Tensor, backend: str, group: dist.ProcessGroup
) -> Heat:
    data = torch.empty_like(inputs[0])
    times = max(1, min(MOST_CALLS, BATCH_BYTES // data.nbytes))

    def batch() -> None:
        for _ in range(times):
            dist.all_reduce(data, group=group)
        bench.wait()

    def heat() -> float:
        data.copy_(inputs[dist.get_rank()])
        bench.wait()
        seconds = timed(batch, 1) / times
        # The first call rounds once, and each later one doubles, which is exact.
        if not torch.equal(data, (inputs[0] + inputs[1]) * 2.0 ** (times - 1)):
            raise SystemExit(f"{backend} gives wrong values at {data.nbytes} bytes")
        bench.wait()
        return seconds

    return heat


def run_rank(rank: int, bench: Bench, folder: str) -> None:
    os.environ.update(LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE=str(RANKS))
    pin()
    bench.start()
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    groups = {
        name: cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in ("gloo", "plait")
    }
    if rank == 0:
        bench.announce(f"all-reduce of fp32, {RANKS} processes on one card")
        print(f"{'':8}{'Plait, µs':>12}{'Gloo, µs':>12}{'Gloo / Plait':>14}", flush=True)
    for label, size in list(SIZES.items())[: 3 if bench.is_dry else None]:
        inputs = torch.randn(RANKS, size // 4, device=bench.device)  # The same on both ranks.
        heats = {name: all_reduce_heat(bench, inputs, name, one) for name, one in groups.items()}
        rounds = min(bench.rounds, ROUNDS_OF_LARGE_SIZES) if size > BATCH_BYTES else bench.rounds
        times = race(heats, rounds)
        if rank == 0:
            ours, theirs = times["plait"], times["gloo"]
            print(f"{label:>8}{ours:12.1f}{theirs:12.1f}{theirs / ours:13.2f}x", flush=True)
    dist.destroy_process_group()


def main() -> None:
    bench = read_options(__doc__, rounds=7)
    os.environ.pop("PLAIT_REPLACE_GLOO", None)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        # This process has not touched CUDA, so its children may.
        start_processes(run_rank, (bench, folder), RANKS, start_method="fork")  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
