"""This folder is no package, since one named `cuda` would hide NVIDIA's from torch."""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))


def pytest_configure(config):
    config.addinivalue_line("markers", "card: needs a GPU, so only `./dev test --gpu` runs it")


@pytest.fixture(autouse=True)
def card_if_marked(request):
    """A process that has used a card could not fork the ranks of the other folders' tests."""
    if request.node.get_closest_marker("card") is None:
        return
    if os.environ.get("PLAIT_TEST_GPU") != "1":
        pytest.skip("it needs a GPU; run ./dev test --gpu")
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
