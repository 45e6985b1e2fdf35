"""Two hosts made of network namespaces, which reach each other and nothing else. Needs root."""

import contextlib
import os
import subprocess
from collections.abc import Iterator

DEVICE = "cable"
ADDRESSES = ("10.0.0.1", "10.0.0.2")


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
