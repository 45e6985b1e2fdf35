"""Each rule of the compiler beside eager PyTorch, in a few graphs, since tracing one is slow."""

import math

import plait.torch
import pytest
import torch
from torch.nn import functional

from .compiling import assert_same, check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def arithmetic(x, y):
    size = x.abs() + 0.5
    return [
        *(torch.add(x, y, alpha=2), torch.sub(x, y, alpha=3), 2 - x, -x * y, y / size, 3 / size),
        *(size.log(), size.sqrt(), size.rsqrt(), x.exp(), x.erf(), x**2, size**-0.5, size**1.7),
    ]


def activations(x, y):
    return [
        *(x.relu(), x.tanh(), x.sigmoid(), functional.silu(x), functional.leaky_relu(x, 0.2)),
        *(functional.gelu(x), functional.gelu(x + y, approximate="tanh")),
    ]


def choices(x, y):
    low, high = x < -0.5, x >= y
    return [
        *(torch.where(low, x, y), x.masked_fill(high, -math.inf), x.clamp(-0.3, 0.4), low * x),
        *(x.maximum(y), x.minimum(y), low | high, low & ~high, high.sum(0), low.long(), x.bool()),
        *(low.int() * 3 > 0.5, high.int() / 2, high.long() * 2**40 + 1 != 2**40),
    ]


def reductions(x, y):
    return [
        *(x.sum(), x.sum((0, 2)), x.mean(-1, keepdim=True), x.mean(), x.amax(1), x.softmax(1)),
        *(x.log_softmax(-1), functional.layer_norm(x, (5,), y, y * 2)),
        functional.layer_norm(x, (4, 5)),
    ]


def products(x, y):
    a, b = x[0], x[1]
    return [
        *(a @ b.T, a.T @ b, x @ x.mT, x.permute(1, 2, 0) @ x.transpose(0, 1), a @ y, y @ y),
        *(torch.addmm(y, a.T, b, beta=0.5, alpha=2), torch.baddbmm(y, x.mT, x)),
        functional.linear(x, a, b[:, 0]).relu(),
    ]


def moves(x, y):
    first, rest = x.split([1, 3], 1)
    return [
        *(torch.cat([rest, first * 2], -2), x[-1, 1:-1] * 2, x.chunk(2, -1)[1] + 1, x.mT * 2),
        *(y.expand(2, 3, 5) * 2, x.mT.reshape(-1) + 1, first.squeeze().unsqueeze(-1) * 2),
        x.permute(2, 0, 1).clone(),
    ]


@pytest.mark.parametrize("family", [arithmetic, activations, choices, reductions, products, moves])
@in_child
def test_an_operation_and_its_gradient_run_in_plait_as_in_pytorch(family):
    forward, _ = check(family, leaf(3, 4, 5), leaf(5)).graphs
    assert not forward.in_pytorch, forward


def fills(x, _index):
    rows = x.shape[1]
    return [
        *(torch.arange(rows) + rows, torch.arange(rows, 1, -2) * 2),
        *(x + torch.full((rows, 1), 0.3), torch.ones_like(x) * x, x.new_zeros(rows, 1) - x),
        *(x.new_ones((), dtype=torch.bool) & (x > 0), torch.where(x > 0, 0.0, -math.inf)),
        *(torch.ones(rows, rows).tril(-1), x.triu(1), x / rows, torch.arange(7) < rows),
    ]


def indexed(x, index):
    back, column = index - 3, index[:, None]
    return [
        *(x[back], x[:, back], x[column, back], x[back, :, column], x[:, back, column]),
        *(x.index_select(1, index), x.gather(2, index.expand(2, 3, 2)), (x > 0)[back]),
        *(x.index_copy(1, index, x[:, :2] * 2), x.scatter(0, index.expand(1, 2, 2), 7)),
        x.scatter_add(2, index.expand(3, 3, 2), x),
        *(x.index_put([back], x[1]), x.index_put([back, index], x[0, 0, 0])),
    ]


def parts(x, index):
    y = x * 2
    y[:, 1:3] = x[:, :2]
    y[-1] = x[0, 0]
    y[..., ::2] = 3
    y[index, :, index] = x[0, :, 0]
    return [
        *(y, x[:, 1::2] * 2, x[:, : x.shape[1] - 1] * 2, x.repeat(2, 1, 2, 1)),
        *(functional.pad(x, (1, 2, -1, 1), value=0.5), torch.stack(x.unbind(2), -1)),
        torch.cat([torch.tensor([]), x], -2),
        torch.ops.aten.fill.Tensor(x.long(), x[0, 0, 0] * 9),
    ]


