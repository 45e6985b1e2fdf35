"""Collective nodes that fuse by their id."""

import tempfile
from pathlib import Path

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal
from numpy_ranks import on_ranks

FUSED = {"fusion": 2, "fusion_id": 4}
RANKS = 3
MIXED = [(6, 5), (3, 2, 7), (0, 4), (9,), (300, 70)]
ALIKE = [(6, 16), (6, 4, 5), (6, 33)]
#: Each kind's node, and its result from all ranks' inputs. Sums are in rank order.
KINDS = {
    "all_reduce": (lambda x, **node: x.all_reduce(op="max", **node), lambda xs, _: np.max(xs, 0)),
    "reduce": (
        lambda x, **node: x.reduce(root=1, **node),
        lambda xs, rank: sum(xs) if rank == 1 else xs[rank],
    ),
    "broadcast": (lambda x, **node: x.broadcast(root=2, **node), lambda xs, _: xs[2]),
    "all_gather": (lambda x, **node: x.all_gather(RANKS, **node), lambda xs, _: np.concatenate(xs)),
    "reduce_scatter": (
        lambda x, **node: x.reduce_scatter(RANKS, op="avg", **node),
        lambda xs, rank: np.split(sum(xs) / np.float32(RANKS), RANKS)[rank],
    ),
    "all_to_all": (
        lambda x, **node: x.all_to_all(**node),
        lambda xs, rank: np.concatenate([np.split(x, RANKS)[rank] for x in xs]),
    ),
}


def floats(rank, shape):
    return np.random.default_rng([rank, *shape]).standard_normal(shape, np.float32)


def check_bucket(world, nodes, shapes, inputs, expected, batched=False, **how):
    """The members' operands are ports, and then what kernels write and read."""
    for factor in (1, 2):
        graph = plait.Graph()
        for index, (node, shape) in enumerate(zip(nodes, shapes, strict=True)):
            x = graph.input(f"x{index}", "float32", shape, batched=batched)
            y = node(x if factor == 1 else x * 2, name=f"n{index}", **FUSED)
            graph.output(f"y{index}", y if factor == 1 else y * 0.5)
        step = graph.compile(groups=world, **how)
        assert [(task.nodes, task.unfused_because) for task in step.tasks] == [
            ([f"n{index}" for index in range(len(shapes))], "")
        ]
        for result, reference in zip(step(*inputs), expected, strict=True):
            assert_array_equal(result, reference)


def check_kind(world, kind, shapes, actual=None, **how):
    node, reference = KINDS[kind]
    xs = [[floats(rank, shape) for rank in range(RANKS)] for shape in actual or shapes]
    expected = [reference(each, world.rank) for each in xs]
    inputs = [each[world.rank] for each in xs]
    check_bucket(world, [node] * len(shapes), shapes, inputs, expected, **how)


def check_uneven(world, counts, **how):
    rank, rests = world.rank, [(5,), (), (2, 3)]
    xs = [
        [floats(sender, (sum(rows), *rest)) for sender, rows in enumerate(matrix)]
        for matrix, rest in zip(counts, rests, strict=True)
    ]
    expected = [
        np.concatenate([np.split(x, np.cumsum(rows))[rank] for x, rows in zip(each, matrix)])  # noqa: B905
        for each, matrix in zip(xs, counts, strict=True)
    ]
    nodes = [lambda x, rows=rows, **node: x.all_to_all_vc(rows, rank, **node) for rows in counts]
    inputs = [each[rank] for each in xs]
    check_bucket(world, nodes, [x.shape for x in inputs], inputs, expected, **how)


@on_ranks(RANKS)
def test_each_kind_is_one_call_with_the_bits_of_several(world):
    first, second = [[1, 0, 4], [0, 0, 0], [2, 0, 3]], [[2, 2, 0], [7, 1, 1], [0, 3, 5]]
    for how in ({}, {"device": "reference"} if world.rank == 1 else {"threads": 2}):
        for kind in KINDS:
            check_kind(world, kind, MIXED, **how)
            check_kind(world, kind, ALIKE, **how)
        check_uneven(world, [first] * 3, **how)
        check_uneven(world, [first, second, first], **how)


@on_ranks(RANKS)
def test_named_sizes_and_batches_fuse_too(world):
    for kind in KINDS:
        for size in (0, 6):
            check_kind(world, kind, [("n", 3), ("n",)], [(size, 3), (size,)])
        check_kind(world, kind, [(3, "n"), (6, "n", 2)], [(3, 5), (6, 5, 2)])
    for kind in ("all_reduce", "reduce", "broadcast", "all_gather"):
        check_kind(world, kind, [(8, 3), (8, 2, 2)], [(5, 3), (5, 2, 2)], batched=True)


