"""Measures the tables of docs/performance.md on this machine, and writes them there and in the
README. Keep the machine idle meanwhile.

    ./dev figures [PART...]

Each part is written when it ends, and one that fails does not stop the rest. Its output is in
build/figures/PART.log.
"""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import TextIO

import mpis
import peers
from figure_pages import (
    PAGE,
    README,
    PageError,
    block_for,
    check_markers,
    describe_machine,
    replace_file,
    write_part,
)
from figure_parts import PARTS, Part
from mpis import SOURCE_ROOT, RaceError, output_of

#: The peers and their caches, each by default in build/.
FOLDERS = (
    "mpi",
    "onednn",
    "llama_cpp",
    "gguf",
    "engines",
    "inductor",
    "inductor_generation",
    "inductor_training",
)
FAILURES = (PageError, RaceError, OSError)


def named_folder(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if name not in FOLDERS or not path:
        raise argparse.ArgumentTypeError(
            f'"{text}" is not NAME=PATH for one of {", ".join(FOLDERS)}'
        )
    return name, Path(path).resolve()


def parse_arguments(parts: tuple[Part, ...]) -> argparse.Namespace:
    names = [part.name for part in parts]
    parser = argparse.ArgumentParser(
        "./dev figures", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(names)}; by default all")
    add("--list", action="store_true", help="print each part's time and commands, and run nothing")
    add("--resume", action="store_true", help="skip the parts that the last run has finished")
    add("--trial", action="store_true", help="one short round, written to build/figures/trial")
    add("--build", type=Path, default=SOURCE_ROOT / "build/release", help="a configured build")
    add("--python", help="one that has Plait and the peers; nothing is installed in it")
    add(
        "--folder",
        type=named_folder,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help=f"in place of build/NAME, for {', '.join(FOLDERS)}",
    )
    add("--root", type=Path, default=SOURCE_ROOT, help="has the pages, and gets build/figures")
    add("--packages", action="store_true", help=argparse.SUPPRESS)  # For ./dev to install.
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in names]:
        parser.error(f'there is no part "{unknown[0]}"; choose from {", ".join(names)}')
    if options.python and not shutil.which(options.python):
        parser.error(f'there is no Python "{options.python}"')
    options.parts = [part for part in parts if part.name in (options.parts or names)]
    return options


def say(text: str) -> None:
    print(f"figures: {text}", file=sys.stderr, flush=True)


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.is_trial: bool = options.trial
        self.build: Path = options.build.resolve()
        self.python = os.path.abspath(shutil.which(options.python or sys.executable) or "")
        self.folders = {name: SOURCE_ROOT / "build" / name for name in FOLDERS} | dict(
            options.folder
        )
        self.logs: Path = options.root.resolve() / "build/figures" / ("trial" * self.is_trial)
        self.root: Path = self.logs if self.is_trial else options.root

    def picture_of(self, part: Part) -> Path:
        return self.logs / f"{part.name}.svg"

    def done_mark(self, part: Part) -> Path:
        return self.logs / f"{part.name}.done"

    def command_lines(self, part: Part) -> list[list[str]]:
        values: dict[str, object] = {
            "python": self.python,
            "benchmarks": Path(__file__).resolve().parent,
            "build": self.build,
            "picture": self.picture_of(part),
            **self.folders,
        }
        return part.command_lines(values, self.is_trial)

    def set_environment(self) -> None:
        """The figures are those of the default settings."""
        for name in [name for name in os.environ if name.startswith(("PLAIT_", "HCCL_"))]:
            del os.environ[name]
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(self.python), *os.get_exec_path()])
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.folders["inductor"])
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "PYTHONUTF8": "1"}

    def prepare(self, part: Part, log: TextIO) -> None:
        if part.uses("mpi"):
            mpis.install(self.folders["mpi"])
        if part.uses("llama_cpp"):
            peers.provide_llama_cpp(self.folders["llama_cpp"], self.python)
        if "apps/benchmarks/beside_onednn" in part.targets():
            peers.provide_onednn(self.folders["onednn"], self.build)
        if targets := part.targets():
            execute(["flock", str(self.build), "ninja", "-C", str(self.build), *targets], log)

    def source_of(self, part: Part) -> str:
        script = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"
        versions = output_of([self.python, "-c", script, *part.packages]).split()
        packages = ", ".join(map(" ".join, zip(part.packages, versions, strict=True)))
        return f"From `./dev figures {part.name}`{packages and f', with {packages}'}."

    def measure(self, part: Part, machine: str) -> None:
        endings = [self.source_of(part)]  # First, since it fails for a missing package.
        with (self.logs / f"{part.name}.log").open("w", encoding="utf-8") as log:
            self.prepare(part, log)
            output = "\n".join(execute(words, log) for words in self.command_lines(part))
        if part.picture:
            endings.insert(0, f"![{part.picture[1]}]({part.picture[0]})")
        block = block_for(output, endings)
        if part.picture:
            picture = self.picture_of(part).read_text(encoding="utf-8")
            replace_file(self.root / "docs" / part.picture[0], picture)
        write_part(self.root, machine, part.name, block)
        self.done_mark(part).touch()


def execute(words: list[str], log: TextIO) -> str:
    """Its standard output. The log gets both streams."""
    print(f"$ {shlex.join(words)}", file=log, flush=True)
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
    ) as job:
        try:
            output = job.communicate()[0].decode(errors="replace")
        finally:
            job.terminate()
    print(output, file=log, flush=True)
    if job.returncode != 0:
        ending = Path(log.name).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        raise RaceError("\n  ".join([f"the end of {log.name}:", *ending[-10:]]))
    return output


def measure_all(options: argparse.Namespace, run: Run) -> list[str]:
    """The parts that failed."""
    if not (run.build / "build.ninja").exists():
        raise RaceError(f"{run.build} is no build folder; run ./dev build, or give --build")
    check_markers(options.root, [part.name for part in options.parts])
    machine = describe_machine(run.build)
    run.logs.mkdir(parents=True, exist_ok=True)
    for name in (PAGE, README) if run.is_trial else ():
        if not (options.resume and (run.root / name).exists()):
            (run.root / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(options.root / name, run.root / name)
    for part in () if options.resume else options.parts:
        run.done_mark(part).unlink(missing_ok=True)

    left = [part for part in options.parts if not run.done_mark(part).exists()]
    failed = []
    run.set_environment()
    for place, part in enumerate(left):
        minutes = sum(each.seconds for each in left[place:]) / 60
        times = (
            f", about {part.seconds} s of the {minutes:.0f} min left, once the caches are filled"
        )
        say(f"{part.name}{'' if run.is_trial else times}")
        start = time.monotonic()
        try:
            run.measure(part, machine)
            say(f"{part.name} is in {run.root / PAGE}, after {time.monotonic() - start:.0f} s")
        except FAILURES as error:
            say(f"{part.name} failed; {error}")
            failed.append(part.name)
    return failed


def main(parts: tuple[Part, ...] = PARTS) -> int:
    options = parse_arguments(parts)
    run = Run(options)
    if options.packages:
        wanted = (name for part in options.parts for name in (*part.packages, *part.tools))
        print(*dict.fromkeys(() if options.python else wanted))
        return 0
    if options.list:
        for part in options.parts:
            lines = map(shlex.join, run.command_lines(part))
            print(f"{part.name}, about {part.seconds} s", *lines, sep="\n  ")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        failed = measure_all(options, run)
    except FAILURES as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("interrupted; add --resume to go on")
        return 130
    if failed:
        say(f"{', '.join(failed)} failed; add --resume to run only those again")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
