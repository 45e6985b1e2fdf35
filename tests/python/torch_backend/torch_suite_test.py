import re
import sys
from pathlib import Path

from .interpreters import run_together


def test_what_passes_on_gloo_in_torchs_own_suite_passes_on_plait(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    (output,) = run_together([sys.executable, "-m", "torch_backend.torch_suite", "--quick"])
    assert int(re.search(r"plait: (\d+) passed", output)[1]) > 100, output
