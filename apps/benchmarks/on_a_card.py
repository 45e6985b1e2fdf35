"""What the benchmarks on a GPU share: their options, their checks and their interleaved rounds."""

import argparse
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch

Call = Callable[[], object]

ROUND_SECONDS = 0.01
#: Of the error's norm, as a share of the reference's.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 2e-2}


@dataclass(frozen=True)
class Bench:
    rounds: int
    #: On the CPU, with tiny sizes.
    is_dry: bool

    @property
    def device(self) -> str:
        return "cpu" if self.is_dry else "cuda"

    def start(self) -> None:
        if not self.is_dry and not torch.cuda.is_available():
            raise SystemExit("torch finds no GPU; --dry-run tries this program on the CPU")
        torch.manual_seed(0)
        torch.set_grad_enabled(False)

    def announce(self, title: str) -> None:
        where = (
            "a dry run, whose figures mean nothing" if self.is_dry else torch.cuda.get_device_name()
        )
        print(f"{title}; torch {torch.__version__}; {where}", flush=True)

    def wait(self) -> None:
        if not self.is_dry:
            torch.cuda.synchronize()

    def poison_free_memory(self) -> None:
        """For calls that allocate their results: what torch's allocator hands out next is NaN."""
        torch.cuda.empty_cache()
        # It has one pool for large blocks and one for small ones.
        sizes = [1 << 10] if self.is_dry else [1 << 30] + [1 << 19] * 64
        blocks = [torch.empty(size, dtype=torch.uint8, device=self.device) for size in sizes]
        for block in blocks:
            block.fill_(0xFF)

    def seconds_of(self, call: Call, times: int = 1) -> float:
        """By the host's clock, so that slow launches count too."""
        self.wait()
        start = time.perf_counter()
        for _ in range(times):
            call()
        self.wait()
        return (time.perf_counter() - start) / times

    def race(self, calls: Mapping[str, Call]) -> dict[str, float]:
        """Each contestant's median, in seconds. The order rotates."""
        names, times = list(calls), {}
        for name, call in calls.items():
            self.seconds_of(call, 3)
            times[name] = (
                1 if self.is_dry else max(int(ROUND_SECONDS / self.seconds_of(call, 3)), 3)
            )
        samples: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(self.rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                samples[name].append(self.seconds_of(calls[name], times[name]))
        return {name: statistics.median(own) for name, own in samples.items()}


def read_options(description: str | None, rounds: int) -> Bench:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--dry-run", action="store_true", help="on the CPU, with tiny sizes")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return Bench(options.rounds, options.dry_run)


def check(who: str, result: torch.Tensor, reference: torch.Tensor) -> None:
    """The reference is of a wider type. NaN never passes."""
    error = float((result.to(reference.dtype) - reference).norm() / reference.norm())
    if not error < TOLERANCES[result.dtype]:
        raise ArithmeticError(f"{who}'s result is off by {error:.1e} of its norm")


def run_rows(rows: Iterable[Callable[[], str]]) -> None:
    """Prints each. One that fails does not stop the rest, but fails the program."""
    failures = 0
    for row in rows:
        try:
            print(row(), flush=True)
        except Exception:
            traceback.print_exc()
            failures += 1
    if failures:
        sys.exit(f"{failures} of the rows failed")
