"""Frozen matrices in the layout of `packed_matmul` and `quantized_matmul`.

A matrix W[K, N] is cut into *panels* of 16 columns. A panel is a list of *steps* along K, each of
64 bytes: 4 for each column.
"""

from typing import NamedTuple

import torch

import plait
from plait.torch._compile.quantizing import GROUP, quantize
from plait.torch._compile.value import Frozen, UnsupportedError, Value

PANEL = 16
FORMATS = ("fp32", "bf16", "int8", "int4")

_BYTES_OF_A_COLUMN = 4


class Packed(NamedTuple):
    #: [panels, steps, 64 bytes]
    weight: plait.Tensor
    #: [panels, groups, 16], if it is quantized.
    scales: plait.Tensor | None
    #: K and N.
    depth: int
    columns: int

    def multiply(self, x: plait.Tensor) -> plait.Tensor:
        """x @ W, in fp32."""
        product: plait.Tensor = (
            x.packed_matmul(self.weight, columns=self.columns)
            if self.scales is None
            else x.quantized_matmul(self.weight, self.scales, columns=self.columns)
        )
        return product

    def take_columns(self, index: Value) -> plait.Tensor:
        """W.T[index] in fp32, for a vector of indices."""
        indices = index.cast(torch.int64)
        # Gathering zeros checks the indices, and an error then has the caller's numbers.
        zeros = index.graph.zeros((1, 1), "int64").expand((self.columns, 1))
        indices = indices + zeros.gather(indices).reshape(indices.shape)
        count = indices.shape[0]
        panel, column = indices // PANEL, indices % PANEL

        def of_columns(table: plait.Tensor) -> plait.Tensor:
            """[count, steps, what a column has in a step]"""
            _, steps, width = table.shape
            first = (panel * (steps * PANEL) + column).reshape((count, 1))
            places = first + index.graph.arange(steps, step=PANEL)
            return table.reshape((-1, width // PANEL)).gather(places)

        values = of_columns(self.weight)
        if self.scales is not None:
            scales = of_columns(self.scales).cast("float32")
            codes = values.reshape((count, scales.shape[1], -1))
            if codes.shape[2] == GROUP:
                values = (codes.cast("float32") - 128) * scales
            else:
                values = ((codes & 15).concat(codes >> 4, axis=2).cast("float32") - 8) * scales
        rows: plait.Tensor = values.cast("float32").reshape((count, -1))[:, : self.depth]
        return rows


def packed(
    matrix: Value, weights: str | None = None, importance: torch.Tensor | None = None
) -> Packed:
    """Of a frozen [K, N]; or of [..., K, N], whose matrices then follow each other along the
    panels. `weights` is one of `FORMATS`, and by default the export's. `importance` weighs the
    errors of the rows."""
    assert isinstance(matrix, Frozen)
    weights = weights or matrix.weights or ("bf16" if matrix.dtype == torch.bfloat16 else "fp32")
    depth, columns = matrix.frozen.shape[-2:]
    by_column = _padded(matrix.frozen.detach().mT, -2, PANEL).reshape(-1, depth)
    if weights in ("fp32", "bf16"):
        stored = by_column.to(torch.float32 if weights == "fp32" else torch.bfloat16)
        return Packed(matrix.freeze(_in_panels(stored)).tensor, None, depth, columns)

    if not by_column.isfinite().all():
        raise UnsupportedError(f"its weight has infinities or NaNs, which {weights} cannot hold")
    bits = 8 if weights == "int8" else 4
    importance = None if importance is None else _padded(importance, -1, GROUP)
    codes, scales = quantize(_padded(by_column, -1, GROUP), bits, importance)
    if bits == 4:
        low, high = codes.reshape(len(codes), -1, 2, GROUP // 2).unbind(2)
        codes = (low | high << 4).flatten(1)
    by_panel = scales.reshape(-1, PANEL, scales.shape[1]).mT
    weight = matrix.freeze(_in_panels(codes)).tensor
    return Packed(weight, matrix.freeze(by_panel).tensor, depth, columns)


def _padded(x: torch.Tensor, axis: int, multiple: int) -> torch.Tensor:
    missing = -x.shape[axis] % multiple
    widths = (0, 0) * (-1 - axis) + (0, missing)
    return torch.nn.functional.pad(x, widths) if missing else x


def _in_panels(by_column: torch.Tensor) -> torch.Tensor:
    together = _BYTES_OF_A_COLUMN // by_column.element_size()
    whole = _padded(by_column, -1, together)
    return whole.reshape(len(whole) // PANEL, PANEL, -1, together).transpose(1, 2).flatten(2)
