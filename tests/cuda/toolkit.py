"""Finds NVIDIA's files in CUDA's toolkit, or in the nvidia-* packages of the Python in PYTHON.

Usage: toolkit.py nvrtc                     prints the real NVRTC's path
       toolkit.py declarations COMPILER...  compiles declarations.cpp against the real headers

The second is skipped if there are none, unless PLAIT_STAND_IN_NVRTC says that there is a toolkit.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKIPPED = 77
#: torch's packages lack the compiler's own headers. cublasLt.h needs only this much of them.
IN_PLACE_OF_THE_COMPILERS = {
    "crt/host_defines.h": "".join(
        f"#define {name}\n"
        for name in (
            "__host__",
            "__device__",
            "__device_builtin__",
            "__forceinline__ inline",
            "__align__(n) __attribute__((aligned(n)))",
            "__builtin_align__(n) __align__(n)",
            "CUDARTAPI",
            "CUDART_CB",
        )
    ),
    "nv/target": "#define NV_IF_TARGET(...)\n#define NV_IF_ELSE_TARGET(...)\n",
}


def folders() -> list[Path]:
    question = "import sysconfig; print(sysconfig.get_path('platlib'))"
    python = os.environ.get("PYTHON", sys.executable)
    packages = Path(subprocess.check_output([python, "-c", question], text=True).strip())
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return [*sorted(packages.glob("nvidia/*")), toolkit]


def find(pattern: str) -> Path | None:
    return next((path for folder in folders() for path in sorted(folder.glob(pattern))), None)


def print_nvrtc() -> int:
    library = find("lib*/libnvrtc.so.1?")
    if library is None:
        sys.exit("there is no NVRTC; set CUDA_HOME, or PYTHON to one that has torch for CUDA")
    print(library)
    return 0


def check_declarations(compiler: list[str]) -> int:
    includes = []
    for name in ("cuda.h", "nvrtc.h", "cublasLt.h"):
        header = find(f"include/{name}")
        if header is None:
            print(f"there is no {name}; set CUDA_HOME, or PYTHON to one that has torch for CUDA")
            return 1 if os.environ.get("PLAIT_STAND_IN_NVRTC") else SKIPPED
        print(header)
        includes.append(f"-isystem{header.parent}")
    with tempfile.TemporaryDirectory() as spare:
        for name, text in IN_PLACE_OF_THE_COMPILERS.items():
            Path(spare, name).parent.mkdir()
            Path(spare, name).write_text(text)
        includes += [f"-idirafter{spare}", f"-I{ROOT}", f"-I{ROOT / 'interfaces'}"]
        source = ROOT / "tests/cuda/declarations.cpp"
        return subprocess.call([*compiler, "-std=c++20", "-fsyntax-only", *includes, source])


if __name__ == "__main__":
    sys.exit(print_nvrtc() if sys.argv[1] == "nvrtc" else check_declarations(sys.argv[2:]))
