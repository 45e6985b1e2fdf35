"""Named sizes, states and devices, from Python."""

import numpy as np
import plait
import pytest
from graph_reference import sample
from numpy.testing import assert_allclose, assert_array_equal

on_each_device = pytest.mark.parametrize("device", ["cpu", "reference"])


@on_each_device
@pytest.mark.parametrize("file", ["graph.json", "graph.plait"])
def test_one_saved_graph_serves_all_sizes(device, file, tmp_path):
    graph = plait.Graph()
    x = graph.input("x", "fp32", ("batch", "tokens", 6))
    keys = graph.input("keys", "fp32", ("past", 6))
    batch, tokens, _ = x.shape
    scores = x.reshape((batch * tokens, -1)) @ keys.transpose()
    graph.output("y", (scores.cumsum(0) / (tokens + 1)).reshape((batch, tokens, "past")))
    graph.save(tmp_path / file)
    compiled = plait.Graph.load(tmp_path / file).compile(device=device)
    assert compiled.size_names == ["batch", "past", "tokens"]
    for b, t, p in (2, 3, 5), (1, 1, 1), (0, 4, 2), (3, 0, 2), (3, 5, 0), (3, 37, 21):
        a, k = sample(np.float32, (b, t, 6), 1), sample(np.float32, (p, 6), 2)
        expected = (a.reshape(b * t, 6) @ k.T).cumsum(0).reshape(b, t, p) / (t + 1)
        assert_allclose(compiled(a, k), expected, rtol=1e-4, atol=1e-4, strict=True)


def test_sizes_compute_like_integers():
    n = plait.Size("n")
    assert (2 * n + 2) // 2 - n == 1
    assert n * (n + 1) == plait.Size("n*n + n") and len({n, plait.Size("n")}) == 1
    assert plait.Size.min(n % 4, 2).at({"n": 7}) == 2
    with pytest.raises(plait.Error, match="n \\+"):
        plait.Size("n +")


def test_arrays_that_disagree_on_a_size_are_refused():
    graph = plait.Graph()
    x, y = (graph.input(name, "int32", ("n", 2)) for name in "xy")
    graph.output("z", x + y)
    compiled = graph.compile()
    with pytest.raises(
        ValueError, match=r'"y" has the shape \(4, 2\), but the graph takes \(3, 2\)'
    ):
        compiled(np.ones((3, 2), np.int32), np.ones((4, 2), np.int32))
    with pytest.raises(ValueError, match='"x" has the shape'):
        compiled(np.ones(6, np.int32), np.ones((3, 2), np.int32))


@on_each_device
def test_a_cache_is_a_state_and_its_position_a_keyword(device):
    graph = plait.Graph()
    cache = graph.state("cache", "int64", ("room", 2))
    new = graph.input("new", "int64", ("count", 2))
    cache.write(new, ("past", 0))
    graph.output("total", cache.view(("past + count", 2), (0, 0)).sum(0))
    step = graph.compile(device=device)
    kept = np.full((4, 2), 100)
    assert_array_equal(step(np.array([[1, 2], [3, 4]]), cache=kept, past=0), [4, 6])
    assert_array_equal(step(np.array([[5, 6]]), cache=kept, past=2), [9, 12])
    with pytest.raises(plait.Error, match="past = 4"):
        step(np.array([[7, 8]]), cache=kept, past=4)
    with pytest.raises((TypeError, plait.Error), match='"past"'):
        step(np.array([[7, 8]]), cache=kept)
    with pytest.raises(TypeError, match='state "cache" is missing'):
        step(np.array([[7, 8]]), past=0)
    assert_array_equal(kept, [[1, 2], [3, 4], [5, 6], [100, 100]])


def test_a_range_and_an_expansion_take_named_sizes():
    graph = plait.Graph()
    graph.output("y", graph.arange("n", start=3, step=2).expand((2, "n")))
    assert_array_equal(graph.compile()(n=3), [[3, 5, 7]] * 2)
    assert_array_equal(graph.interpret(n=1), [[3]] * 2)


def test_a_negative_extent_is_refused_with_its_sizes():
    graph = plait.Graph()
    graph.output("y", graph.arange("n - 5"))
    with pytest.raises(plait.Error, match="n = 2"):
        graph.compile()(n=2)


def test_an_unknown_device_or_operator_is_named():
    graph = plait.Graph()
    x = graph.input("x", "fp32", 2)
    graph.output("y", -x)
    with pytest.raises(plait.Error, match=r"tpu.*cpu, cuda, reference"):
        graph.compile(device="tpu")
    with pytest.raises(AttributeError, match="softmix"):
        x.softmix()
    assert "axis" in plait.Tensor.softmax.__doc__
