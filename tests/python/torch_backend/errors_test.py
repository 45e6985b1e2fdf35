"""What a program sees when a call is wrong, late, aborted or interrupted."""

import os
import signal
import threading
import time
from datetime import timedelta

import plait.torch
import pytest
import torch
import torch.distributed as dist
from torch.distributed import DistBackendError, ReduceOp

from .jobs import on_ranks
from .samples import assert_same, sample, total

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

WAITS = {
    "blocking": dist.all_reduce,
    "work": lambda data: dist.all_reduce(data, async_op=True).wait(),
    "timed": lambda data: dist.all_reduce(data, async_op=True).wait(timedelta(seconds=100)),
    "future": lambda data: dist.all_reduce(data, async_op=True).get_future().wait(),
    "chained": lambda data: (
        dist.all_reduce(data, async_op=True).get_future().then(lambda done: done.value()).wait()
    ),
}
each_wait = pytest.mark.parametrize("reduce", WAITS.values(), ids=WAITS)


def signal_soon(number):
    threading.Timer(0.2, os.kill, [os.getpid(), number]).start()


@on_ranks(2)
def test_a_refused_call_says_why_and_leaves_the_group_usable(job):
    ones = torch.ones
    premul = dist._make_nccl_premul_sum(2.0)
    world = dist.group.WORLD
    backend = world._get_backend(torch.device("cpu"))
    refused = {
        "integer": lambda: dist.all_reduce(ones(2), ReduceOp.BAND),
        "AVG does not take bool": lambda: dist.all_reduce(ones(2).bool(), ReduceOp.AVG),
        "PREMUL_SUM does not take": lambda: dist.all_reduce(ones(2).int(), premul),
        "does not reduce them": lambda: dist.all_reduce(ones(2).to(torch.float8_e5m2)),
        "complex tensors take only": lambda: world.allreduce([ones(2) * 1j], ReduceOp.MAX).wait(),
        "one tensor for each rank": lambda: world.allreduce([ones(2), ones(2)]),
        "sparse tensors take SUM": lambda: dist.all_reduce(ones(2).to_sparse(), ReduceOp.MAX),
        "takes dense tensors": lambda: backend.broadcast(ones(2).to_sparse(), 0),
        "root": lambda: dist.broadcast(ones(2), group_src=2),
        "output needs 2 x 2, but has 5": lambda: dist.all_gather_into_tensor(ones(5), ones(2)),
        "input needs 2 x 2, but has 5": lambda: dist.reduce_scatter_tensor(
            ones(2), ones(5), async_op=True
        ),
        "the list has 3 tensors": lambda: dist.all_gather(list(ones(3, 2)), ones(2)),
        "do not divide 3 rows": lambda: dist.all_to_all_single(ones(3), ones(3)),
        "must not be negative": lambda: dist.send(ones(2), 1 - job.rank, tag=-1),
        "the tag is -1": lambda: dist.irecv(ones(2), tag=-1),
        "belongs to monitored_barrier": lambda: dist.irecv(ones(2), 1 - job.rank, tag=2**31 - 1),
        "more than one element": lambda: dist.all_reduce(ones(1).expand(3), async_op=True),
        "Bool, but the output of Float": lambda: dist.all_gather_into_tensor(
            ones(4), ones(2).bool()
        ),
        "Bool, but the output of Byte": lambda: dist.reduce_scatter_tensor(
            ones(1).byte(), ones(2).bool()
        ),
    }
    for text, call in refused.items():
        with pytest.raises(RuntimeError, match=text):
            call()
        dist.all_reduce(data := sample(job.rank, 4))
        assert_same(data, total(job.ranks, 4))


@each_wait
@on_ranks(2)
def test_ranks_that_disagree_are_told_how(job, reduce):
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"all_reduce #1 .*(4 fp32.*5 fp32|5 fp32.*4 fp32)"):
            reduce(torch.ones(4 + job.rank))
    assert "5 fp32" in plait.torch.recent_calls()["error"]


@on_ranks(2)
def test_sparse_tensors_of_different_shapes_are_refused_on_all_ranks(job):
    with pytest.raises(RuntimeError, match=r"rank 0 passed shape \[4\].*rank 1 passed \[5\]"):
        dist.all_reduce(torch.ones(4 + job.rank).to_sparse())


