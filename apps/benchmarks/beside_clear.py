"""Times an fp32 all-reduce between two network namespaces: in the clear, encrypted, and with retry
too. Needs root.

    ./dev build && python3 apps/benchmarks/beside_clear.py

Each rank is pinned to a core, and values are checked. Rounds are interleaved, and a cell is their
median. A ratio is the clear time over the other.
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
from standings import size_text
from tables import print_table, ratio, text_of

SIZES = ("16", "1K", "16K", "256K", "4M", "64M")
SETTINGS = {
    "clear": {"PLAIT_ENCRYPT": "0"},
    "encrypted": {},
    "encrypted, with retry": {"PLAIT_OP_RETRY_ENABLE": "L1:1"},
}
BUILT_COMMAND = Path(__file__).resolve().parents[2] / "build/release/apps/cli/plait"


def bench(hosts: list[list[str]], plait: Path, size: str, setting: str) -> tuple[int, float]:
    """The bytes of a call, and its time in µs."""
    cpus = sorted(os.sched_getaffinity(0))
    job = {
        "PLAIT_SIZE": "2",
        "PLAIT_ROOT": ADDRESSES[0],
        "PLAIT_SECRET": secrets.token_hex(16),
        "PLAIT_TRANSPORT": "tcp",
        "PLAIT_TOPOLOGY": "2x1",
        **SETTINGS[setting],
    }
    command = [str(plait), "bench", "all_reduce", "-b", size, "-e", size, "--json"]
    ranks = [
        subprocess.Popen(
            [*host, "taskset", "-c", str(cpus[rank % len(cpus)]), *command],
            env=os.environ | job | {"PLAIT_RANK": str(rank)},
            stdout=subprocess.PIPE,
        )
        for rank, host in enumerate(hosts)
    ]
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode for rank in ranks):
        sys.exit(f"plait bench failed or gave wrong values at {size}")
    result = json.loads(outputs[0])["results"][0]
    return result["bytes"], result["time_us"]


def compare(hosts: list[list[str]], plait: Path, sizes: list[str], rounds: int) -> None:
    names = list(SETTINGS)
    ratios: dict[str, list[float]] = {name: [] for name in names[1:]}
    rows = []
    for size in sizes:
        samples: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(rounds):
            for name in names if turn % 2 else reversed(names):
                count, time_us = bench(hosts, plait, size, name)
                samples[name].append(time_us)
        clear, *others = map(statistics.median, samples.values())
        rows.append([size_text(count), text_of(clear)])
        for column, time_us in zip(ratios.values(), others, strict=True):
            column.append(clear / time_us)
            rows[-1].append(f"{text_of(time_us)} ({column[-1]:.2f})")
    means = (ratio(statistics.geometric_mean(column)) for column in ratios.values())
    rows.append(["geometric mean", "", *means])
    caption = "All-reduce of fp32 between two hosts in µs, and its speed beside that in the clear"
    print_table(caption, ["size", *names], rows)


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
