"""Making and ending groups, under Plait's name and in Gloo's place."""

import os
from datetime import timedelta

import plait.torch
import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader

from .forking import describe, fork_ranks
from .jobs import Job, on_ranks
from .samples import assert_same, sample, total


def check_plait_carries(job, group=None, members=None):
    dist.all_reduce(data := sample(job.rank, 11), group=group)
    assert_same(data, sum(sample(rank, 11) for rank in members or job.ranks))
    last = plait.torch.recent_calls(group)["calls"][-1]
    assert (last["collective"], last["count"]) == ("all_reduce", 11)


@on_ranks(4)
def test_subgroups_overlap_and_take_global_ranks(job):
    for members in ([1, 3], [0, 1, 2], [2], [1, 3]):
        group = dist.new_group(members)
        if job.rank in members:
            check_plait_carries(job, group, members)
            dist.broadcast(data := sample(job.rank, 5), members[-1], group)
            assert_same(data, sample(members[-1], 5))
    if job.rank == 3:
        dist.send(sample(3, 2), 1, group)
    if job.rank == 1:
        assert dist.recv(torch.empty(2), group=group) == 3
    check_plait_carries(job)


@on_ranks(3)
def test_only_the_members_need_to_make_a_locally_synchronized_group(job):
    if job.rank != 1:
        check_plait_carries(job, dist.new_group([0, 2], use_local_synchronization=True), [0, 2])


@on_ranks(4)
def test_a_device_mesh_has_a_group_for_each_axis(job):
    mesh = init_device_mesh("cpu", (2, 2))
    check_plait_carries(job, mesh.get_group(0), [job.rank % 2, job.rank % 2 + 2])
    check_plait_carries(job, mesh.get_group(1), [job.rank & 2, job.rank | 1])


@on_ranks(4)
def test_a_group_splits(job):
    members = [0, 3] if job.rank in (0, 3) else [1, 2]
    part = dist.group.WORLD.split_group(members, group_name=f"part{members[0]}")
    dist.all_reduce(data := sample(job.rank, 5), group=part)
    assert_same(data, sum(sample(rank, 5) for rank in members))


@on_ranks(2)
def test_gloo_and_plait_work_side_by_side(job):
    gloo = dist.new_group(backend="gloo")
    dist.all_reduce(data := sample(job.rank, 4), group=gloo)
    assert_same(data, total(job.ranks, 4))
    check_plait_carries(job)
    with pytest.raises(ValueError, match='is "gloo", not "plait"'):
        plait.torch.recent_calls(gloo)


@on_ranks(2, joined=False)
def test_groups_come_and_go_on_one_store_and_leave_nothing_open(job):
    store = dist.FileStore(str(job.folder / "kept"), 2)
    descriptors = []
    for backend in ["plait", "cpu:plait"] * 10:
        dist.init_process_group(backend, store=store, rank=job.rank, world_size=2)
        check_plait_carries(job, dist.new_group())
        dist.destroy_process_group()
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert min(descriptors[-5:]) <= max(descriptors[:5])


@on_ranks(2)
def test_destroying_a_group_first_ends_its_queued_collectives(job):
    group = dist.group.WORLD
    dist.all_reduce(data := sample(job.rank, 2_000_000), async_op=True)
    dist.destroy_process_group()
    assert_same(data, total(job.ranks, 2_000_000))
    with pytest.raises(RuntimeError, match="has been closed"):
        group.allreduce([data]).wait()


@on_ranks(3, joined=False)
def test_a_start_that_times_out_names_who_did_not_come(job, monkeypatch):
    monkeypatch.setenv("PLAIT_CONNECT_TIMEOUT", "1")
    if job.rank != 2:
        with pytest.raises(dist.DistBackendError, match="rank 2"):
            job.join()
    job.meet("end")


@pytest.mark.parametrize("asked", ["gloo", None, "cpu:gloo"])
@on_ranks(2, joined=False)
def test_plait_stands_in_for_gloo_on_request(job, monkeypatch, asked):
    monkeypatch.setenv("PLAIT_REPLACE_GLOO", "1")
    job.join(asked)
    assert asked is None or dist.get_backend() == asked
    for group in (None, dist.new_group(), named := dist.new_group(backend="gloo")):
        check_plait_carries(job, group)
    check_plait_carries(job, init_device_mesh("cpu", (2, 1)).get_group(0))
    dist.monitored_barrier(named, timedelta(seconds=60))
    dist.all_gather_object(ranks := [None, None], job.rank)
    assert ranks == [0, 1]
    dist.destroy_process_group()


@on_ranks(1, joined=False)
def test_gloo_stays_gloo_unless_the_request_is_clear(job, monkeypatch):
    monkeypatch.setenv("PLAIT_REPLACE_GLOO", "maybe")
    with pytest.raises(ValueError, match='PLAIT_REPLACE_GLOO is "maybe"'):
        job.join("gloo")
    monkeypatch.setenv("PLAIT_REPLACE_GLOO", "0")
    job.join("gloo")
    assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "gloo"


@on_ranks(2, joined=False)
def test_torchs_detailed_debugging_wraps_plait(job):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    job.join()
    check_plait_carries(job)


@pytest.mark.skipif(
    not hasattr(dist.distributed_c10d, "FlightRecorderHook"),
    reason="this torch's flight recorder does not take other backends",
)
@on_ranks(2)
def test_torchs_flight_recorder_is_attached_only_on_request(job, monkeypatch):
    monkeypatch.setenv("TORCH_FR_BUFFER_SIZE", "100")
    group = dist.new_group()
    check_plait_carries(job, group)
    assert list(dist.distributed_c10d._world.pg_flight_recorder_hooks) == [group]


@on_ranks(2)
def test_forked_loader_workers_come_and_go_while_work_is_pending(job):
    rows = plait.torch.empty(8, 50).copy_(sample(job.rank, 8, 50))
    receiving = dist.irecv(last := torch.empty(50), 1 - job.rank)
    for _ in range(2):
        loader = DataLoader(rows, batch_size=2, num_workers=2, multiprocessing_context="fork")
        for batch, expected in zip(loader, total(job.ranks, 8, 50).split(2), strict=True):
            dist.all_reduce(batch, async_op=True).get_future().wait()
            assert_same(batch, expected)
    dist.send(rows[-1], 1 - job.rank)
    receiving.wait()
    assert_same(last, sample(1 - job.rank, 8, 50)[-1])


@on_ranks(2)
def test_a_forked_child_is_refused_its_parents_group_and_may_make_its_own(job):
    def child(rank, folder):
        with pytest.raises(RuntimeError, match="fork"):
            dist.all_reduce(torch.ones(1))
        dist.destroy_process_group()
        (own := Job(rank, 2, folder)).join()
        check_plait_carries(own)

    dist.barrier(async_op=True).get_future().wait()
    if job.rank == 0:
        endings = fork_ranks(2, child, patience_s=60)
        assert [ending.exit_code for ending in endings] == [0, 0], describe(endings)
    check_plait_carries(job)