@each_wait
@on_ranks(3, joined=False)
def test_a_timeout_names_the_rank_that_is_late(job, reduce):
    job.join(timeout_s=0.3)
    if job.rank != 1:
        with pytest.raises(RuntimeError, match=r"timed out after 0.3 s.*rank 1"):
            reduce(torch.ones(4))
    job.meet("end")


@on_ranks(2)
def test_the_timeout_of_a_receive_starts_when_it_is_waited_for(job):
    group = dist.new_group(timeout=timedelta(seconds=0.5))
    data = sample(job.rank, 4)
    work = dist.irecv(data, 1, group) if job.rank == 0 else None
    job.meet("posted")
    if job.rank == 1:
        time.sleep(1.2)
        dist.isend(data, 0, group).wait(timedelta(seconds=100))
    job.meet("sent")
    if work:
        work.wait()
    assert_same(data, sample(1, 4))


@on_ranks(3)
def test_a_rank_that_leaves_with_an_unmatched_receive_harms_nobody(job):
    group = dist.new_group()
    data = sample(job.rank, 4)
    if job.rank == 2:
        dist.irecv(data, 0, group)
        dist.destroy_process_group(group)
    job.meet("left")
    if job.rank < 2:
        dist.send(data, 0, group) if job.rank == 1 else dist.recv(data, 1, group)
        assert_same(data, sample(1, 4))


@pytest.mark.skipif(
    not hasattr(dist, "set_timeout"), reason="this torch sets only Gloo's and NCCL's timeouts"
)
@on_ranks(2)
def test_the_timeout_of_a_group_can_be_changed_and_holds_for_receives(job):
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2))
    if job.rank == 0:
        with pytest.raises(DistBackendError, match=r"receive from rank 1 .* timed out after 0.2"):
            dist.recv(torch.ones(1), 1)
    job.meet("end")


@each_wait
@on_ranks(3, killed=2)
def test_a_killed_rank_is_named(job, reduce):
    dist.barrier()
    job.meet("ready")
    if job.rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="rank 2"):
        reduce(torch.ones(4))


@on_ranks(3)
def test_an_abort_ends_pending_work_on_all_ranks_and_no_other_group(job):
    group = dist.new_group()
    if job.rank == 1:
        job.meet("pending")
        group.abort()
    else:
        works = [dist.barrier(group, async_op=True), dist.irecv(torch.ones(1), 1, group)]
        job.meet("pending")
        for work in works:
            with pytest.raises(DistBackendError, match=r"rank 1 aborted|aborted by rank 1"):
                work.wait()
    dist.all_reduce(data := sample(job.rank, 4))
    assert_same(data, total(job.ranks, 4))


@pytest.mark.parametrize(
    "wait",
    [WAITS["blocking"], WAITS["work"], WAITS["timed"], dist.recv, lambda _: dist.new_group()],
    ids=["blocking", "work", "timed", "recv", "new_group"],
)
@on_ranks(2)
def test_ctrl_c_interrupts_a_wait(job, wait):
    if job.rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal_soon(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            wait(torch.ones(4))
    job.meet("end")


@on_ranks(2)
def test_a_signal_handler_that_returns_runs_during_a_wait_and_does_not_end_it(job):
    if job.rank == 0:
        signal.signal(signal.SIGUSR1, lambda *_: job.announce("handled"))
        signal_soon(signal.SIGUSR1)
    else:
        job.await_flag("handled")
    dist.all_reduce(data := sample(job.rank, 4))
    assert_same(data, total(job.ranks, 4))


@pytest.mark.parametrize(("wait_all_ranks", "named"), [(False, "Rank 1"), (True, "Ranks 1, 3")])
@on_ranks(4, joined=False)
def test_a_monitored_barrier_names_who_is_missing(job, monkeypatch, wait_all_ranks, named):
    monkeypatch.setenv("PLAIT_REPLACE_GLOO", "1")
    job.join("gloo")
    dist.monitored_barrier()
    if job.rank == 0:
        with pytest.raises(DistBackendError, match=f"{named} failed to pass monitoredBarrier"):
            dist.monitored_barrier(timeout=timedelta(seconds=1), wait_all_ranks=wait_all_ranks)
    elif job.rank == 1:
        with pytest.raises(DistBackendError):
            dist.all_reduce(torch.ones(1))
    elif job.rank == 2:
        with pytest.raises(DistBackendError, match="Rank 2 successfully reached"):
            dist.monitored_barrier()
    job.meet("end")
