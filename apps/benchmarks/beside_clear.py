"""Times an fp32 all-reduce between two network namespaces, encrypted beside clear. Needs root.

    ./dev build && python3 apps/benchmarks/beside_clear.py

Each rank is pinned to a core, and values are checked. Rounds are interleaved, and a cell is their
median. A ratio is the clear time over the encrypted one.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
from pathlib import Path

from namespaces import ADDRESSES, two_hosts

SIZES = ("16", "1K", "16K", "256K", "4M", "64M")
BUILT_COMMAND = Path(__file__).resolve().parents[2] / "build/release/apps/cli/plait"


def time_us(hosts: list[list[str]], plait: Path, size: str, encrypts: bool) -> float:
    cpus = sorted(os.sched_getaffinity(0))
    job = {
        "PLAIT_SIZE": "2",
        "PLAIT_ROOT": ADDRESSES[0],
        "PLAIT_SECRET": secrets.token_hex(16),
        "PLAIT_TRANSPORT": "tcp",
        "PLAIT_ENCRYPT": str(int(encrypts)),
    }
    bench = [str(plait), "bench", "all_reduce", "-b", size, "-e", size, "--json"]
    ranks = [
        subprocess.Popen(
            [*host, "taskset", "-c", str(cpus[rank % len(cpus)]), *bench],
            env=os.environ | job | {"PLAIT_RANK": str(rank)},
            stdout=subprocess.PIPE,
        )
        for rank, host in enumerate(hosts)
    ]
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        sys.exit(f"plait bench failed or gave wrong values at {size}")
    return float(json.loads(outputs[0])["results"][0]["time_us"])


def compare(hosts: list[list[str]], plait: Path, sizes: list[str], rounds: int) -> None:
    print("| size | clear, µs | encrypted, µs | ratio |\n|---|---|---|---|")
    ratios = []
    for size in sizes:
        samples: dict[bool, list[float]] = {False: [], True: []}
        for turn in range(rounds):
            for encrypts in (False, True) if turn % 2 else (True, False):
                samples[encrypts].append(time_us(hosts, plait, size, encrypts))
        clear, encrypted = (statistics.median(times) for times in samples.values())
        ratios.append(clear / encrypted)
        print(f"| {size} | {clear:.1f} | {encrypted:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | **{statistics.geometric_mean(ratios):.2f}** |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plait", type=Path, default=BUILT_COMMAND, help="the command to time")
    parser.add_argument("--sizes", nargs="+", default=SIZES)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--rate", help="of the cable, as tc spells it; by default it has no limit")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.plait.is_file():
        parser.error(f"there is no {options.plait}; run ./dev build, or give --plait")
    try:
        with two_hosts(options.rate) as hosts:
            compare(hosts, options.plait, options.sizes, options.rounds)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"cannot make the hosts, which takes root, iproute2 and a valid rate: {error}")


if __name__ == "__main__":
    main()
