"""Products with weights: packed by the caller, packed by a pass, or read where they lie."""

import ml_dtypes
import numpy as np
import plait
import pytest

BF16 = ml_dtypes.bfloat16
FORMATS = ["fp32", "bf16", "int8", "int4"]


def in_panels(matrix, unit, in_word):
    """[panels, steps, 16 columns, rows in a word], with rows padded to a multiple of `unit`."""
    padded = np.pad(matrix, [(0, -matrix.shape[0] % unit), (0, -matrix.shape[1] % 16)])
    return padded.reshape(-1, in_word, padded.shape[1] // 16, 16).transpose(2, 0, 3, 1)


def flat(panels):
    return np.ascontiguousarray(panels).reshape(*panels.shape[:2], -1)


def random_weight(form, depth, columns, random):
    """The matrix, and its packed operands."""
    if form in ("fp32", "bf16"):
        dtype, in_word = (np.float32, 1) if form == "fp32" else (BF16, 2)
        matrix = random.standard_normal((depth, columns)).astype(dtype)
        return matrix.astype(np.float64), [flat(in_panels(matrix, in_word, in_word))]
    half = 128 if form == "int8" else 8
    wholes = random.integers(-half, half, (depth, columns))
    scales = (random.standard_normal((-(-depth // 32), columns)) / half).astype(BF16)
    stored = flat(in_panels(wholes, 32, 4) + half).astype(np.uint8)
    if form == "int4":
        halves = stored.reshape(len(stored), -1, 2, 4, 64)
        stored = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(stored), -1, 64)
    matrix = wholes * scales.astype(np.float64).repeat(32, 0)[:depth]
    return matrix, [stored, flat(in_panels(scales, 1, 1))]


def rounded(x, form):
    if form in ("fp32", "bf16"):
        return x.astype(np.float32 if form == "fp32" else BF16).astype(np.float64)
    groups = np.pad(x, [(0, 0), (0, -x.shape[1] % 32)]).reshape(len(x), -1, 32)
    largest = np.maximum(abs(groups).max(-1, keepdims=True), np.float32(1e-30))
    whole = np.rint(groups * (127 / largest))
    return (whole * (largest / 127)).reshape(len(x), -1)[:, : x.shape[1]].astype(np.float64)


def product(x, operands, columns):
    multiply = x.packed_matmul if len(operands) == 1 else x.quantized_matmul
    return multiply(*operands, columns=columns)


def assert_near(got, wanted, tolerance=1e-5):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * abs(wanted).max(initial=1))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("depth", "columns"), [(7, 5), (33, 1100), (3101, 115)])
@pytest.mark.parametrize("profile", ["host", "ascend910b"])
def test_a_packed_product_and_what_follows_it_agree_with_numpy(form, depth, columns, profile):
    random = np.random.default_rng(depth)
    matrix, operands = random_weight(form, depth, columns, random)
    bias = random.standard_normal(columns, np.float32)
    graph = plait.Graph()
    x = graph.input("x", "float32", ("rows", depth))
    y = product(x, [graph.constant(each) for each in operands], columns) + graph.constant(bias)
    graph.output("y", (y + graph.input("more", "float32", ("rows", columns))).relu())
    compiled = graph.compile(profile=profile)
    for rows in 1, 5, 13, 290:
        left = random.standard_normal((rows, depth), np.float32)
        left[0, :32] = 0
        more = random.standard_normal((rows, columns), np.float32)
        assert_near(compiled(left, more), np.maximum(rounded(left, form) @ matrix + bias + more, 0))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(form, special):
    _, operands = random_weight(form, 40, 20, np.random.default_rng(0))
    graph = plait.Graph()
    x = graph.input("x", "float32", (9, 40))
    graph.output("y", product(x, [graph.constant(each) for each in operands], 20))
    left = np.ones((9, 40), np.float32)
    left[3, 35] = special
    finite = np.isfinite(graph.compile()(left))
    assert not finite[3].any()
    assert np.delete(finite, 3, 0).all()


def test_a_weight_of_another_layout_is_refused():
    graph = plait.Graph()
    x = graph.input("x", "float32", (3, 40))
    with pytest.raises(ValueError, match="weight must be fp32 2x40x16, not fp32 1x40x16"):
        x.packed_matmul(graph.input("w", "float32", (1, 40, 16)), columns=17)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("shape", [("rows", 131), (3, "rows", 131), (20, 131)], ids=str)
def test_a_constant_matrix_is_packed_once(dtype, is_transposed, shape):
    random = np.random.default_rng(1)
    matrix = random.standard_normal((131, 70)).astype(dtype)
    graph = plait.Graph()
    x = graph.input("x", dtype, shape, batched="rows" not in shape)
    weight = graph.constant(np.ascontiguousarray(matrix.T if is_transposed else matrix))
    graph.output("y", x.matmul(weight, transpose_right=is_transposed))
    assert "packed_matmul" in graph.optimize().text()
    compiled = graph.compile()
    for rows in 1, 11:
        left = random.standard_normal((*shape[:-2], rows, 131)).astype(dtype)
        wanted = left.astype(np.float64) @ matrix.astype(np.float64)
        assert_near(compiled(left).astype(np.float64), wanted, 1e-5 if dtype != BF16 else 1e-2)


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.float16])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_weight_that_is_an_input_serves_any_number_of_rows(dtype, is_transposed):
    random = np.random.default_rng(2)
    matrix = random.standard_normal((301, 459)).astype(dtype)
    stored = np.ascontiguousarray(matrix.T if is_transposed else matrix)
    graph = plait.Graph()
    x, weight = graph.input("x", dtype, ("rows", 301)), graph.input("w", dtype, stored.shape)
    graph.output("y", x.matmul(weight, transpose_right=is_transposed, dtype="float32"))
    compiled = graph.compile()
    for rows in 1, 2, 3, 4, 7, 9, 30, 70:
        left = random.standard_normal((rows, 301)).astype(dtype)
        assert_near(compiled(left, stored), left.astype(np.float64) @ matrix.astype(np.float64))


