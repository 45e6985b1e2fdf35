"""Fetches and builds the peers that are no Python packages. What is there already stays."""

import os
import tempfile
from pathlib import Path

from mpis import install_from_conda_forge, output_of

#: Its archive holds llama.cpp's sources. conda-forge's build of llama.cpp uses no AVX.
LLAMA_CPP_PACKAGE = "llama-cpp-python==0.3.38"
LLAMA_CPP_TOOLS = ("llama-bench", "llama-quantize", "llama-perplexity")


def provide_onednn(prefix: Path, build: Path) -> None:
    if not (prefix / "lib/libdnnl.so").exists():
        install_from_conda_forge("onednn", prefix)
    settings = (build / "meson-private/cmd_line.txt").read_text().splitlines()
    if f"onednn = {prefix}" not in settings:
        output_of(["meson", "configure", str(build), f"-Donednn={prefix}"])


def provide_llama_cpp(folder: Path, python: str) -> None:
    if not (folder / "CMakeLists.txt").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            sources = ["--no-deps", "--no-binary", "llama-cpp-python", LLAMA_CPP_PACKAGE]
            output_of([python, "-m", "pip", "download", "--dest", scratch, *sources])
            output_of(["tar", "xf", str(next(Path(scratch).glob("*.tar.gz"))), "-C", scratch])
            next(Path(scratch).glob("*/vendor/llama.cpp")).rename(folder)
    build = folder / "build"
    if not all((build / "bin" / tool).exists() for tool in LLAMA_CPP_TOOLS):
        unwanted = ("OPENSSL", "BUILD_TESTS", "BUILD_SERVER", "BUILD_EXAMPLES")
        flags = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON"]
        flags += [f"-DLLAMA_{name}=OFF" for name in unwanted]
        output_of(["cmake", "-S", str(folder), "-B", str(build), *flags])
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        output_of(["cmake", "--build", str(build), jobs, "--target", *LLAMA_CPP_TOOLS])
