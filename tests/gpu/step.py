"""One step of the tests on a GPU: its programs, its time limit, its log and its counts."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

#: After SIGINT, on which pytest still writes its report.
GRACE_SECONDS = 2


@dataclass(frozen=True)
class Ending:
    output: str
    #: None if it was stopped, or not started, because of the time limit.
    status: int | None

    def __str__(self) -> str:
        if self.status is None:
            return "out of time"
        return f"signal {-self.status}" if self.status < 0 else f"exit code {self.status}"


def signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


class Step:
    """Any thread may use it."""

    def __init__(self, log: Path, seconds: float) -> None:
        self.log = log
        self.counts: Counter[str] = Counter()
        #: A line for each failure, and for whatever else the reader must know.
        self.remarks: list[str] = []
        self._deadline = time.monotonic() + seconds
        self._lock = threading.Lock()
        log.write_text("")

    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def stop(self) -> None:
        self._deadline = 0

    def count(self, outcome: str, remark: str = "", times: int = 1) -> None:
        with self._lock:
            self.counts[outcome] += times
            if remark:
                self.remarks.append(f"{outcome}: {remark}")

    def run(self, command: Command, seconds: float = float("inf")) -> Ending:
        """Leaves nothing of the command's process group behind."""
        if self.is_over():
            return Ending("", None)
        started = time.monotonic()
        # Not a pipe, which a stray descendant would keep open.
        with tempfile.TemporaryFile() as file:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
            status = None
            try:
                while status is None and time.monotonic() < min(self._deadline, started + seconds):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        status = process.wait(0.1)
                if status is None:
                    signal_group(process, signal.SIGINT)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(GRACE_SECONDS)
            finally:
                signal_group(process, signal.SIGKILL)
                process.wait()
            file.seek(0)
            ending = Ending(file.read().decode(errors="replace"), status)
        with self._lock, self.log.open("a") as log:
            log.write(f"$ {shlex.join(map(str, command))[:300]}\n{ending.output}")
            log.write(f"({ending} after {time.monotonic() - started:.1f} s)\n\n")
        return ending
