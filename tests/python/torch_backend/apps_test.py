"""The example and the benchmarks, with the variables that torchrun would give them."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch._dynamo  # noqa: F401 (every optimizer imports it, which would take each rank seconds)

from .forking import describe, fork_ranks
from .interpreters import free_port

APPS = Path(__file__).parents[3] / "apps"


def output_of(program, *arguments, ranks=2):
    port = free_port()

    def main(rank, _folder):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), LOCAL_RANK=str(rank))
        os.environ.update(
            LOCAL_WORLD_SIZE=str(ranks), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)
        )
        sys.argv = [program, *arguments]
        sys.path.insert(0, str((APPS / program).parent))
        runpy.run_path(str(APPS / program), run_name="__main__")

    endings = fork_ranks(ranks, main, patience_s=240)
    assert [ending.exit_code for ending in endings] == [0] * ranks, describe(endings)
    return endings[0].output


def test_the_digits_example_learns_alike_on_both_backends():
    pytest.importorskip("sklearn.datasets", reason="the example needs scikit-learn")
    outputs = [
        output_of("examples/train_digits.py", "--epochs=3", f"--backend={name}")
        for name in ("plait", "gloo")
    ]
    ours, gloos = ([*map(float, re.findall(r"loss (\S+)", output))] for output in outputs)
    assert len(ours) == 3 and ours == pytest.approx(gloos, abs=1e-3)
    assert int(re.search(r"(\d+) of 261 unseen digits right", outputs[0])[1]) > 230


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("beside_gloo", 10), ("training_steps", 7)])
def test_a_benchmark_beside_gloo_gives_every_figure(name, rows):
    output = output_of(f"benchmarks/{name}.py", "--rounds=1")
    assert len(re.findall(r"(?m)^\|[^|]+(?:\| [*\d.]+ +){3,4}\|$", output)) == rows, output


def test_the_benchmark_of_outstanding_calls_gives_every_figure():
    output = output_of("benchmarks/outstanding_calls.py", "--calls=20")
    assert len(re.findall(r"\| [\d.]+ +\| [\d.]+ +\|", output)) == 8


@pytest.mark.parametrize(
    ("name", "ratios"),
    [("all_reduce", 3), ("attention", 2), ("bandwidth", 36), ("block", 4), ("first_call", 1)],
)
@pytest.mark.usefixtures("warm_dynamo")
def test_a_dry_run_of_a_benchmark_for_gpus_gives_every_ratio(name, ratios):
    output = output_of(f"benchmarks/cuda_{name}.py", "--dry-run", "--rounds=1", ranks=1)
    assert len(re.findall(r"\d[x%]", output)) == ratios, output
