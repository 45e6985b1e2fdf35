import pytest
import torch
import torch.distributed as dist

from .jobs import on_ranks
from .samples import assert_same, sample, total

each_size = pytest.mark.parametrize("count", [3, 500_000])


@each_size
@on_ranks(2)
def test_receives_match_by_tag_in_any_order(job, count):
    tags = [0, 7, 2**31 - 2]
    if job.rank == 0:
        for sending in [dist.isend(sample(tag, count), 1, tag=tag) for tag in tags]:
            sending.wait()
    else:
        for tag in reversed(tags):
            dist.recv(out := torch.empty(count), 0, tag=tag)
            assert_same(out, sample(tag, count))


@on_ranks(2)
def test_messages_of_one_tag_keep_their_order(job):
    messages = [sample(index, 100_000 if index % 5 == 0 else 9) for index in range(60)]
    tensors = [torch.empty_like(data) if job.rank else data for data in messages]
    transfer = dist.irecv if job.rank else dist.isend
    for pending in reversed([transfer(data, 1 - job.rank) for data in tensors]):
        pending.wait()
    assert_same(tensors, messages)


@each_size
@on_ranks(3)
def test_a_receive_from_any_rank_says_who_sent(job, count):
    if job.rank != 1:
        dist.send(sample(job.rank, count), 1, tag=4)
        return
    first = dist.recv(out := torch.empty(count), tag=4)
    assert_same(out, sample(first, count))
    (pending := dist.irecv(out, tag=4)).wait()
    assert {first, pending._source_rank()} == {0, 2}
    assert_same(out, sample(2 - first, count))


@each_size
@on_ranks(3)
def test_a_batch_in_which_all_send_first_does_not_deadlock(job, count):
    left, right = (job.rank - 1) % 3, (job.rank + 1) % 3
    out = torch.empty(2, count)
    batch = [
        dist.P2POp(dist.isend, sample(job.rank, count), right),
        dist.P2POp(dist.isend, sample(10 + job.rank, count), left),
        dist.P2POp(dist.irecv, out[0], left),
        dist.P2POp(dist.irecv, out[1], right),
    ]
    for pending in dist.batch_isend_irecv(batch):
        pending.wait()
    assert_same(list(out), [sample(left, count), sample(10 + right, count)])


@on_ranks(2)
def test_a_pending_receive_holds_up_no_collective(job):
    pending = dist.irecv(out := torch.empty(4), 1 - job.rank)
    dist.all_reduce(data := sample(job.rank, 4))
    dist.send(data * job.rank, 1 - job.rank)
    pending.wait()
    assert_same(out, total(job.ranks, 4) * (1 - job.rank))


@on_ranks(2)
def test_a_short_message_leaves_the_rest_of_its_tensor(job):
    if job.rank == 0:
        dist.send(sample(0, 3), 1)
    else:
        dist.recv(out := sample(1, 10)[::2], 0)
        assert_same(out, torch.cat([sample(0, 3), sample(1, 10)[6::2]]))


@on_ranks(2)
def test_twenty_thousand_receives_may_be_outstanding(job):
    count = 20_000
    values = torch.zeros(count) if job.rank else torch.arange(count).float()
    cells = list(enumerate(values.split(1)))
    if job.rank == 0:
        job.meet("posted")
        works = [dist.isend(cell, 1, tag=tag) for tag, cell in reversed(cells)]
    else:
        works = [dist.irecv(cell, 0, tag=tag) for tag, cell in cells]
        job.meet("posted")
    for work in works:
        work.wait()
    assert_same(values, torch.arange(count).float())
