"""Each order of imports, in a fresh interpreter."""

import pytest

from .interpreters import python, run_together

USE = """
import torch, torch.distributed as dist
dist.init_process_group("plait", store=dist.HashStore(), rank=0, world_size=1)
dist.all_gather([out := torch.zeros(3)], torch.arange(3.0))
assert out.tolist() == [0, 1, 2]
"""


def test_torch_alone_knows_the_backend_and_loads_its_code_only_for_a_group():
    is_loaded = "any('libplait' in line for line in open('/proc/self/maps'))"
    run_together(python(f"import torch\nassert not {is_loaded}\n{USE}\nassert {is_loaded}"))


@pytest.mark.parametrize("first", ["plait.torch", "plait._core"])
def test_plait_may_be_imported_before_torch(first):
    run_together(python(f"import {first}\n{USE}"))


def test_importing_plait_after_torch_registers_it_without_the_entry_point():
    code = (
        "import torch\nassert not hasattr(torch.distributed.Backend, 'PLAIT')\nimport plait.torch"
    )
    run_together(python(code + USE), TORCH_DEVICE_BACKEND_AUTOLOAD="0")


def test_a_build_for_another_torch_is_reported_only_when_a_group_is_made():
    code = """
import plait._build
plait._build.TORCH_VERSION = "1.2.3"
import torch, torch.distributed as dist, plait.torch
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
try:
    dist.new_group(backend="plait")
except ImportError as error:
    print(error)
"""
    (output,) = run_together(python(code))
    assert "built for torch 1.2.3" in output
    assert "pip install --no-build-isolation" in output


def test_the_entry_point_does_not_raise_when_torch_refuses_it(monkeypatch):
    import torch.distributed as dist
    from plait import _torch_entry

    monkeypatch.setattr(dist.Backend, "_plugins", {})
    monkeypatch.setattr(dist.Backend, "register_backend", None)
    with pytest.raises(TypeError):
        _torch_entry.register()
    _torch_entry.on_import_of_torch()
