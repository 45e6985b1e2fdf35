"""Two hosts made of network namespaces, which reach each other and nothing else. Needs root."""

import argparse
import contextlib
import os
import subprocess
from collections.abc import Iterator

DEVICE = "cable"
ADDRESSES = ("10.0.0.1", "10.0.0.2")


def parse_with_rate_and_rounds(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--rate", help="of the link between the ranks, as tc spells it")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def run(words: str, *more: str) -> None:
    subprocess.run([*words.split(), *more], check=True)


@contextlib.contextmanager
def two_hosts(rate: str | None = None) -> Iterator[list[list[str]]]:
    """The words that run a command on each. `rate` limits the cable, as tc spells it."""
    names = [f"plait-benchmark-{os.getpid()}-{host}" for host in range(2)]
    with contextlib.ExitStack() as undo:
        for name in names:
            run(f"ip netns add {name}")
            undo.callback(run, f"ip netns delete {name}")
        run(f"ip link add {DEVICE} netns {names[0]} type veth peer {DEVICE} netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            run(f"ip -n {name} address add {address}/24 dev {DEVICE}")
            run(f"ip -n {name} link set lo up")
            run(f"ip -n {name} link set {DEVICE} up")
            if rate:
                run(f"tc -n {name} qdisc add dev {DEVICE} root tbf burst 256k limit 16m rate", rate)
        yield [["ip", "netns", "exec", name] for name in names]
