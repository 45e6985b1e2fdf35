"""Sorts the arguments of a kernel's call into tensors, constants and options."""

import array
import inspect
import numbers
import sys
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from plait._core import Size, Tensor
from plait._errors import ArgumentTypeError, ArgumentValueError, Error

OPTIONS = frozenset(
    [
        "device",
        "profile",
        "threads",
        "deterministic",
        "openmp",
        "allow_tf32",
        "groups",
        "cube_tile",
        "vector_tile",
        "split_k",
    ]
)

Axes = Sequence[str | int | Size | None]


def is_tensor(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or isinstance(
        value, Tensor | memoryview | array.array | bytearray
    )


def key_of(value: object) -> Hashable:
    """Equal only for constants that record alike, which 1 and 1.0, or 0.0 and -0.0, need not."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, numbers.Number):
        return type(value), repr(value)
    if isinstance(value, tuple | list):
        return type(value), *map(key_of, value)
    if isinstance(value, dict):
        return type(value), *map(key_of, value.items())
    if is_tensor(value) or not isinstance(value, Hashable):
        raise ArgumentTypeError(
            "invalid_argument",
            f"a kernel's constant is or holds a {type(value).__name__}, which could change "
            "unseen; give each tensor as an argument of its own, and constants that can be hashed",
        )
    return value


def _name_users_line(error: Error) -> None:
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith("plait.")
    ]
    if frames and not any(str(error).startswith(f"{file}:") for file, _ in frames):
        error.args = (error.kind, "{}:{}: {}".format(*frames[-1], error))


class CallForm:
    """All calls with the same keywords, and arguments of the same types, have one form.

    A call's *values* are its positional arguments, and then its keywords' values.
    """

    def __init__(
        self,
        function: Callable[..., object],
        axes: Mapping[str, Axes],
        arguments: Sequence[object],
        keywords: Mapping[str, object],
    ) -> None:
        signature = inspect.signature(function)
        self._function = function
        self._count = len(arguments)
        self._keywords = list(keywords)
        self._options = OPTIONS.intersection(keywords) - signature.parameters.keys()
        values = [*arguments, *keywords.values()]
        places, named_places = self._split(range(len(values)))
        try:
            bound = signature.bind(*places, **named_places).arguments
        except TypeError as error:
            raise ArgumentTypeError("invalid_argument", f"{function.__name__}: {error}") from None
        names: dict[int, str] = {}
        for name, place in bound.items():
            if isinstance(place, dict):
                names.update({own: key for key, own in place.items()})
            elif isinstance(place, tuple):
                names.update({own: f"{name}[{i}]" for i, own in enumerate(place)})
            else:
                names[place] = name
        self.tensors = [place for place in names if is_tensor(values[place])]
        self.others = [place for place in range(len(values)) if place not in self.tensors]
        for place in self.others:
            if names.get(place) in axes and values[place] is not None:
                raise ArgumentTypeError(
                    "invalid_argument",
                    f'{function.__name__}: "{names[place]}" is a {type(values[place]).__name__}, '
                    "but must be a NumPy array, a torch tensor or have DLPack",
                )
        self.parameters = [(names[place], axes.get(names[place])) for place in self.tensors]
        self.is_in_graph = any(isinstance(value, Tensor) for value in values)
        torch = sys.modules.get("torch")
        #: Torch's threads of the moment, or 0 in a call without its tensors.
        self.count_threads: Callable[[], int] = int
        if torch is not None and any(isinstance(value, torch.Tensor) for value in values):
            self.count_threads = torch.get_num_threads

    def _split(self, values: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        named = zip(self._keywords, values[self._count :], strict=True)
        return values[: self._count], {k: v for k, v in named if k not in self._options}

    def options_in(self, values: Sequence[object]) -> dict[str, Any]:
        named = zip(self._keywords, values[self._count :], strict=True)
        return {name: value for name, value in named if name in self._options}

    def record(self, values: Sequence[object], tensors: Sequence[Tensor]) -> None:
        """Runs the function on these values, with the tensors in place of the arrays."""
        given = list(values)
        for place, tensor in zip(self.tensors, tensors, strict=True):
            given[place] = tensor
        arguments, keywords = self._split(given)
        try:
            result = self._function(*arguments, **keywords)
        except Error as error:
            _name_users_line(error)
            raise
        if result is not None:
            code = inspect.unwrap(self._function).__code__
            raise ArgumentValueError(
                "invalid_argument",
                f"{code.co_filename}:{code.co_firstlineno}: {self._function.__name__} returns a "
                "value, but a kernel writes its results into its arguments: y[...] = value",
            )
