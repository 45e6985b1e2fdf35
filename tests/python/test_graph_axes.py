"""Choosing, taking, putting and padding along axes, against NumPy and torch."""

import itertools

import numpy as np
import plait
import pytest
from graph_reference import FLOATS, INTEGERS, assert_close, sample, specials, wide

ALL = FLOATS + INTEGERS


def ways(build, *arrays):
    """With fixed sizes, interpreted and for a chip; and with named ones, on both devices."""
    for named in (False, True):
        graph = plait.Graph()
        inputs = [
            graph.input(f"x{i}", x.dtype, [f"n{n}" if named and n != 1 else n for n in x.shape])
            for i, x in enumerate(arrays)
        ]
        results = build(*inputs)
        for i, result in enumerate(results if isinstance(results, tuple) else (results,)):
            graph.output(f"y{i}", result)
        if named:
            yield from (graph.compile(), graph.compile(device="reference"))
        else:
            yield from (graph.interpret, graph.compile(profile="ascend910b"))


def agree(build, exact, *arrays, **tolerance):
    for way, run in enumerate(ways(build, *arrays)):
        results = run(*arrays)
        pairs = zip(results, exact, strict=True) if isinstance(exact, tuple) else [(results, exact)]
        for result, wanted in pairs:
            assert_close(result, wanted, of=f"way {way}", **tolerance)


def with_ties(dtype, shape):
    return np.random.default_rng(1).choice(specials(np.dtype(dtype)), shape)


def indices_below(end, shape, dtype=np.int64):
    return np.random.default_rng(2).integers(0, end, shape, dtype)


