"""Work that is not waited for at once, and the callbacks of its futures."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from .jobs import on_ranks
from .samples import assert_same, sample, total


def later(data):
    return dist.all_reduce(data, async_op=True)


def chain_before_the_peer_comes(job, data, callback):
    """On rank 0 the callback is in place before the work can end."""
    if job.rank != 0:
        job.await_flag("chained")
    future = later(data).get_future().then(callback)
    job.announce("chained")
    return future


@on_ranks(2)
def test_work_ends_though_nobody_waits_or_keeps_it(job):
    data = sample(job.rank, 1000, 1000).t()
    if job.rank == 0:
        later(data)
        job.await_flag("done")
    else:
        dist.all_reduce(data)
        assert_same(data, total(job.ranks, 1000, 1000).t())
        job.announce("done")


@on_ranks(2)
def test_pending_work_keeps_its_tensor_and_then_lets_go(job):
    if job.rank == 1:
        job.await_flag("dropped")
        dist.all_reduce(data := sample(1, 300_000))
        assert_same(data, total(job.ranks, 300_000))
        return
    array = sample(0, 300_000).numpy().copy()
    watched = weakref.ref(array)
    later(torch.from_numpy(array))
    del array
    gc.collect()
    assert watched() is not None
    job.announce("dropped")
    while watched() is not None:
        time.sleep(0.002)


@on_ranks(3)
def test_queued_and_blocking_calls_mix_and_are_waited_for_in_any_order(job):
    counts = [1 + index**3 for index in range(60)]
    tensors = [sample(job.rank, count) for count in counts]
    works = [dist.all_reduce(data, async_op=i % 7 != job.rank) for i, data in enumerate(tensors)]
    for work in filter(None, reversed(works)):
        assert work.wait() and work.is_completed()
    assert_same(tensors, [total(job.ranks, count) for count in counts])


@on_ranks(2)
def test_a_future_holds_the_results(job):
    work = later(sample(job.rank, 3, 4).t())
    assert_same(work.get_future().wait(), [total(job.ranks, 3, 4).t()])
    assert_same(work.result(), [total(job.ranks, 3, 4).t()])

    work = dist.all_gather([torch.empty(3), torch.empty(3)], sample(job.rank, 3), async_op=True)
    work.wait()
    assert_same(work.get_future().value(), [sample(0, 3), sample(1, 3)])


@on_ranks(2)
def test_a_wait_with_a_timeout_raises_and_the_work_goes_on(job):
    if job.rank == 1:
        job.await_flag("gave up")
    work = later(data := sample(job.rank, 5))
    if job.rank == 0:
        with pytest.raises(dist.DistBackendError, match="has not ended after 50 ms"):
            work.wait(timedelta(milliseconds=50))
        job.announce("gave up")
    work.wait(timedelta(seconds=60))
    assert_same(data, total(job.ranks, 5))


@on_ranks(2)
def test_a_callback_may_wait_for_collectives_of_its_own(job):
    def twice_more(done):
        (data,) = done.value()
        dist.all_reduce(data)
        return later(data).get_future().wait()[0]

    future = chain_before_the_peer_comes(job, sample(job.rank, 9), twice_more)
    assert_same(future.wait(), 4 * total(job.ranks, 9))


@on_ranks(2)
def test_a_callback_that_blocks_stalls_neither_work_nor_other_futures(job):
    entered, released = threading.Event(), threading.Event()

    def block(_):
        entered.set()
        if job.rank == 0:
            released.wait()

    stuck = chain_before_the_peer_comes(job, torch.ones(1), block)
    entered.wait()
    dist.all_reduce(data := sample(job.rank, 100_000))
    later(data).wait()
    assert_same(later(data).get_future().wait(), [4 * total(job.ranks, 100_000)])
    released.set()
    stuck.wait()


@on_ranks(2)
def test_a_callback_that_raises_fails_only_its_own_future(job):
    future = chain_before_the_peer_comes(job, torch.ones(1), lambda _: 1 / 0)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        future.wait()
    assert_same(later(sample(job.rank, 4)).get_future().wait(), [total(job.ranks, 4)])


@on_ranks(2)
def test_a_callback_may_destroy_its_group(job):
    chain_before_the_peer_comes(job, torch.ones(1), lambda _: dist.destroy_process_group()).wait()
    assert not dist.is_initialized()


@on_ranks(2)
def test_threads_use_their_groups_at_the_same_time(job):
    def work(group, count):
        for _ in range(50):
            data = sample(job.rank, count)
            dist.all_reduce(data, group=group, async_op=True).get_future().wait()
            dist.all_reduce(data, group=group)
            assert_same(data, 2 * total(job.ranks, count))

    groups = [dist.new_group() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, groups, [3, 300, 30_000]))


@on_ranks(2)
def test_a_blocked_call_lets_other_threads_run(job):
    if job.rank == 0:
        threading.Timer(0.1, job.announce, ["ran"]).start()
    else:
        job.await_flag("ran")
    dist.all_reduce(data := sample(job.rank, 4))
    assert_same(data, total(job.ranks, 4))


@on_ranks(2)
def test_the_profiler_sees_each_call_with_its_shapes(job):
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3, 4))
        later(torch.ones(5)).wait()
    events = [event for event in profile.events() if event.name == "plait:all_reduce"]
    assert [event.input_shapes for event in events] == [[[3, 4]], [[5]]]


@on_ranks(2)
def test_a_future_result_says_how_the_work_ended(job):
    results = torch._C._distributed_c10d.WorkResult
    if job.rank == 1:
        job.await_flag("asked")
    outcome = later(data := sample(job.rank, 3, 4).t()).get_future_result()
    job.announce("asked")
    assert results(outcome.wait()) == results.SUCCESS
    assert_same(data, total(job.ranks, 3, 4).t())

    hasty = dist.new_group(timeout=timedelta(seconds=0.1))
    if job.rank == 0:
        outcome = dist.barrier(hasty, async_op=True).get_future_result()
        assert results(outcome.wait()) == results.TIMEOUT
    job.meet("timed out")
    with pytest.raises(dist.DistBackendError):
        (work := later(torch.ones(1 + job.rank))).wait()
    assert results(work.get_future_result().wait()) == results.COMM_ERROR
