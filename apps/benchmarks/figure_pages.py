"""Writes measured tables between the markers of docs/performance.md and of the README."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tables import HEADLINE, Table, tables_in

PAGE = "docs/performance.md"
README = "README.md"
BLOCK = re.compile(r"<!-- figures: ([\w-]+) -->\n(.*?)<!-- end of figures -->", re.DOTALL)
MACHINE = "machine"
UNMEASURED = "Not measured on this machine yet."


class PageError(Exception):
    """Its message is all that the user needs."""


def describe_machine(build: Path) -> str:
    """What the figures depend on, and nothing that changes from one run to the next."""
    listing = subprocess.check_output(["lscpu"], env=os.environ | {"LC_ALL": "C"}, text=True)
    cpu = dict(re.findall(r"^ *(.+?): +(.*)$", listing, re.MULTILINE))
    numbers = {"family": "CPU family", "model": "Model"}
    details = [f"{word} {cpu[key]}" for word, key in numbers.items() if key in cpu]
    flags = cpu.get("Flags", "").split()
    vectors = {"amx_tile": "AMX", "avx512f": "AVX-512", "avx2": "AVX2", "sve": "SVE"}
    details += [name for flag, name in vectors.items() if flag in flags][:1]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    compilers = json.loads((build / "meson-info/intro-compilers.json").read_text())
    compiler = compilers["host"]["cpp"]
    return (
        f"Measured on a {'virtual ' if 'Hypervisor vendor' in cpu else ''}machine with "
        f"{len(os.sched_getaffinity(0))} CPUs ({', '.join([cpu['Model name'], *details])}) and "
        f"{memory_gib:.0f} GiB, under {platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"with {compiler['id']} {compiler['version']}."
    )


def blocks_of(text: str) -> dict[str, str]:
    return {name: block.strip() for name, block in BLOCK.findall(text)}


def with_blocks(text: str, blocks: dict[str, str]) -> str:
    def filled(found: re.Match[str]) -> str:
        block = blocks.get(found[1], found[2].strip())
        return f"<!-- figures: {found[1]} -->\n\n{block}\n\n<!-- end of figures -->"

    return BLOCK.sub(filled, text)


def block_for(output: str, endings: Sequence[str]) -> str:
    """The tables and headlines that a part's commands have printed, and nothing else of it."""
    tables = [
        f"{table.caption[0].upper()}{table.caption[1:]}:\n\n{table.markdown()}".strip()
        for table in tables_in(output)
    ]
    if not tables:
        raise PageError("it printed no table")
    return "\n\n".join([*tables, *(found[0] for found in HEADLINE.finditer(output)), *endings])


def headlines_of(page: str) -> str:
    """The README's table follows from the page alone, so the two cannot differ."""
    rows = [[work, peer, figures] for work, figures, peer in HEADLINE.findall(page)]
    table = Table("", ["work", "beside", "Plait's speed over theirs"], rows)
    return f"{blocks_of(page)[MACHINE]}\n\n{table.markdown() if rows else ''}".strip()


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def check_markers(root: Path, parts: Sequence[str]) -> None:
    for name, wanted in ((PAGE, [MACHINE, *parts]), (README, ["headlines"])):
        blocks = blocks_of((root / name).read_text(encoding="utf-8"))
        if missing := [part for part in wanted if part not in blocks]:
            raise PageError(
                f"{name} has no place for the figures of {missing[0]}; add the lines "
                f'"<!-- figures: {missing[0]} -->" and "<!-- end of figures -->"'
            )


def write_part(root: Path, machine: str, part: str, block: str) -> None:
    """Figures of another machine go, so that the page never mixes two."""
    page, readme = ((root / name).read_text(encoding="utf-8") for name in (PAGE, README))
    blocks = blocks_of(page)
    if blocks[MACHINE] != machine:
        blocks = dict.fromkeys(blocks, UNMEASURED)
    page = with_blocks(page, blocks | {MACHINE: machine, part: block})
    replace_file(root / PAGE, page)
    replace_file(root / README, with_blocks(readme, {"headlines": headlines_of(page)}))
