"""The exceptions that the native module raises."""

from typing import Literal

Kind = Literal[
    "invalid_argument", "mismatch", "timeout", "peer_lost", "aborted", "system", "internal"
]


class Error(RuntimeError):
    """A call failed. Unless `kind` is "invalid_argument", its group has ended on every rank."""

    __module__ = "plait"

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[1])


class ArgumentValueError(Error, ValueError):
    """A call was refused for a value, and had no effect."""


class ArgumentTypeError(Error, TypeError):
    """A call was refused for a type or dtype, and had no effect."""
