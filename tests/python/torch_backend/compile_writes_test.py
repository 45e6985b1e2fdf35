"""Inputs that a compiled function changes, and weights that change between its calls."""

import plait.torch
import pytest
import torch
from plait.torch._compile import programs
from torch import nn

from .compiling import assert_same, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def tensors(*shapes):
    return [leaf(*shape).detach() + index for index, shape in enumerate(shapes)]


def assert_same_changes(function, inputs, calls=3):
    """Returns the only graph's report."""
    fast, own = compiled(function), [x.clone() for x in inputs]
    for _ in range(calls):
        before = [x._version for x in (*own, *inputs)]
        got, wanted = fast(*own), function(*inputs)
        torch.testing.assert_close((got, own), (wanted, inputs))
        changed = [x._version > old for x, old in zip((*own, *inputs), before, strict=True)]
        assert changed[: len(own)] == changed[len(own) :]
        assert sharing(got, own) == sharing(wanted, inputs)
    (graph,) = plait.torch.compile_report().graphs
    return graph


def sharing(results, inputs):
    return [[y.data_ptr() == x.data_ptr() for x in inputs] for y in results]


def caches(first, second, third, new, place):
    first.index_copy_(1, place, new)
    second[:, place - 5] = new * 2
    third[:, 1:3] = new
    third[1] += 1
    place += 1
    return [first.sum(1) + second.sum(1) + third.sum(1)]


@in_child
def test_a_cache_is_written_where_it_lies_and_never_copied(monkeypatch):
    texts, compile_graph = [], programs._compile

    def noting_text(*arguments):
        program = compile_graph(*arguments)
        texts.append(program.compiled.graph.text())
        return program

    monkeypatch.setattr(programs, "_compile", noting_text)
    inputs = [*tensors(*[(3, 7, 4)] * 3, (3, 2, 4)), torch.tensor([2, 0])]
    graph = assert_same_changes(caches, inputs)
    assert (graph.segments, graph.in_pytorch) == (1, {})
    (text,) = texts
    whole = [line for line in text.splitlines() if "3x7x4 ddr" in line]
    assert len(whole) == 3 and all("state" in line for line in whole), text


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return [old.T, a]


def read_old_and_new(a, b):
    old = a.view(-1).clone()
    a[1] = b[0] + 1
    return [old.view(4, 4) * a, a.clone()]


def around_pytorch(a, b):
    a[0] += b[0]
    new = b * 2 + a.flip(0)
    b.copy_(new)
    return [a.flip(1) + b.flip(1), new]


def through_views(a, b):
    a.T[1:].mul_(2)
    b.zero_()
    return [a[0], b + 1]


@pytest.mark.parametrize("function", [swap, read_old_and_new, around_pytorch, through_views])
@in_child
def test_old_and_new_contents_are_read_as_in_eager_mode(function):
    assert assert_same_changes(function, tensors((4, 4), (4, 4))).in_plait["aten.copy_"]


@in_child
def test_pytorch_writes_an_input_that_is_not_contiguous():
    a, b = tensors((4, 4), (4, 4))
    graph = assert_same_changes(lambda a, b: [a.add_(b) * 2], [a.T, b])
    assert graph.reasons == {"aten.copy_": "it changes an input that is not contiguous"}


@in_child
def test_an_index_outside_a_cache_raises_and_writes_nothing_beyond_it():
    memory = torch.zeros(5, 4)
    fast = compiled(lambda cache, place, new: cache.index_copy_(0, place, new).sum())
    with pytest.raises(IndexError, match="the index 4 is outside"):
        fast(memory[:4], torch.tensor([4]), torch.ones(1, 4))
    assert not memory.any()


@in_child
def test_a_weight_that_changes_by_any_route_is_never_stale():
    model, x = nn.Linear(64, 48), leaf(1, 64).detach()
    fast, weight = compiled(model), model.weight
    changes = [
        lambda: weight.mul_(2),
        lambda: weight.data.add_(1),
        lambda: weight.detach().numpy().fill(0.25),
        lambda: setattr(weight, "data", torch.randn(48, 64)),
        lambda: model.load_state_dict(nn.Linear(64, 48).state_dict()),
        lambda: setattr(model, "weight", nn.Parameter(torch.randn(48, 64))),
    ]
    with torch.no_grad():
        for change in changes:
            for _ in range(3):
                assert_same(model, fast, x)
            change()
        assert_same(model, fast, x)
    assert plait.torch.compile_report().in_plait == {"aten.addmm": 1}
