"""Prints the version and the folder of this Python's torch, or nothing if it has none."""

from importlib import metadata, util

if (spec := util.find_spec("torch")) and spec.submodule_search_locations:
    print(metadata.version("torch"))
    print(spec.submodule_search_locations[0])
