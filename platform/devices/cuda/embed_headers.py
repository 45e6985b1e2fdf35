"""Writes the kernels' headers into a C++ header, for NVRTC.

Usage: embed_headers.py OUTPUT HEADER...
"""

import sys
from pathlib import Path


def main(output: str, *names: str) -> None:
    headers = [Path(name) for name in names]
    columns = {
        "header_names": [f'"{header.name}"' for header in headers],
        "header_texts": [f'R"header({header.read_text("utf-8")})header"' for header in headers],
    }
    arrays = "".join(
        f"inline constexpr std::array {name}{{{', '.join(entries)}}};\n"
        for name, entries in columns.items()
    )
    text = f"#pragma once\n#include <array>\nnamespace plait::cuda {{\n{arrays}}}\n"
    Path(output).write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
