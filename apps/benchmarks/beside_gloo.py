"""Times Plait and Gloo through torch.distributed, in interleaved rounds of one job.

    torchrun --nproc-per-node 2 apps/benchmarks/beside_gloo.py

A sample is the slowest rank's mean over a batch of calls, and a cell is the median of its rounds.
Each rank is pinned to its share of the CPUs, and computes on one thread. Values are checked.
"""

import argparse
import json
import os
from typing import cast

import plait.torch
import torch
import torch.distributed as dist
from heats import Groups, Heat, pin, race, timed
from tensor_parallel import race_tensor_parallel
from training_steps import race_ddp, race_fsdp

BACKENDS = ("gloo", "plait")
SIZES = {"16 B": 16, "1 KiB": 1 << 10, "16 KiB": 16 << 10, "256 KiB": 256 << 10}
SIZES |= {"4 MiB": 4 << 20, "64 MiB": 64 << 20}
#: A batch sums in place this many times at most, so that the values stay finite.
GROWTH_BITS = 100


def all_reduce_heat(data: torch.Tensor, group: dist.ProcessGroup, async_op: bool) -> Heat:
    rank, size = dist.get_rank(), dist.get_world_size()
    pattern = torch.arange(len(data)).remainder(251).add(1).float()
    times = max(2, min(GROWTH_BITS // size.bit_length(), (16 << 20) // data.nbytes))

    def blocking() -> None:
        dist.all_reduce(data, group=group)

    def queued() -> None:
        dist.all_reduce(data, group=group, async_op=True).wait()

    def heat() -> float:
        call = queued if async_op else blocking
        torch.mul(pattern, rank + 1, out=data)
        call()
        seconds = timed(call, times)
        expected = pattern * (size * (size + 1) / 2 * float(size) ** times)
        if not torch.allclose(data, expected):
            raise SystemExit(f"wrong values at {data.nbytes} bytes")
        return seconds

    return heat


def race_all_reduce(groups: Groups, count: int, rounds: int, async_op: bool) -> dict[str, float]:
    heats = {
        name: all_reduce_heat(torch.empty(count), group, async_op) for name, group in groups.items()
    }
    heats["plait, shared"] = all_reduce_heat(plait.torch.empty(count), groups["plait"], async_op)
    return race(heats, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=("all_reduce", "ddp", "fsdp", "tensor_parallel"))
    parser.add_argument("--async-op", action="store_true", help="queue each call, then wait")
    parser.add_argument("--unpinned", action="store_true", help="let the ranks use all CPUs")
    parser.add_argument("--json", action="store_true", help="print one object of times in µs")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")
    if not options.unpinned:
        pin()
    os.environ.pop("PLAIT_REPLACE_GLOO", None)
    dist.init_process_group("plait")
    groups = {name: cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in BACKENDS}

    results = {}
    if options.only in (None, "all_reduce"):
        for label, size in SIZES.items():
            results[label] = race_all_reduce(groups, size // 4, options.rounds, options.async_op)
    if options.only in (None, "ddp"):
        results["DDP step"] = race_ddp(groups, options.rounds)
    if options.only in (None, "fsdp"):
        results["FSDP2 step"] = race_fsdp(groups, options.rounds)
    if options.only in (None, "tensor_parallel"):
        for kib in (8, 32, 128, 512):
            results[f"bf16 {kib} KiB"] = race_tensor_parallel(groups, kib << 10, options.rounds)

    if dist.get_rank() == 0 and options.json:
        print(json.dumps(results))
    elif dist.get_rank() == 0:
        for label, times in results.items():
            cells = "  ".join(f"{name} {time_us:9.1f} µs" for name, time_us in times.items())
            print(f"{label:>12}  {times['gloo'] / times['plait']:7.2f} times as fast  {cells}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
