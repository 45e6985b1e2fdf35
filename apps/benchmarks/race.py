#!/usr/bin/env python3
"""Races Plait against the installed MPIs on this machine.

Every contestant runs the same loop on the same CPUs, with its values checked. Rounds are
interleaved, in rotating order, and a cell is the median of its rounds. An MPI runs in several
configurations and counts with its best one in each cell. The ratio is the fastest MPI's time over
Plait's, so above 1 Plait is ahead.

A virtual machine's CPUs move between cores that share a cache and cores that do not. Each sample
notes their distance, and only samples at the same distance are compared. After the rounds, heats
that are short of samples at a common distance run again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import mpis
from mpis import RaceError, Setup
from plot import plot
from race_report import print_standings, spelt
from standings import PLAIT, UNITS, Sample, Standings, short_heats, standings

COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all")
HALF_TYPES = ("fp16", "bf16")
INTEGER_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DEFAULT_SIZES = "16,1K,16K,256K,4M,64M"
REPORTED_OPTIONS = (
    "collective",
    "ranks",
    "dtype",
    "mpi_dtype",
    "buffers",
    "in_place",
    "transport",
    "rounds",
)
HEAT_TIMEOUT_S = 600


@dataclass
class Contestant:
    """One library in one configuration."""

    name: str
    setup: Setup
    program: Path
    #: Those between the collective and the probe's page; see contestant.hpp.
    arguments: list[str]
    library: str = ""

    @property
    def name_and_version(self) -> str:
        version = re.search(r"\d+(\.\d+)+", self.library)
        return f"{self.name} {version[0]}" if version and PLAIT not in self.library else self.name

    def run_heat(self, collective: str, configuration: int) -> list[Sample]:
        with tempfile.NamedTemporaryFile() as page:
            page.truncate(4096)
            lines = self.output(collective, page.name).splitlines()
        samples = []
        for line in lines:
            kind, _, rest = line.partition(" ")
            if kind == "library":
                self.library = " ".join(rest.split())
            elif kind == "result":
                size, time_us, wrong, before, after = rest.split()
                if int(wrong) != 0:
                    raise RaceError(f"{self.name} gave {wrong} wrong elements at {size} bytes")
                hops_ns = (float(before), float(after))
                samples.append(
                    Sample(collective, self.name, configuration, int(size), float(time_us), hops_ns)
                )
        return samples

    def output(self, collective: str, page: str) -> str:
        with subprocess.Popen(
            [*self.setup.launch, str(self.program), collective, *self.arguments, page],
            env=os.environ | self.setup.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as job:
            try:
                output, errors = job.communicate(timeout=HEAT_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise RaceError(f"{self.name} took more than {HEAT_TIMEOUT_S} s") from None
            finally:
                job.terminate()  # Not SIGKILL: an MPI's launcher must get to end its ranks.
        if job.returncode != 0 or "result " not in output:
            raise RaceError(f"{self.name} failed:\n{(errors or output).strip()}")
        return output


def parse_sizes(text: str) -> list[int]:
    sizes = []
    for word in text.split(","):
        match = re.fullmatch(r"([1-9]\d*)([KMG]?)(?:I?B)?", word.upper())
        if match is None:
            raise argparse.ArgumentTypeError(f'"{word}" is not a size like 16, 4K or 64M')
        sizes.append(int(match[1]) * UNITS[match[2]])
    return sizes


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number above 0')
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, required=True, metavar="DIR", help="Meson's build directory")
    add("--collective", choices=(*COLLECTIVES, "all"), default="all_reduce")
    add("--ranks", type=positive, default=2, help="default: 2")
    add("--sizes", type=parse_sizes, nargs="+", help=f"whole buffers; default: {DEFAULT_SIZES}")
    add("--rounds", type=positive, default=5, help="default: 5")
    add("--patience", type=positive, default=60, help="seconds for further heats; default: 60")
    add("--buffers", choices=("private", "shared"), default="private", help="Plait's buffers")
    add("--in-place", action="store_true")
    add(
        "--dtype",
        choices=("fp32", "fp64", *HALF_TYPES, *INTEGER_TYPES),
        default="fp32",
        help="MPI has no 16-bit floats, so against those it runs fp32 of the same bytes",
    )
    add("--transport", choices=("shm", "tcp"), default="shm", help="tcp runs over loopback")
    add("--algorithms", nargs="+", metavar="ALGO", help="race the automatic choice against these")
    add("--mpi", type=Path, action="append", default=[], metavar="PREFIX", help="may be repeated")
    add("--install-mpis", action="store_true", help="put conda-forge's three MPIs in build/mpi")
    add("--plot", type=Path, metavar="FILE", help="draw the times against the size, as SVG")
    add("--json", action="store_true", help="print one JSON object and nothing else")
    options = parser.parse_args()
    lists = options.sizes or [parse_sizes(DEFAULT_SIZES)]
    options.sizes = sorted({size for sizes in lists for size in sizes})
    options.mpi_dtype = "fp32" if options.dtype in HALF_TYPES else options.dtype
    return options


def one_cpu_per_core() -> list[int]:
    first_of_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first_of_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(first_of_core.values())


def line_up(options: argparse.Namespace, cpus: list[int]) -> list[Contestant]:
    def arguments(dtype: str) -> list[str]:
        placement = "in-place" if options.in_place else "out-of-place"
        lists = [",".join(map(str, numbers)) for numbers in (cpus, options.sizes)]
        return [dtype, options.buffers, placement, *lists]

    build = options.build.resolve()
    plait, ours = build / "apps/cli/plait", build / "apps/benchmarks/plait_contestant"
    for path in (plait, ours):
        if not path.exists():
            raise RaceError(f"{path} is missing; build Plait there first")
    tcp = options.transport == "tcp"
    setup = Setup(
        [str(plait), "launch", "--ranks", str(options.ranks), "--pin", "--"],
        {"PLAIT_TRANSPORT": "tcp", "PLAIT_SOCKET_IFNAME": "lo"} if tcp else {},
    )
    contestants = [Contestant(PLAIT, setup, ours, arguments(options.dtype))]
    for name in options.algorithms or ():
        forced = Setup(setup.launch, setup.variables | {"PLAIT_ALGO": name})
        contestants.append(Contestant(name, forced, ours, arguments(options.dtype)))
    if options.algorithms:
        return contestants

    installed = mpis.SOURCE_ROOT / "build/mpi"
    if options.install_mpis:
        note(f"installing {', '.join(mpis.CONDA_PACKAGES)} in {installed}")
        mpis.install(installed)
    found = mpis.find(options.mpi, installed)
    for mpi in found:
        theirs = mpis.compile_contestant(mpi, found, build)
        for setup in mpis.setups(mpi, options.ranks, tcp, crowded=options.ranks > len(cpus)):
            contestants.append(
                Contestant(mpi.family.value, setup, theirs, arguments(options.mpi_dtype))
            )
    return contestants


def race(options: argparse.Namespace, contestants: list[Contestant]) -> list[Standings]:
    def heats(number: int) -> list[tuple[str, int]]:
        note(f"round {number + 1}")
        return [
            (collective, (number + place) % len(contestants))
            for collective in (COLLECTIVES if options.collective == "all" else [options.collective])
            for place in range(len(contestants))
        ]

    samples: list[Sample] = []
    for number in range(options.rounds):
        for collective, configuration in heats(number):
            samples += contestants[configuration].run_heat(collective, configuration)
    deadline = time.monotonic() + options.patience
    while time.monotonic() < deadline and (short := short_heats(samples, options.rounds)):
        number += 1
        for collective, configuration in heats(number):
            if (collective, configuration) in short and time.monotonic() < deadline:
                samples += contestants[configuration].run_heat(collective, configuration)
    if found := standings(samples, options.rounds):
        return found
    raise RaceError("the contestants never all ran on equally distant cores; raise --patience")


def report(
    options: argparse.Namespace, contestants: list[Contestant], results: list[Standings]
) -> None:
    if options.json:
        settings = {key: getattr(options, key) for key in REPORTED_OPTIONS}
        libraries = {contestant.name: contestant.library for contestant in contestants}
        tables = [asdict(found) for found in results]
        print(
            json.dumps(settings | {"libraries": libraries, "tables": tables}, indent=2), flush=True
        )
        return
    parts = {
        f"of {options.dtype}": True,
        f"(for MPI, {options.mpi_dtype})": options.dtype != options.mpi_dtype,
        f"on {options.ranks} ranks": True,
        "in place": options.in_place,
        "with Plait's shared buffers": options.buffers == "shared",
        "over loopback TCP": options.transport == "tcp",
    }
    conditions = " ".join(words for words, is_true in parts.items() if is_true)
    names = {contestant.name: contestant.name_and_version for contestant in contestants}
    for found in results:
        print_standings(found, conditions, list(names.values()))


def note(text: str) -> None:
    if sys.stderr.isatty():
        print(text, file=sys.stderr)


def check_plot_file(path: Path) -> None:
    """A plot replaces only a picture, and so none of the race's programs or sources."""
    if not path.parent.is_dir() or path.is_dir():
        raise RaceError(f"--plot {path} is no file in an existing folder")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) not in (b"", b"<svg"):
                raise RaceError(
                    f"{path} holds something other than a plot; give --plot another name"
                )


def save_plot(options: argparse.Namespace, results: list[Standings]) -> None:
    found = max(results, key=lambda each: each.fewest_samples)
    collective, cells = next(iter(found.by_collective().items()))
    title = f"{spelt(collective)} of {options.dtype} on {options.ranks} ranks, on {found.distance}"
    picture = plot(f"{title}: time of a call", cells)
    command = [options.build / "apps/benchmarks/save_plot", options.plot]
    if subprocess.run(command, input=picture.encode(), check=False, close_fds=False).returncode:
        raise RaceError("the plot was not saved")


def main() -> int:
    options = parse_arguments()
    try:
        if options.plot:
            check_plot_file(options.plot)
        cpus = one_cpu_per_core()[: options.ranks]
        contestants = line_up(options, cpus)
        os.sched_setaffinity(0, cpus)
        results = race(options, contestants)
        report(options, contestants, results)
        if options.plot:
            save_plot(options, results)
    except (RaceError, OSError) as error:
        print(f"race.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
