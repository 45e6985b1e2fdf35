"""`init_process_group("plait")` and `plait.Communicator` on CUDA tensors."""

import pytest

pytest.importorskip("torch", reason="these tests need torch")

import plait
import torch
import torch.distributed as dist
from card_jobs import CARD, delay_stream, late, run_on_ranks
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh

pytestmark = pytest.mark.card


def values(rank, *shape):
    """Whole numbers, so that any order of summing gives the same bits."""
    return torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(rank)).float()


def of_all(size, *shape):
    return torch.stack([values(rank, *shape) for rank in range(size)])


def blank(*shape):
    return late(torch.full(shape, -1.0))


def same(got, wanted):
    got = torch.stack(got) if isinstance(got, list) else got
    torch.testing.assert_close(got.cpu(), wanted, rtol=0, atol=0)


def every_collective(rank, size, async_op, lay_out):
    def call(function, *arguments, **keywords):
        work = function(*arguments, **keywords, async_op=async_op)
        if async_op:
            work.wait()

    def mine(*shape):
        return lay_out(late(values(rank, *shape)))

    def room(*shape):
        return lay_out(blank(*shape))

    rows, blocks, last = of_all(size, 6, 50), of_all(size, size, 6, 50), size - 1
    call(dist.all_reduce, x := mine(6, 50))
    same(x, rows.sum(0))
    call(dist.broadcast, x := mine(6, 50), last)
    same(x, rows[last])
    call(dist.reduce, x := mine(6, 50), last, dist.ReduceOp.MAX)
    same(x, rows.amax(0) if rank == last else rows[rank])
    call(dist.all_gather, parts := list(room(size, 6, 50)), mine(6, 50))
    same(parts, rows)
    call(dist.all_gather_into_tensor, x := room(size * 6, 50), mine(6, 50))
    same(x, rows.flatten(0, 1))
    call(dist.gather, mine(6, 50), parts := list(room(size, 6, 50)) if rank == 0 else None)
    if rank == 0:
        same(parts, rows)
    call(dist.scatter, x := room(6, 50), list(mine(size, 6, 50)) if rank == 0 else None)
    same(x, blocks[0, rank])
    call(dist.reduce_scatter, x := room(6, 50), list(mine(size, 6, 50)))
    same(x, blocks.sum(0)[rank])
    call(dist.reduce_scatter_tensor, x := room(6, 50), mine(size * 6, 50))
    same(x, blocks.sum(0)[rank])
    call(dist.all_to_all, parts := list(room(size, 6, 50)), list(mine(size, 6, 50)))
    same(parts, blocks[:, rank])
    call(dist.all_to_all_single, x := room(size * 6, 50), mine(size * 6, 50))
    same(x, blocks[:, rank].flatten(0, 1))


def as_it_is(tensor):
    return tensor


def by_columns(tensor):
    return tensor.mT.contiguous().mT


def blocking_calls_follow_the_default_stream(rank, size):
    every_collective(rank, size, False, as_it_is)


def queued_calls_follow_another_stream(rank, size):
    with torch.cuda.stream(torch.cuda.Stream()):
        every_collective(rank, size, True, as_it_is)


def copies_follow_the_stream_too(rank, size):
    with torch.cuda.stream(torch.cuda.Stream()):
        every_collective(rank, size, False, by_columns)
        every_collective(rank, size, True, by_columns)


def a_queued_call_does_not_wait_for_the_stream(rank, size):
    x = by_columns(values(rank, 6, 50).to(CARD))
    dist.all_reduce(x, async_op=True).wait()  # The first one compiles.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        delay_stream(1_000_000_000)
        works = [dist.all_reduce(x, async_op=True) for _ in range(2)]
        assert not stream.query() and not works[0].is_completed()
    works[1].wait()
    same(x, of_all(size, 6, 50).sum(0) * size**2)


def a_queued_call_does_not_wait_for_its_copies(rank, size):
    parts, x = list(values(rank, size, 50).to(CARD)), blank(50)
    dist.reduce_scatter(x, parts)  # The first one allocates.
    delay_stream(1_000_000_000)
    work = dist.reduce_scatter(x, parts, async_op=True)
    assert not torch.cuda.current_stream().query()
    work.wait()
    same(x, of_all(size, size, 50).sum(0)[rank])


