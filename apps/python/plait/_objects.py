"""Collectives on any Python objects, made of those on arrays.

A call begins with an all-gather, which tells every rank the sizes, and whether all could pickle. It
ends with an all-reduce, which tells whether all could unpickle. So all ranks raise, or none does.
"""

import itertools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from plait._core import Communicator
from plait._errors import ArgumentTypeError, Error, refusal
from plait._heading import HEADING_BYTES, Heading, check_root
from plait._mistakes import advice_on_op, shown
from plait._pickling import Pickled, buffer_sizes, dump, error_of, failure, load, padded
from plait._reductions import FUNCTIONS, Function, reduced

# What follows the heading: whether the rank has failed, its heads' bytes, and its large buffers.
_STATE = struct.Struct("<qqq")

_ByRank = dict[int, Any]


def _room(size: int) -> memoryview:
    return np.empty(size, np.uint8).data


def _parts(memory: memoryview, starts: Sequence[int], sizes: Sequence[int]) -> list[memoryview]:
    return [memory[start : start + size] for start, size in zip(starts, sizes, strict=False)]


def _starts(sizes: Sequence[int]) -> list[int]:
    """And, last, the end."""
    return list(itertools.accumulate(sizes, initial=0))


class _Call:
    """A rank's own object never travels, so it is handed back as it is."""

    def __init__(self, world: Communicator, heading: Heading, timeout: Any) -> None:
        check_root(world, heading.call, heading.root)
        self._world, self._heading, self._timeout = world, heading, timeout
        self._others = [(world.rank + step) % world.size for step in range(1, world.size)]
        self._failure: tuple[bytes, Exception] | None = None

    def __enter__(self) -> "_Call":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            failed = np.array([self._world.rank if self._failure else self._world.size])
            self._world.all_reduce(failed, op="min", timeout=self._timeout)
            if failed[0] < self._world.size:
                raise self._error_of(int(failed[0]))
        elif not isinstance(error, Error):
            self._world.abort()  # The others wait for a step that will not come.

    def attempt(self, action: str, work: Callable[..., Any], *arguments: object) -> Any:
        """Gives None once anything has failed."""
        try:
            return None if self._failure else work(*arguments)
        except Exception as error:
            self._failure = (failure(self._world.rank, action, error), error)
            return None

    def share(self, value: object, root: int | None = None) -> _ByRank:
        """From the root, or else from every rank, to all."""
        world, timeout = self._world, self._timeout
        senders = range(world.size) if root is None else [root]
        own: Any = None
        if world.rank in senders:
            own = self.attempt("pickle its object", dump, value)
        sizes, _ = self._begin([own] if own else [])
        if root is None:
            room = _room(sum(sizes))
            world.all_gather(own.head, room, counts=sizes, timeout=timeout)
            heads = _parts(room, _starts(sizes), sizes)
        else:
            heads = [own.head if own else _room(sizes[root])]
            world.broadcast(heads[0], root=root, timeout=timeout)
        arrived = {}
        for sender, head in zip(senders, heads, strict=True):
            is_own = sender == world.rank
            buffers = own.buffers if is_own else [_room(size) for size in buffer_sizes(head)]
            for buffer in buffers:
                world.broadcast(buffer, root=sender, timeout=timeout)
            if not is_own:
                arrived[sender] = Pickled(head, buffers)
        return self._loaded(arrived) | ({world.rank: value} if own else {})

    def exchange(self, values: Mapping[int, object]) -> _ByRank:
        """`values` are by destination, and the result by source."""
        world = self._world
        sent = {
            rank: self.attempt("pickle its object", dump, values[rank])
            for rank in self._others
            if rank in values
        }
        _, buffer_counts = self._begin([] if self._failure else list(sent.values()))
        queue = [(rank, buffer) for rank, one in sent.items() for buffer in one.buffers]
        # For each destination: the bytes of its head, and the round of its first buffer.
        table = np.zeros((world.size, 2), np.int64)
        first_rounds = _starts([len(one.buffers) for one in sent.values()])
        for (rank, one), first_round in zip(sent.items(), first_rounds, strict=False):
            table[rank] = len(one.head), first_round
        world.all_to_all(table, timeout=self._timeout)
        head_sizes, first_rounds = table.T.tolist()
        heads = self._swap({rank: one.head for rank, one in sent.items()}, head_sizes)

        # In round k every rank sends its k-th buffer, so that none has to be joined to another.
        arrived = {rank: Pickled(head, []) for rank, head in enumerate(heads) if head}
        due = {
            (rank, round_): size
            for rank, one in arrived.items()
            for round_, size in enumerate(buffer_sizes(one.head), first_rounds[rank])
        }
        for round_ in range(max(buffer_counts)):
            sizes = [due.get((rank, round_), 0) for rank in range(world.size)]
            for rank, buffer in enumerate(self._swap(dict(queue[round_ : round_ + 1]), sizes)):
                if buffer:
                    arrived[rank].buffers.append(buffer)
        own = {world.rank: values[world.rank]} if world.rank in values else {}
        return self._loaded(arrived) | own

    def by_destination(self, values: Any) -> _ByRank:
        def numbered() -> _ByRank:
            if isinstance(values, Mapping | set | frozenset) or not hasattr(values, "__iter__"):
                raise TypeError(f"give a list with an object for each rank, not {shown(values)}")
            entries = list(itertools.islice(values, self._world.size + 1))
            if len(entries) != self._world.size:
                amount = "few" if len(entries) < self._world.size else "many"
                raise ValueError(f"too {amount} objects for {self._world.size} ranks")
            return dict(enumerate(entries))

        return self.attempt("divide its values", numbered) or {}

    def _begin(self, sent: Sequence[Pickled]) -> tuple[list[int], list[int]]:
        """Gives each rank's bytes of heads, and its number of large buffers."""
        world = self._world
        row = self._heading.packed() + _STATE.pack(
            self._failure is not None,
            sum(len(one.head) for one in sent),
            sum(len(one.buffers) for one in sent),
        )
        rows = bytearray(len(row) * world.size)

        def check() -> None:
            self._heading.require_of_all(world, rows)

        world._all_gather_labelled("Python objects", row, rows, check, timeout=self._timeout)
        states = [_STATE.unpack_from(rows, at) for at in range(HEADING_BYTES, len(rows), len(row))]
        failed, head_bytes, buffer_counts = map(list, zip(*states, strict=True))
        if any(failed):
            raise self._error_of(failed.index(1))
        return head_bytes, buffer_counts

    def _swap(self, sent: Mapping[int, memoryview], sizes: list[int]) -> list[memoryview]:
        """Gives what each rank has sent here."""
        parts = [sent.get(rank, b"") for rank in range(self._world.size)]
        starts = _starts([padded(size) for size in sizes])
        room = _room(starts.pop())
        self._world.all_to_all(
            next(iter(sent.values())) if len(sent) == 1 else b"".join(parts),
            room,
            counts=[len(part) for part in parts],
            out_counts=sizes,
            out_offsets=starts,
            timeout=self._timeout,
        )
        return _parts(room, starts, sizes)

    def _loaded(self, arrived: Mapping[int, Pickled]) -> _ByRank:
        return {
            rank: self.attempt(f"unpickle the object of rank {rank}", load, *one)
            for rank, one in arrived.items()
        }

    def _error_of(self, rank: int) -> Error:
        """A collective, in which that rank tells the others why it has failed."""
        text, cause = self._failure or (b"", None)
        length = np.array([len(text)])
        self._world.broadcast(length, root=rank, timeout=self._timeout)
        told = bytearray(text if rank == self._world.rank else int(length[0]))
        self._world.broadcast(told, root=rank, timeout=self._timeout)
        return error_of(self._heading.call, bytes(told), cause)


