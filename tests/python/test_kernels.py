"""The constructs of the kernel language, and the ways to call a kernel."""

import array
import concurrent.futures
import subprocess
from xml.etree import ElementTree

import numpy as np
import plait
import pytest

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["cpu", "reference"])
def device(request):
    return request.param


@plait.kernel(x=("rows", None), y=("rows", None))
def scale_rows(x, y, factor=2, rows_at_once=4):
    for row in plait.parallel(0, x.shape[0], rows_at_once):
        with plait.label("<scaling>"):
            y[row : row + rows_at_once] = x[row : row + rows_at_once] * factor


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_it_is_recorded_once_for_all_named_sizes_and_again_for_others():
    recordings = []

    @plait.kernel(x=("rows", None))
    def fill(x, value):
        recordings.append(value)
        x[...] = value

    for rows in (3, 0, 1, 5000):
        fill(x := np.zeros((rows, 2)), 1)
        assert (x == 1).all()
    assert recordings == [1]
    fill(np.zeros((3, 4)), 1)
    fill(np.zeros((3, 2), np.float32), 1)
    for value in (0.0, -0.0, np.nan, np.nan):
        fill(x, value=value)
        assert np.signbit(x[0, 0]) == np.signbit(value)
    assert len(recordings) == 6


VIEWS = {
    "every other row": lambda a: a[::2, :5],
    "every other column": lambda a: a[:5, ::2],
    "transposed": lambda a: a[:5, :5].T,
    "reversed": lambda a: a[4::-1, :4:-1],
    "unaligned": lambda a: a.view(np.uint8).ravel()[1:101].view(np.float32).reshape(5, 5),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strided_arguments_are_read_and_written_in_place(device, view):
    source, target = numbers(10, 10), np.ones((10, 10), np.float32)
    view(source)[...] = numbers(5, 5)
    view(wanted := target.copy())[...] = numbers(5, 5) * 2
    scale_rows(view(source), view(target), device=device)
    assert target.tobytes() == wanted.tobytes()


def test_arguments_may_interleave_or_be_the_same_view(device):
    both = numbers(6, 2, 3)
    scale_rows(both[:, 0], both[:, 1], device=device)
    np.testing.assert_array_equal(both, numbers(6, 2, 3)[:, :1] * [[1], [2]])
    records = np.array([(1.5, 0), (2.5, 0)], [("a", "f4"), ("b", "i4")])
    scale_rows(records["a"][:, None], records["b"][:, None], device=device)
    assert records.tolist() == [(1.5, 3), (2.5, 5)]

    @plait.kernel
    def square_and_turn(x, y):
        y[...] = x @ x
        x[...] = x.T

    for view in (numbers(5, 5), VIEWS["reversed"](numbers(10, 10))):
        wanted = (view @ view).T
        square_and_turn(view, view, device=device)
        np.testing.assert_array_equal(view, wanted)


def test_it_takes_broadcast_inputs_buffers_and_dlpack():
    class Exported:
        def __init__(self, array):
            self.__dlpack_device__, self.array = array.__dlpack_device__, array

        def __dlpack__(self, **how):
            return self.array.__dlpack__(**how)

    y = np.zeros((3, 4), np.float32)
    scale_rows(np.broadcast_to(np.float32(3), (3, 2)), Exported(y[:, ::2]))
    assert y.tolist() == [[6, 0, 6, 0]] * 3
    plait.kernel(lambda x: x.__setitem__(1, 7))(items := array.array("i", [1, 2]))
    assert items.tolist() == [1, 7]


def test_loops_count_as_range_does(device):
    @plait.kernel(visits=("n",))
    def visit(bounds, visits, step):
        count = plait.zeros((), "int64")
        for i in plait.loop(bounds[0], bounds[1], step or bounds[2]):
            visits[count] = i
            count += 1

    for start, stop, step in [(0, 7, 3), (5, 5, 1), (9, 2, 2), (-4, 3, 2), (6, -3, -4), (0, 4, -1)]:
        for given in [step, None][: 2 if step > 0 else 1]:
            visit(np.array([start, stop, step]), visits := np.full(9, 99), given, device=device)
            assert visits[visits != 99].tolist() == list(range(start, stop, step))
    with pytest.raises(plait.Error, match=r"step .* must be positive"):
        visit(np.array([0, 3, 0]), visits, None, device=device)


def test_run_time_integers_compute_as_pythons_do(device):
    def formulas(a, b, least, most):
        return [
            *(a + b, a - 3, 2 * a * b, a // b, a % b, -a, abs(a), least(a, b, 1), most(a, b)),
            *(a < b, a <= b, a == b, a != b, a > 2, a <= 2, (a > 0) & (b > 0), (a > 0) | (b > 0)),
            *(a & 6, a >> 1, a ^ b, a / 2, a * 0.5),
        ]

    @plait.kernel
    def compute(given, results):
        for i, value in enumerate(formulas(given[0], given[1], plait.min, plait.max)):
            results[i] = value

    for a, b in [(7, 2), (-7, 2), (7, -2), (3, 3), (0, 5)]:
        compute(np.array([a, b], np.int32), results := np.zeros(22), device=device)
        assert results.tolist() == formulas(a, b, min, max)


def test_reductions_and_matmuls_see_only_the_valid_part(device):
    @plait.kernel(x=("n", 3))
    def summarize(x, results, margin):
        for i in plait.loop(0, x.shape[0], 4):
            piece = x[i : i + 4]
            results[i // 4, 0] = piece.mean(0)
            results[i // 4, 1] = piece.max(0)
            results[i // 4, 2] = (piece.T @ piece)[0]
            results[i // 4, 3] = piece.softmax(0)[0]
            margin[...] = piece.padded(-1)

    x, results, margin = -numbers(6, 3) / 8, np.zeros((2, 4, 3)), np.zeros((4, 3))
    summarize(x, results, margin, device=device)
    for got, piece in zip(results, (x[:4], x[4:]), strict=True):
        first = np.exp(piece[0]) / np.exp(piece).sum(0)
        np.testing.assert_allclose(got, [piece.mean(0), piece[0], piece[:, 0] @ piece, first], 1e-6)
    np.testing.assert_array_equal(margin, [*x[4:], [-1] * 3, [-1] * 3])


def test_writes_follow_the_program_and_are_cast(device):
    def shuffle(x, whole, truths):
        x[1:] = x[:-1] + x[1:]
        kept = x[0]
        x[0] = x[2]
        x[2] = kept
        window = x[3:5]
        window *= 2
        x.reshape(3, 2).T[1, ::2] += 0.25
        whole[...] = x * 1.5
        whole[-1] += 1
        truths[...] = x - 3
        truths[1:] = ~truths[1:]

    arrays = [numbers(6), np.zeros(6, np.int16), np.zeros(6, bool)]
    wanted = [one.copy() for one in arrays]
    shuffle(*wanted)
    plait.kernel(shuffle)(*arrays, device=device)
    assert [one.tobytes() for one in arrays] == [one.tobytes() for one in wanted]


def test_types_mix_and_sums_widen_as_in_numpy(device):
    def formulas(x, small, wide):
        return [
            (x > 0) * 2 - 1,
            small.cumsum() + small.sum(),
            small + wide,
            (small < wide) * x,
            wide / 4 + small * 0.5,
            x @ x + (x[:, None] * x) @ x + x @ (x[:, None] + x),
        ]

    @plait.kernel
    def compute(x, small, wide, results):
        for i, value in enumerate(formulas(x, small, wide)):
            results[i] = value

    arrays = np.float32([-1.5, 0, 2]), np.int8([100, 120, -7]), np.int32([1000, 3, -9])
    compute(*arrays, results := np.zeros((6, 3)), device=device)
    np.testing.assert_array_equal(results, formulas(*arrays))


def test_conditions_that_are_known_early_still_negate_and_guard(device):
    @plait.kernel(y=("n",))
    def mark(at, y):
        with plait.when(~(y.shape[0] >= 0) | (y.shape[0] < 0)):
            y[0] = 1
        with plait.when(at[0] < y.shape[0]):
            y[at[0] * 1000] = 2
        y[1] = y[1:].valid_shape[0]

    mark(np.array([2**63 - 1]), y := np.zeros(3), device=device)
    assert y.tolist() == [0, 2, 0]


def test_several_tensors_of_indices_pick_together(device):
    def move(cache, slots, new, old):
        old[...] = cache[slots // 4, :, slots % 4]
        cache[slots // 4, :, slots % 4] = new
        cache[0, slots[:2, None] % 2, slots[None, 1:] % 4] = -1

    arrays = [numbers(3, 2, 4), np.array([9, 2, 7]), -numbers(3, 2), numbers(3, 2)]
    wanted = [one.copy() for one in arrays]
    move(*wanted)
    plait.kernel(move)(*arrays, device=device)
    assert [one.tolist() for one in arrays] == [one.tolist() for one in wanted]


def test_a_loop_over_large_pieces_shares_each_among_the_cores():
    @plait.kernel(x=("n", None), y=("n", None))
    def project(x, w, y):
        for row in plait.loop(0, x.shape[0], 256):
            y[row : row + 256] += x[row : row + 256] @ w

    x, w, y = numbers(300, 200) % 3, numbers(200, 200) % 5, np.ones((300, 200), np.float32)
    project(x, w, y)
    np.testing.assert_array_equal(y, x @ w + 1)
    text = project.graph(x, w, y).optimize().text()
    assert text.index("  loop $") < text.index("  kernel")


def test_atomic_adds_from_parallel_trips_all_count(device):
    @plait.kernel(bins=("n",))
    def count(bins, counts, sums):
        for i in plait.parallel(bins.shape[0]):
            plait.atomic_add(counts[bins[i]], 1)
        for i in plait.parallel(0, bins.shape[0], 16):
            plait.atomic_add(sums[bins[i : i + 16]], plait.arange(i, i + 16)[:, None])

    bins = RANDOM.integers(0, 5, 20_003 if device == "cpu" else 103)
    count(bins, counts := np.ones(5, np.int32), sums := np.zeros((5, 2)), device=device)
    np.testing.assert_array_equal(counts, np.bincount(bins) + 1)
    np.testing.assert_array_equal(sums.T, [np.bincount(bins, np.arange(len(bins)))] * 2)


def test_a_kernel_may_call_another():
    @plait.kernel(x=("batch", "rows", None), y=("batch", "rows", None))
    def scale_each(x, y):
        for i in plait.loop(x.shape[0]):
            scale_rows(factor=i, x=x[i], y=y[i])

    scale_each(x := numbers(3, 5, 2), y := np.ones((3, 5, 2), np.float32))
    np.testing.assert_array_equal(y, x * np.arange(3)[:, None, None])


def test_threads_may_call_one_kernel_at_once():
    def call(columns):
        scale_rows(x := numbers(9, columns % 7), y := np.zeros_like(x), 3)
        return (y == 3 * x).all()

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert all(threads.map(call, range(200)))


KEYS = [
    np.s_[1],
    np.s_[-1, 2],
    np.s_[1:3],
    np.s_[:, -3:],
    np.s_[..., 1::2],
    np.s_[None, :, 2, None],
    np.s_[2:100, :-1, 4],
    np.s_[3:1],
    np.s_[1, 2, 3],
    np.s_[::-1],
    np.s_[:, 3:0:-2, -2::-1],
    np.s_[:, -1:-9:-1],
]


@pytest.mark.parametrize("shape", [(4, 5, 6), ("a", "b", "c")])
def test_graphs_slice_as_numpy_does(device, shape):
    graph = plait.Graph()
    x, rows = graph.input("x", "float32", shape), graph.input("rows", "int32", (2, 3))
    keys = [*KEYS, np.s_[rows], np.s_[1:, rows]]
    for i, key in enumerate(keys):
        graph.output(f"y{i}", x[key])
    values, picks = numbers(4, 5, 6), np.array([[3, 0, 0], [1, 2, 3]], np.int32)
    results = graph.compile(device=device)(values, picks)
    for got, key in zip(results, [*KEYS, np.s_[picks], np.s_[1:, picks]], strict=True):
        np.testing.assert_array_equal(got, values[key], strict=True)


def test_kernels_slice_as_numpy_does(device):
    @plait.kernel(x=("a", "b", "c"))
    def weigh(x, sums):
        for i, key in enumerate(KEYS):
            window = x[key]
            sums[i] = window.cumsum(-1).sum() if window.ndim else window

    x = numbers(4, 5, 6)
    weigh(x, sums := np.zeros(len(KEYS)), device=device)
    assert sums.tolist() == [x[key].cumsum(-1).sum() for key in KEYS]


def test_graphs_assign_to_slices_and_refuse_what_is_outside(device):
    graph = plait.Graph()
    x, cache = graph.input("x", "float32", ("n", 2)), graph.state("cache", "int32", ("room", 4))
    past = plait.Size("past")
    before = cache[0]
    cache[past : past + x.shape[0], ::2] = x
    cache[0] += 1
    graph.output("y", before + x[2, 0].cast("int32"))
    run, held = graph.compile(device=device), np.zeros((5, 4), np.int32)
    assert run(numbers(3, 2), cache=held, past=1).tolist() == [4] * 4
    assert held.tolist() == [[1] * 4, [0, 0, 1, 0], [2, 0, 3, 0], [4, 0, 5, 0], [0] * 4]
    with pytest.raises(plait.Error, match=r'slice from past to .* within axis 0 of "cache"'):
        run(numbers(3, 2), cache=held, past=3)
    with pytest.raises(plait.Error, match='index 2 must lie within axis 0 of "x"'):
        run(numbers(2, 2), cache=held, past=0)
    with pytest.raises(plait.Error, match='index -3 is outside "x", whose axis 1 has 2'):
        x[0, -3]
    with pytest.raises(plait.Error, match="cannot be written"):
        x[0] = 1
    graph.output("steps", steps := x[1:] - x[:-1])
    with pytest.raises(plait.Error, match='the output "steps" already'):
        steps[0] = 1


@pytest.mark.parametrize("name", ["layer.plait", "layer.json"])
@pytest.mark.parametrize("batched", [False, True])
def test_a_kernel_is_a_node_of_a_graph_that_the_command_runs_from_a_file(tmp_path, name, batched):
    graph = plait.Graph()
    x = graph.input("x", "float32", (16 if batched else "tokens", 3), batched=batched) + 1
    scaled = graph.full(x.shape, x)
    graph.call(scale_rows, scaled, scaled, factor=3)
    graph.output("y", scaled - x)
    graph.save(tmp_path / name)
    loaded = plait.Graph.load(tmp_path / name)
    for run in (loaded.compile(), loaded.interpret, loaded.optimize().compile()):
        np.testing.assert_array_equal(run(numbers(7, 3)), 2 * numbers(7, 3) + 2)
    np.save(tmp_path / "x.npy", numbers(9, 3))
    command = ["plait", "run", name, "--input", "x=x.npy", "--output", "y=y.npy"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * numbers(9, 3) + 2)


def test_a_refused_call_leaves_the_graph_as_it_was():
    graph = plait.Graph()
    x = graph.input("x", "float32", ("n", 3))
    with pytest.raises(plait.Error, match=r"an input.* cannot be written"):
        graph.call(scale_rows, x, x)
    with pytest.raises(plait.Error, match='axis 0 of "y" has 5 elements, but must have n'):
        graph.call(scale_rows, x, graph.zeros((5, 3)))
    y = graph.zeros(x.shape)
    graph.call(scale_rows, x, y)
    graph.output("y", y)
    np.testing.assert_array_equal(graph.compile()(numbers(6, 3)), 2 * numbers(6, 3))


def test_a_kernels_own_graph_has_inputs_and_states():
    graph = scale_rows.graph(numbers(2, 3), numbers(2, 3))
    assert [(port.name, port.is_state) for port in graph.inputs + graph.outputs] == [
        ("x", False),
        ("y", True),
    ]
    graph.compile()(numbers(9, 3), y=(y := np.zeros((9, 3), np.float32)))
    np.testing.assert_array_equal(y, 2 * numbers(9, 3))


def test_a_timeline_has_the_labels_and_a_lane_for_each_core():
    x, y = numbers(4096, 64), np.zeros((4096, 64), np.float32)
    timeline = scale_rows.timeline(x, y, threads=1)
    np.testing.assert_array_equal(y, 2 * x)
    assert [lane.name for lane in timeline.lanes] == ["core 0"]
    assert "<scaling>" in timeline.time_by_label
    assert "<scaling>" in "".join(ElementTree.fromstring(timeline.svg()).itertext())


def test_tuning_keeps_the_fastest_candidate_and_changes_no_argument():
    @plait.kernel(y=("n",))
    def add(y, piece=1):
        for i in plait.loop(0, y.shape[0], piece):
            y[i : i + piece] += piece

    y = np.zeros(4096, np.float32)
    candidates = [{"piece": 2}, {"piece": 512, "vector_tile": (128,)}, {"piece": 4}]
    ranking = add.tune(y, candidates=candidates)
    assert not y.any()
    assert sorted(ranking, key=lambda entry: entry[1]) == ranking
    assert sorted(candidate["piece"] for candidate, _ in ranking) == [2, 4, 512]
    add(y)
    assert (y == ranking[0][0]["piece"]).all()
    add(y, 3)
    assert (y == ranking[0][0]["piece"] + 3).all()


def test_hints_cut_a_piece_into_other_tiles():
    @plait.kernel(x=("n", 40), y=("n", 40))
    def square(x, w, y, tile):
        plait.set_cube_tile(tile)
        plait.set_split_k(True)
        for i in plait.parallel(0, x.shape[0], 16):
            y[i : i + 16] = x[i : i + 16] @ w

    x, w = numbers(21, 40) % 5, numbers(40, 40) % 3
    square(x, w, y := np.zeros_like(x), (8, 12, 20))
    np.testing.assert_array_equal(y, x @ w)
    assert ":+12" in square.graph(x, w, y, (8, 12, 20)).optimize().text()
    assert ":+12" not in square.graph(x, w, y, None).optimize().text()


@pytest.mark.parametrize("width", [1, 3, 16, 75, 5000])
@pytest.mark.parametrize(
    "work",
    [
        lambda a, b, c, exp: exp(a - c),
        lambda a, b, c, exp: (c - a) * b,
        lambda a, b, c, exp: b + a * c,
        lambda a, b, c, exp: a * (b * c),
        lambda a, b, c, exp: a + b + a,
        lambda a, b, c, exp: (a * b).sum(-1, keepdims=True) + c,
        lambda a, b, c, exp: (twice := a * b) * c + twice,
    ],
)
def test_operations_that_the_cpu_does_in_one_pass_give_what_they_give_apart(work, width):
    @plait.kernel(a=("rows", "width"), b=("rows", "width"), c=("rows", 1))
    def update(a, b, c):
        for row in plait.parallel(0, a.shape[0], 4):
            rows = slice(row, row + 4)
            a[rows] = work(a[rows], b[rows], c[rows], plait.Tensor.exp)

    a, b, c = (RANDOM.standard_normal((7, n), np.float32) for n in (width, width, 1))
    expected = np.broadcast_to(work(a.astype(float), b, c, np.exp), a.shape)
    update(a, b, c)
    np.testing.assert_allclose(a, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("count", [0, 1])
def test_a_window_of_one_element_that_is_empty_is_not_repeated(device, count):
    @plait.kernel
    def repeat(x, b, y, n):
        for p in plait.parallel(2):
            one = b[0 : plait.min(1, n[0])]
            y[0, p] = x[p] + one
            y[1, p] = one
            y[2, p] += one
            y[3, p] = (x[p] * one).sum()
            y[4, p] = x[0 : plait.min(1, n[0])]

    y = np.full((5, 2, 4), 7, np.float32)
    ones, tens = np.ones((2, 4), np.float32), np.full(4, 10, np.float32)
    repeat(ones, tens, y, np.array([count]), device=device)
    wanted = (11, 10, 17, 40, 1) if count else (7, 7, 7, 0, 7)
    assert y.reshape(5, 8).tolist() == [[value] * 8 for value in wanted]
