"""Runs PyTorch's own `distributed_test` on Gloo and on Plait, and compares the outcomes.

The suite skips nearly everything for a backend that it does not know. So for Plait it is loaded
with "plait" wherever its source names Gloo's backend, and without the skips of the all-to-all
tests that it keeps for MPI.

From tests/python: python -m torch_backend.torch_suite [--verbose] [TEST ...]
"""

import argparse
import functools
import importlib.util
import inspect
import os
import sys
import types
import unittest
from collections import Counter
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import plait.torch  # noqa: F401
import torch._dynamo  # Every optimizer imports it, which would take each rank seconds.

from .forking import describe, fork_ranks

#: A test runs with the first number of ranks that it accepts.
SIZES = (3, 4, 8)
SUITE = "torch.testing._internal.distributed.distributed_test"

#: What passes on Gloo only, and why.
OF_GLOO_ITSELF = {
    "test_ddp_logging_data_cpu": "it expects Gloo's name, threads and sockets in DDP's log",
}
if "only implemented for GLOO" in inspect.getsource(torch.distributed.monitored_barrier):
    OF_GLOO_ITSELF |= {
        f"test_monitored_barrier_{case}": "this torch's monitored_barrier insists on Gloo's name"
        for case in ("gloo", "gloo_subgroup", "failure_order", "wait_all_ranks")
    }


@dataclass
class Outcome:
    verdict: str
    detail: str = ""


class Suite:
    def __init__(self, backend: str, size: int) -> None:
        from torch.testing._internal import common_distributed

        self._harness: Any = common_distributed
        for backends in self._harness.DistTestCases.backend_feature.values():
            if "gloo" in backends:
                backends.add("plait")
        self._size = size
        self._variables = {"BACKEND": backend, "WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1"}
        os.environ.update(self._variables, INIT_METHOD="file://")
        self._module = module = _load_for(backend, size)
        bases = (module.TestDistBackend, module.DistributedTest._DistTestBase)
        self._cases: Any = type("Cases", bases, {})
        self.names = list(unittest.defaultTestLoader.getTestCaseNames(self._cases))

    def run(self, name: str) -> Outcome:
        test = getattr(self._cases, name)
        for mark in ("__unittest_skip_why__", "_skipped_reason"):
            if reason := getattr(test, mark, None):
                return Outcome("skipped", reason)

        def main(rank: int, folder: Path) -> None:
            for part in ("barrier", "test_dir", "init_dir"):
                (folder / part).mkdir(exist_ok=True)
            os.environ.update(self._variables, TEMP_DIR=str(folder))
            self._module.INIT_METHOD = f"file://{folder}/init_dir/store"
            pipe, _parents_end = Pipe()
            self._cases._run(rank, name, str(folder / "store"), pipe)

        endings = fork_ranks(self._size, main, patience_s=200)
        codes = {ending.exit_code for ending in endings}
        if codes == {0}:
            return Outcome("passed")
        for skip in self._harness.TEST_SKIPS.values():
            if codes - {0} == {skip.exit_code}:
                return Outcome("skipped", skip.message)
        return Outcome("failed", describe(endings))


def _load_for(backend: str, size: int) -> Any:
    spec = importlib.util.find_spec(SUITE)
    assert spec is not None and spec.origin is not None
    source = Path(spec.origin).read_text()
    source = source.replace('"gloo"', f'"{backend}"')
    source = source.replace("Backend.GLOO", f"Backend.{backend.upper()}")
    if backend == "plait":
        source = source.replace('BACKEND != "mpi", "Only MPI supports', 'False, "')
    module = types.ModuleType(f"distributed_test_on_{backend}_{size}")
    module.__file__ = spec.origin
    sys.modules[module.__name__] = module
    exec(compile(source, spec.origin, "exec"), module.__dict__)
    return module


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", help="their names; all by default")
    parser.add_argument("--verbose", action="store_true", help="print every outcome")
    parser.add_argument("--quick", action="store_true", help="skip Gloo where Plait passes")
    options = parser.parse_args()

    suite = functools.cache(Suite)
    counts: dict[str, Counter[str]] = {"gloo": Counter(), "plait": Counter()}

    def run(backend: str, name: str) -> Outcome:
        for size in SIZES:
            outcome = suite(backend, size).run(name)
            if outcome.verdict != "skipped" or "world size" not in outcome.detail:
                break
        counts[backend][outcome.verdict] += 1
        if options.verbose:
            print(f"{name} on {backend}: {outcome.verdict} {outcome.detail}", flush=True)
        return outcome

    surprises = 0
    for name in options.tests or suite("gloo", SIZES[0]).names:
        ours = run("plait", name)
        if options.quick and (ours.verdict == "passed" or name in OF_GLOO_ITSELF):
            continue
        if run("gloo", name).verdict == "passed" and ours.verdict != "passed":
            reason = OF_GLOO_ITSELF.get(name)
            print(f"{name} passes only on Gloo: {reason or ours.detail}", flush=True)
            surprises += reason is None
    for backend, count in counts.items():
        print(f"{backend}:", ", ".join(f"{count[v]} {v}" for v in ("passed", "failed", "skipped")))
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
