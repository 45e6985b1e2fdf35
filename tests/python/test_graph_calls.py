"""How graphs are built, called and saved from Python, and how the rest is refused."""

import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import plait
import pytest
from graph_reference import check, graph_of, sample
from numpy.testing import assert_allclose, assert_array_equal

X, Y = sample(np.float32, (3, 5), 1), sample(np.float32, 5, 2)


def two_outputs() -> plait.Graph:
    graph = plait.Graph()
    x, y = graph.input("x", "fp32", (4, 5), batched=True), graph.input("y", np.float32, 5)
    graph.output("sum", x + y)
    graph.output("less", x < y)
    return graph


@pytest.fixture(params=["compiled", "interpreted"])
def run(request: pytest.FixtureRequest) -> Any:
    return two_outputs().compile() if request.param == "compiled" else two_outputs().interpret


def test_inputs_go_by_position_or_name(run: Any) -> None:
    for total, less in (run(X, Y), run(X, y=Y), run(y=Y, x=X)):
        assert_array_equal(total, X + Y, strict=True)
        assert_array_equal(less, (X < Y).astype(np.uint8), strict=True)


def test_results_land_in_the_arrays_that_are_given(run: Any) -> None:
    total, less = np.empty_like(X), np.empty(X.shape, bool)
    assert run(X, Y, out=total)[0] is total
    assert run(X, Y, out=[None, less])[1] is less
    assert_array_equal(total, X + Y)
    assert_array_equal(less, X < Y)
    run(-X, Y, out={"less": less})
    assert_array_equal(less, -X < Y)


def each_way(graph: plait.Graph) -> list[Any]:
    return [graph.compile(), graph.interpret]


def test_any_byte_but_0_is_a_true_bool() -> None:
    raw = np.array([0, 1, 2, 255], np.uint8)
    graph = plait.Graph()
    declared, given = graph.input("declared", bool, 4), graph.input("given", np.uint8, 4)
    cast = graph.constant(np.array([0, 0.5, 256, np.nan])).cast(bool)
    for index, tensor in enumerate((declared, given, graph.constant(raw.view(bool)), cast)):
        graph.output(f"y{index}", tensor.cast(np.float32))
    graph.atomic_add("any", 4, given)
    for run in each_way(graph):
        total = np.array([0, 255, 255, 0], np.uint8)
        results = run(raw, raw.view(bool), out={"any": total.view(bool)})
        assert_array_equal([*results[:4], total], [[0, 1, 1, 1]] * 5)
    assert raw.tolist() == [0, 1, 2, 255]


def test_a_sum_of_bools_or_comparisons_counts_and_one_of_bytes_wraps() -> None:
    graph = plait.Graph()
    x, mask = graph.input("x", np.uint8, (20, 30)), graph.input("mask", bool, (20, 30))
    for index, terms in enumerate((x > 0, mask, ((x > 0) * mask).transpose(), x)):
        graph.output(f"y{index}", terms.sum())
    for run in each_way(graph):
        assert run(np.ones((20, 30), np.uint8), np.ones((20, 30), bool)) == (600, 600, 600, 88)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_the_layer_norm_of_a_constant_row_is_its_bias(dtype: Any) -> None:
    x = np.repeat(np.array([[7.7], [-0.1], [1e4 / 3]], dtype), 768, 1)
    graph = plait.Graph()
    weight, bias = (graph.constant(np.full(768, value, dtype)) for value in (1, 0.25))
    graph.output("y", graph.input("x", dtype, x.shape).layer_norm(weight, bias, 1e-12))
    for run in each_way(graph):
        assert_array_equal(run(x), np.full_like(x, 0.25))


def test_a_graph_may_grow_while_another_thread_compiles_it() -> None:
    graph = plait.Graph()
    x = graph.input("x", np.float32, X.shape)
    graph.output("y", x * 2)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(lambda: [run(X) for _ in range(20) for run in each_way(graph)])
        for number in range(2000):
            x = x + number
            time.sleep(0)
    assert_array_equal(results.result(), [X * 2] * 40)


