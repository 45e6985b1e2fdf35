"""Whole programs, started as their users start them."""

import re
import subprocess
import sys
import uuid

import pytest

from .interpreters import PROGRAMS, run_together, torchrun


def test_an_interpreter_exits_cleanly_whatever_is_going_on(tmp_path):
    (output,) = run_together([sys.executable, PROGRAMS / "exit_untidily.py", tmp_path])
    assert output.count("the handler's sum is 3") == 2
    assert "Traceback" not in output


def test_torchrun_restarts_a_job_that_lost_a_rank_before_and_after_it_met():
    program = PROGRAMS / "sum_over_ranks.py"
    (output,) = run_together(torchrun("--max-restarts=2", program, "--fail-twice"))
    assert sorted(re.findall(r"rank (\d) of 2 is done in attempt 2", output)) == ["0", "1"]


@pytest.fixture
def two_hosts():
    """The prefixes of commands that run in two network namespaces, 10.9.0.1 and 10.9.0.2."""
    if subprocess.getstatusoutput("unshare --net ip link")[0] != 0:
        pytest.skip("making network namespaces takes root and iproute2")

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    names = [f"plait-test-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add cable netns {names[0]} type veth peer cable netns {names[1]}")
        for host, name in enumerate(names):
            ip(f"-n {name} address add 10.9.0.{host + 1}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_torchrun_on_two_hosts_needs_no_settings(two_hosts):
    command = torchrun("--nnodes=2", address="10.9.0.1")
    program = PROGRAMS / "sum_over_ranks.py"
    outputs = run_together(
        *([*on, *command, f"--node-rank={host}", program] for host, on in enumerate(two_hosts)),
        PLAIT_LOG="info",
    )
    output = "".join(outputs)
    assert sorted(re.findall(r"rank (\d) of 4 is done", output)) == list("0123")
    assert re.search(r"rank 0 to rank 1, .*: shared memory", output)
    assert re.search(r"rank 0 to rank 2, .*: TCP", output)
