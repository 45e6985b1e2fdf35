"""Losses, dropout and optimizer steps under `torch.compile`."""

import copy
import functools

import plait.torch
import pytest
import torch
from torch.nn import functional

from .compiling import check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


@in_child
def test_losses_give_eagers_values_and_gradients():
    torch.manual_seed(0)
    classes, pixels = torch.tensor([4, -100, 0, 2, 2, 1]), torch.randint(5, (1, 2, 3))
    weight, wanted = torch.rand(5), torch.rand(6, 5)

    def losses(x, reduction):
        entropy = functools.partial(functional.cross_entropy, reduction=reduction)
        binary = functools.partial(functional.binary_cross_entropy_with_logits, reduction=reduction)
        return (
            entropy(x, classes),
            entropy(x, classes.abs() % 5, weight, ignore_index=2),
            entropy(x[0], classes[0], weight),
            entropy(x.view(1, 5, 2, 3), pixels, weight),
            functional.mse_loss(x, wanted, reduction=reduction),
            binary(x * 9, wanted, weight, pos_weight=weight * 3),
        )

    report = check(lambda x: [losses(x, each) for each in ("none", "mean", "sum")], leaf(6, 5))
    assert not [name for name in report.in_pytorch if "loss" in name or "entropy" in name], report


@in_child
def test_a_class_out_of_range_raises():
    with pytest.raises(IndexError):
        compiled(functional.nll_loss)(torch.zeros(2, 5), torch.tensor([0, 5]))
    assert not plait.torch.compile_report().in_pytorch


@in_child
def test_an_embeddings_gradient_adds_repeats_and_skips_the_padding():
    indices = torch.tensor([[3, 1, 3], [0, 3, 6]])
    report = check(lambda table: functional.embedding(indices, table, padding_idx=1), leaf(8, 20))
    assert not report.in_pytorch


@in_child
def test_dropout_leaves_only_its_random_numbers_to_pytorch():
    def twice(x):
        return functional.dropout(functional.dropout(x.exp(), 0.3) + x, 0.6)

    report = check(twice, leaf(40, 50))
    assert report.in_pytorch.keys() <= {"aten.empty", "aten.bernoulli"}
    assert [graph.segments for graph in report.graphs] == [1, 1]


@pytest.mark.parametrize("share", [1e-12, 0.1, 0.999])
@in_child
def test_dropout_draws_eagers_masks_and_leaves_the_generator_where_eager_does(share):
    def dropout(x):
        return functional.dropout(x, share)

    def outcomes(function):
        torch.manual_seed(5)
        seen = []
        # An element takes two of the generator's words, which it makes 624 at a time.
        for count, words_between in (312, 0), (2, 1), (311, 0), (1025, 623), (100_003, 1):
            seen += [function(torch.ones(count)), torch.get_rng_state()]
            seen.append(torch.rand(words_between))
        return seen

    fast = compiled(dropout, dynamic=True)
    torch.testing.assert_close(outcomes(fast), outcomes(dropout))


def takes_two_words_for_each_element_of_a_mask():
    one, other = torch.Generator(), torch.Generator()
    torch.empty(1000).bernoulli_(0.5, generator=one)
    torch.rand(2000, generator=other)
    return one.get_state().equal(other.get_state())


@pytest.mark.skipif(
    not takes_two_words_for_each_element_of_a_mask(), reason="this torch draws masks with MKL"
)
@in_child
def test_dropouts_masks_come_in_blocks_and_not_from_pytorchs_kernel():
    fast = compiled(functional.dropout)
    for _ in range(2):
        fast(torch.ones(50))
    with torch.profiler.profile() as profile:
        fast(torch.ones(50))
    names = {event.name for event in profile.events()}
    assert "aten::empty" in names and "aten::bernoulli" not in names


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.AdamW, {}),
        (torch.optim.Adam, {"foreach": True, "amsgrad": True, "weight_decay": 0.1}),
        (torch.optim.SGD, {"foreach": True, "momentum": 0.9, "nesterov": True}),
    ],
)
@in_child
def test_an_optimizers_step_is_one_call_that_gives_eagers_parameters(kind, options):
    eager = [leaf(70, 300), leaf(5)]
    fast = copy.deepcopy(eager)
    optimizers = [kind(each, lr=0.05, **options) for each in (eager, fast)]
    steps = optimizers[0].step, compiled(optimizers[1].step, fullgraph=False)
    torch.manual_seed(0)
    for _ in range(4):
        for one, other in zip(eager, fast, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for step in steps:
            step()
    torch.testing.assert_close(fast, eager)
    report = plait.torch.compile_report()
    assert report.graphs[-1].segments == 1
    assert not report.in_pytorch, report
