"""Gathers in one folder all that the tests on a GPU need, but for Python, torch and the driver.

Usage: pack.py BUILD_DIRECTORY FOLDER
       pack.py --targets BUILD_DIRECTORY    prints the test programs that it would take

FOLDER/python already has Plait's Python package. The rest of FOLDER is replaced.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = (
    "apps/benchmarks",
    "apps/examples",
    "pyproject.toml",
    "tests/apps/graphs",
    "tests/gpu",
    "tests/python",
    "tests/tooling",
)
#: glibc, and what comes with the driver or with torch.
NEVER_PACKED = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|cuda)\.so|ld-linux|libtorch|libc10)")
#: Python and torch load these too, and may need newer ones. So the machine's own come first.
SPARE = re.compile(r"lib(stdc\+\+|gcc_s|ssl|crypto|z|zstd)\.so")


def test_programs(build: Path) -> list[Path]:
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())
    return [
        Path(target["filename"][0])
        for target in targets
        if Path(target["defined_in"]).is_relative_to(ROOT / "tests/cuda")
        and target["type"] == "executable"
        and target["name"].endswith("_test")
    ]


def libraries_of(binaries: list[Path]) -> set[tuple[str, Path]]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s+(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {(name, Path(path)) for name, path in found if not NEVER_PACKED.match(name)}


def pack(build: Path, folder: Path) -> None:
    for name in ("apps", "bin", "lib", "tests"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "bin").mkdir(parents=True)
    (folder / "lib/spare").mkdir(parents=True)

    programs = [path for path in (build / "apps/cli/plait", *test_programs(build)) if path.exists()]
    for program in programs:
        shutil.copy(program, folder / "bin")
    for name, path in libraries_of([*programs, *folder.glob("python/plait/**/*.so*")]):
        if not path.resolve().is_relative_to(folder):
            shutil.copy(path, folder / ("lib/spare" if SPARE.match(name) else "lib") / name)

    left_out = shutil.ignore_patterns("__pycache__", ".*", "*.[ch]pp", "meson.build")
    for source in SOURCES:
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, folder / source, ignore=left_out)
        else:
            shutil.copy(ROOT / source, folder / source)
    (folder / "run").unlink(missing_ok=True)
    (folder / "run").symlink_to("tests/gpu/run.py")


if __name__ == "__main__":
    if sys.argv[1] == "--targets":
        build = Path(sys.argv[2]).resolve()
        for program in test_programs(build):
            print(program.relative_to(build))
    else:
        pack(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
