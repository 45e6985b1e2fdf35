import json

import pytest

from .interpreters import PROGRAMS, python, run_together, torchrun

# Runs the script as it is, and then saves Plait's record of calls beside the script's report.
WATCHED = """
import json, pathlib, runpy, sys
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
import plait.torch
record = plait.torch.recent_calls()
pathlib.Path(sys.argv[1], f"calls{record['rank']}.json").write_text(json.dumps(record["calls"]))
"""


def test_plait_carries_the_gradients_of_an_unmodified_trainer_script(tmp_path):
    pytest.importorskip("accelerate", reason="this test needs transformers and accelerate")
    script, alone, job = PROGRAMS / "trainer.py", tmp_path / "alone", tmp_path / "job"
    interpreter, *watched = python(WATCHED, script, job, "4")
    run_together(
        [interpreter, script, alone, "8"],
        torchrun("--no-python", interpreter, *watched),
        PLAIT_REPLACE_GLOO="1",
        HF_HUB_OFFLINE="1",
    )
    expected, report = (json.loads((path / "report.json").read_text()) for path in (alone, job))
    assert report["losses"] == pytest.approx(expected["losses"], rel=1e-3)
    for rank in (0, 1):
        calls = json.loads((job / f"calls{rank}.json").read_text())
        sums = [call["count"] for call in calls if call["collective"] == "all_reduce"]
        assert sums.count(report["parameters"]) == len(report["losses"]) == 5
