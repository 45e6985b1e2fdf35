"""Collectives on numbers, and on flat lists of them.

No rank knows the types of the others' numbers. So every such call is one all-gather, in which each
number has its type, and every rank then works out its own result. All ranks see the same bytes, so
a mistake in them is raised on all.
"""

import contextlib
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._core import Communicator
from plait._errors import ArgumentTypeError, ArgumentValueError, refusal
from plait._heading import HEADING_BYTES, Heading, check_root
from plait._mistakes import shown
from plait._reductions import reduced

_NUMPY_TYPES = [np.dtype(code).type for code in "?bhilqBHILQefdFD"]
_TYPES: list[type] = [type(None), bool, int, float, complex, *_NUMPY_TYPES]
_CODES = {kind: code for code, kind in enumerate(_TYPES)}
_PYTHON_TYPES = {kind: type(kind(0).item()) for kind in _NUMPY_TYPES}
_TOO_LONG = 255

# With a heading, one number then fills the 32 bytes that travel fastest.
_VALUE_BYTES = 23
_NUMBER_BYTES = 1 + _VALUE_BYTES
_TWO_FLOATS = struct.Struct(f"<dd{_VALUE_BYTES - 16}x")

_NEUTRAL = {"prod": 1, "min": math.inf, "max": -math.inf, "bit_and": -1}


class _Number(NamedTuple):
    kind: type
    value: Any
    """Of Python's own type."""


def is_number(value: object) -> bool:
    return type(value) in _PYTHON_TYPES


def array_of(value: object, dtype: str | None = None) -> NDArray[Any]:
    """Refuses what the dtype cannot hold, apart from a float's last digits."""
    try:
        given = np.asarray(value)
    except (ValueError, TypeError):
        raise _not_numbers(value) from None
    given_kind = given.dtype.kind
    if dtype is not None and given_kind in "fO":
        # NumPy makes floats or objects of integers that no one type of its own holds.
        exact = np.asarray(value, object)
        if all(isinstance(entry, int | np.integer) for entry in exact.flat):
            given, given_kind = exact, "i"
    if given_kind not in "biufc":
        raise _not_numbers(value)
    if dtype is None:
        return given
    try:
        kind = np.dtype(dtype).kind
    except TypeError:
        kind = "V"
    fitting = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}.get(kind, "")
    if given.size and given_kind not in fitting:
        raise refusal(ArgumentTypeError, f"{shown(value)} cannot become {dtype}, the dtype of out")
    with contextlib.suppress(OverflowError, FloatingPointError), np.errstate(over="raise"):
        converted = given.astype(dtype)
        if kind not in "iu" or converted.tolist() == given.tolist():
            return converted
    raise refusal(ArgumentValueError, f"{shown(value)} does not fit {dtype}, the dtype of out")


def call(
    world: Communicator,
    name: str,
    value: Any,
    out: Any,
    op: str,
    root: int,
    timeout: Any,
    blocking: bool,
) -> Any:
    """`name` is that of the communicator's method."""
    check_root(world, name, root)
    is_list = isinstance(value, list | tuple)
    if name == "broadcast" and (is_list or (value is None and world.rank == root)):
        raise refusal(
            ArgumentTypeError,
            f"broadcast takes an array or a number, not {shown(value)}; use broadcast_object",
        )
    numbers = value if is_list else [value]
    heading = Heading(name, root, op)
    sent = heading.packed() + b"".join([_packed(number, value) for number in numbers])
    target = None
    if out is not None and world.rank == root:
        target = _target_in(out, len(numbers) * (world.size if name == "gather" else 1))
    received = bytearray(len(sent) * world.size)

    def make_result() -> Any:
        heading.require_of_all(world, received)
        rows = [
            _unpacked(received[rank * len(sent) : (rank + 1) * len(sent)], name, rank)
            for rank in ([root] if name == "broadcast" else range(world.size))
        ]
        if name in ("broadcast", "all_gather", "gather"):
            results = [[_typed(number.kind, number.value) for number in row] for row in rows]
        else:
            count = {"scan": world.rank + 1, "exclusive_scan": world.rank}.get(name, world.size)
            results = [[_reduced(op, column, count) for column in zip(*rows, strict=True)]]
        if name in ("reduce", "gather") and world.rank != root:
            return None
        if target is not None:
            target[...] = array_of(results, target.dtype.name).reshape(target.shape)
            return None
        shaped = [
            tuple(row) if isinstance(value, tuple) else row if is_list else row[0]
            for row in results
        ]
        return shaped if name.endswith("gather") else shaped[0]

    return world._all_gather_labelled(
        "Python numbers", sent, received, make_result, timeout=timeout, blocking=blocking
    )


