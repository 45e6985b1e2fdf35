"""Prints the version of torch and the folder of its include/ and lib/, if this Python has it."""

from importlib import metadata, util
from pathlib import Path

if (spec := util.find_spec("torch")) and spec.origin:
    package = Path(spec.origin).parent
    print(metadata.version("torch"))
    # conda keeps the headers and libraries in its prefix, and links to the latter.
    print(
        package
        if (package / "include/c10").is_dir()
        else (package / "lib/libc10.so").resolve().parents[1]
    )
