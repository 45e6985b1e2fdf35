"""The ATen operations that Plait runs. A new one is a function in one of these files."""

from plait.torch._compile.operators import (
    collectives,
    fills,
    indexing,
    matmuls,
    moves,
    pointwise,
    reductions,
    scans,
    views,
)
from plait.torch._compile.operators.registry import RULES, Form, Rule

__all__ = [
    "RULES",
    "Form",
    "Rule",
    "collectives",
    "fills",
    "indexing",
    "matmuls",
    "moves",
    "pointwise",
    "reductions",
    "scans",
    "views",
]
