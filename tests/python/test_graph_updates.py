"""Fusion around states that a graph reads and replaces, and outputs that it reads again."""

import random

import numpy as np
import plait
import pytest

SHAPE = (70, 300)


def kernels_in(graph):
    return sum(line.startswith("  kernel") for line in graph.optimize().text().splitlines())


def test_an_update_of_several_states_is_one_kernel():
    graph = plait.Graph()
    gradient = graph.input("gradient", "float32", SHAPE)
    weight, momentum = (graph.state(name, "float32", SHAPE) for name in ("weight", "momentum"))
    faster = momentum * 0.9 + gradient
    weight.write(weight - faster * 0.1)
    momentum.write(faster)
    assert kernels_in(graph) == 1


def test_an_output_on_the_way_to_another_does_not_end_the_kernel():
    graph = plait.Graph()
    x = graph.input("x", "float32", SHAPE)
    mean = x.mean(1, keepdims=True)
    graph.output("mean", mean)
    graph.output("centred", x - mean)
    assert kernels_in(graph) == 1


def random_updates(choose):
    graph = plait.Graph()
    states = [graph.state(name, "float32", (96, 96)) for name in "abc"]
    values = [graph.input("x", "float32", (96, 96)), *states]
    operations = [
        lambda x, y: x - y,
        lambda x, y: (x * y).tanh(),
        lambda x, y: x + y.T,
        lambda x, y: x @ y / 96,
        lambda x, y: x - y.mean(choose.randrange(2), keepdims=True),
    ]
    for turn in range(10):
        x, y = choose.choices(values[-3:] + values, k=2)
        values.append(choose.choices(operations, [4, 4, 1, 1, 1])[0](x, y))
        if states and choose.random() < 0.3:
            states.pop().write(choose.choice(values[4:][-3:]))
        elif choose.random() < 0.2:
            graph.output(f"y{turn}", values[-1])
    graph.output("last", values[-1])
    graph.output("with_state", values[-2] + values[3])
    return graph


@pytest.mark.parametrize("seed", range(12))
def test_each_read_of_a_state_finds_what_the_order_of_the_graph_says(seed):
    graph = random_updates(random.Random(seed))
    outcomes = []
    for run in graph.interpret, graph.compile(), graph.compile(device="reference"):
        x, *states = np.random.default_rng(seed).normal(size=(4, 96, 96)).astype(np.float32)
        outcomes.append([*run(x, **dict(zip("abc", states, strict=True))), *states])
    np.testing.assert_allclose(outcomes[1:], [outcomes[0]] * 2, atol=1e-4)