def two_layers(shapes):
    graph = plait.Graph()
    for index, shape in enumerate(shapes):
        x = graph.input(f"x{index}", "float32", shape)
        share = (x + 1).reduce_scatter(2, name=f"s{index}", **FUSED)
        graph.output(f"y{index}", (share * 3).all_gather(2, name=f"g{index}", **FUSED) + 1)
    return graph


@on_ranks(2)
def test_only_blocks_of_several_rows_in_unlike_members_are_copied(world):
    for shapes, copies in (([(4, 16), (4, 2, 20)], 0), ([(2, 3), (6, 5)], 2)):
        graph = two_layers(shapes)
        fused = graph.optimize(groups=world)
        assert fused.text().count("cast(") == copies, fused.text()
        with tempfile.TemporaryDirectory() as folder:
            fused.save(path := Path(folder) / "fused.json")
            step = plait.Graph.load(path).compile(["stream_assignment"], groups=world)
        assert [task.nodes for task in step.tasks] == [["s0", "s1"], ["g0", "g1"]]
        inputs = [floats(0, shape) for shape in shapes]
        for result, x in zip(step(*inputs), inputs, strict=True):
            assert_array_equal(result, (x + 1) * 2 * 3 + 1)


@on_ranks(2)
def test_ranks_that_fuse_differently_get_a_mismatch(world):
    rank = world.rank
    swapped, same = [(2, 4), (4, 2)][rank], (2, 4)
    uneven = {2: [[1, 1], [1, 1]], 4: [[2, 2], [2, 2]]}
    cases = [
        (swapped, lambda x: x.all_gather(2, **FUSED), "differ in size, order"),
        (swapped, lambda x: x.reduce_scatter(2, **FUSED), "differ in size, order"),
        (swapped, lambda x: x.all_to_all_vc(uneven[x.shape[0]], rank, **FUSED), "differ in size"),
        (same, lambda x: x.all_reduce(op=["max", "min"][rank], **FUSED), "max, fused.*min, fused"),
        (same, lambda x: x.reduce(op="prod", root=rank, **FUSED), "or root"),
        (same, lambda x: x.all_to_all(fusion=2 * rank, fusion_id=0), r"fp32\), but .*, fused"),
    ]
    for counts, node, cause in cases:
        graph = plait.Graph()
        for index, count in enumerate(counts):
            graph.output(f"y{index}", node(graph.input(f"x{index}", "float32", count)))
        with world.split(0) as group:
            step = graph.compile(groups=group)
            world.barrier()
            with pytest.raises(plait.Error, match=cause) as caught:
                # A rank that only sends hears of it in its next call.
                _ = step(*(floats(0, (count,)) for count in counts)), group.barrier()
            assert caught.value.kind == "mismatch"
            world.barrier()


def test_buckets_that_need_each_other_are_parted():
    graph = plait.Graph()
    x = graph.input("x", "float32", 4)
    graph.output("y", x.all_gather(1, name="a", **FUSED).all_to_all(name="b", **FUSED))
    graph.output("z", x.all_to_all(name="c", **FUSED).all_gather(1, name="d", **FUSED))
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as alone:
        step = graph.compile(groups=alone)
        assert [task.nodes for task in step.tasks] == [["a"], ["b", "c"], ["d"]]
        assert_array_equal(step(floats(0, (4,))), [floats(0, (4,))] * 2)


def test_a_node_that_is_not_fused_says_why():
    graph = plait.Graph()
    x, named = graph.input("x", "float32", (2, 2)), graph.input("named", "float32", "n")
    first = x.all_gather(1, name="first", **FUSED)
    results = [
        first.all_gather(1, name="second", **FUSED),
        x.all_reduce(name="sum", **FUSED),
        x.all_reduce(op="max", name="max", **FUSED),
        named.all_reduce(name="named", **FUSED),
        x.all_to_all_v([2], [2], name="v", **FUSED),
        x.all_to_all_v([2], [2], name="unasked"),
    ]
    graph.send(x, 0, name="send", **FUSED)
    for index, result in enumerate(results):
        graph.output(f"y{index}", result)
    causes = dict.fromkeys(["first", "second"], "needs one of their results")
    causes |= dict.fromkeys(["sum", "max", "named"], "no other node")
    causes |= {"v": "all_to_all_vc", "send": "message of its own"}
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as alone:
        told = {task.nodes[0]: task.unfused_because for task in graph.compile(groups=alone).tasks}
        assert told.pop("unasked") == ""
        assert told.keys() == causes.keys()
        assert all(causes[name] in text for name, text in told.items()), told
        passes = [name for name in plait.default_passes() if name != "collective_fusion"]
        assert "left out" in graph.compile(passes, groups=alone).tasks[0].unfused_because
