"""Does what a guide of the manual tells its reader to do, in the current folder.

Usage: follow_guide.py GUIDE

A block of code that follows "Save this as `NAME`:" goes into that file. An `sh` block is run, and
must print each line of a `text` block right after it, in which "…" stands for anything. Plait is
installed already, so the section "Install" is skipped. So is a block after "<!-- not run".
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?P<before>.*?)^```(?P<language>\w+)\n(?P<code>.*?)^```\n", re.S | re.M)


def run(commands: str) -> str:
    shell = ["bash", "-eo", "pipefail", "-c", commands]
    job = subprocess.run(shell, capture_output=True, text=True, timeout=300, check=False)
    if job.returncode != 0:
        sys.exit(f"{commands}exited with {job.returncode}:\n{job.stdout}{job.stderr}")
    return job.stdout + job.stderr


def expect(lines: str, printed: str) -> None:
    for line in lines.splitlines():
        if not re.search(".*".join(map(re.escape, line.split("…"))), printed):
            sys.exit(f"the guide shows {line!r}, but its command printed:\n{printed}")


def follow(guide: Path) -> None:
    Path("apps").symlink_to(ROOT / "apps")
    steps = re.sub(r"^## Install\n.*?(?=^## )", "", guide.read_text(), flags=re.S | re.M)
    printed = None
    for before, language, code in BLOCK.findall(steps):
        if name := re.search(r"Save\s\w+\sas\s`(.+)`:\s*$", before):
            Path(name[1]).write_text(code)
        elif language == "sh" and "<!-- not run" not in before:
            printed = run(code)
        elif language == "text" and not before.strip():
            expect(code, printed or "")
    if printed is None:
        sys.exit(f"{guide} has no command to run")


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
