"""Runs a test of the NumPy API on ranks that are processes. As a program, this is one such rank."""

import functools
import inspect
import runpy
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import plait
from numpy.typing import DTypeLike, NDArray

Body = Callable[[plait.Communicator], None]


def data(rank: int, count: int, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """Differs by rank and index, and is small enough for exact sums and products in any dtype."""
    real, imaginary = np.random.default_rng(rank).integers(0, 6, (2, count))
    kind = np.dtype(dtype).kind
    values = real + 1j * imaginary if kind == "c" else real % 2 if kind == "b" else real
    return np.array(values, dtype)


def launch(ranks: int, *arguments: str) -> str:
    """What the ranks of Python printed. They must all succeed, with nothing on standard error."""
    command = ["plait", "launch", "--ranks", str(ranks), "--", sys.executable, *arguments]
    job = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (job.returncode, job.stderr) == (0, ""), job.stdout + job.stderr
    return job.stdout


def on_ranks(ranks: int) -> Callable[[Body], Callable[[], None]]:
    """Makes a test of a function that each rank calls with its communicator."""

    def make_test(body: Body) -> Callable[[], None]:
        @functools.wraps(body)
        def test() -> None:
            assert "rank 0 began" in launch(ranks, __file__, inspect.getfile(body), body.__name__)

        test.__signature__ = inspect.Signature()  # type: ignore[attr-defined]
        return test

    return make_test


if __name__ == "__main__":
    rank_body = runpy.run_path(sys.argv[1])[sys.argv[2]].__wrapped__
    with plait.Communicator.from_environment(timeout=60) as world:
        print(f"rank {world.rank} began", flush=True)
        rank_body(world)