def test_dlpack_is_enough(run: Any) -> None:
    class OnlyDLPack:
        def __init__(self, values: Any) -> None:
            self.__dlpack__ = values.__dlpack__

    total = np.empty_like(X)
    run(OnlyDLPack(X), OnlyDLPack(Y), out=OnlyDLPack(total))
    assert_array_equal(total, X + Y)


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda f: f(X), TypeError, 'the input "y" is missing'),
        (lambda f: f(X, Y, Y), TypeError, 'got 3 arrays, but the graph\'s inputs are: "x", "y"'),
        (lambda f: f(X, Y, z=Y), TypeError, "there is no input 'z'"),
        (lambda f: f(X, Y, x=X), TypeError, '"x" is given twice'),
        (lambda f: f(X, Y.astype(float)), TypeError, "is float64, but the graph takes float32"),
        (lambda f: f(X, Y.astype(np.complex64)), TypeError, "complex64, which no graph takes"),
        (lambda f: f(X, Y.tolist()), TypeError, "lends no memory"),
        (lambda f: f(X.T.copy(), Y), ValueError, r"has the shape \(5, 3\)"),
        (lambda f: f(np.tile(X, (2, 1)), Y), ValueError, r"takes \(4, 5\), or fewer rows"),
        (lambda f: f(X[::2], Y), ValueError, "not C-contiguous"),
        (lambda f: f(X, Y, out=np.empty((4, 5), "f4")), ValueError, r"takes \(3, 5\)"),
        (lambda f: f(X, Y, out={"mean": X}), TypeError, "there is no output 'mean'"),
        (lambda f: f(X, Y, out=X), ValueError, "overlaps"),
    ],
)
def test_bad_calls_are_refused(run: Any, call: Any, kind: type[Exception], cause: str) -> None:
    with pytest.raises(kind, match=cause) as caught:
        call(run)
    assert isinstance(caught.value, plait.Error)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.input("z", "float8", 3), "dtype is 'float8'"),
        (lambda g, x: g.input("z", complex, 3), "give bool, int8"),
        (lambda g, x: g.input("z", "int8", (2.5, 3)), "give integers"),
        (lambda g, x: g.input("z", "int8", 2**70), "more than"),
        (lambda g, x: g.input("x", "int8", 3), "already"),
        (lambda g, x: x + X, "Graph.constant"),
        (lambda g, x: X + x, "Graph.constant"),
        (lambda g, x: x + 0.5, "0.5 is no int32"),
        (lambda g, x: x + (2**63 + 1), "past int64"),
        (lambda g, x: x + plait.Graph().input("x", "int32", 3), "different graphs"),
        (lambda g, x: x.exp(), "takes floats"),
        (lambda g, x: x.sum(()), "axis is empty"),
        (lambda g, x: x.sum(2**32), "has no axis"),
        (lambda g, x: bool(x), "has no value"),
        (lambda g, x: g.compile(["spiral"]), 'unknown pass "spiral"'),
        (lambda g, x: g.compile(profile="gpu"), 'unknown profile "gpu"'),
        (lambda g, x: g.compile(threads=-1), "threads is -1"),
    ],
)
def test_bad_building_is_refused_and_changes_nothing(build: Any, cause: str) -> None:
    graph = plait.Graph()
    x = graph.input("x", "int32", 3)
    before = graph.text()
    with pytest.raises(plait.Error, match=cause):
        build(graph, x)
    assert graph.text() == before


def test_numbers_take_the_tensors_type_on_either_side() -> None:
    def formula(x: Any) -> Any:
        return (2 - x) / np.float32(4) + np.int64(3) * x**2 + 1 / (0.5 + abs(x))

    assert check(formula, formula, X, ulps=8)[1].dtype == np.float32
    big = np.arange(3)
    check(lambda x: x + (2**60 + 1), lambda x: x + (2**60 + 1), big)
    check(lambda x: (x > 1).where(7, x), lambda x: np.where(x > 1, 7, x), big)


