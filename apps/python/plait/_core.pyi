import os
from collections.abc import Sequence
from datetime import timedelta
from typing import (
    Any,
    Generic,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

from numpy.typing import NDArray
from typing_extensions import Buffer, Self, TypedDict, Unpack

__version__: str

class _DLPack(Protocol):
    def __dlpack__(self) -> object: ...

class _Store(Protocol):
    def set(self, key: str, value: Any, /) -> object: ...
    def get(self, key: str, /) -> object: ...

_Array: TypeAlias = Buffer | _DLPack
_Counts: TypeAlias = Sequence[SupportsIndex] | NDArray[Any] | None
_Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "bit_and", "bit_or", "bit_xor"]
_Path: TypeAlias = str | os.PathLike[str]
_Time: TypeAlias = float | timedelta | None
_Result_co = TypeVar("_Result_co", covariant=True)

class _Options(TypedDict, total=False):
    name: str | None
    timeout: _Time
    connect_timeout: _Time
    heartbeat_timeout: _Time
    algorithm: str | None
    transport: Literal["auto", "shm", "tcp", "verbs"] | None
    buffer_mib: int | None
    deterministic: bool | Literal["strict"] | None
    topology: _Path | None
    retry: str | None

# The keywords of the calls, apart from `blocking`.
class _Timed(TypedDict, total=False):
    timeout: _Time

class _Tagged(_Timed, total=False):
    tag: int

class _Rooted(_Timed, total=False):
    root: int

class _Reducing(_Timed, total=False):
    op: _Op

class _Uneven(_Timed, total=False):
    counts: _Counts
    offsets: _Counts

class _Exchanging(_Uneven, total=False):
    out_counts: _Counts
    out_offsets: _Counts

class _RootedReducing(_Rooted, _Reducing): ...
class _UnevenReducing(_Uneven, _Reducing): ...

@final
class Received:
    @property
    def source(self) -> int: ...
    @property
    def count(self) -> int: ...

@final
class Event(Generic[_Result_co]):
    def poll(self) -> bool: ...
    def wait(self) -> _Result_co: ...

@final
class Communicator:
    @staticmethod
    def from_environment(**options: Unpack[_Options]) -> Communicator: ...
    @staticmethod
    def from_token(
        token: str, rank: int, size: int, **options: Unpack[_Options]
    ) -> Communicator: ...
    @staticmethod
    def from_rank_table(path: _Path, rank: int, **options: Unpack[_Options]) -> Communicator: ...
    @staticmethod
    def from_store(
        store: _Store, rank: int, size: int, **options: Unpack[_Options]
    ) -> Communicator: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @overload
    def split(self, color: int, key: int = 0) -> Communicator: ...
    @overload
    def split(self, color: None, key: int = 0) -> None: ...
    def shrink(self, patience: _Time = None) -> Communicator: ...
    def abort(self) -> None: ...
    def close(self) -> None: ...
    def recent_calls(self) -> dict[str, Any]: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    @overload
    def all_reduce(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Reducing],
    ) -> None: ...
    @overload
    def all_reduce(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[False],
        **how: Unpack[_Reducing],
    ) -> Event[None]: ...
    @overload
    def reduce(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_RootedReducing],
    ) -> None: ...
    @overload
    def reduce(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[False],
        **how: Unpack[_RootedReducing],
    ) -> Event[None]: ...
    @overload
    def broadcast(
        self, array: _Array, *, blocking: Literal[True] = True, **how: Unpack[_Rooted]
    ) -> None: ...
    @overload
    def broadcast(
        self, array: _Array, *, blocking: Literal[False], **how: Unpack[_Rooted]
    ) -> Event[None]: ...
    @overload
    def reduce_scatter(
        self,
        array: _Array,
        out: _Array,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_UnevenReducing],
    ) -> None: ...
    @overload
    def reduce_scatter(
        self,
        array: _Array,
        out: _Array,
        *,
        blocking: Literal[False],
        **how: Unpack[_UnevenReducing],
    ) -> Event[None]: ...
    @overload
    def all_gather(
        self, array: _Array, out: _Array, *, blocking: Literal[True] = True, **how: Unpack[_Uneven]
    ) -> None: ...
    @overload
    def all_gather(
        self, array: _Array, out: _Array, *, blocking: Literal[False], **how: Unpack[_Uneven]
    ) -> Event[None]: ...
    @overload
    def gather(
        self,
        array: _Array,
        out: _Array | None,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Rooted],
    ) -> None: ...
    @overload
    def gather(
        self, array: _Array, out: _Array | None, *, blocking: Literal[False], **how: Unpack[_Rooted]
    ) -> Event[None]: ...
    @overload
    def scatter(
        self,
        array: _Array | None,
        out: _Array,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Rooted],
    ) -> None: ...
    @overload
    def scatter(
        self, array: _Array | None, out: _Array, *, blocking: Literal[False], **how: Unpack[_Rooted]
    ) -> Event[None]: ...
    @overload
    def all_to_all(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Exchanging],
    ) -> None: ...
    @overload
    def all_to_all(
        self,
        array: _Array,
        out: _Array | None = None,
        *,
        blocking: Literal[False],
        **how: Unpack[_Exchanging],
    ) -> Event[None]: ...
    @overload
    def barrier(self, *, blocking: Literal[True] = True, **how: Unpack[_Timed]) -> None: ...
    @overload
    def barrier(self, *, blocking: Literal[False], **how: Unpack[_Timed]) -> Event[None]: ...
    @overload
    def send(
        self,
        array: _Array,
        destination: int,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Tagged],
    ) -> None: ...
    @overload
    def send(
        self, array: _Array, destination: int, *, blocking: Literal[False], **how: Unpack[_Tagged]
    ) -> Event[None]: ...
    @overload
    def receive(
        self,
        out: _Array,
        source: int | None = None,
        *,
        blocking: Literal[True] = True,
        **how: Unpack[_Tagged],
    ) -> Received: ...
    @overload
    def receive(
        self,
        out: _Array,
        source: int | None = None,
        *,
        blocking: Literal[False],
        **how: Unpack[_Tagged],
    ) -> Event[Received]: ...

def create_root_token(reach: Literal["host", "network"] = "host") -> str: ...
def allocate(size: int) -> NDArray[Any]: ...
def close_all() -> None: ...
def runtime() -> object: ...
