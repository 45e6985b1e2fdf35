"""Forks a pair of ranks for each way to end badly. Each takes the interpreter's real exit."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist


def with_work_that_is_never_matched(rank: int) -> None:
    if rank == 0:
        dist.all_reduce(torch.ones(9), async_op=True).get_future().then(lambda _: time.sleep(0.1))
    dist.irecv(torch.ones(9), 1 - rank)


def with_work_that_the_peer_still_needs(rank: int) -> None:
    data = torch.full((500_000,), rank + 1)
    dist.barrier()
    work = dist.all_reduce(data, async_op=True)
    if rank == 1:
        work.wait()
        assert data.eq(3).all()


def with_a_daemon_thread_in_a_call(rank: int) -> None:
    def keep_calling() -> None:
        while True:
            dist.all_reduce(torch.ones(9))

    threading.excepthook = lambda _: None
    threading.Thread(target=keep_calling, daemon=True).start()
    time.sleep(0.1 * (rank + 1))


def with_a_daemon_thread_that_is_blocked(rank: int) -> None:
    threading.excepthook = lambda _: None
    threading.Thread(target=dist.recv, args=(torch.ones(9),), daemon=True).start()
    time.sleep(0.1)


def with_a_collective_in_an_exit_handler(rank: int) -> None:
    def handler() -> None:
        dist.all_reduce(data := torch.tensor(rank + 1))
        os.write(1, f"the handler's sum is {data}\n".encode())

    atexit.register(handler)


def after_a_child_that_exits_normally(rank: int) -> None:
    dist.barrier(async_op=True).get_future().wait()
    if (child := os.fork()) == 0:
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()


def start(way: Callable[[int], None], rank: int) -> int:
    if (child := os.fork()) != 0:
        return child
    signal.alarm(100)
    store = Path(sys.argv[1], way.__name__)
    dist.init_process_group("plait", f"file://{store}", rank=rank, world_size=2)
    dist.barrier()
    way(rank)
    sys.exit(0)


WAYS = (
    with_work_that_is_never_matched,
    with_work_that_the_peer_still_needs,
    with_a_daemon_thread_in_a_call,
    with_a_daemon_thread_that_is_blocked,
    with_a_collective_in_an_exit_handler,
    after_a_child_that_exits_normally,
)
# One pair at a time, since a rank that exits waits only briefly for a peer that is short of CPU.
for way in WAYS:
    statuses = [os.waitpid(child, 0)[1] for child in [start(way, rank) for rank in (0, 1)]]
    if any(statuses):
        sys.exit(f"{way.__name__}: wait statuses {statuses}")