def scans(x, _index):
    high = x > 0.5
    return [
        *(x.cumsum(1), high.cumsum(-1), x.argmax(), x.argmin(1, keepdim=True), *x.topk(2, 1)),
        *(high.any(), high.all(1), x.any(-1, keepdim=True), x.sin(), x.cos(), (x * 9).long()),
    ]


@pytest.mark.parametrize("family", [fills, indexed, parts, scans])
@in_child
def test_masks_indices_and_scans_run_in_one_segment_for_all_sizes(family):
    fast, index = compiled(family), torch.tensor([2, 0])
    for rows in 4, 9:
        x = leaf(3, rows, 5).detach()
        torch._dynamo.mark_dynamic(x, 1)
        assert_same(family, fast, x, index)
    (graph,) = plait.torch.compile_report().graphs
    assert (graph.segments, graph.compilations, graph.in_pytorch) == (1, 1, {}), graph


@pytest.mark.parametrize("bad", [(0, 4), (0, -5), (3, 0)])
@in_child
def test_an_index_outside_its_own_axis_raises(bad):
    with pytest.raises(IndexError, match=f"the index {sum(bad)} is outside"):
        compiled(lambda x, i, j: x[i, j])(torch.ones(3, 4), *torch.tensor(bad)[:, None])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@in_child
def test_16_bit_floats_round_once_and_their_factors_not_at_all(dtype):
    x = leaf(64, 64, dtype=dtype).detach()
    assert not check(lambda x: (x * 0.1, x / 1.003, x > 0.3, x.float()), x, tolerance=0).in_pytorch


@in_child
def test_scalars_and_infinities_work():
    x = torch.tensor([[-math.inf, -math.inf], [math.nan, 1], [0, -math.inf]])
    safe = torch.ops.aten._safe_softmax
    report = check(lambda x, s: (safe(x, 1), x.relu(), s * 2 + s.t(), s.sum()), x, leaf())
    assert report.graphs[0].in_pytorch == {"aten.sum": 1}


@in_child
def test_any_byte_but_0_is_a_true_bool():
    mask = torch.tensor([[0, 255, 1], [2, 128, 0]], dtype=torch.uint8).view(torch.bool)
    report = check(
        lambda m, part: (m.float(), m.sum(), m == m.flip(0), part * 2), mask, mask[:, 1:]
    )
    assert report.in_pytorch.keys() == {"aten.flip"}


@in_child
def test_the_norm_of_a_constant_row_is_0():
    def norms(x):
        layer = functional.layer_norm(x, (768,), eps=1e-12)
        return layer, x.var(-1), x.std(-1), functional.group_norm(x, 1, eps=1e-12)

    x = torch.tensor([[7.7], [-0.1], [1e10 / 3]]).repeat(1, 768)
    assert check(norms, x, tolerance=0).in_plait["aten.native_layer_norm"] == 1


@in_child
def test_a_16_bit_sum_rounds_its_number_and_a_bound_that_overflows_is_refused():
    x = torch.full((40,), 0.1, dtype=torch.bfloat16)
    assert not check(lambda x: x - 0.1, x, tolerance=0).in_pytorch
    with pytest.raises(RuntimeError, match="without overflow"):
        compiled(lambda x: x.clamp(max=1e9))(x.half())


@in_child
def test_what_plait_lacks_runs_in_pytorch_with_a_reason():
    def mixed(x, empty, wide):
        return (x * 2).tan()[::2].cumprod(0) + 1, empty + 1, wide @ wide

    report = check(mixed, leaf(6), leaf(0, 3), leaf(2, 2, dtype=torch.float64))
    assert report.graphs[0].in_plait == {"aten.mul": 1, "aten.add": 1}
    assert report.graphs[0].reasons == {
        "aten.tan": "Plait has no such operation",
        "aten.cumprod": "Plait has no such operation",
        "aten.add": "it has an empty tensor",
        "aten.mm": "it has a tensor of torch.float64",
    }
    assert "PyTorch    1 aten.tan: Plait has no such operation" in str(report)


@in_child
def test_what_is_laid_out_for_a_card_gives_the_same_values():
    from plait.torch._compile.operators import Form

    def with_halves(x, y):
        heads, total = x.transpose(0, 1), x.sum()
        first, second = heads.chunk(2, 0)
        rotated = heads * y + torch.cat([-second, first]) * y.exp()
        return (
            *(rotated, torch.cat([x, x + 1], -1) * torch.cat([y, y * 3])),
            torch.cat([x[:, :1], x[:, 1:2] * 2], 1) * total > 0.1,
            torch.cat([x, x + total]) * torch.cat([x * 3, x], 0) + torch.cat([total[None]] * 2)[0],
        )

    Form.is_on_card = True
    forward, _ = check(with_halves, leaf(3, 4, 5), leaf(5)).graphs
    assert (forward.segments, forward.in_pytorch) == (1, {}), forward
