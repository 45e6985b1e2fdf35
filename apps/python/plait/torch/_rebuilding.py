"""Works out the commands that build this package again, for the installed torch."""

import json
import os
import shlex
import site
import sys
import sysconfig
from importlib import metadata
from urllib.parse import unquote, urlparse


def refusal(cause: str) -> ImportError:
    source = _source()
    install = f"{shlex.quote(sys.executable)} -m pip install"
    return ImportError(
        f"{cause}. To build it for this torch, run{'' if source else ' in a checkout of Plait'}:\n"
        f"  {install} --upgrade meson-python nanobind ninja\n"
        f"  {_path_to_tools()}{install} --no-build-isolation --no-deps --no-cache-dir "
        f"--force-reinstall {shlex.quote(source or '.')}"
    )


def _source() -> str | None:
    """Where pip got this package, if that can be built again."""
    try:
        origin = json.loads(metadata.distribution("plait").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    if "vcs_info" in origin:
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    folder = unquote(urlparse(origin.get("url", "")).path)
    return folder if "dir_info" in origin and os.path.isdir(folder) else None


def _path_to_tools() -> str:
    """The build looks for meson on PATH, which has it only if the environment is activated."""
    is_users_own = __file__.startswith(site.getusersitepackages())
    tools = sysconfig.get_path("scripts", "posix_user" if is_users_own else "posix_prefix")
    return "" if tools in os.get_exec_path() else f'PATH={shlex.quote(tools)}:"$PATH" '
