"""Each rule of the compiler beside eager PyTorch, in a few graphs, since tracing one is slow."""

import math

import pytest
import torch
from torch.nn import functional

from .compiling import check, in_child, leaf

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
        *(x.maximum(y), x.minimum(y), low | high, low & ~high, high.sum(0), x.long(), x.bool()),
        *((x * 3).int() > 0.5, (x * 3).int() / 2, (x * 3).long() * 2**40 + 1 != 2**40),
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
    assert forward.in_pytorch.keys() <= {"aten.scalar_tensor"}, forward


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@in_child
def test_16_bit_floats_round_once_and_their_numbers_not_at_all(dtype):
    x = leaf(64, 64, dtype=dtype).detach()
    assert not check(lambda x: (x * 0.1, x / 1.003, x > 0.3, x.float()), x, tolerance=0).in_pytorch


@in_child
def test_scalars_and_infinities_work():
    x = torch.tensor([[-math.inf, -math.inf], [math.nan, 1], [0, -math.inf]])
    safe = torch.ops.aten._safe_softmax
    report = check(lambda x, s: (safe(x, 1), x.relu(), s * 2 + s.t(), s.sum()), x, leaf())
    assert report.graphs[0].in_pytorch == {"aten.sum": 1}


@in_child
def test_what_plait_lacks_runs_in_pytorch_with_a_reason():
    def mixed(x, empty, wide):
        return (x * 2).sin()[::2].cumsum(0) + 1, empty + 1, wide @ wide, (x * 200).to(torch.int8)

    report = check(mixed, leaf(6), leaf(0, 3), leaf(2, 2, dtype=torch.float64))
    assert report.graphs[0].in_plait == {"aten.mul": 2, "aten.add": 1}
    assert report.graphs[0].reasons == {
        "aten.sin": "Plait has no such operation",
        "aten.cumsum": "Plait has no such operation",
        "aten.add": "it has an empty tensor",
        "aten.mm": "it has a tensor of torch.float64",
        "aten._to_copy": "PyTorch wraps where Plait saturates",
    }
    assert "PyTorch    1 aten.sin: Plait has no such operation" in str(report)
