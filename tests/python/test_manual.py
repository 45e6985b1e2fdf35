"""The manual's links and its guides for Python. tests/embedding/run.sh follows those for C++."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in PAGES
        for link, target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert PAGES
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for _, target, _ in links_of(readme)} == {readme}


@pytest.mark.parametrize(
    "guide",
    ["numpy", *(pytest.param(name, marks=pytest.mark.slow) for name in ("training", "serving"))],
)
def test_a_guides_commands_print_what_it_shows(guide, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        torchrun = {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(probe.getsockname()[1])}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    follow = [ROOT / "tests/manual/follow_guide.py", ROOT / f"docs/guides/{guide}.md"]
    # torchrun may be of the environment that this one inherits torch from.
    environment = os.environ | torchrun | {"PATH": path, "PYTHON_EXEC": sys.executable}
    subprocess.run([sys.executable, *follow], cwd=tmp_path, env=environment, check=True)