def _not_numbers(value: object) -> Exception:
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        advice = "give the array alone, with no count or datatype beside it"
    else:
        advice = "give an array, or use the call whose name ends in _object"
    return refusal(ArgumentTypeError, f"{shown(value)} is not a list of plain numbers; {advice}")


def _target_in(out: Any, count: int) -> NDArray[Any]:
    target = np.asarray(out)
    if isinstance(out, int | float | list | tuple) or target.dtype.hasobject:
        raise refusal(ArgumentTypeError, f"out is {shown(out)}; give an array, or leave it out")
    if not target.flags.writeable:
        raise refusal(ArgumentValueError, "out is read-only, but the call writes to it")
    if target.size != count:
        raise refusal(ArgumentValueError, f"out has {target.size} elements, but needs {count}")
    return target


def _packed(number: Any, whole: object) -> bytes:
    kind = type(number)
    if kind not in _CODES:
        # Such as a member of an IntEnum.
        kind = next((base for base in (int, float, complex) if isinstance(number, base)), kind)
    if kind not in _CODES or (number is None and whole is not None):
        raise _not_numbers(whole)
    if _PYTHON_TYPES.get(kind, kind) in (float, complex):
        return bytes([_CODES[kind]]) + _TWO_FLOATS.pack(number.real, number.imag)
    try:
        return bytes([_CODES[kind]]) + int(number or 0).to_bytes(
            _VALUE_BYTES, "little", signed=True
        )
    except OverflowError:
        return bytes([_TOO_LONG]) * _NUMBER_BYTES


def _unpacked(row: bytearray, name: str, rank: int) -> list[_Number]:
    numbers = []
    for start in range(HEADING_BYTES, len(row), _NUMBER_BYTES):
        if row[start] == _TOO_LONG:
            raise refusal(
                ArgumentValueError,
                f"in {name}, rank {rank} has an integer of more than {8 * _VALUE_BYTES} bits; "
                "use the call whose name ends in _object",
            )
        kind, data = _TYPES[row[start]], row[start + 1 : start + _NUMBER_BYTES]
        plain = _PYTHON_TYPES.get(kind, kind)
        if plain in (float, complex):
            real, imaginary = _TWO_FLOATS.unpack(data)
            numbers.append(_Number(kind, real if plain is float else complex(real, imaginary)))
        else:
            numbers.append(_Number(kind, plain(int.from_bytes(data, "little", signed=True))))
    return numbers


def _typed(kind: type, value: Any) -> Any:
    """As a number of NumPy's, if `kind` is one that can hold it."""
    if _PYTHON_TYPES.get(kind) is not type(value):
        return value
    if type(value) is int:
        limits = np.iinfo(kind)
        return kind(value) if limits.min <= value <= limits.max else value
    with contextlib.suppress(FloatingPointError), np.errstate(over="raise"):
        return kind(value)
    return value


def _reduced(op: str, numbers: Sequence[_Number], count: int) -> Any:
    """Of the first `count`, in the widest type of all."""
    plain_types = {type(number.value) for number in numbers}
    widest: type = next(kind for kind in (complex, float, int, bool) if kind in plain_types)
    if (op.startswith("bit_") and widest in (float, complex)) or (
        op in ("min", "max") and widest is complex
    ):
        raise refusal(ArgumentTypeError, f'op "{op}" does not take a {widest.__name__}')
    if widest is bool and op in ("sum", "prod", "avg"):
        widest = int
    values = [widest(number.value) for number in numbers[:count]]
    if not values:
        neutral = _NEUTRAL.get(op, 0)
        result = neutral > 0 or op == "bit_and" if widest is bool else neutral + widest(0)
    elif op in ("min", "max") and widest is float and any(map(math.isnan, values)):
        result = math.nan
    else:
        result = reduced(op, values)
    kinds = {number.kind for number in numbers}
    return _typed(kinds.pop(), result) if len(kinds) == 1 else result
