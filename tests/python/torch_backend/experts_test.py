"""plait.torch.dispatch and combine, beside all experts in one process."""

import plait.torch
import pytest
import torch
import torch.distributed as dist

from .apps_test import output_of
from .jobs import on_ranks

EXPERTS, WIDTH = 6, 5


def operands(rank, count, dtype=torch.float64):
    random = torch.Generator().manual_seed(rank)
    return (
        torch.randn(count, WIDTH, generator=random).to(dtype),
        torch.randint(-1, EXPERTS, (count, 3), generator=random),
        torch.rand(count, 3, generator=random).to(torch.promote_types(dtype, torch.float32)),
    )


def in_one_process(tokens, choices, weights, scales):
    results = (tokens[:, None] * scales[choices]).tanh()
    return (results * (weights * (choices >= 0))[..., None]).sum(1)


def divided(tokens, choices, weights, scales, group=None, room=None):
    rows, counts = plait.torch.dispatch(tokens, choices, experts=EXPERTS, group=group, room=room)
    expert_of_row = (torch.arange(rows.shape[0])[:, None] >= counts.cumsum(0)[:-1]).sum(1)
    results = (rows * scales[expert_of_row]).tanh()
    return plait.torch.combine(results, choices, weights, experts=EXPERTS, group=group)


def check(layer, counts, dtype=torch.float64, group=None, **tolerance):
    """The result, and the gradients of the tokens, the weights and the experts."""
    rank = dist.get_rank(group)
    everyones = [operands(each, count, dtype) for each, count in enumerate(counts)]
    scales = torch.linspace(-1, 1, EXPERTS * WIDTH).view(EXPERTS, WIDTH).to(dtype)

    def run(function, tokens, choices, weights, scales):
        tokens, weights, scales = (x.clone().requires_grad_() for x in (tokens, weights, scales))
        result = function(tokens, choices, weights, scales)
        result.square().sum().backward()
        return [x.double() for x in (result, tokens.grad, weights.grad, scales.grad)]

    tokens, choices, weights = map(torch.cat, zip(*everyones, strict=True))
    *of_tokens, of_scales = run(
        in_one_process, tokens.double(), choices, weights.double(), scales.double()
    )
    expected = [*(x.split(counts)[rank] for x in of_tokens), of_scales.chunk(len(counts))[rank]]
    actual = run(layer, *everyones[rank], scales.chunk(len(counts))[rank])
    torch.testing.assert_close(actual, expected, **tolerance)


@pytest.mark.usefixtures("warm_dynamo")
@on_ranks(3)
def test_results_and_gradients_equal_those_of_one_process(job):
    check(divided, [7, 0, 12])
    check(lambda *given: divided(*given, room=60), [7, 3, 12])
    check(divided, [4, 4, 4], torch.bfloat16, rtol=0.05, atol=0.05)
    pair = dist.new_group([0, 2])
    if job.rank != 1:
        check(lambda *given: divided(*given, pair), [5, 9], group=pair)


@pytest.mark.usefixtures("warm_dynamo")
@on_ranks(1)
def test_gradients_have_gradients(job):
    tokens, choices, weights = operands(0, 3)
    scales = torch.rand(EXPERTS, WIDTH, dtype=torch.float64)
    assert torch.autograd.gradgradcheck(
        lambda tokens, weights: divided(tokens, choices, weights, scales),
        (tokens.requires_grad_(), weights.requires_grad_()),
    )


@pytest.mark.usefixtures("warm_dynamo")
@pytest.mark.parametrize("room", [None, 40])
@on_ranks(2)
def test_a_compiled_layer_is_one_graph(job, room):
    layer = torch.compile(
        lambda *given: divided(*given, room=room), backend="plait", fullgraph=True
    )
    check(layer, [7, 4], torch.float32, rtol=1e-4, atol=1e-5)


@pytest.mark.usefixtures("warm_dynamo")
@pytest.mark.parametrize("room", [None, 4])
@on_ranks(2)
def test_compiling_keeps_a_call_whose_result_only_the_peer_uses(job, room):
    def count(tokens, choices):
        _, counts = plait.torch.dispatch(tokens, choices, experts=2, room=room)
        return counts if job.rank == 1 else tokens + 1

    choices = torch.ones(2, 1, dtype=torch.int64)
    result = torch.compile(count, backend="plait", fullgraph=True)(torch.ones(2, 3), choices)
    assert job.rank == 0 or result.tolist() == [4]


@on_ranks(2)
def test_a_bad_choice_raises_on_all_ranks_and_the_group_goes_on(job):
    tokens, choices, _ = operands(job.rank, 4)
    with pytest.raises(ValueError, match="token 0 of rank 1 chose expert 6"):
        plait.torch.dispatch(tokens, torch.full_like(choices, 5 + job.rank), experts=EXPERTS)
    with pytest.raises(ValueError, match="rank 0 get 24 rows, but it has room for 23"):
        plait.torch.dispatch(tokens, torch.zeros_like(choices), experts=EXPERTS, room=23)
    rows, counts = plait.torch.dispatch(tokens, choices, experts=EXPERTS, room=30)
    assert rows[: counts.sum()].all() and not rows[counts.sum() :].any()
    assert plait.torch.recent_calls()["calls"][-1]["experts"] == EXPERTS


def test_the_example_learns_as_one_process_does():
    output = output_of("examples/train_experts.py", "--steps=20")
    first, last = (float(line.split()[3][:-1]) for line in output.splitlines() if "step" in line)
    assert last < 0.9 * first


def test_the_benchmark_checks_its_values():
    arguments = ("--rounds=1", "--tokens=16", "--width=32")
    assert "as fast as" in output_of("benchmarks/dispatch_and_combine.py", *arguments)
