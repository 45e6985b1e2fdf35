"""Times the all-reduce of Plait and Gloo through torch.distributed, in interleaved rounds.

    torchrun --nproc-per-node 2 apps/benchmarks/beside_gloo.py

A sample is the slowest rank's mean over a batch of calls, and a cell is the median of its rounds.
Each rank is pinned to its share of the CPUs, and computes on one thread. Values are checked.
"""

import argparse

import plait.torch
import torch
import torch.distributed as dist
from heats import Groups, Heat, check_job, join_both_backends, pin, race, timed
from tables import Cell, print_table, ratio
from tensor_parallel import race_tensor_parallel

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


def report_all_reduce(groups: Groups, rounds: int, async_op: bool) -> None:
    rows: list[list[Cell]] = []
    for label, size in SIZES.items():
        times = race_all_reduce(groups, size // 4, rounds, async_op)
        gloo, own = times["gloo"], times["plait"]
        rows.append([label, gloo, own, ratio(gloo / own), times["plait, shared"]])
    if dist.get_rank() == 0:
        print_table(
            f"`all_reduce` of fp32 on {dist.get_world_size()} ranks, in µs",
            ["size", "Gloo", "Plait", "ratio", "Plait, with `plait.torch.empty`"],
            rows,
        )


def report_tensor_parallel(groups: Groups, rounds: int) -> None:
    rows: list[list[Cell]] = []
    for kib in (8, 32, 128, 512):
        times = race_tensor_parallel(groups, kib << 10, rounds)
        rows.append([f"{kib} KiB", *(times[name + of] for name in groups for of in ("", ", p99"))])
    if dist.get_rank() == 0:
        print_table(
            "`all_reduce` of bf16 after a matmul, on the rank that comes last, in µs",
            ["size", "Gloo, median", "Gloo, p99", "Plait, median", "Plait, p99"],
            rows,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=("all_reduce", "tensor_parallel"))
    parser.add_argument("--async-op", action="store_true", help="queue each call, then wait")
    parser.add_argument("--unpinned", action="store_true", help="let the ranks use all CPUs")
    options = parser.parse_args()
    check_job(parser, options.rounds)
    if not options.unpinned:
        pin()
    groups = join_both_backends()
    if options.only in (None, "all_reduce"):
        report_all_reduce(groups, options.rounds, options.async_op)
    if options.only in (None, "tensor_parallel"):
        report_tensor_parallel(groups, options.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
