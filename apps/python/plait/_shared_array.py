"""NumPy arrays in memory that the ranks of one host can read in place."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _core
from plait._errors import ArgumentTypeError


def empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike = float) -> NDArray[Any]:
    """Like `numpy.empty`, but ranks on the same host read it in place, which saves a copy."""
    element = np.empty((), dtype)
    if element.dtype.hasobject:
        raise ArgumentTypeError(
            "invalid_argument", f"dtype {element.dtype} holds references, which cannot be shared"
        )
    # A view with no memory of its own, so that NumPy judges the shape.
    model = np.broadcast_to(element, np.broadcast_shapes(shape) + element.shape)
    return np.ndarray(model.shape, model.dtype, buffer=_core.allocate(max(model.nbytes, 1)))
