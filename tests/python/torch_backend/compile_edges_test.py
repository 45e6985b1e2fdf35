"""Single operations beside eager PyTorch, at edge values, in every type and in odd layouts.

Each becomes a graph by hand, since Dynamo would take a hundred times as long.
"""

import itertools
import math

import pytest
import torch
from plait.torch._compile.backend import _SplitGraph
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves

from .compiling import in_child

pytestmark = pytest.mark.usefixtures("warm_dynamo")

aten = torch.ops.aten
FLOATS = torch.float32, torch.bfloat16, torch.float16
TYPES = *FLOATS, torch.bool, torch.uint8, torch.int32, torch.int64
NUMBERS = 0, -0.0, 0.1, 3, -1, 257, 1e9, True, math.nan


def edges(dtype):
    """A row of 32, so that PyTorch's vector loops take all of it."""
    if dtype == torch.bool:
        return torch.tensor([0, 1, 2, 255] * 8, dtype=torch.uint8).view(dtype)
    sizes = [0, 1, 2, 3, 7, 20, 100, 127, 255, 257, 2049, 65504]
    if dtype.is_floating_point:
        sizes = torch.tensor([*sizes, 0.1, 3e9, math.inf, math.nan])
    else:
        sizes = torch.tensor([*sizes, 128, 2**24 + 1, 2**31, 2**40])
    return torch.cat([sizes, -sizes]).to(dtype)


def graph_of(operation, args, kwargs):
    """None if tracing refuses it, so that no backend ever sees it."""
    graph, mode = fx.Graph(), FakeTensorMode()

    def node_for(arg):
        if not isinstance(arg, torch.Tensor):
            return arg
        node = graph.placeholder(f"x{len(graph.nodes)}")
        node.meta["val"] = mode.from_tensor(arg)
        return node

    node = graph.call_function(operation, fx.node.map_aggregate(args, node_for), kwargs)
    try:
        with mode, enable_python_dispatcher():
            node.meta["val"] = operation(*fx.map_arg(node.args, lambda n: n.meta["val"]), **kwargs)
    except Exception:
        return None
    graph.output([node])
    return _SplitGraph("inference", fx.GraphModule({}, graph), None)


def difference(graph, operation, args, kwargs):
    inputs = [arg for arg in tree_leaves(args) if isinstance(arg, torch.Tensor)]
    try:
        wanted = operation(*args, **kwargs)
    except RuntimeError as error:
        return f"no error, where eager has: {error}"
    (got,) = graph(inputs)
    if (got.dtype, got.stride()) != (wanted.dtype, wanted.stride()):
        return f"{got.dtype} {got.stride()}, not {wanted.dtype} {wanted.stride()}"
    same = got.to(torch.float64) == wanted.to(torch.float64)
    if not wanted.is_floating_point():
        same &= got.long() == wanted.long()
    elif operation.overloadpacket in EXACT:
        same = (same & (got.signbit() == wanted.signbit())) | (got.isnan() & wanted.isnan())
    else:
        tolerance = max(2 * torch.finfo(wanted.dtype).eps, 1e-5)
        same = got.isclose(wanted, tolerance, tolerance, equal_nan=True)
    if same.all():
        return None
    places = (~same).nonzero()[:4].tolist()
    return f"at {places}: {got[~same][:4].tolist()}, not {wanted[~same][:4].tolist()}"


def compare(calls):
    """Each call is an operation, its arguments, and perhaps a dict of keywords."""
    faults, in_plait = [], 0
    for operation, *args in calls:
        kwargs = args.pop() if isinstance(args[-1], dict) else {}
        graph = graph_of(operation, tuple(args), kwargs)
        if graph is None or not graph.report().in_plait:
            continue
        in_plait += 1
        if fault := difference(graph, operation, args, kwargs):
            shown = [(a.dtype, a.shape, a.stride()) if torch.is_tensor(a) else a for a in args]
            faults.append(f"{operation} {shown} {kwargs}: {fault}")
    assert in_plait > 0
    assert not faults, "\n".join(faults)


def operations(names, overload="default"):
    return [getattr(getattr(aten, name), overload) for name in names.split()]


