"""Objects as bytes.

A *head* is an object's pickle, the sizes of its large buffers, and their number. Those buffers,
such as the elements of NumPy arrays, stay out of the pickle: they are sent from where they lie, and
the new object keeps them where they arrive. A message has the buffers, each padded, and then the
head.
"""

import io
import pickle
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait._core import Received
from plait._errors import ArgumentTypeError, Error, refusal

# Below this, a copy costs less than sending a buffer by itself.
_LARGE_BYTES = 256 * 1024
_ALIGNMENT = 64
_NUMBER = struct.Struct("<q")
_FAILED = _NUMBER.pack(-1)
"""In place of the number of buffers. The text before it says why there is no object."""


class Pickled(NamedTuple):
    head: memoryview
    buffers: list[memoryview]


def padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def dump(value: object) -> Pickled:
    buffers: list[memoryview] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        memory = buffer.raw()
        if memory.nbytes >= _LARGE_BYTES:
            buffers.append(memory)
        return memory.nbytes < _LARGE_BYTES

    head = io.BytesIO()
    pickle.dump(value, head, protocol=5, buffer_callback=stays_in_pickle)
    head.write(struct.pack(f"<{len(buffers) + 1}q", *map(len, buffers), len(buffers)))
    return Pickled(head.getbuffer(), buffers)


def buffer_sizes(head: memoryview) -> tuple[int, ...]:
    (count,) = _NUMBER.unpack_from(head, -_NUMBER.size)
    return struct.unpack_from(f"<{count}q", head, -_NUMBER.size * (count + 1))


def load(head: memoryview, buffers: Sequence[memoryview]) -> Any:
    return pickle.loads(head, buffers=buffers)  # It ignores what follows a pickle.


def failure(rank: int, action: str, error: Exception) -> bytes:
    """A text for other ranks."""
    text = f"rank {rank} cannot {action}: {type(error).__name__}: {error}"
    return text.encode(errors="replace")[:1000]


def error_of(call: str, text: bytes, cause: Exception | None = None) -> Error:
    error = refusal(ArgumentTypeError, f"in {call}, {text.decode(errors='replace')}")
    error.__cause__ = cause
    return error


def message_of(value: object, rank: int, may_lend: bool) -> tuple[list[Any], Error | None]:
    """The pieces of a message; and, if they only say that it failed, the sender's error."""
    try:
        head, buffers = dump(value)
        pieces: list[Any] = []
        for buffer in buffers:
            pieces += [buffer, bytes(padded(len(buffer)) - len(buffer))]
        pieces.append(head)
        return pieces if may_lend or not buffers else [b"".join(pieces)], None
    except Exception as error:
        text = failure(rank, "pickle its object", error)
        return [text + _FAILED], error_of("send_object", text, error)


def object_in(rank: int, with_status: bool, data: Any, received: Received) -> Any:
    message = memoryview(data)
    if message[-_NUMBER.size :] == _FAILED:
        raise error_of("receive_object", bytes(message[: -_NUMBER.size]))
    buffers, start = [], 0
    for size in buffer_sizes(message):
        buffers.append(message[start : start + size])
        start += padded(size)
    try:
        value = load(message[start:], buffers)
    except Exception as error:
        action = f"unpickle the object of rank {received.source}"
        raise error_of("receive_object", failure(rank, action, error), error) from error
    return (value, received) if with_status else value
