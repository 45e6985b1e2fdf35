"""What the names of operations mean for Python's numbers and objects."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

Function = Callable[[Any, Any], Any]

FUNCTIONS: dict[str, Function] = {
    "sum": operator.add,
    "prod": operator.mul,
    "min": min,
    "max": max,
    "avg": operator.add,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
}


def reduced(op: str | Function, values: Sequence[Any]) -> Any:
    """From left to right."""
    total = functools.reduce(FUNCTIONS[op] if isinstance(op, str) else op, values)
    return total / len(values) if op == "avg" else total
