"""Products with frozen matrices, and the embeddings that may share those."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx

import plait
from plait.torch._compile.operators.views import narrow
from plait.torch._compile.packing import Packed, packed
from plait.torch._compile.quantizing import GROUP, quantize
from plait.torch._compile.value import Frozen, Value

aten = torch.ops.aten

PRODUCTS = (aten.linear.default, aten.mm.default, aten.addmm.default, aten.bmm.default)

#: A table with fewer elements, such as one of positions, is not worth the error of rounding it.
_LARGE_TABLE = 1 << 20

Place = tuple[int, torch.Size, tuple[int, ...]]


class _Product(NamedTuple):
    node: fx.Node
    left: fx.Node
    #: [K, N]
    matrix: torch.Tensor
    bias: fx.Node | None


class Products:
    def __init__(
        self, graph: plait.Graph, traced: fx.Graph, frozen: dict[fx.Node, Any], weights: str | None
    ) -> None:
        self._graph = graph
        self._frozen = frozen
        self._weights = weights
        found = (_product_of(node, frozen) for node in traced.nodes if node not in frozen)
        self._products = {product.node: product for product in found if product}
        self._multiplied = {_place_of(product.matrix) for product in self._products.values()}
        lookups = traced.find_nodes(op="call_function", target=aten.embedding.default)
        self._tables = {node: frozen[node.args[0]] for node in lookups if node.args[0] in frozen}
        self._packed: dict[tuple[Place, ...], Packed] = {}
        self._by_left: dict[fx.Node, list[_Product]] = defaultdict(list)
        for product in self._products.values():
            if self._may_join(product):
                self._by_left[product.left].append(product)

    def __contains__(self, node: fx.Node) -> bool:
        return node in self._products or node in self._tables

    def lower(self, node: fx.Node, value_of: Callable[[Any], Value]) -> dict[fx.Node, Value]:
        """The node's value, and those of the products that have the same left operand."""
        if node in self._tables:
            return {node: self._look_up(self._tables[node], value_of(node.args[1]))}
        first = self._products[node]
        joined = self._by_left[first.left] if self._may_join(first) else [first]
        x = value_of(first.left)
        matrix = self._pack([product.matrix for product in joined])
        total = matrix.multiply(x.reshape((-1, x.shape[-1])).tensor)
        if len(joined) == 1 and first.bias is not None:
            total = total + value_of(first.bias).cast(torch.float32)
        elif any(product.bias is not None for product in joined):
            biases = torch.cat([self._bias_of(product) for product in joined])
            total = total + Frozen(self._graph, biases).tensor

        whole, start, values = x.holding(total), 0, {}
        for product in joined:
            columns = product.matrix.shape[1]
            values[product.node] = narrow(whole, 1, start, columns).reshape(
                (*x.shape[:-1], columns)
            )
            start += columns
        return values

    def _may_join(self, product: _Product) -> bool:
        bias = product.bias
        has_plain_bias = bias is None or (
            bias in self._frozen and self._frozen[bias].shape == product.matrix.shape[1:]
        )
        return has_plain_bias and not self._has_a_column_for_each_token(product.matrix)

    def _has_a_column_for_each_token(self, matrix: torch.Tensor) -> bool:
        return any(table.shape == matrix.T.shape for table in self._tables.values())

    def _bias_of(self, product: _Product) -> torch.Tensor:
        if product.bias is None:
            return torch.zeros(product.matrix.shape[1])
        bias: torch.Tensor = self._frozen[product.bias]
        return bias.float()

    def _pack(self, matrices: list[torch.Tensor]) -> Packed:
        key = tuple(map(_place_of, matrices))
        if key not in self._packed:
            weights = self._weights
            # Its errors go straight into the scores, and cost more than those of all others.
            if weights == "int4" and self._has_a_column_for_each_token(matrices[0]):
                weights = "int8"
            whole = torch.cat([each.T for each in matrices]).T if matrices[1:] else matrices[0]
            self._packed[key] = packed(Frozen(self._graph, whole), weights)
        return self._packed[key]

    def _look_up(self, table: torch.Tensor, index: Value) -> Value:
        flat = index.reshape((-1,))
        if _place_of(table.T) in self._multiplied:
            rows = self._pack([table.T]).take_columns(flat)
        else:
            rows = self._take_rows(table, flat.tensor)
        return index.holding(rows, table.dtype).reshape((*index.shape, table.shape[1]))

    def _take_rows(self, table: torch.Tensor, indices: plait.Tensor) -> plait.Tensor:
        def take(stored: torch.Tensor) -> plait.Tensor:
            return Frozen(self._graph, stored).tensor.gather(indices)

        width = table.shape[1]
        if self._weights in (None, "fp32") or table.numel() < _LARGE_TABLE:
            return take(table)
        if self._weights == "bf16" or width % GROUP:
            return take(table.bfloat16())
        codes, scales = (take(part).cast("float32") for part in quantize(table, 8))
        groups = (indices.shape[0], width // GROUP, -1)
        return ((codes.reshape(groups) - 128) * scales.reshape(groups)).reshape(codes.shape)


def _product_of(node: fx.Node, frozen: dict[fx.Node, Any]) -> _Product | None:
    if node.target not in PRODUCTS or node.kwargs:
        return None
    args: Any = node.args
    left, right, bias = (
        (*args[1:], args[0]) if node.target is aten.addmm.default else (*args, None)[:3]
    )
    matrix = frozen.get(right)
    if matrix is not None and matrix.ndim == 3 and (len(matrix) == 1 or matrix.stride(0) == 0):
        matrix = matrix[0]
    if matrix is None or matrix.ndim != 2 or not matrix.is_floating_point() or not matrix.numel():
        return None
    return _Product(node, left, matrix.T if node.target is aten.linear.default else matrix, bias)


def _place_of(matrix: torch.Tensor) -> Place:
    return matrix.data_ptr(), matrix.shape, matrix.stride()
