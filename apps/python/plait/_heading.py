"""Every call on numbers or objects begins with an all-gather, whose bytes say which call it is."""

import contextlib
import struct
from typing import NamedTuple

from plait._core import Communicator
from plait._errors import ArgumentValueError, Error, refusal
from plait._reductions import FUNCTIONS

_ROOTED = ("broadcast", "reduce", "gather", "scatter")
_PLAIN = (*_ROOTED, "all_reduce", "all_gather", "all_to_all", "scan", "exclusive_scan")
_CALLS = (*_PLAIN, *(f"{name}_object" for name in _PLAIN))
_OPS = (*FUNCTIONS, "a function")
_FORMAT = struct.Struct("<HHi")

HEADING_BYTES = _FORMAT.size


def check_root(world: Communicator, call: str, root: int) -> None:
    if not 0 <= root < world.size:
        raise refusal(
            ArgumentValueError,
            f"in {call}, the root is {root}, but the ranks are 0 to {world.size - 1}",
        )


class Heading(NamedTuple):
    call: str
    root: int = 0
    op: str = "sum"

    def __str__(self) -> str:
        plain = self.call.removesuffix("_object")
        details = [self.op] if plain.endswith(("reduce", "scan")) else []
        details += [f"root {self.root}"] if plain in _ROOTED else []
        return self.call + (f" ({', '.join(details)})" if details else "")

    def packed(self) -> bytes:
        return _FORMAT.pack(_CALLS.index(self.call), _OPS.index(self.op), self.root)

    def require_of_all(self, world: Communicator, rows: bytearray) -> None:
        """Each rank's row starts with its heading. A difference ends the group, as for arrays."""
        own = self.packed()
        for rank, start in enumerate(range(0, len(rows), len(rows) // world.size)):
            if rows.startswith(own, start):
                continue
            call, op, root = _FORMAT.unpack_from(rows, start)
            sides = sorted([(world.rank, self), (rank, Heading(_CALLS[call], root, _OPS[op]))])
            # So that every rank has its rows, and gets this error and not the abort's.
            with contextlib.suppress(Error):
                world.barrier(timeout=2)
            world.abort()
            raise Error(
                "mismatch", ", but ".join("rank {} called {}".format(*one) for one in sides)
            )
