"""How groups begin and end, and what threads, signals, forks and exits do to them."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal
from numpy_ranks import data, launch, on_ranks


class DictStore(dict[str, bytes]):
    set = dict.__setitem__


def check_members(group: plait.Communicator, seed: int, seeds: list[int]) -> None:
    out = np.zeros((len(seeds), 7), np.int64)
    group.all_gather(data(seed, 7), out)
    assert_array_equal(out, [data(each, 7) for each in seeds])


def pair_of_threads() -> list[plait.Communicator]:
    """Ranks that one test can step in turn. They could not meet if joining held the GIL."""
    store = DictStore()
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda r: plait.Communicator.from_store(store, r, 2), range(2)))


def expect_interrupt(wait: Callable[[], object]) -> None:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            wait()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def test_import_loads_neither_native_code_nor_numpy() -> None:
    script = """if True:
        import sys, plait
        assert not {"plait._core", "numpy"} & set(sys.modules)
        assert plait.__version__[0].isdigit() and not hasattr(plait, "nothing")
        plait.Communicator.from_environment().all_reduce(bytearray(3))
        assert not {"torch", "numpy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@on_ranks(3)
def test_groups_come_from_a_token_a_split_and_a_shrink(world: plait.Communicator) -> None:
    token = np.array(plait.create_root_token() if world.rank == 0 else "", "U500")
    world.broadcast(token)
    with plait.Communicator.from_token(str(token), 2 - world.rank, 3, name="back") as back:
        check_members(back, world.rank, [2, 1, 0])
        assert '"back"' in json.dumps(back.recent_calls())
    with pytest.raises(ValueError, match="closed"):
        back.barrier()

    ends = world.split(None if world.rank == 1 else 4, key=-world.rank)
    assert (ends is None) == (world.rank == 1)
    if ends is not None:
        check_members(ends, world.rank, [2, 0])
    world.barrier()
    if world.rank == 1:
        world.receive(bytearray(1), 0)
        world.receive(bytearray(1), 2)
        os._exit(0)
    with pytest.raises(plait.Error) as raised:
        world.send(b"!", 1)
        world.barrier()
    assert raised.value.kind in ("peer_lost", "aborted")
    check_members(world.shrink(timedelta(seconds=30)), world.rank, [0, 2])


def test_a_minority_shrinks_only_if_it_asks_to() -> None:
    _idle, second = pair_of_threads()
    with pytest.raises(plait.Error, match="rank 0 may be alive") as raised:
        second.shrink(0.1)
    assert raised.value.kind == "aborted"
    check_members(second.shrink(0.1, allow_minority=True), 1, [1])


def test_a_store_of_torch_is_not_waited_on() -> None:
    store = pytest.importorskip("torch.distributed").HashStore()
    with ThreadPoolExecutor(2) as pool:
        groups = pool.map(lambda rank: plait.Communicator.from_store(store, rank, 2), range(2))
        list(pool.map(lambda group: check_members(group, group.rank, [0, 1]), list(groups)))


def test_ranks_meet_by_a_rank_table(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    devices = [{"device_id": rank, "rank_id": rank, "host_port": port} for rank in "01"]
    server = {"server_id": "a", "host_ip": "127.0.0.1", "device": devices}
    table = tmp_path / "table.json"
    table.write_text(json.dumps({"version": "1.0", "status": "completed", "server_list": [server]}))
    with ThreadPoolExecutor(2) as pool:
        groups = pool.map(lambda rank: plait.Communicator.from_rank_table(table, rank), range(2))
        list(pool.map(lambda group: check_members(group, group.rank, [0, 1]), list(groups)))


def test_what_a_store_raises_is_passed_on() -> None:
    class Broken(DictStore):
        def get(self, *_: Any) -> Any:
            raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        plait.Communicator.from_store(Broken(), 1, 2)
    with pytest.raises(TypeError, match="set and get"):
        plait.Communicator.from_store({}, 1, 2)  # type: ignore[arg-type]


@pytest.mark.parametrize("kind", ["timeout", "aborted", "mismatch"])
def test_an_event_raises_the_kind_of_its_fault(kind: str) -> None:
    first, second = pair_of_threads()
    limit = timedelta(milliseconds=50) if kind == "timeout" else 60
    event = first.all_reduce(np.zeros(3), timeout=limit, blocking=False)
    if kind == "aborted":
        second.abort()
    if kind == "mismatch":
        second.all_reduce(np.zeros(4), blocking=False)
    for ask in (event.wait, event.poll):
        with pytest.raises(plait.Error) as raised:
            ask()
        assert raised.value.kind == kind
        assert not isinstance(raised.value, ValueError)


def test_a_pending_call_keeps_its_arrays_and_group_and_then_lets_go() -> None:
    first, second = pair_of_threads()
    array = data(0, 500_000)
    watched: list[weakref.ref[Any]] = [weakref.ref(array), weakref.ref(first)]
    assert not first.all_reduce(array, blocking=False).poll()
    del array, first
    assert all(each() is not None for each in watched)

    array = data(1, 500_000)
    watched.append(weakref.ref(array))
    event = second.all_reduce(array, blocking=False)
    event.wait()
    assert_array_equal(array, data(0, 500_000) + data(1, 500_000))
    del array
    assert watched[2]() is None
    for _ in range(3000):
        second.close()  # Like any call, it drops what ended calls have held.
        if watched[0]() is None:
            break
        time.sleep(0.01)
    assert [each() for each in watched] == [None] * 3


WAITS: dict[str, Callable[[Any], object]] = {
    "collective": lambda group: group.barrier(),
    "receive": lambda group: group.receive(bytearray(1)),
    "event": lambda group: group.barrier(blocking=False).wait(),
    "split": lambda group: group.split(0),
    "shrink": lambda group: group.shrink(),
    "token": lambda group: group.from_token(plait.create_root_token(), 0, 2),
    "store": lambda group: group.from_store(DictStore(), 1, 2),
}


@pytest.mark.parametrize("name", WAITS)
def test_ctrl_c_ends_a_wait(name: str) -> None:
    groups = pair_of_threads()
    expect_interrupt(lambda: WAITS[name](groups[0]))


@pytest.mark.parametrize("name", ["collective", "event"])
def test_ctrl_c_ends_a_wait_behind_another_thread(name: str) -> None:
    groups = pair_of_threads()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(WAITS[name], groups[0])
        while "barrier" not in json.dumps(groups[0].recent_calls()):
            time.sleep(0.005)
        expect_interrupt(lambda: WAITS[name](groups[0]))
        assert isinstance(other.exception(), plait.Error)


@on_ranks(2)
def test_a_forked_child_leaves_the_group_alone(world: plait.Communicator) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    array = data(world.rank, 9)
    if world.rank == 0:
        event = world.all_reduce(array, blocking=False)
        if (child := os.fork()) == 0:
            for call in (world.barrier, event.wait):
                with pytest.raises(ValueError, match="forked"):
                    call()
            check_members(plait.Communicator.from_token(plait.create_root_token(), 0, 1), 5, [5])
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        world.send(b"!", 1)
        event.wait()
    else:
        world.receive(bytearray(1))
        world.all_reduce(array)
    assert_array_equal(array, data(0, 9) + data(1, 9))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("mib", [1, 65], ids=["copied", "too large to copy"])
def test_a_forked_child_has_its_own_values_of_a_shared_array(mib: int) -> None:
    dropped, kept = plait.empty(mib << 20, np.uint8), plait.empty(10)
    dropped[:], kept[:] = 1, 2
    parents_end, childs_end = socket.socketpair()
    with parents_end, childs_end:
        if (child := os.fork()) == 0:
            childs_end.recv(1)
            is_right = (dropped == 1).all() and (kept == 2).all()
            kept[:] = 3
            os._exit(0 if is_right else 1)
        del dropped
        plait.empty(mib << 20, np.uint8)[:] = kept[:] = 4
        parents_end.send(b"!")
        assert os.waitpid(child, 0)[1] == 0
    assert (kept == 4).all()


def test_an_exit_without_close_is_not_a_death() -> None:
    script = """if True:
        import ctypes, time, plait
        world = plait.Communicator.from_environment(timeout=60)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(world))  # No destructor will close it.
        world.barrier()
        if world.rank != 2:
            time.sleep(0.5)  # A death would have ended the group by now.
            world.send(b"!", 1 - world.rank)
            world.receive(bytearray(1), 1 - world.rank)
            print("went on")
    """
    assert launch(3, "-c", script).count("went on") == 2


def test_an_exit_with_work_pending_and_threads_waiting_is_clean() -> None:
    script = """if True:
        import contextlib, threading, plait
        world = plait.Communicator.from_environment()
        def keep_calling():
            while True:
                with contextlib.suppress(plait.Error):
                    world.receive(bytearray(1), tag=1)
        threading.Thread(target=keep_calling, daemon=True).start()
        world.receive(bytearray(1), blocking=False)
        world.barrier()
        print("leaving")
    """
    assert launch(2, "-c", script).count("leaving") == 2
