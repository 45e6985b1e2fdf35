"""An all-gather or an all-to-all that runs beside the bands of a matmul."""

import functools

import numpy as np
import plait
from numpy.testing import assert_allclose, assert_array_equal
from numpy_ranks import on_ranks

UNCUT = [name for name in plait.default_passes() if name != "collective_pipelining"]
ROWS, WIDTH = 1100, 200
COUNTS = [[1500, 0], [333, 1100]]


def across_servers(transport):
    """Bands are only cut for a group that spans a network, which this one pretends to."""

    def make_test(body):
        @functools.wraps(body)
        def on_rank(_):
            with plait.Communicator.from_environment(topology="2x1", transport=transport) as world:
                body(world)

        return on_ranks(2)(on_rank)

    return make_test


def floats(rank, *shape):
    return np.random.default_rng([rank, *shape]).standard_normal(shape, np.float32)


def graph_of(result, x, w):
    graph = plait.Graph()
    graph.output(
        "y", result(graph.input("x", "float32", x.shape), graph.input("w", "float32", w.shape))
    )
    return graph


def exchanged(rank, blocks_of):
    return np.concatenate([blocks_of(sender)[rank] for sender in range(2)])


@across_servers("tcp")
def test_bands_give_the_bits_of_a_whole_matmul(world):
    rank, w = world.rank, floats(0, WIDTH, WIDTH)

    def gathered(*shape):
        return np.concatenate([floats(sender, *shape) for sender in range(2)])

    even = exchanged(rank, lambda sender: np.split(floats(sender, 2 * ROWS, WIDTH), 2))
    uneven = exchanged(
        rank,
        lambda sender: np.split(floats(sender, sum(COUNTS[sender]), WIDTH), COUNTS[sender][:1]),
    )
    cases = [
        ((ROWS,), lambda x, w: x.all_gather(2) @ w + 1, gathered(ROWS, WIDTH) @ w + 1),
        ((50, 23), lambda x, w: x.all_gather(2) @ w, gathered(50, 23, WIDTH) @ w),
        (
            (ROWS,),
            lambda x, w: w.matmul((x * 2).all_gather(2), transpose_right=True),
            w @ gathered(ROWS, WIDTH).T * 2,
        ),
        ((2 * ROWS,), lambda x, w: x.all_to_all() @ w, even @ w),
        ((2 * ROWS,), lambda x, w: (x @ w).all_to_all(), even @ w),
        ((2 * ROWS,), lambda x, w: (((x * 2) @ w).all_to_all() @ w) * 0.5, even @ w @ w),
        (
            (sum(COUNTS[rank]),),
            lambda x, w: (x @ w).all_to_all_vc(COUNTS, rank) @ w,
            uneven @ w @ w,
        ),
    ]
    for leading, result, expected in cases:
        x = floats(rank, *leading, WIDTH)
        graph = graph_of(result, x, w)
        whole = graph.compile(UNCUT, groups=world)(x, w)
        assert_allclose(whole, expected, atol=0.01)
        for threads in (1, 2):
            step = graph.compile(groups=world, threads=threads)
            [task] = step.tasks
            assert task.bands >= 2
            # The second run finds the first one's values wherever it reads too early.
            step(-x, w)
            assert_array_equal(step(x, w), whole)


@across_servers("shm")
def test_a_peer_need_not_cut_alike_nor_run_a_graph(world):
    rank, w = world.rank, floats(0, WIDTH, WIDTH)
    xs = [floats(sender, 2 * ROWS, WIDTH) for sender in range(2)]
    if rank == 0:
        step = graph_of(lambda x, w: x.all_gather(2) @ w, xs[0], w).compile(groups=world)
        assert step.tasks[0].bands > 0
        assert_allclose(step(xs[0], w), np.concatenate(xs) @ w, atol=0.001)
    else:
        world.all_gather(xs[1], gathered := np.empty((4 * ROWS, WIDTH), np.float32))
        assert_array_equal(gathered, np.concatenate(xs))

    # This device waits for all bands, and only then makes the call.
    graph = graph_of(lambda x, w: (x @ w).all_to_all(), xs[0], w[:, :128])
    step = graph.compile(groups=world, device=["cpu", "reference"][rank])
    assert (step.tasks[0].bands > 0) == (rank == 0)
    expected = exchanged(rank, lambda sender: np.split(xs[sender] @ w[:, :128], 2))
    assert_allclose(step(xs[rank], w[:, :128].copy()), expected, atol=0.001)


@across_servers("shm")
def test_a_call_begins_before_its_last_writer_and_ends_after_its_first_reader(world):
    # Rank 1's matmul holds up the call, whose first rows rank 0 has by then.
    x, w = (
        floats(0, 4096, [256, 1024][world.rank]),
        floats(0, *[(256, 32), (1024, 256)][world.rank]),
    )
    result = [lambda x, w: x.all_to_all() @ w, lambda x, w: (x @ w).all_to_all()][world.rank]
    step = graph_of(result, x, w).compile(groups=world, threads=1)

    def overlaps():
        core, stream = step.timeline(x, w).lanes
        [(_, begin, end)] = stream.spans
        return any(begin < stop and start < end for _, start, stop in core.spans)

    assert sum(overlaps() for _ in range(5)) > 0


@on_ranks(2)
def test_nothing_is_cut_in_shared_memory(world):
    graph = graph_of(lambda x, w: x.all_gather(2) @ w, floats(0, ROWS, WIDTH), floats(0, WIDTH, 8))
    assert graph.optimize(groups=world).text() == graph.optimize(UNCUT).text()
