"""What `compile_report` counts."""

import time

import plait.torch
import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .compiling import check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


@in_child
def test_the_time_is_shared_out_among_the_operations_of_both_sides():
    @torch.library.custom_op("report_test::doze", mutates_args=())
    def doze(x: torch.Tensor) -> torch.Tensor:
        time.sleep(0.01)
        return x.clone()

    doze.register_fake(torch.empty_like)
    fast, x = compiled(lambda x: doze((x @ x).sum(0))[:2].exp()), leaf(600, 600).detach()
    for _ in range(7):
        fast(x)
    report = plait.torch.compile_report()
    (graph,) = report.graphs
    assert graph.seconds["PyTorch", "report_test.doze"] >= 0.07
    assert report.shares["Plait", "aten.mm"] > report.shares["Plait", "aten.exp"] > 0
    assert sum(report.shares.values()) == pytest.approx(1)
    assert f"{graph.shares['Plait', 'aten.mm']:.1%}  Plait      1 aten.mm" in str(report)


@in_child
def test_what_checkpointing_runs_again_is_listed():
    def block(x):
        return functional.dropout((x @ x).tanh(), 0.5) @ x

    forward, backward = check(
        lambda x: checkpoint(block, x, use_reentrant=False), leaf(4, 4)
    ).graphs
    assert forward.in_pytorch == backward.in_pytorch and forward.in_pytorch["aten.bernoulli"] == 1
    assert [backward.recomputed[f"aten.{name}"] for name in ("mm", "tanh", "bernoulli")] == [1] * 3
    assert not forward.recomputed
    assert "5 aten.mm (1 recomputed)" in str(backward)


@in_child
def test_a_reset_starts_every_count_again():
    fast, x = compiled(lambda x: x.exp() + 1), leaf(3).detach()
    for _ in range(50):
        fast(x)
    (before,) = plait.torch.compile_report(reset=True).graphs
    assert not plait.torch.compile_report().graphs
    fast(x)
    (after,) = plait.torch.compile_report().graphs
    assert (before.runs, before.compilations, after.runs, after.compilations) == (50, 1, 1, 0)
    assert all(seconds > 0 for seconds in after.seconds.values())
