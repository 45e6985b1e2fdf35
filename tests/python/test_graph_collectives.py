"""Collective nodes, through the NumPy API."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal
from numpy_ranks import data, on_ranks


def gradients(count, **node):
    graph = plait.Graph()
    x = graph.input("x", "float32", 8)
    for index in range(count):
        graph.output(f"g{index}", (x + index).all_reduce(name=f"g{index}", **node))
    return graph


@pytest.fixture
def alone():
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as group:
        yield group


@on_ranks(2)
def test_each_node_gives_what_its_call_would(world):
    rank, peer = world.rank, 1 - world.rank
    xs = [data(each, 12).reshape(4, 3) for each in range(2)]
    graph = plait.Graph()
    x = graph.input("x", "int64", (4, 3))
    graph.send(x + 1, peer, tag=5)
    rows = [[1, 3], [4, 0]]
    uneven = np.concatenate([xs[0][:1], xs[1]]) if rank == 0 else xs[0][1:]
    cases = [
        (x.all_reduce(op="max"), np.maximum(*xs)),
        (x.reduce(op="prod", root=1), xs[0] * xs[1] if rank == 1 else xs[0]),
        (x.broadcast(root=1, group="reversed"), xs[0]),
        (x.all_gather(2), np.concatenate(xs)),
        (x.reduce_scatter(2, op="min"), np.minimum(*xs)[2 * rank :][:2]),
        (x.all_to_all(), np.concatenate([each[2 * rank :][:2] for each in xs])),
        (x.all_to_all_v(rows[rank], [row[rank] for row in rows]), uneven),
        (x.all_to_all_vc(rows, rank), uneven),
        (graph.receive("int64", (4, 3), peer, tag=5), xs[peer] + 1),
    ]
    for index, (node, _) in enumerate(cases):
        graph.output(f"y{index}", node)
    step = graph.compile(groups={"world": world, "reversed": world.split(0, key=peer)})

    earlier = world.all_reduce(ones := np.ones(1 << 18), blocking=False)
    for result, (_, expected) in zip(step(xs[rank]), cases, strict=True):
        assert_array_equal(result, expected)
    earlier.wait()
    assert (ones == 2).all()

    with tempfile.TemporaryDirectory() as folder:
        inputs = [data(rank, 8, np.float32)]
        gradients(3).tune(inputs, groups=world, tuning_folder=folder)
        assert rank != 0 or list(Path(folder).glob("*.json"))
        tuned = gradients(3).compile(groups=world, tuning_folder=folder)
        assert_array_equal(tuned(*inputs)[2], data(0, 8) + data(1, 8) + 4)


@pytest.mark.parametrize(
    ("node", "options", "buckets"),
    [
        ({}, {"split_indices": [0, 3]}, [["g0"], ["g1", "g2", "g3"]]),
        ({}, {"split_percentages": [50, 50]}, [["g0", "g1"], ["g2", "g3"]]),
        ({"fusion": 0}, {}, [["g0"], ["g1"], ["g2"], ["g3"]]),
        ({"fusion": 2, "fusion_id": 7}, {"split_indices": [0, 3]}, [["g0", "g1", "g2", "g3"]]),
    ],
)
def test_the_tasks_show_the_buckets(alone, node, options, buckets):
    tasks = gradients(4, **node).compile(groups=alone, **options).tasks
    assert [task.nodes for task in tasks] == buckets
    assert [task.bytes for task in tasks] == [32 * len(bucket) for bucket in buckets]
    assert {(task.collective, task.group) for task in tasks} == {("all_reduce", "world")}


def test_tuning_mode_needs_no_group(tmp_path):
    gradients(2).compile(tuning=True, tuning_folder=tmp_path)(np.ones(8, np.float32))
    assert len((tmp_path / "gradient_summary.csv").read_text().splitlines()) == 3


def test_runs_take_turns_with_the_calls_of_other_threads(alone):
    step = gradients(2).compile(groups=alone)

    def call(index):
        x = np.full(8, index, np.float32)
        alone.all_reduce(x)
        return step(x)[1][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(400))) == list(range(1, 401))


def test_bad_groups_and_nodes_are_refused(alone):
    with pytest.raises(ValueError, match='"world"'):
        gradients(1).compile()
    with pytest.raises(TypeError, match=r"give a plait\.Communicator"):
        gradients(1).compile(groups={"world": 3})
    with pytest.raises(ValueError, match='op is "mean"'):
        gradients(1, op="mean")
    step = gradients(1).compile(groups=alone)
    alone.close()
    with pytest.raises(ValueError, match="has been closed"):
        step(np.ones(8, np.float32))
