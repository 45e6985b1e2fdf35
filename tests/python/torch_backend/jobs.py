"""Turns a test into a job of forked ranks."""

import functools
import inspect
import signal
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

from .forking import describe, fork_ranks

Test = Callable[..., None]


class Job:
    """What a rank knows of its job. Its flags order the ranks without the backend's help."""

    def __init__(self, rank: int, size: int, folder: Path) -> None:
        self.rank = rank
        self.size = size
        self.ranks = range(size)
        self.folder = folder

    def join(self, backend: str | None = "plait", timeout_s: float = 60, **options: Any) -> None:
        dist.init_process_group(
            backend,
            init_method=f"file://{self.folder}/store",
            rank=self.rank,
            world_size=self.size,
            timeout=timedelta(seconds=timeout_s),
            **options,
        )

    def announce(self, flag: str) -> None:
        (self.folder / flag).touch()

    def await_flag(self, flag: str) -> None:
        while not (self.folder / flag).exists():
            time.sleep(0.002)

    def meet(self, place: str) -> None:
        self.announce(f"{place}{self.rank}")
        for rank in self.ranks:
            self.await_flag(f"{place}{rank}")


def on_ranks(size: int, joined: bool = True, killed: int | None = None) -> Callable[[Test], Test]:
    """The test gets a `Job` first. All ranks must exit with 0, but for one that is `killed`."""

    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def run(**arguments: Any) -> None:
            def main(rank: int, folder: Path) -> None:
                job = Job(rank, size, folder)
                if joined:
                    job.join()
                test(job, **arguments)

            endings = fork_ranks(size, main, patience_s=120)
            expected = [-signal.SIGKILL if rank == killed else 0 for rank in range(size)]
            if [ending.exit_code for ending in endings] != expected:
                raise AssertionError(describe(endings))

        signature = inspect.signature(test)
        for_pytest = list(signature.parameters.values())[1:]
        run.__signature__ = signature.replace(parameters=for_pytest)  # type: ignore[attr-defined]
        return run

    return decorate
