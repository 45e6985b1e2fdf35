"""Notes the branches on sizes that a model takes while it is traced.

`torch.export` takes every size for 2 or more, and so forgets a test such as `length > 1`.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch

#: Their branches on a size of 1 choose between ways to the same result.
_WRITTEN_FOR_EXPORT = ("torch", "transformers")


@contextlib.contextmanager
def noting_branches() -> Iterator[list[Any]]:
    """Gives the conditions that held, as sympy's expressions."""
    conditions: list[Any] = []
    truth: Any = torch.SymBool
    decide = truth.__bool__

    def decide_and_note(condition: Any) -> bool:
        holds = bool(decide(condition))
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if package not in _WRITTEN_FOR_EXPORT:
            conditions.append(condition.node.expr if holds else ~condition.node.expr)
        return holds

    truth.__bool__ = decide_and_note
    try:
        yield conditions
    finally:
        truth.__bool__ = decide
