"""The exceptions that the native module raises."""

from typing import TYPE_CHECKING, Literal

Kind = Literal[
    "invalid_argument", "mismatch", "timeout", "peer_lost", "aborted", "system", "internal"
]


class Error(RuntimeError):
    """A call failed. Unless `kind` is "invalid_argument", its group has ended on every rank."""

    __module__ = "plait"

    if TYPE_CHECKING:  # The native module must be able to make one without running Python code.

        def __init__(self, kind: Kind, message: str, /) -> None: ...

    @property
    def kind(self) -> Kind:
        kind: Kind = self.args[0]
        return kind

    def __str__(self) -> str:
        return str(self.args[-1])


class ArgumentValueError(Error, ValueError):
    """A call was refused for a value, and had no effect."""


class ArgumentTypeError(Error, TypeError):
    """A call was refused for a type or dtype, and had no effect."""


def refusal(kind: type[ArgumentValueError | ArgumentTypeError], message: str) -> Error:
    return kind("invalid_argument", message)