def top(x, k, axis, largest):
    ranks = np.unique(wide(x), return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_topk_sorts_with_ties_by_index_and_nan_largest(dtype):
    x = with_ties(dtype, (3, 150))
    for k, largest in itertools.product((5, 70), (True, False)):
        agree(lambda y, k=k, at=largest: y.topk(k, largest=at), top(x, k, -1, largest), x)


@pytest.mark.parametrize(
    ("shape", "k", "axis"),
    [
        ((9000,), 50, 0),
        ((300,), 300, 0),
        ((700, 30), 2, 1),
        ((70, 3, 130), 65, 0),
        ((4, 5), 0, 1),
        ((0, 5), 2, 1),
    ],
)
def test_topk_on_any_axis(shape, k, axis):
    x = sample(np.float32, shape)
    agree(lambda y: y.topk(k, dim=axis), top(x, k, axis, True), x)


@pytest.mark.parametrize("dtype", [FLOATS[0], FLOATS[2], INTEGERS[0], INTEGERS[7]], ids=str)
def test_argmax_argmin_and_min(dtype):
    x = with_ties(dtype, (3, 5, 37))
    asked = list(
        itertools.product(("argmax", "argmin", "amin", "min"), (None, 0, -1), (False, True))
    )

    def find(y, call):
        return tuple(call(name)(y, axis, keepdims=keeps) for name, axis, keeps in asked)

    exact = find(wide(x), lambda name: getattr(np, name))
    agree(lambda y: find(y, lambda name: getattr(plait.Tensor, name)), exact, x)


def test_a_flat_index_counts_only_what_is_valid():
    graph = plait.Graph()
    x = graph.input("x", "fp32", (8, 3, 4), batched=True).transpose((1, 0, 2))
    graph.output("most", x.argmax())
    graph.output("least", x.argmin())
    for run, rows in itertools.product((graph.interpret, graph.compile()), (1, 5, 8)):
        given = sample(np.float32, (rows, 3, 4), rows).round()
        assert run(given) == (given.swapaxes(0, 1).argmax(), given.swapaxes(0, 1).argmin())


def test_choosing_more_than_there_is_fails():
    x = sample(np.float32, (2, 3))
    with pytest.raises(plait.Error, match="topk: it needs 4 of the elements along axis 1"):
        plait.Graph().input("x", x.dtype, x.shape).topk(4)
    for build, rows, message in (
        (
            lambda y: y.topk(3, 0).values,
            2,
            'cannot choose 3 from the input "x", whose axis 0 has 2',
        ),
        (lambda y: y.argmax(0), 0, 'cannot choose 1 from the input "x", whose axis 0 has 0'),
    ):
        graph = plait.Graph()
        graph.output("y", build(graph.input("x", x.dtype, (8, 3), batched=True)))
        for run in (graph.interpret, graph.compile(), graph.compile(device="reference")):
            with pytest.raises(plait.Error, match=message):
                run(x[:rows])


@pytest.mark.parametrize("shape", [(3, 7000), (600, 40), (90, 2, 200)])
def test_cumsum_of_many_bands(shape):
    x = sample(np.int16, shape)
    agree(lambda y: (y.cumsum(dim=0), y.cumsum()), (x.cumsum(0), x.cumsum()), x)


@pytest.mark.parametrize("axis", [0, 1, -1, None])
@pytest.mark.parametrize("picks", [(), (6,), (2, 9)])
def test_take(picks, axis):
    x, at = sample(np.float16, (4, 5, 7)), indices_below(4 if axis is not None else 140, picks)
    agree(lambda y, i: y.take(i, axis), x.take(at, axis), x, at)
    if axis is not None:
        agree(lambda y, i: y.gather(i, axis=axis), x.take(at, axis), x, at)


@pytest.mark.parametrize(
    ("shape", "picks", "axis"),
    [
        ((5, 7), (5, 9), 1),
        ((5, 7), (1, 9), 1),
        ((5, 1), (3, 9), 0),
        ((5, 7), (3, 1), 0),
        ((9,), (17000,), 0),
        ((3, 4, 700), (3, 9, 700), 1),
    ],
)
def test_take_along_axis_broadcasts(shape, picks, axis):
    x, at = sample(np.int64, shape), indices_below(shape[axis], picks, np.int32)
    agree(lambda y, i: y.take_along_axis(i, axis), np.take_along_axis(x, at, axis), x, at)


@pytest.mark.parametrize(
    ("shape", "picks", "dim"),
    [
        ((5, 7), (5, 9), 1),
        ((5, 7), (1, 9), -1),
        ((5, 7, 3), (8, 4, 2), 0),
        ((2500, 7), (2400, 2), 1),
        ((4, 5), (4, 0), 1),
    ],
)
def test_gather_and_scatter_are_torchs(shape, picks, dim):
    torch = pytest.importorskip("torch", reason="torch is the reference")
    arrays = (
        sample(np.int32, shape),
        indices_below(shape[dim], picks),
        sample(np.int32, np.add(picks, 1), 3),
    )

    def moves(x, index, src):
        return (
            x.gather(dim, index),
            x.scatter(dim, index, src),
            x.scatter(dim, index, 3),
            x.scatter_add(dim=dim, index=index, src=src),
        )

    agree(moves, tuple(y.numpy() for y in moves(*map(torch.from_numpy, arrays))), *arrays)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_of_repeated_indices_the_last_wins_or_all_add_up(dtype):
    x, at, values = np.ones(3, dtype), np.array([2, 0, 2, 2]), np.array([1, 2, 3, 4], dtype)
    exact = np.array([2, 1, 4]), np.array([3, 1, 9])
    agree(
        lambda y, i, v: (y.scatter(i, v, axis=0), y.scatter_add(i, v, axis=0)), exact, x, at, values
    )


def test_sixteen_bit_floats_are_added_in_fp32():
    x, at = np.zeros(2, FLOATS[2]), np.zeros(512, np.int32)
    agree(lambda y, i: y.scatter_add(0, i, 1), np.array([512, 0]), x, at)


@pytest.mark.parametrize("bad", [-1, 5, 2**40])
@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x.gather(i),
        lambda x, i: x.transpose().gather(i),
        lambda x, i: x.gather(1, i),
        lambda x, i: x.gather(1, i.view((2, 5), (1, 0))),
        lambda x, i: x.take(i, 1),
        lambda x, i: x.scatter(0, i, 1),
        lambda x, i: x.scatter_add(1, i, x),
    ],
)
def test_an_index_outside_fails_and_names_the_tensor(build, bad):
    x, at = sample(np.float16, (5, 5)), indices_below(5, (5, 5))
    for run in itertools.islice(ways(build, x, at), 1, None):
        with pytest.raises(
            plait.Error, match=f'the index {bad} is outside the input "x0", whose axis . has 5'
        ):
            run(x, np.where(np.eye(5), bad, at))
        run(x, at)


def test_indices_that_do_not_fit_their_tensor_are_refused():
    graph = plait.Graph()
    x, at = graph.input("x", "fp32", (2, 3)), graph.input("at", "int32", (3, 3))
    for message, build in {
        "longer on axis 0 than the tensor 2x3": lambda: x.gather(1, at),
        "must not be longer on axis 0 than the tensor 2x3": lambda: x.scatter(1, at, 0),
        "must not be longer on axis 0 than the values 2x3": lambda: x.scatter(0, at, x),
        "do not broadcast beside axis 1": lambda: x.take_along_axis(at, 1),
        "the indices are fp32": lambda: x.take(x, 1),
    }.items():
        with pytest.raises(plait.Error, match=message):
            build()