def test_tensors_and_ports_describe_themselves() -> None:
    graph = plait.Graph()
    x = graph.input("x", ml_dtypes.bfloat16, [8, 3], batched=True)
    graph.atomic_add("total", (), x.sum())
    assert (x.dtype, x.shape, repr(x)) == ("bfloat16", (8, 3), "<plait.Tensor bfloat16 (8, 3)>")
    ports = graph.inputs + graph.outputs
    assert [(p.name, p.dtype, p.shape, p.batched, p.accumulates) for p in ports] == [
        ("x", "bfloat16", (8, 3), True, False),
        ("total", "bfloat16", (), False, True),
    ]
    assert graph.compile()(np.ones((2, 3), ml_dtypes.bfloat16)) == 6


def test_a_compiled_graph_outlives_later_changes() -> None:
    graph, values = plait.Graph(), Y.copy()
    constant = graph.constant(values)
    graph.output("y", constant * 2)
    compiled = graph.compile()
    values[:] = 0
    graph.output("z", constant)
    assert_array_equal(compiled(), Y * 2)
    assert_array_equal(graph.interpret()[1], Y)


@pytest.mark.parametrize("name", ["graph.plait", "graph.json"])
def test_every_stage_saves_loads_and_keeps_its_values(tmp_path: Path, name: str) -> None:
    weight = sample(np.float32, (5, 9))
    graph = plait.Graph()
    x = graph.input('x "é"\n', "float32", (4, 5), batched=True)
    graph.output("y", (x @ graph.constant(weight) + 0.1).tanh())
    passes = plait.default_passes()
    for count in range(len(passes) + 1):
        graph.optimize(passes[:count]).save(tmp_path / name)
        loaded = plait.Graph.load(str(tmp_path / name))
        assert loaded.inputs[0].name == 'x "é"\n'
        for result in (loaded.interpret(X), loaded.compile()(X)):
            assert_allclose(result, np.tanh(X @ weight + 0.1), atol=1e-6, err_msg=str(count))


def test_the_chosen_passes_make_what_runs() -> None:
    graph = graph_of(lambda x: x.exp() + x.exp(), X)
    fewer = [name for name in plait.default_passes() if name != "common_subexpressions"]
    assert graph.compile().graph.text().count("exp(") == 1
    assert graph.compile(fewer).graph.text().count("exp(") == 2
    assert graph.graphviz().startswith("digraph")


def test_a_missing_file_is_named(tmp_path: Path) -> None:
    with pytest.raises(plait.Error, match=r"absent\.json"):
        plait.Graph.load(tmp_path / "absent.json")


def lets_python_run(work: Callable[[], object]) -> bool:
    """Whether this thread gets a turn in the middle of `work`, which another runs."""
    times: list[float] = []

    def timed() -> None:
        times.append(time.monotonic())
        work()
        times.append(time.monotonic())

    thread = threading.Thread(target=timed)
    turns = []
    thread.start()
    while thread.is_alive():
        turns.append(time.monotonic())
        time.sleep(0.0005)
    quarter = (times[1] - times[0]) / 4
    return any(times[0] + quarter < turn < times[1] - quarter for turn in turns)


def test_compiling_and_running_release_the_gil() -> None:
    x = sample(np.float32, (1024, 512))
    graph = graph_of(lambda x: abs(x) ** x, x)
    compiled = graph.compile(threads=1)
    deep = graph_of(lambda x: functools.reduce(lambda y, _: y.softmax(), range(300), x), x)
    for work in (deep.compile, lambda: compiled(x), lambda: graph.interpret(x)):
        # A busy machine may keep this thread off the CPU for one try.
        assert any(lets_python_run(work) for _ in range(20))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_compiles_its_own() -> None:
    graph = graph_of(lambda x: x * 2, X)
    compiled = graph.compile()
    child = os.fork()
    if child == 0:
        code = 1
        try:
            with pytest.raises(plait.Error, match="forked"):
                compiled(X)
            del compiled
            assert_array_equal(graph.compile()(X), X * 2)
            code = 0
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0
