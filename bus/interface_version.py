"""Writes the header with the interface version: a digest of all that a plugin compiles in.

Usage: interface_version.py OUTPUT CAPNP_VERSION FILE...
"""

import hashlib
import sys
from pathlib import Path

TEMPLATE = """\
#pragma once

#include <string>

// The standard library's types cross the interface too.
#if defined(_LIBCPP_VERSION)
#define PLAIT_INTERFACE_VERSION "{digest}-libc++"
#elif defined(_GLIBCXX_DEBUG)
#define PLAIT_INTERFACE_VERSION "{digest}-_GLIBCXX_DEBUG"
#elif !_GLIBCXX_USE_CXX11_ABI
#define PLAIT_INTERFACE_VERSION "{digest}-_GLIBCXX_USE_CXX11_ABI=0"
#else
#define PLAIT_INTERFACE_VERSION "{digest}"
#endif
"""


def main() -> None:
    output, capnp_version, *files = sys.argv[1:]
    digest = hashlib.sha256(capnp_version.encode())
    for file in files:
        digest.update(Path(file).read_bytes())
    Path(output).write_text(TEMPLATE.format(digest=digest.hexdigest()[:12]))


if __name__ == "__main__":
    main()
