"""Products of matrices and vectors."""

import torch

import plait
from plait.torch._compile.operators.registry import Form, aten, rule
from plait.torch._compile.value import UnsupportedError, Value, widened


@rule(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def mm(form: Form, left: Value, right: Value) -> Value:
    return left.holding(_product(left, right, _type_of_product(form)))


@rule(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def addmm(
    form: Form, bias: Value, left: Value, right: Value, beta: float = 1, alpha: float = 1
) -> Value:
    if alpha == 0:
        raise UnsupportedError("alpha is 0")
    dtype = _type_of_product(form) if alpha == 1 else widened(form.dtype)
    total = left.holding(_product(left, right, dtype), dtype).wide()
    if alpha != 1:
        total = total * alpha
    if beta != 0:
        total = total + (bias.wide() if beta == 1 else bias.wide() * beta)
    return left.holding(total)


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """Only `export` sees it whole."""
    dtype = widened(x.dtype)
    right = weight.permute(range(weight.rank)[::-1])
    total = x.holding(_product(x.reshape((-1, x.shape[-1])), right, dtype), dtype).tensor
    result = x.holding(total if bias is None else total + bias.wide())
    return result.reshape((*x.shape[:-1], *weight.shape[:-1]))


def _type_of_product(form: Form) -> torch.dtype:
    """On the CPU it stays in the cache for what follows. A card's library writes it to memory."""
    return form.dtype if form.is_on_card else widened(form.dtype)


def _product(left: Value, right: Value, dtype: torch.dtype) -> plait.Tensor:
    if not left.dtype.is_floating_point:
        raise UnsupportedError("it multiplies integers")
    if right.rank == 1:
        column = right.reshape((-1, 1))
        return _product(left.with_rank(2), column, dtype).reshape(left.shape[:-1])
    (a, a_is_transposed), (b, b_is_transposed) = _as_stored(left), _as_stored(right)
    return a.matmul(
        b,
        transpose_left=a_is_transposed,
        transpose_right=b_is_transposed,
        dtype=str(dtype),
    )


def _as_stored(x: Value) -> tuple[plait.Tensor, bool]:
    """The tiling service chooses better if it knows along which axis a matrix lies."""
    if x.permuted_from is None or x.permuted_from[1][-2] != x.rank - 1:
        return x.tensor, False
    return x.permute([*range(x.rank - 2), x.rank - 1, x.rank - 2]).tensor, True
