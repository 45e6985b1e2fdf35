"""What an installation gives its user, and the ways to get one."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from importlib import metadata, util
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

ROOT = Path(__file__).resolve().parents[2]
PLAIT = Path(sysconfig.get_path("scripts")) / "plait"
PACKAGE_FOLDERS = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]

NUMPY_JOB = """
import numpy, plait
world = plait.Communicator.from_environment()
values = numpy.arange(3.0) + 10 * world.rank
world.all_reduce(values)
assert values.tolist() == [10, 12, 14], values
"""
TORCH_JOB = """
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("plait", store=dist.FileStore("store", 2), rank=rank, world_size=2)
values = torch.arange(3.0) + 10 * rank
dist.all_reduce(values)
assert values.tolist() == [10, 12, 14], values
"""
GROUP_OF_ONE = """
import torch.distributed as dist
dist.init_process_group("plait", store=dist.HashStore(), rank=0, world_size=1)
"""

needs_torch = pytest.mark.skipif(not util.find_spec("torch"), reason="torch is not installed")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def attempt(*command, **variables):
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def run(*command, **variables):
    result = attempt(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def errors_of(*command, **variables):
    result = attempt(*command, **variables)
    assert result.returncode != 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def job(environment, program):
    scripts = environment / "bin"
    return scripts / "plait", "launch", "--ranks", "2", "--", scripts / "python", "-c", program


def advice_in(errors):
    """The commands that end an ImportError."""
    return errors.rpartition("ImportError: ")[2].splitlines()[1:]


def site_packages(environment):
    return next(environment.glob("lib/python*/site-packages"))


def lend_packages(environment):
    """Gives it this Python's torch, among others. Its own packages come first."""
    (site_packages(environment) / "lent.pth").write_text("\n".join(PACKAGE_FOLDERS))


def test_the_package_is_typed_and_has_no_files_for_cpp():
    names = {file.name for file in metadata.files("plait")}
    assert {"py.typed", "_core.pyi", "libplait.so.0"} <= names
    assert not [name for name in names if name.endswith((".h", ".hpp", ".pc", ".a", ".in"))]


def test_the_command_has_the_version_of_the_package():
    assert run(PLAIT, "--version").stdout == f"plait {metadata.version('plait')}\n"


def test_ranks_do_not_inherit_the_signals_that_python_ignores():
    status = run(PLAIT, "launch", "--ranks", "1", "--", "grep", "SigIgn", "/proc/self/status")
    ignored = int(status.stdout.split()[1], 16)
    assert not ignored & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)


@needs_torch
def test_importing_torch_registers_the_backend_in_silence_and_without_native_code():
    program = """
import torch.distributed as dist
assert "plait" in dist.Backend.backend_list
assert "libplait" not in open("/proc/self/maps").read()
"""
    result = run(sys.executable, "-c", program)
    assert result.stdout + result.stderr == ""


@needs_torch
@pytest.mark.parametrize("imports", ["plait._core, torch", "torch, plait._core"])
def test_either_import_order_works(imports):
    run(sys.executable, "-c", f"import {imports}" + GROUP_OF_ONE)


@needs_torch
def test_another_torch_is_named_beside_the_right_one():
    errors = errors_of(
        sys.executable, "-c", "import torch; torch.__version__ = '9.1'" + GROUP_OF_ONE
    )
    assert f"built for torch {metadata.version('torch')}, but this is torch 9.1" in errors
    assert "--no-build-isolation" in advice_in(errors)[-1]


@needs_torch
def test_another_build_of_the_same_torch_is_accepted():
    rename = "import torch; torch.__version__ = torch.__version__.split('+')[0] + '+other'"
    run(sys.executable, "-c", rename + GROUP_OF_ONE)


