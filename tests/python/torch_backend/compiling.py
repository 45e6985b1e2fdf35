"""Compares a compiled function with the same one run eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import plait.torch
import torch
from torch.utils._pytree import tree_leaves

from .forking import describe, fork_ranks
from .jobs import Test

MATMULS = {
    "aten.mm",
    "aten.addmm",
    "aten.bmm",
    "aten.baddbmm",
    "aten._transformer_encoder_layer_fwd",
}


def in_child(test: Test) -> Test:
    """A backward pass in pytest's own process would forbid one in every rank forked later."""

    @functools.wraps(test)
    def run(**arguments: Any) -> None:
        endings = fork_ranks(1, lambda _rank, _folder: test(**arguments), patience_s=600)
        assert endings[0].exit_code == 0, describe(endings)

    return run


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """The next report has only what this runs."""
    torch.compiler.reset()
    plait.torch.compile_report(reset=True)
    return torch.compile(function, backend="plait", **{"fullgraph": True, **options})


def outcome(function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The results, and the gradients of the inputs and parameters for random ones of those."""
    torch.manual_seed(1)
    results = tree_leaves(function(*inputs))
    parameters = function.parameters() if isinstance(function, torch.nn.Module) else []
    leaves = [x for x in (*inputs, *parameters) if getattr(x, "requires_grad", False)]
    ends = [result for result in results if result.requires_grad]
    seeds = [torch.randn(end.shape).to(end) for end in ends]
    return results, list(torch.autograd.grad(ends, leaves, seeds)) if ends else []


def assert_same(eager: Any, fast: Any, *inputs: Any, tolerance: float = 1e-4) -> None:
    """The tolerance is relative to each tensor's largest element. Results have eager's strides."""
    (results, gradients), (wanted, wanted_gradients) = outcome(fast, inputs), outcome(eager, inputs)
    pairs = zip(results + gradients, wanted + wanted_gradients, strict=True)
    for index, (got, expected) in enumerate(pairs):
        is_rounded = expected.is_floating_point() and expected.numel() > 0
        scale = float(expected.detach().nan_to_num(0, 0, 0).abs().max()) if is_rounded else 0
        torch.testing.assert_close(
            got,
            expected,
            rtol=0,
            atol=tolerance * scale,
            equal_nan=True,
            check_stride=index < len(results),
            msg=lambda text, index=index: f"tensor {index}: {text}",
        )


def check(function: Any, *inputs: Any, tolerance: float = 1e-4, **options: Any) -> Any:
    """Returns the report."""
    assert_same(function, compiled(function, **options), *inputs, tolerance=tolerance)
    return plait.torch.compile_report()


def leaf(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    generator = torch.Generator().manual_seed(hash(shape) % 2**31)
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_()