def test_equal_kernels_each_name_their_own_tensor_in_an_error():
    graph = plait.Graph()
    for name in "first", "second":
        table = graph.input(name, "float32", (4, 8))
        graph.output(f"from_{name}", table.gather(graph.input(f"in_{name}", "int64", (1,))))
    compiled = graph.compile()
    table, good, bad = np.ones((4, 8), np.float32), np.array([0]), np.array([4])
    with pytest.raises(ValueError, match='"second"'):
        compiled(table, good, table, bad)
    with pytest.raises(ValueError, match='"first"'):
        compiled(table, bad, table, good)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 9, 32), (17, 801, 85), (200, 30, 600)])
def test_additions_and_a_relu_in_the_products_registers_give_the_same_bits(rows, depth, columns):
    random = np.random.default_rng(rows)
    _, operands = random_weight("fp32", depth, columns, random)
    shapes = (rows, depth), (columns,), (rows, columns + 3), (rows, 1)
    x, bias, wide, each_row = (random.standard_normal(shape, np.float32) for shape in shapes)
    wide[0, 7] = np.nan

    def run(end):
        graph = plait.Graph()
        sums = product(
            graph.input("x", "float32", x.shape), [*map(graph.constant, operands)], columns
        )
        others = [graph.input(f"a{i}", "float32", shape) for i, shape in enumerate(shapes[1:])]
        graph.output("y", end(sums, *others, lambda y: y.relu()))
        return graph.compile()(x, bias, wide, each_row)

    plain = run(lambda sums, *_: sums)
    for end in (
        lambda sums, bias, wide, _, relu: relu(wide[:, 3:] + (sums + bias)),
        lambda sums, bias, wide, _, relu: relu(sums + bias) + wide[:, :-3],
        lambda sums, bias, _, each_row, __: sums + each_row + bias,
        lambda sums, bias, *_: sums + bias + sums,
    ):
        wanted = end(plain, bias, wide, each_row, lambda y: np.maximum(y, 0))
        np.testing.assert_array_equal(run(end), wanted)
