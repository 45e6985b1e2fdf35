"""Runs a function as the ranks of a job. They are forked, since importing torch takes seconds."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

import torch


@dataclass
class Ending:
    #: Negative for a signal, and None for a rank that had to be stopped.
    exit_code: int | None
    output: str


def fork_ranks(size: int, main: Callable[[int, Path], object], patience_s: float) -> list[Ending]:
    """Calls `main(rank, folder)` in each. A rank that raises leaves the others 5 s to end."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        context = multiprocessing.get_context("fork")
        ranks = [context.Process(target=_enter, args=(main, rank, folder)) for rank in range(size)]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + patience_s
        try:
            while running := [process.sentinel for process in ranks if process.is_alive()]:
                if any((process.exitcode or 0) > 0 for process in ranks):
                    deadline = min(deadline, time.monotonic() + 5)
                if time.monotonic() > deadline:
                    break
                wait(running, 0.1)
            return [
                Ending(process.exitcode, (folder / f"output{rank}").read_text(errors="replace"))
                for rank, process in enumerate(ranks)
            ]
        finally:
            for process in ranks:
                process.kill()
                process.join()


def describe(endings: list[Ending]) -> str:
    return "\n".join(
        f"--- rank {rank}: exit code {ending.exit_code}\n{ending.output}"
        for rank, ending in enumerate(endings)
    )


def _enter(main: Callable[[int, Path], object], rank: int, folder: Path) -> None:
    sys.stdout = sys.stderr = (folder / f"output{rank}").open("w", buffering=1)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    main(rank, folder)