EXACT = {getattr(aten, name) for name in ("abs", "neg", "relu", "add", "sub", "rsub", "mul", "div")}
EXACT |= {aten.clamp, aten.clamp_min, aten.clamp_max, aten._to_copy, aten.where, aten.masked_fill}
EXACT |= {aten.cat, aten.clone, aten.threshold_backward}


def alone():
    for x in map(edges, TYPES):
        names = "abs neg relu exp log sqrt rsqrt tanh erf sigmoid silu gelu reciprocal leaky_relu"
        for operation in operations(names + " logical_not bitwise_not clone sin cos floor round"):
            yield operation, x
        yield aten.gelu.default, x, {"approximate": "tanh"}
        for dtype in TYPES:
            yield aten._to_copy.default, x, {"dtype": dtype}


def with_numbers():
    for x, number in itertools.product(map(edges, TYPES), NUMBERS):
        for operation in (
            *operations("add sub mul div", "Tensor"),
            *operations("rsub eq lt", "Scalar"),
            *operations("clamp clamp_min clamp_max"),
            aten.pow.Tensor_Scalar,
        ):
            yield operation, x, number
        yield aten.masked_fill.Scalar, x, edges(torch.bool), number
        yield aten.threshold_backward.default, x, x, number


def in_pairs():
    for x, y in itertools.product(map(edges, TYPES), repeat=2):
        for operation in operations("add mul div eq lt", "Tensor"):
            yield operation, x[:, None].expand(32, 32).contiguous(), y
            yield operation, x, y[12]
        yield aten.logical_and.default, x, y.flip(0)
        yield aten.maximum.default, x.float().abs().to(x.dtype) + 1, y
        yield aten.where.self, edges(torch.bool), x, y
        yield aten.cat.default, [x, y]


def along_axes():
    for dtype in TYPES:
        x = edges(dtype).view(16, 2)
        yield aten.amax.default, x, [1]
        for operation in (*operations("cumsum argmax argmin"), *operations("any all", "dim")):
            yield operation, x, 1
        for result in None, *TYPES:
            yield aten.sum.dim_IntList, x, [1], {"dtype": result}
            yield aten.mean.dim, x, [1], {"dtype": result}
        for operation in operations("_softmax _log_softmax"):
            yield operation, x, 1, False
        yield aten._safe_softmax.default, x, 1
        yield aten.embedding.default, x, torch.zeros(3, dtype=dtype)
        yield aten.mm.default, x, torch.ones(2, 3)
        yield aten.addmm.default, x[0], torch.ones(3, 2), torch.ones(2, 2)


def gradients():
    for x in map(edges, FLOATS):
        grad = torch.full_like(x, 0.5)
        for operation in operations("gelu_backward silu_backward tanh_backward sigmoid_backward"):
            yield operation, grad, x
        yield aten.gelu_backward.default, grad, x, {"approximate": "tanh"}
        yield aten.leaky_relu_backward.default, grad, x, 0.1, False
        yield aten.native_dropout_backward.default, x, edges(torch.bool), 1.1
        yield aten.add.Tensor, grad, x, {"alpha": 0.5}


def in_layouts():
    for shape in (2, 4, 5, 1), (2, 1, 1, 3), (1, 4, 5, 3), (2, 4, 1, 3):
        base = torch.randn(shape)
        for x in base.permute(0, 3, 1, 2), base.mT, base.permute(3, 2, 1, 0), base[:1, ::2]:
            yield from ((operation, x) for operation in operations("gelu clone"))
            yield aten.mul.Tensor, x, 2
            yield aten.add.Tensor, x, x
            yield aten.add.Tensor, x.contiguous(), x
            yield aten.lt.Scalar, x, 0
            yield aten._to_copy.default, x, {"dtype": torch.float16}
            yield aten.cat.default, [x, x]
            yield aten.sum.dim_IntList, x, [0], True
            yield aten._softmax.default, x, 1, False


@pytest.mark.parametrize(
    "calls", [alone, with_numbers, in_pairs, along_axes, gradients, in_layouts]
)
@in_child
def test_an_operation_gives_eagers_values_strides_and_errors(calls):
    torch.backends.mkldnn.enabled = False  # On AVX-512, its gelu of infinity is NaN.
    compare(calls())