def a_future_gives_its_results_to_callbacks_and_other_streams(rank, size):
    def double(done):
        delay_stream()
        return done.value()[0] * 2

    work = dist.all_reduce(by_columns(late(values(rank, 6, 50))), async_op=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        same(work.get_future().then(double).wait(), of_all(size, 6, 50).sum(0) * 2)


def a_dropped_input_is_not_reused_too_early(rank, size):
    out = blank(size, 1 << 20)
    if rank == 0:
        delay_stream(100_000_000)
    work = dist.all_gather_into_tensor(out, values(rank, 1, 1 << 20).to(CARD), async_op=True)
    torch.full((1 << 20,), torch.nan, device=CARD)
    work.wait()
    same(out, of_all(size, 1 << 20))


def dtypes_and_reductions_give_the_bits_of_the_cpu(rank, size):
    ops = dist.ReduceOp
    cases = [
        *((torch.bfloat16, ops.AVG), (torch.float16, ops.SUM), (torch.float32, ops.PRODUCT)),
        *((torch.int64, ops.BXOR), (torch.bool, ops.SUM), (torch.complex64, ops.SUM)),
        (torch.float32, dist._make_nccl_premul_sum(0.25)),
    ]
    for dtype, op in cases:
        on_host = (torch.randn(3001, generator=torch.Generator().manual_seed(rank)) * 9).to(dtype)
        dist.all_reduce(on_card := on_host.to(CARD), op)
        dist.all_reduce(on_host, op)
        same(on_card, on_host)
    dist.all_reduce(torch.empty(0, device=CARD))
    dist.all_reduce(mixed := values(rank, 999).to(CARD if rank else "cpu"))
    same(mixed, of_all(size, 999).sum(0))


def sparse_tensors_are_summed(rank, size):
    dist.all_reduce(sparse := values(rank, 5, 3).to(CARD).to_sparse())
    same(sparse.to_dense(), of_all(size, 5, 3).sum(0))


def inputs_may_overlap_outputs(rank, size):
    whole = late(of_all(size, 40) * (torch.arange(size) == rank)[:, None])
    dist.all_gather_into_tensor(whole, whole[rank : rank + 1])
    same(whole, of_all(size, 40))
    dist.all_to_all_single(x := late(values(rank, size, 40)), x, async_op=True).wait()
    same(x, of_all(size, size, 40)[:, rank])


def messages_follow_the_stream(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for lay_out in (as_it_is, by_columns):
        with torch.cuda.stream(torch.cuda.Stream()):
            got, sent = lay_out(blank(600, 500)), lay_out(late(values(rank, 600, 500)))
            batch = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, got, before)]
            for work in dist.batch_isend_irecv(batch):
                work.wait()
        same(got, values(before, 600, 500))


def a_barrier_waits_for_the_stream(rank, size):
    dist.all_reduce(torch.ones(1, device=CARD))
    delay_stream(200_000_000)
    dist.barrier()
    assert torch.cuda.current_stream().query()
    delay_stream(1_000_000_000)
    work = dist.barrier(async_op=True)
    assert not torch.cuda.current_stream().query()
    work.wait()
    assert torch.cuda.current_stream().query()


def objects_and_functional_collectives_work(rank, size):
    dist.all_gather_object(found := [None] * size, torch.full((2,), rank, device=CARD))
    assert [int(tensor[0]) for tensor in found] == list(range(size))
    dist.broadcast_object_list(words := [f"rank {rank}"], device=CARD)
    assert words == ["rank 0"]
    world = dist.group.WORLD
    same(functional.all_reduce(late(values(rank, 7)), "sum", world) + 0, of_all(size, 7).sum(0))
    same(functional.all_gather_tensor(late(values(rank, 1, 7)), 0, world) + 0, of_all(size, 7))


def mistakes_are_refused_or_named(rank, size):
    x = torch.ones(4, device=CARD)
    with pytest.raises(RuntimeError, match="device"):
        dist.all_gather_into_tensor(torch.empty(4 * size), x)
    with pytest.raises(RuntimeError, match="captur"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        dist.all_reduce(x)
    dist.all_reduce(x)
    same(x, torch.full((4,), float(size)))
    with pytest.raises(dist.DistBackendError, match="mismatch"):
        dist.all_reduce(torch.ones(4 + rank, device=CARD))


def a_communicator_takes_torchs_stream(rank, size):
    dist.broadcast_object_list(token := [plait.create_root_token() if rank == 0 else None])
    with (
        plait.Communicator.from_token(token[0], rank, size) as world,
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        world.all_reduce(x := late(values(rank, 1 << 20)))
        same(x, of_all(size, 1 << 20).sum(0))
        world.all_gather(late(values(rank, 9)), x := blank(size, 9), blocking=False).wait()
        same(x, of_all(size, 9))
        sent = world.send(late(values(rank, 9)), (rank + 1) % size, blocking=False)
        world.receive(x := blank(9))
        sent.wait()
        same(x, values((rank - 1) % size, 9))

        graph = plait.Graph()
        graph.output("y", (graph.input("x", "float32", ("n",)) * 2).all_reduce() + 1)
        same(graph.compile(groups=world)(late(values(rank, 9))), of_all(size, 9).sum(0) * 2 + 1)


def a_bound_world_gives_subgroups_and_meshes(rank, size):
    mesh = init_device_mesh(CARD.type, (2, 2))
    dist.all_reduce(x := late(values(rank, 5)), group=mesh.get_group(0))
    same(x, of_all(size, 5)[rank % 2 :: 2].sum(0))
    pair = dist.new_group([0, 1])
    if rank < 2:
        dist.all_reduce(x := late(values(rank, 5)), group=pair)
        same(x, of_all(2, 5).sum(0))
    dist.barrier()


def test_every_collective_keeps_its_place_in_the_stream():
    run_on_ranks(
        2,
        [
            blocking_calls_follow_the_default_stream,
            queued_calls_follow_another_stream,
            copies_follow_the_stream_too,
            messages_follow_the_stream,
        ],
    )


def test_queued_work_has_the_semantics_of_nccl():
    run_on_ranks(
        2,
        [
            a_queued_call_does_not_wait_for_the_stream,
            a_queued_call_does_not_wait_for_its_copies,
            a_future_gives_its_results_to_callbacks_and_other_streams,
            a_dropped_input_is_not_reused_too_early,
            a_barrier_waits_for_the_stream,
            a_communicator_takes_torchs_stream,
            mistakes_are_refused_or_named,
        ],
    )


def test_four_ranks_that_are_bound_to_one_card():
    checks = [
        dtypes_and_reductions_give_the_bits_of_the_cpu,
        sparse_tensors_are_summed,
        inputs_may_overlap_outputs,
        objects_and_functional_collectives_work,
        a_bound_world_gives_subgroups_and_meshes,
    ]
    run_on_ranks(4, checks, device_id=CARD)