def _in_rank_order(values: _ByRank) -> list[Any]:
    return [values[rank] for rank in sorted(values)]


def _name_of(op: Any) -> str:
    if isinstance(op, str) and op in FUNCTIONS:
        return op
    if not callable(op):
        raise refusal(ArgumentTypeError, f"op is {shown(op)}; {advice_on_op(op)}, or a function")
    return "a function"


def broadcast_object(world: Communicator, value: object, root: int, timeout: Any) -> Any:
    with _Call(world, Heading("broadcast_object", root), timeout) as call:
        return call.share(value, root)[root]


def all_gather_object(world: Communicator, value: object, timeout: Any) -> list[Any]:
    with _Call(world, Heading("all_gather_object"), timeout) as call:
        return _in_rank_order(call.share(value))


def gather_object(world: Communicator, value: object, root: int, timeout: Any) -> list[Any] | None:
    with _Call(world, Heading("gather_object", root), timeout) as call:
        return _in_rank_order(call.exchange({root: value})) or None


def scatter_object(world: Communicator, values: object, root: int, timeout: Any) -> Any:
    with _Call(world, Heading("scatter_object", root), timeout) as call:
        return call.exchange(call.by_destination(values) if world.rank == root else {})[root]


def all_to_all_object(world: Communicator, values: object, timeout: Any) -> list[Any]:
    with _Call(world, Heading("all_to_all_object"), timeout) as call:
        return _in_rank_order(call.exchange(call.by_destination(values)))


def all_reduce_object(world: Communicator, value: object, op: str | Function, timeout: Any) -> Any:
    with _Call(world, Heading("all_reduce_object", 0, _name_of(op)), timeout) as call:
        return call.attempt("reduce the objects", reduced, op, _in_rank_order(call.share(value)))


def reduce_object(
    world: Communicator, value: object, op: str | Function, root: int, timeout: Any
) -> Any:
    with _Call(world, Heading("reduce_object", root, _name_of(op)), timeout) as call:
        values = _in_rank_order(call.exchange({root: value}))
        return call.attempt("reduce the objects", reduced, op, values) if values else None