def test_a_build_names_the_system_packages_that_are_missing(tmp_path):
    errors = errors_of(
        "meson", "setup", "build", ROOT, "-Dtests=false", PKG_CONFIG_LIBDIR=str(tmp_path)
    )
    command = next(line for line in errors.splitlines() if "apt-get install" in line)
    assert {"libhwloc-dev", "libhwy-dev"} <= set(command.split())
    assert "g++" not in command


def test_dev_pip_advises_a_virtual_environment_if_the_system_manages_python():
    if not list(Path("/usr/lib").glob("python3*/EXTERNALLY-MANAGED")):
        pytest.skip("this system does not manage its Python")
    errors = errors_of(ROOT / "dev", "pip", PYTHON="/usr/bin/python3")
    assert "/usr/bin/python3 -m venv" in errors


@needs_torch
def test_the_wheel_needs_no_root_no_compiler_and_no_library_of_the_build(tmp_path):
    origin = json.loads(metadata.distribution("plait").read_text("direct_url.json") or "{}")
    wheel = Path(unquote(urlparse(origin.get("url", "")).path))
    if "manylinux" not in wheel.name:
        pytest.skip("Plait was not installed from the wheel of `./dev wheel`")
    if attempt("unshare", "--mount", "true").returncode != 0:
        pytest.skip("hiding the system's files needs root and a mount namespace")

    os.chown(tmp_path, 65534, 65534)
    folders = [tmp_path, wheel.parent, sys.base_prefix, *PACKAGE_FOLDERS]
    script = Path(__file__).with_name("as_bare_user.sh")
    user = [script, *folders, "--", "env", "-i", f"HOME={tmp_path}", "PATH=/usr/bin:/bin"]
    assert run(*user, "id", "-u").stdout == "65534\n"
    errors_of(*user, "g++", "--version")
    errors_of(*user, sys._base_executable, "-c", "import ctypes; ctypes.CDLL('libhwloc.so.15')")

    environment = tmp_path / "environment"
    run(*user, sys._base_executable, "-m", "venv", "--without-pip", environment)
    lend_packages(environment)
    install = ["-m", "pip", "install", "--no-index", "--no-deps", "--ignore-installed", wheel]
    run(*user, environment / "bin/python", *install)
    show_maps = "if rank == 0: print(open('/proc/self/maps').read())"
    result = run(*user, *job(environment, NUMPY_JOB + TORCH_JOB + show_maps))
    assert result.stderr == ""
    for library in ("libplait", "libcapnp", "libhwloc", "libgcrypt", "_c10d"):
        lines = [line for line in result.stdout.splitlines() if f"/{library}" in line]
        assert lines, library
        assert all(str(environment) in line for line in lines), lines


@needs_torch
@pytest.mark.slow
def test_a_git_url_installs_without_torch_and_the_advice_then_adds_the_backend(tmp_path):
    """Compiles Plait twice, which takes minutes unless ccache has the objects."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    source = f"git+{ROOT.as_uri()}@{commit}"
    environment = tmp_path / "not activated"
    python = environment / "bin/python"
    # ccache knows the sources by their path from a build directory of this depth, in pip's clone.
    variables = {
        "PIP_CONFIG_SETTINGS": "build-dir=build/pip",
        "PATH": os.defpath,
        "TMPDIR": str(tmp_path),
        "CCACHE_BASEDIR": str(tmp_path),
    }

    run(sys.executable, "-m", "venv", environment)
    run(python, "-m", "pip", "install", "--no-cache-dir", "--no-compile", source, **variables)
    errors_of(python, "-c", "import torch")
    run(*job(environment, NUMPY_JOB))

    lend_packages(environment)
    errors = errors_of(python, "-c", GROUP_OF_ONE, **variables)
    assert "built without its PyTorch backend" in errors
    assert shlex.split(advice_in(errors)[-1])[-1] == source
    assert shlex.split(advice_in(errors)[-1])[0] == f"PATH={python.parent}:$PATH"
    run("sh", "-ec", "\n".join(advice_in(errors)), **variables)
    run(*job(environment, TORCH_JOB))
