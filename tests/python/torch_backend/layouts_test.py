"""Tensors that are not one plain run of memory, and arguments that overlap."""

import pytest
import torch
import torch.distributed as dist

from .jobs import on_ranks
from .samples import assert_same, sample, total

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

# Each takes 6 by 4 elements out of 12 by 12.
VIEWS = {
    "columns": lambda base: base[:6, 3:7],
    "steps": lambda base: base[::2, ::3],
    "transposed": lambda base: base.view(-1)[:24].view(4, 6).t(),
}


@pytest.mark.parametrize("async_op", [False, True])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@on_ranks(2)
def test_views_get_the_right_values_and_their_gaps_stay(job, view, async_op):
    inputs = [view(sample(rank, 12, 12)) for rank in job.ranks]
    own, summed, peer = inputs[job.rank], sum(inputs), 1 - job.rank
    halves = [data.chunk(2)[job.rank] for data in inputs]

    def check(expected, collective):
        base, wanted = sample(job.rank, 12, 12), sample(job.rank, 12, 12)
        view(wanted).copy_(expected)
        if pending := collective(view(base), async_op=async_op):
            pending.wait()
        assert_same(base, wanted)

    def at_root(parts):
        return list(parts) if job.rank == 0 else None

    check(summed, dist.all_reduce)
    check(summed, lambda out, **how: dist.all_reduce_coalesced([out], **how))
    check(inputs[1], lambda out, **how: dist.broadcast(out, 1, **how))
    check(own if job.rank else summed, lambda out, **how: dist.reduce(out, 0, **how))
    tops = torch.cat([data[:3] for data in inputs])
    check(tops, lambda out, **how: dist.all_gather(list(out.chunk(2)), own[:3], **how))
    check(tops, lambda out, **how: dist.all_gather_into_tensor(out, own[:3], **how))
    check(
        own if job.rank else tops,
        lambda out, **how: dist.gather(own[:3], at_root(out.chunk(2)), 0, **how),
    )
    check(own, lambda out, **how: dist.scatter(out.zero_(), at_root(inputs), 0, **how))
    check(summed, lambda out, **how: dist.reduce_scatter(out, [own, own], **how))
    check(
        torch.cat([summed.chunk(2)[job.rank], own[3:]]),
        lambda out, **how: dist.reduce_scatter_tensor(out[:3], own, **how),
    )
    check(torch.cat(halves), lambda out, **how: dist.all_to_all_single(out, own, **how))
    check(
        torch.cat(halves),
        lambda out, **how: dist.all_to_all(list(out.chunk(2)), list(own.chunk(2)), **how),
    )
    sending = dist.isend(own, peer)
    check(inputs[peer], lambda out, **_: dist.irecv(out, peer))
    sending.wait()
    assert_same(own, view(sample(job.rank, 12, 12)))


@on_ranks(2)
def test_a_broadcast_of_a_column_changes_only_that_column(job):
    matrix, expected = sample(job.rank, 5, 4), sample(job.rank, 5, 4)
    expected[:, 2] = sample(0, 5, 4)[:, 2]
    dist.broadcast(matrix[:, 2], 0)
    assert_same(matrix, expected)


@on_ranks(2)
def test_ranks_may_lay_out_one_shape_differently(job):
    layout = torch.channels_last if job.rank else torch.contiguous_format
    dist.all_reduce(data := sample(job.rank, 2, 3, 4, 5).contiguous(memory_format=layout))
    assert_same(data, total(job.ranks, 2, 3, 4, 5))
    assert data.is_contiguous(memory_format=layout)


@on_ranks(2)
def test_expanded_and_negated_inputs_count_with_the_values_that_they_show(job):
    dist.all_gather_into_tensor(out := torch.empty(6, 4), sample(job.rank, 4).expand(3, 4))
    assert_same(out, torch.cat([sample(rank, 4).expand(3, 4) for rank in job.ranks]))
    dist.all_gather_into_tensor(out := torch.empty(10), sample(job.rank, 5)._neg_view())
    assert_same(out, -torch.cat([sample(rank, 5) for rank in job.ranks]))


@on_ranks(2)
def test_parameters_and_inference_tensors_may_be_written(job):
    weight = torch.nn.Parameter(sample(job.rank, 4, 3).t())
    dist.broadcast(weight, 1)
    assert_same(weight.detach(), sample(1, 4, 3).t())
    with torch.inference_mode():
        data = sample(job.rank, 4, 3).t()
        future = dist.all_reduce(data, async_op=True).get_future()
    future.wait()
    assert_same(data, total(job.ranks, 4, 3).t())


@pytest.mark.parametrize("count", [5, 200_000])
@on_ranks(3)
def test_an_input_may_be_any_slice_of_its_output_and_the_other_way_round(job, count):
    everyones = [sample(rank, count) for rank in job.ranks]
    for start in (job.rank * count, 0, count + 2):
        for gather in (
            dist.all_gather_into_tensor,
            lambda out, own: dist.all_gather(list(out.chunk(3)), own),
        ):
            out = torch.empty(3 * count)
            gather(out, out[start : start + count].copy_(everyones[job.rank]))
            assert_same(out, torch.cat(everyones))

        data = sample(job.rank, 3 * count)
        dist.reduce_scatter_tensor(part := data[start : start + count], data)
        assert_same(part, total(job.ranks, 3 * count).chunk(3)[job.rank])

    data = sample(job.rank, 3, count)
    dist.all_to_all_single(data, data)
    assert_same(data, torch.stack([sample(rank, 3, count)[job.rank] for rank in job.ranks]))
