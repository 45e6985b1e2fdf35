"""Leaves all groups when the process ends, so that the other ranks do not take it for a death."""

import atexit
import sys
from collections.abc import Callable

_closers: set[Callable[[], None]] = set()


def _close_all() -> None:
    while _closers:
        _closers.pop()()


def close_at_exit(closer: Callable[[], None]) -> None:
    """Call this in the process that makes a group."""
    _closers.add(closer)
    # A child of multiprocessing may end without running atexit's handlers.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing import util

        util.Finalize(None, _close_all, exitpriority=-1000)


# At import, so that the program's own handlers, which may use a group, run before this one.
atexit.register(_close_all)
