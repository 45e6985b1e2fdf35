"""What needs no torch also runs on the stand-in for CUDA's driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STAND_IN = HERE.parents[2] / "build/release/tests/cuda/stand_in"


@pytest.mark.skipif(
    not (STAND_IN / "libcuda.so.1").exists(), reason="the stand-in is not built; run ./dev build"
)
def test_arrays_that_have_only_dlpack(tmp_path):
    folders = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")]))
    variables = {"LD_LIBRARY_PATH": folders, "PLAIT_TEST_GPU": "1", "PLAIT_CACHE": str(tmp_path)}
    child = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            HERE / "test_card_dlpack.py",
        ],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert child.returncode == 0 and "skipped" not in child.stdout, child.stdout + child.stderr
