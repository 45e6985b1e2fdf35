"""What Plait has in place of mpi4py's names. They are not aliases, since the arguments differ."""

from types import ModuleType
from typing import NoReturn

_ARRAY_CALLS = {
    "Allreduce": "all_reduce(array, out, op=)",
    "Reduce": "reduce(array, out, op=, root=)",
    "Bcast": "broadcast(array, root=)",
    "Allgather": "all_gather(array, out)",
    "Allgatherv": "all_gather(array, out, counts=, offsets=)",
    "Gather": "gather(array, out, root=)",
    "Gatherv": "gather(array, out, root=, counts=, offsets=)",
    "Scatter": "scatter(array, out, root=)",
    "Scatterv": "scatter(array, out, root=, counts=, offsets=)",
    "Alltoall": "all_to_all(array, out)",
    "Alltoallv": "all_to_all(array, out, counts=, out_counts=)",
    "Reduce_scatter_block": "reduce_scatter(array, out, op=)",
    "Reduce_scatter": "reduce_scatter(array, out, op=, counts=)",
    "Scan": "scan(array, out, op=)",
    "Exscan": "exclusive_scan(array, out, op=)",
    "Barrier": "barrier()",
    "Send": "send(array, destination, tag=)",
    "Recv": "receive(out, source, tag=)",
}
_OBJECT_MESSAGES = {
    "send": "send_object(value, destination, tag=)",
    "recv": "receive_object(source, tag=)",
}
_RECEIVED = "the plait.Received that receive and probe return"

_BY_CLASS = {
    "Communicator": {
        **_ARRAY_CALLS,
        **{
            "I" + name.lower(): f"{call} with blocking=False, which returns an event"
            for name, call in _ARRAY_CALLS.items()
        },
        **{"i" + name: f"{call} with blocking=False" for name, call in _OBJECT_MESSAGES.items()},
        "recv": _OBJECT_MESSAGES["recv"],
        "bcast": "broadcast_object(value, root=)",
        "allgather": "all_gather_object(value)",
        "alltoall": "all_to_all_object(values)",
        "allreduce": "all_reduce(number, op=), or all_reduce_object(value, op=)",
        "exscan": "exclusive_scan(number, op=)",
        "Sendrecv": "send with blocking=False, then receive, and then the send's wait()",
        "sendrecv": "send_object with blocking=False, receive_object, and then the send's wait()",
        "Probe": "probe(source, tag=)",
        "Iprobe": "try_probe(source, tag=)",
        "iprobe": "try_probe(source, tag=)",
        "Get_rank": "rank",
        "Get_size": "size",
        "Split": "split(color, key)",
        "Dup": "split(0)",
        "Clone": "split(0)",
        "Free": "close()",
        "Abort": "abort()",
    },
    "Event": {"Wait": "wait()", "Test": "poll()", "test": "poll()"},
    "Received": {"Get_source": "source", "Get_tag": "tag", "Get_count": "count"},
}

OPS = {
    "SUM": "sum",
    "PROD": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
    "LAND": "min",
    "LOR": "max",
}

KEYWORDS = {
    "buf": ("array", "out"),
    "sendbuf": ("array",),
    "recvbuf": ("out",),
    "obj": ("value", "array"),
    "sendobj": ("value", "values", "array"),
    "dest": ("destination",),
    "displs": ("offsets",),
}

OF_PACKAGE = {
    **{name: f'op="{op}"' for name, op in OPS.items()},
    "MPI": "plait.Communicator.from_environment() for MPI.COMM_WORLD",
    "COMM_WORLD": "plait.Communicator.from_environment()",
    "ANY_SOURCE": "source=None",
    "ANY_TAG": "tag=None",
    "IN_PLACE": "a call without out",
    "UNDEFINED": "the color None",
    "Status": _RECEIVED,
    "Request": "plait.Event",
    "Wtime": "time.perf_counter()",
}


def missing(name: str, instead: str) -> AttributeError:
    return AttributeError(f"{name} is mpi4py's name; in Plait, use {instead}")


class _Absent:
    """An attribute that only says what to use. `__getattr__` would slow every method's call."""

    def __init__(self, name: str, instead: str) -> None:
        self._words = (name, instead)

    def __get__(self, instance: object, owner: object = None) -> NoReturn:
        raise missing(*self._words)


def _names_in_use(instance: object) -> list[str]:
    absent = _BY_CLASS[type(instance).__name__]
    return [name for name in object.__dir__(instance) if name not in absent]


def add_to(core: ModuleType) -> None:
    for class_name, names in _BY_CLASS.items():
        owner = getattr(core, class_name)
        owner.__dir__ = _names_in_use
        for name, instead in names.items():
            setattr(owner, name, _Absent(name, instead))
