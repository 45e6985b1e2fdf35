"""Arrays that lie on a card and have only DLPack. Without a card, these run on the stand-in."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
from driver_arrays import MANAGED, CardArray
from numpy.testing import assert_allclose, assert_array_equal
from numpy_ranks import data

pytestmark = pytest.mark.card


@plait.kernel(x=("rows", None), y=("rows", None))
def add_rows(x, rows, y):
    for row in plait.parallel(0, y.shape[0]):
        y[row] += x[rows[row]]


def affine(**options):
    graph = plait.Graph()
    x = graph.input("x", "float32", ("rows", 6))
    graph.output("y", x * 2 + graph.constant(CardArray.of(data(9, 6, "f4"))))
    graph.atomic_add("sums", (6,), x.sum(0))
    return graph.compile(**options)


def test_a_graph_runs_where_its_arrays_lie_and_makes_outputs_of_their_library():
    compiled, x = affine(), data(0, 30, "f4").reshape(5, 6)
    wanted = x * 2 + data(9, 6, "f4")
    y, sums = compiled(CardArray.of(x))
    assert_array_equal(y.numpy(), wanted)
    assert_array_equal(sums.numpy(), x.sum(0))
    _, more = compiled(x, out={"sums": sums})
    assert_array_equal(more.numpy(), 2 * x.sum(0))
    assert_array_equal(compiled(x)[0], wanted)
    assert_array_equal(affine(device="cuda")(x)[0], wanted)


def test_a_kernel_runs_where_its_arrays_lie_and_reports_a_bad_index_at_once():
    x, rows = data(0, 24, "f4").reshape(4, 6), np.array([3, 0, 0, 2])
    with pytest.raises(plait.Error, match=r"test_card_dlpack\.py:\d+.*7"):
        add_rows(CardArray.of(x), CardArray.of([0, 7, 0, 0]), CardArray.of(x))
    add_rows(CardArray.of(x), CardArray.of(rows), y := CardArray.of(x))
    assert_array_equal(y.numpy(), x + x[rows])
    add_rows(x, rows, on_host := x.copy())
    assert_array_equal(on_host, x + x[rows])
    add_rows.tune(CardArray.of(x), rows, y, candidates=[{}, {"allow_tf32": True}])
    assert_array_equal(y.numpy(), x + x[rows])
    plait.synchronize()


def test_what_cannot_take_a_cards_array_says_so():
    x = CardArray.of(np.ones((2, 6), "f4"))
    with pytest.raises(ValueError, match="another device"):
        affine(device="cpu")(x)
    with pytest.raises(ValueError, match="takes buffers of the host"):
        affine().graph.interpret(x)
    x.device_type = MANAGED
    with pytest.raises(ValueError, match="nor in a CUDA card's own"):
        affine()(x)


def test_collectives_and_messages_begin_when_their_arrays_are_ready():
    token, count = plait.create_root_token(), 1000
    rows = np.array([data(rank, count, "f4") for rank in range(2)])

    def arrays_of(rank):
        return {
            "sum": CardArray.of(rows[rank]),
            "any": CardArray.of(rows[rank] > 3),
            "root's": CardArray.of(rows[rank], read_only=rank == 0),
            "all": CardArray.of(rows * 0),
            "sent": CardArray.of(rows[rank]),
            "got": CardArray.of(rows[rank]),
        }

    def run(rank, own):
        with plait.Communicator.from_token(token, rank, 2, timeout=60) as world:
            sent = world.send(own["sent"], 1 - rank, blocking=False)
            world.all_reduce(own["sum"], op="avg")
            world.all_reduce(own["any"], blocking=False).wait()
            world.broadcast(own["root's"])
            world.all_gather(rows[rank], own["all"])
            assert world.receive(own["got"]).count == count
            sent.wait()

    arrays = [arrays_of(rank) for rank in range(2)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(run, range(2), arrays))
    for rank, own in enumerate(arrays):
        assert_allclose(own["sum"].numpy(), rows.mean(0))
        assert_array_equal(own["any"].numpy(), (rows > 3).any(0))
        assert_array_equal(own["root's"].numpy(), rows[0])
        assert_array_equal(own["all"].numpy(), rows)
        assert_array_equal(own["got"].numpy(), rows[1 - rank])
