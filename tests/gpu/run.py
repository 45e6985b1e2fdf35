#!/usr/bin/env python3
"""Tests Plait on this machine's GPU, in the folder that `./dev test --gpu` has gathered.

The steps are the C++ suites (cpp), the device's conformance suite (check), the Python tests
(python), the CPU's Python tests of graphs and kernels (suites), compute-sanitizer on a sample
(memcheck, racecheck) and the benchmarks. Each has a time limit, and one that fails does not stop
the rest.
"""

import argparse
import ctypes.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib import util
from pathlib import Path
from xml.etree import ElementTree

from card import describe_card
from shards import Shard, cases_of, deal, run_shards
from step import Step

PACK = Path(__file__).resolve().parents[2]
sys.path.append(str(PACK / "tests/tooling"))
from count_results import outcome_of  # noqa: E402

#: Between them, their kernels have reductions, matrix units, atomic adds, bad indices and moves.
SANITIZED_CASES = re.compile(
    r"TileProducts\.|Examples\.|Conformance\.(Moves|Carries|Adds|RefusesAW)"
)
SUITES = (
    *("graph_axes", "graph_operators", "graph_rounding", "graph_sizes", "kernel_examples"),
    *("kernel_mistakes", "kernel_operations", "kernel_spreading", "kernels", "random_kernels"),
)
BENCHMARK_SECONDS = 60
SHOWN_REMARKS = 12


@dataclass(frozen=True)
class Choices:
    jobs: int
    match: str


def prepend(variable: str, *folders: Path) -> None:
    earlier = [os.environ[variable]] if os.environ.get(variable) else []
    os.environ[variable] = os.pathsep.join([*map(str, folders), *earlier])


def enter_pack(scratch: Path) -> None:
    for spare in PACK.glob("lib/spare/*"):
        if ctypes.util.find_library(spare.name[3:].partition(".")[0]) != spare.name:
            (scratch / spare.name).symlink_to(spare)
    # So the C++ programs find the NVRTC and cuBLASLt that came with torch.
    nvidia = util.find_spec("nvidia")
    wheels = [Path(folder) for folder in nvidia.submodule_search_locations or []] if nvidia else []
    toolkit = {
        library.parent
        for folder in wheels
        for stem in ("nvrtc", "cublasLt")
        for library in folder.glob(f"*/lib/lib{stem}.so.*")
    }
    prepend("LD_LIBRARY_PATH", PACK / "lib", scratch, *sorted(toolkit))
    prepend("PATH", PACK / "bin")
    prepend("PYTHONPATH", PACK / "python")
    os.environ["PLAIT_TEST_GPU"] = "1"
    os.environ["PLAIT_CLI"] = str(PACK / "bin/plait")
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ.setdefault("PLAIT_CACHE", str(scratch / "cache"))


def has_package(step: Step) -> bool:
    built = [path.name for path in PACK.glob("python/plait/_core.*")]
    if f"_core{sysconfig.get_config_var('EXT_SUFFIX')}" in built:
        return True
    step.count("failed", f"{sys.executable} cannot load {built}; pack with PYTHON set to its like")
    return False


def test_programs() -> list[Path]:
    return sorted(PACK.glob("bin/*_test"))


def run_cpp(step: Step, choices: Choices) -> None:
    shards = [
        shard
        for program in test_programs()
        for shard in deal(program, cases_of(step, program, choices.match), choices.jobs)
    ]
    run_shards(step, shards, choices.jobs)


def run_check(step: Step, _: Choices) -> None:
    ending = step.run(["plait", "check", "--device", "cuda"])
    for verdict, name in re.findall(r"^(ok|FAILED) +(.*)", ending.output, re.MULTILINE):
        step.count(*(("passed", "") if verdict == "ok" else ("failed", name)))
    if ending.status != 0 and not step.counts["failed"]:
        step.count("failed", f"plait check: {ending}")


def run_pytest(step: Step, arguments: list[str], match: str, workers: int) -> None:
    if not has_package(step):
        return
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = ["-v", "--tb=short", "--durations=15", "-p", "no:cacheprovider"]
        options += ["--continue-on-collection-errors", "--junit-xml", str(report)]
        if util.find_spec("xdist"):
            options += ["-n", str(workers), "--dist", "worksteal"]
        ending = step.run([sys.executable, "-m", "pytest", *arguments, *options])
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            if name := case.get("name"):  # An interrupted case has none.
                step.count(outcome := outcome_of(case), name if outcome == "failed" else "")
    matched_none = ending.status == 5 and match
    if ending.status is None or (ending.status and not matched_none and not step.counts["failed"]):
        step.count("failed", f"pytest: {ending}")


def run_python(step: Step, choices: Choices) -> None:
    workers = (choices.jobs + 1) // 2  # Many of these tests start ranks.
    run_pytest(step, ["tests/python/cuda", "-k", choices.match], choices.match, workers)


