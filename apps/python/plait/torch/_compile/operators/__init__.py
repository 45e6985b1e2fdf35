"""The ATen operations that Plait runs. A new one is a function in one of these files."""

from plait.torch._compile.operators import (
    attention,
    collectives,
    convolutions,
    fills,
    indexing,
    losses,
    matmuls,
    moves,
    optimizers,
    pointwise,
    pooling,
    reductions,
    scans,
    views,
)
from plait.torch._compile.operators.registry import RULES, Form, Rule

__all__ = [
    "RULES",
    "Form",
    "Rule",
    "attention",
    "collectives",
    "convolutions",
    "fills",
    "indexing",
    "losses",
    "matmuls",
    "moves",
    "optimizers",
    "pointwise",
    "pooling",
    "reductions",
    "scans",
    "views",
]