def test_a_batched_table_has_only_its_own_rows():
    graph = plait.Graph()
    graph.output(
        "y", graph.input("x", "int8", (8, 3), batched=True).gather(graph.input("i", "int64", 2))
    )
    x = sample(np.int8, (4, 3))
    for run in (graph.interpret, graph.compile(), graph.compile(device="reference")):
        assert_close(run(x, np.array([3, 0])), x[[3, 0]])
        with pytest.raises(plait.Error, match=r"the index 4 is outside .* has 4 elements"):
            run(x, np.array([4, 0]))


@pytest.mark.parametrize("k", [0, 2, -3, 2**40, -(2**40)])
def test_triangles(k):
    x = with_ties(np.float32, (2, 9, 21))
    near = np.clip(k, -99, 99)
    agree(lambda y: (y.tril(k), y.triu(k)), (np.tril(x, near), np.triu(x, near)), x)


def test_a_diagonal_can_be_a_named_size():
    x = sample(np.int64, (3, 8))
    agree(lambda y: y.tril(y.shape[1] - y.shape[0]), np.tril(x, 5), x)


@pytest.mark.parametrize("widths", [2, (1,), (1, 3), ((1, 3),), ((0, 2), (4, 0)), ((1,), (2,)), 0])
def test_pad_takes_numpys_widths(widths):
    x = sample(np.int64, (3, 5))
    agree(lambda y: y.pad(widths, 2**62 + 1), np.pad(x, widths, constant_values=2**62 + 1), x)


def test_padding_follows_the_rows_of_a_batch():
    graph = plait.Graph()
    x = graph.input("x", "fp32", (8, 3), batched=True)
    graph.output("y", x.pad(((1, 2), (0, 1)), -np.inf))
    for run, rows in itertools.product((graph.interpret, graph.compile()), (0, 3, 8)):
        given = sample(np.float32, (rows, 3))
        assert_close(run(given), np.pad(given, ((1, 2), (0, 1)), constant_values=-np.inf))
    with pytest.raises(plait.Error, match="a width is -1, but must not be negative"):
        x.pad(-1)
    with pytest.raises(ValueError, match="a pair for each of the 2 axes"):
        x.pad((1, 2, 3))


def test_shapes_come_as_a_tuple_or_one_by_one():
    x = sample(np.float32, (6, 1))
    exact = np.broadcast_to(x, (2, 6, 3))
    agree(
        lambda y: (y.expand(2, -1, 3).reshape(2, -1), y.expand((2, -1, 3))),
        (exact.reshape(2, -1), exact),
        x,
    )


@pytest.mark.parametrize("suffix", ["json", "plait"])
def test_they_survive_a_file_before_and_after_the_passes(suffix, tmp_path):
    graph = plait.Graph()
    x = graph.input("x", "fp32", ("rows", 6))
    values, at = x.tril(1).pad(1).topk(2, largest=False)
    graph.output("y", x.pad(1).scatter_add(1, at, values.sin()).cumsum(-1).gather(1, at ^ 1))
    graph.output("best", x.argmin())
    given = sample(np.float32, (4, 6))
    for saved in (graph, graph.optimize()):
        saved.save(tmp_path / f"graph.{suffix}")
        loaded = plait.Graph.load(tmp_path / f"graph.{suffix}").compile()
        for result, exact in zip(loaded(given), graph.interpret(given), strict=True):
            assert_close(result, exact, ulps=8, scale=1)


@pytest.mark.parametrize("how", [{}, {"device": "reference"}, {"profile": "ascend910b"}], ids=str)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_put_writes_in_place_and_the_last_of_equal_indices_wins(axis, how):
    target = np.arange(4 * 4 * 300, dtype=np.float32).reshape(4, 4, 300)
    indices = np.array([3, 0, 3])
    values = -np.ascontiguousarray(target.take([0, 1, 2], axis))
    wanted = target.copy()
    wanted[(*[slice(None)] * axis, indices)] = values

    graph = plait.Graph()
    given = graph.input("indices", "int64", (3,)), graph.input("values", "float32", values.shape)
    graph.name_work("update")
    graph.state("target", "float32", target.shape).put(*given, axis=axis)
    compiled = graph.compile(**how)
    compiled(indices, values, target=target)
    np.testing.assert_array_equal(target, wanted)
    assert '"update"' in compiled.graph.text()
    with pytest.raises(plait.Error, match="the index 300 is outside the target of put"):
        compiled(indices * 100, values, target=target)
