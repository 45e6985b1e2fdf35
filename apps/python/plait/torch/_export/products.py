"""Products with frozen matrices, and the embeddings that may share those."""

import operator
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
from plait.torch._export.calibration import Importances

aten = torch.ops.aten

PRODUCTS = (aten.linear.default, aten.mm.default, aten.addmm.default, aten.bmm.default)

_PACKED_TYPES = (torch.float32, torch.bfloat16, torch.float16)
#: A table with fewer elements, such as one of positions, is not worth the error of rounding it.
_LARGE_TABLE = 1 << 20
#: An important row is stored larger, by this power of its importance, and x is made smaller.
_ENLARGEMENT = 0.2

Place = tuple[int, torch.Size, tuple[int, ...]]


class _Product(NamedTuple):
    node: fx.Node
    left: fx.Node
    #: [K, N]
    matrix: torch.Tensor
    bias: fx.Node | None


class Products:
    def __init__(
        self,
        graph: plait.Graph,
        traced: fx.Graph,
        frozen: dict[fx.Node, Any],
        weights: str | None,
        importances: Importances,
    ) -> None:
        self._graph = graph
        self._frozen = frozen
        self._weights = weights
        self._importances = importances
        found = (_product_of(node, frozen) for node in traced.nodes if node not in frozen)
        self._products = {product.node: product for product in found if product}
        self._multiplied = {_place_of(product.matrix) for product in self._products.values()}
        lookups = traced.find_nodes(op="call_function", target=aten.embedding.default)
        self._tables = {node: frozen[node.args[0]] for node in lookups if node.args[0] in frozen}
        self._packed: dict[tuple[Place, ...], tuple[Packed, torch.Tensor | None]] = {}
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
        matrices = [product.matrix for product in joined]
        matrix, enlargement = self._pack(matrices, may_enlarge=_ends_elementwise(first.left))
        rows = x.reshape((-1, x.shape[-1]))
        if enlargement is not None:
            rows = _divided(x, enlargement).reshape(rows.shape)
        total = matrix.multiply(rows.tensor)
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

    def _pack(
        self, matrices: list[torch.Tensor], may_enlarge: bool = False
    ) -> tuple[Packed, torch.Tensor | None]:
        """Side by side. Each row may have been enlarged by a factor."""
        key = tuple(map(_place_of, matrices))
        if key in self._packed:
            return self._packed[key]
        first, weights, enlargement = matrices[0], self._weights, None
        whole = torch.cat([each.T for each in matrices]).T if matrices[1:] else first
        importance = self._importances.get((first.data_ptr(), len(first)))
        if weights == "int4" and self._has_a_column_for_each_token(first):
            # Its errors would go straight into the scores.
            weights, importance = "int8", None
        if importance is not None and may_enlarge:
            enlargement = importance**_ENLARGEMENT
            whole, importance = whole * enlargement[:, None], importance / enlargement**2
        self._packed[key] = packed(Frozen(self._graph, whole), weights, importance), enlargement
        return self._packed[key]

    def _look_up(self, table: torch.Tensor, index: Value) -> Value:
        flat = index.reshape((-1,))
        if _place_of(table.T) in self._multiplied:
            rows = self._pack([table.T])[0].take_columns(flat)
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
    operands: Any = (*args[1:], args[0]) if node.target is aten.addmm.default else (*args, None)
    left, right, bias = operands[:3]
    matrix = frozen.get(right)
    if matrix is not None and matrix.ndim == 3 and (len(matrix) == 1 or matrix.stride(0) == 0):
        matrix = matrix[0]
    if (
        matrix is None
        or matrix.ndim != 2
        or matrix.dtype not in _PACKED_TYPES
        or not matrix.numel()
    ):
        return None
    return _Product(node, left, matrix.T if node.target is aten.linear.default else matrix, bias)


def _ends_elementwise(node: Any) -> bool:
    """Then one more factor costs no kernel."""
    while node.target in (aten.view.default, aten._unsafe_view.default, operator.getitem):
        node = node.args[0]
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or node.target is aten.native_layer_norm.default


def _divided(x: Value, row: torch.Tensor) -> Value:
    """In the shape in which it was made, where it fuses."""
    source = x.reshaped_from
    made = source if source and source.shape[-1:] == x.shape[-1:] else x
    return x.holding(made.cast(torch.float32) * Frozen(x.graph, 1 / row).tensor, torch.float32)


def _place_of(matrix: torch.Tensor) -> Place:
    return matrix.data_ptr(), matrix.shape, matrix.stride()
