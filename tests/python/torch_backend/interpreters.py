"""Starts real interpreters, for the tests of imports, launchers and exits."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"

Command = Sequence[str | Path]


def run_together(*commands: Command, **variables: str) -> list[str]:
    """What each printed. All must succeed."""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"} | variables
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in commands]
        processes = []
        for command, log in zip(commands, logs, strict=True):
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)  # Not SIGKILL: torchrun must get to end its ranks.
            processes.append(process)
        with contextlib.suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(240)
        for log in logs:
            log.seek(0)
        outputs = [log.read() for log in logs]
        codes = [process.poll() for process in processes]
        assert codes == [0] * len(codes), f"exit codes {codes}\n" + "\n".join(outputs)
        return outputs


def python(code: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-c", code, *arguments]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def torchrun(*arguments: str | Path, address: str = "127.0.0.1") -> Command:
    """Two ranks on this host, unless the arguments say otherwise."""
    meeting = [f"--master-addr={address}", f"--master-port={free_port()}", "--nproc-per-node=2"]
    return [sys.executable, "-m", "torch.distributed.run", *meeting, *arguments]
