"""Keeps exported models in the user's cache folder. Another process exports, so that PyTorch's
memory and threads end with it."""

import contextlib
import fcntl
import hashlib
import importlib.metadata
import os
import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import plait
from plait._errors import ArgumentValueError, Error

Progress = Callable[[str], object]

GRAPH, TOKENIZER, FACTS = "step.plait", "tokenizer.json", "facts.json"
#: The exporting process starts each line of its output with one of these.
STAGE, REFUSAL = "stage: ", "refusal: "

_WEIGHTS = ("fp32", "bf16", "int8", "int4")
_PACKAGE = Path(__file__).parent.parent
_EXPORTING = ("torch/_compile", "torch/_export")


@contextlib.contextmanager
def prepared(
    model: str, weights: str, rank: int, ranks: int, progress: Progress | None
) -> Iterator[Path]:
    """The folder of the export, which no other process replaces meanwhile."""
    if weights not in _WEIGHTS:
        raise ArgumentValueError(
            "invalid_argument", f"weights is {weights!r}; give one of {', '.join(_WEIGHTS)}"
        )
    if os.path.isdir(model):
        model, revision = os.path.realpath(model), "main"
        source = _stamps(Path(model).iterdir())
    else:
        source = revision = _revision_of(model)

    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "plait", "models")
    slot = home / f"{Path(model).name}-{_digest(model)}" / f"{weights}-{rank}-of-{ranks}"
    folder = slot / _digest(source, _exporter())
    slot.mkdir(parents=True, exist_ok=True)
    with open(slot.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not all((folder / name).exists() for name in (GRAPH, TOKENIZER, FACTS)):
            shutil.rmtree(slot)  # What is stale or unfinished.
            folder.mkdir(parents=True)
            _export([model, revision, weights, str(rank), str(ranks), str(folder)], progress)
        yield folder


def _exporter() -> str:
    """It changes with whatever code has a part in an export."""
    try:
        versions = [importlib.metadata.version(name) for name in ("torch", "transformers")]
    except importlib.metadata.PackageNotFoundError as error:
        raise Error("system", f"generation needs {error.name}; install it with pip") from None
    sources = sorted(path for name in _EXPORTING for path in (_PACKAGE / name).rglob("*.py"))
    return _digest(plait.__version__, versions, [_digest(path.read_bytes()) for path in sources])


def _stamps(paths: Iterable[Path]) -> str:
    """No write to a file can keep its time of change."""
    files = sorted(path for path in paths if path.is_file())
    return repr([(path.name, path.stat().st_size, path.stat().st_ctime_ns) for path in files])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _revision_of(name: str) -> str:
    """The hub's latest; or without a network, the latest that was downloaded."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, "config.json")).parent.name
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ArgumentValueError(
            "invalid_argument", f'"{name}" is no folder, and the hub gives no such model: {reason}'
        ) from None


def _export(arguments: list[str], progress: Progress | None) -> None:
    command = [sys.executable, "-m", "plait.torch._export.pretrained", *arguments]
    silence = {} if progress else {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    stage, refusal = "importing PyTorch", []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **silence}
    ) as child:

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
