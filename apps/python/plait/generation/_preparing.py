"""Keeps exported models in the user's cache folder. Another process exports, so that PyTorch's
memory and threads end with it."""

import contextlib
import fcntl
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from plait import Graph
from plait._errors import ArgumentValueError, Error

Progress = Callable[[str], object]

GRAPH, TOKENIZER, FACTS = "step.plait", "tokenizer.json", "facts.json"
#: The exporting process starts each line of its output with one of these.
STAGE, REFUSAL = "stage: ", "refusal: "

_WEIGHTS = ("fp32", "bf16", "int8", "int4")


@contextlib.contextmanager
def prepared(
    model: str, weights: str, rank: int, ranks: int, progress: Progress | None
) -> Iterator[tuple[Path, Graph]]:
    """The folder of the export, which no other process replaces meanwhile, and its graph."""
    if weights not in _WEIGHTS:
        raise ArgumentValueError(
            "invalid_argument", f"weights is {weights!r}; give one of {', '.join(_WEIGHTS)}"
        )
    identity = _identify(model)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "plait", "models")
    slot = home / identity["name"] / f"{weights}-{rank}-of-{ranks}"
    folder = slot / identity["version"]
    slot.mkdir(parents=True, exist_ok=True)
    with open(slot.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        graph = None
        with contextlib.suppress(Error):
            graph = Graph.load(folder / GRAPH)
        if graph is None or not all((folder / name).exists() for name in (TOKENIZER, FACTS)):
            shutil.rmtree(slot)  # What is stale, unfinished or damaged.
            folder.mkdir(parents=True)
            _export(
                [model, identity["revision"], weights, str(rank), str(ranks), str(folder)], progress
            )
            graph = Graph.load(folder / GRAPH)
        yield folder, graph


def _identify(model: str) -> dict[str, str]:
    command = [sys.executable, str(Path(__file__).with_name("_identify.py")), model]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        raise ArgumentValueError("invalid_argument", child.stderr.strip().rpartition("\n")[2])
    identity: dict[str, str] = json.loads(child.stdout)
    return identity


def _export(arguments: list[str], progress: Progress | None) -> None:
    command = [sys.executable, "-m", "plait.torch._export.pretrained", *arguments]
    # Threads that spin would take the cores from other ranks' exports.
    variables = {"OMP_WAIT_POLICY": "passive", **os.environ}
    if not (progress and os.isatty(2)):
        variables["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    stage, refusal = "importing PyTorch", []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as child:

        def read() -> None:
            for line in child.stdout or ():
                lines.put(line)
            lines.put("")

        threading.Thread(target=read, daemon=True).start()
        try:
            while True:
                if progress:
                    progress(stage)
                with contextlib.suppress(queue.Empty):
                    if not (line := lines.get(timeout=1)):
                        break
                    if line.startswith(STAGE):
                        stage = line.removeprefix(STAGE).rstrip()
                    elif line.startswith(REFUSAL):
                        refusal.append(line.removeprefix(REFUSAL).rstrip())
        except BaseException:
            child.kill()
            raise
    if refusal:
        raise ArgumentValueError("invalid_argument", "\n".join(refusal))
    if child.returncode:
        raise Error("system", f"the export ended with status {child.returncode} while {stage}")