def run_suites(step: Step, choices: Choices) -> None:
    prepend("PYTHONPATH", PACK / "tests/python/cuda")
    files = [f"tests/python/test_{name}.py" for name in SUITES]
    wanted = "not reference and not timeline" + (f" and {choices.match}" if choices.match else "")
    run_pytest(step, [*files, "-p", "on_cuda", "-k", wanted], choices.match, choices.jobs)


def sanitizing_with(tool: str) -> Callable[[Step, Choices], None]:
    def run(step: Step, choices: Choices) -> None:
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
        sanitizer = shutil.which("compute-sanitizer") or shutil.which(toolkit / "compute-sanitizer")
        if not sanitizer:
            step.count("skipped", "compute-sanitizer, of CUDA's toolkit, is not installed")
            return
        # Tests make the driver's calls fail on purpose.
        wrapper = [sanitizer, "--tool", tool, "--report-api-errors", "no", "--print-limit", "5"]
        wrapper += ["--error-exitcode", "99", "--require-cuda-init", "no"]
        sample = [
            Shard(program, [case])
            for program in test_programs()
            for case in cases_of(step, program, choices.match)
            if choices.match or SANITIZED_CASES.match(case)
        ]
        run_shards(step, sample, choices.jobs, wrapper)
        if "Device not supported" in step.log.read_text():  # As under gVisor.
            step.counts.clear()
            step.remarks.clear()
            step.count("skipped", "compute-sanitizer does not support this device")

    return run


def run_benchmarks(step: Step, choices: Choices) -> None:
    if not has_package(step):
        return
    for script in sorted(PACK.glob("apps/benchmarks/cuda_*.py")):
        if choices.match in script.name:
            ending = step.run([sys.executable, script], BENCHMARK_SECONDS)
            print("\n".join(ending.output.splitlines()[-30:]), end="\n\n", flush=True)
            step.count(
                *(("failed", f"{script.name}: {ending}") if ending.status != 0 else ("passed",))
            )


#: With their time limits in seconds, which add up to less than 8 minutes.
STEPS: dict[str, tuple[Callable[[Step, Choices], None], float]] = {
    "cpp": (run_cpp, 60),
    "check": (run_check, 35),
    "python": (run_python, 110),
    "suites": (run_suites, 65),
    "memcheck": (sanitizing_with("memcheck"), 30),
    "racecheck": (sanitizing_with("racecheck"), 30),
    "benchmarks": (run_benchmarks, 130),
}


def describe(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_steps(names: list[str], choices: Choices, logs: Path, limit: float | None) -> Counter[str]:
    total: Counter[str] = Counter()
    summary = []
    for name in names:
        run, own_limit = STEPS[name]
        print(f"== {name}", flush=True)
        step, started = Step(logs / f"{name}.log", limit or own_limit), time.monotonic()
        run(step, choices)
        if not step.counts and not choices.match:
            step.count("failed", "it found nothing to run")
        step.log.write_text("\n".join([*step.remarks, step.log.read_text()]))
        for remark in step.remarks[:SHOWN_REMARKS]:
            print(remark)
        summary.append(f"{name:<12}{time.monotonic() - started:5.0f} s  {describe(step.counts)}")
        total += step.counts
    if not total:  # A misspelt name must not look like success.
        summary.append(f"nothing has '{choices.match}' in its name")
        total["failed"] = 1
    print(f"== summary; the logs are in {logs}", *summary, describe(total), sep="\n")
    return total


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"of {', '.join(STEPS)}")
    parser.add_argument(
        "--match", default="", help="only cases and benchmarks with this in their name"
    )
    parser.add_argument("--logs", type=Path, default=PACK / "logs", help="a folder for the logs")
    parser.add_argument(
        "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="processes at once"
    )
    parser.add_argument("--time-limit", type=float, help="seconds, in place of each step's own")
    parser.add_argument(
        "--command", nargs=argparse.REMAINDER, help="run only this, with the packed Plait at hand"
    )
    options = parser.parse_args()
    for name in options.steps:
        if name not in STEPS:
            parser.error(f"no step '{name}'; there are: {' '.join(STEPS)}")
    if options.jobs < 1 or (options.time_limit is not None and not options.time_limit > 0):
        parser.error("--jobs and --time-limit must be positive")
    return options


def main() -> int:
    options = read_options()
    if not (PACK / "bin/plait").exists():
        sys.exit("this runs in a pack; start it with ./dev test --gpu")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        enter_pack(Path(scratch))
        if options.command:
            return subprocess.call(options.command)
        try:
            print(describe_card("plait"), flush=True)
        except LookupError as error:
            print(f"{error}\n0 passed, 1 failed")
            return 1
        logs = options.logs.resolve()
        logs.mkdir(parents=True, exist_ok=True)
        os.chdir(PACK)
        choices = Choices(options.jobs, options.match)
        total = run_steps(options.steps or list(STEPS), choices, logs, options.time_limit)
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
