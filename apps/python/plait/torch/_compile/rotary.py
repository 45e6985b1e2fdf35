"""Makes one operation of a rotary embedding, `x * cos + cat(-second half, first half) * sin`.

As it is traced, its `cat` takes three kernels, and splits the rest into two more.
"""

from typing import Any

import torch
from torch import Tensor, fx

from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.operators.views import narrow
from plait.torch._compile.traced import example_of, order_of
from plait.torch._compile.value import Value, inverse


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


torch.library.define("plait::rotate", "(Tensor x, Tensor cos, Tensor sin) -> Tensor")
torch.library.impl("plait::rotate", "CompositeImplicitAutograd", _rotate)


@rule(torch.ops.plait.rotate.default, takes_sizes=True)
def rotate(form: Form, x: Value, cos: Value, sin: Value) -> Value:
    """Each half of the result is a sum of the halves of `x`, with factors that layers share."""

    def halves(value: Value) -> Value:
        stored = value.with_rank(x.rank).permute(form.order)
        return stored.reshape((*stored.shape[:-1], 2, stored.shape[-1] // 2))

    is_second = x.graph.arange(2, dtype="uint8").reshape((2, 1))
    cosines, sines = halves(cos).tensor, halves(sin).tensor
    factors = is_second.where(sines, cosines), is_second.where(cosines, -sines)
    first, second = (narrow(halves(x), x.rank - 1, half, 1).tensor for half in range(2))
    total = x.holding(first * factors[0] + second * factors[1])
    return total.reshape([x.shape[axis] for axis in form.order]).permute(inverse(form.order))


def join_rotations(graph: fx.Graph) -> None:
    """Of fp32 on the CPU, where the result keeps its bits."""
    for total in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        if found := _rotation_in(total):
            operands, parts = found
            total.target, total.args = torch.ops.plait.rotate.default, operands
            for part in parts:
                if not part.users:
                    graph.erase_node(part)


def _rotation_in(total: fx.Node) -> tuple[tuple[Any, ...], list[fx.Node]] | None:
    """Its operands, and the nodes between them and the total, each before what it reads."""
    parts: list[fx.Node] = []

    def operands_of(node: Any, operation: object, count: int) -> Any:
        if getattr(node, "target", None) is not operation or node.kwargs or len(node.args) < count:
            return [None] * count
        parts.append(node)
        return node.args

    straight, turned = operands_of(total, aten.add.Tensor, 2)[:2]
    x, cos = operands_of(straight, aten.mul.Tensor, 2)
    swapped, sin = operands_of(turned, aten.mul.Tensor, 2)
    halves, axis = operands_of(swapped, aten.cat.default, 2)
    if not halves or len(halves) != 2 or not all(isinstance(n, fx.Node) for n in (x, cos, sin)):
        return None
    (negated,) = operands_of(halves[0], aten.neg.default, 1)
    second, first = (operands_of(half, aten.slice.Tensor, 4) for half in (negated, halves[1]))

    examples = [example_of(node) for node in (total, x, cos, sin)]
    if not all(_is_plain_row(example) for example in examples):
        return None
    rank, width = examples[0].ndim, examples[0].shape[-1]
    fits = (
        all(example.shape[-1] == width for example in examples)
        and str(examples[1].shape) == str(examples[0].shape)
        and order_of(examples[0])[-1] == rank - 1
        and first[0] is second[0] is x
        and {axis % rank, first[1] % rank, second[1] % rank} == {rank - 1}
        and tuple(first[2:]) == (0, width / 2)
        and second[2] == width / 2
        and len(second) == 4
        and isinstance(second[3], int)
        and second[3] >= width
    )
    return ((x, cos, sin), parts[1:]) if fits else None


def _is_plain_row(example: Any) -> bool:
    is_tensor = isinstance(example, Tensor) and example.is_cpu and example.dtype == torch.float32
    return is_tensor and 0 < example.ndim < 8 and isinstance(example.shape[-1], int)
