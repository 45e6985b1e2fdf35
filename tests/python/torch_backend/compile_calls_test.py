"""How a compiled function takes its arguments, and who may call it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import plait.torch
import pytest
import torch
from plait.torch._compile import programs, segment
from torch.autograd import forward_ad
from torch.nn import functional

from .compiling import assert_same, check, compiled, in_child, leaf
from .interpreters import PROGRAMS, run_together

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def layer(x, weight):
    return (x @ weight).tanh()


def compilations():
    return sum(graph.compilations for graph in plait.torch.compile_report().graphs)


@pytest.fixture
def copies(monkeypatch):
    """The tensors that could not be read in place."""
    found, layout_of = [], segment.layout_of
    monkeypatch.setattr(segment, "layout_of", lambda x: layout_of(x) or found.append(x))
    return found


@in_child
def test_strided_inputs_are_read_where_they_lie(copies):
    base = leaf(6, 8, 10).detach()
    views = [base.mT, base[1:, 2:5, 3:], base[:, ::2, ::5], base[..., 9], base[-1, -1, 1::2]]
    views += [base[:, :1].expand(6, 4, 10), base[0, 0, 0].expand(3, 2), base.permute(2, 0, 1)[4:]]
    assert not check(lambda *xs: [x * 2 + x.sum(-1, keepdim=True) for x in xs], *views).in_pytorch
    assert not copies


@in_child
def test_weights_that_a_file_left_unaligned_are_read_where_they_lie(copies):
    weight = torch.frombuffer(bytearray(1 + 4 * 600), dtype=torch.float32, offset=1).view(20, 30)
    assert not check(layer, leaf(5, 20), weight.copy_(leaf(20, 30).detach())).in_pytorch
    assert not copies


@in_child
def test_an_input_that_is_no_window_of_a_dense_array_is_copied(copies):
    base = leaf(23).detach()
    check(lambda *xs: [x * 2 for x in xs], base.unfold(0, 4, 2), base[::3])
    assert len(copies) == 2


@in_child
def test_gradients_of_any_strides_flow_to_and_from_strided_tensors():
    x, weight = leaf(7, 5), leaf(9, 12)
    gradients = [
        torch.autograd.grad(function(x.T, weight[1:8, ::2]).T[1:].sum(), (x, weight))
        for function in (layer, compiled(layer))
    ]
    torch.testing.assert_close(*gradients)


@in_child
def test_gradients_that_are_zero_tensors_lazily_negated_or_batched_flow_as_in_eager_mode():
    def twice(x):
        return x.tanh() * 2

    def gradients(function):
        x, scalar = leaf(4), leaf()
        rotated = torch.complex(torch.ones(()), function(scalar)).conj() * (2 + 3j)
        return (
            torch.autograd.grad(torch.cat([x, function(x)]).sgn().sum(), x),
            torch.autograd.functional.jacobian(function, x, vectorize=True),
            torch.autograd.grad(rotated.real, scalar),
            torch.autograd.grad(function(scalar), scalar, torch.tensor(3j).conj().imag),
        )

    torch.testing.assert_close(gradients(compiled(twice)), gradients(twice))


@in_child
def test_the_tangent_of_a_dual_tensor_is_not_dropped():
    x, weight = leaf(2, 3), leaf(3, 4).detach()

    def tangent_of_gradient(function):
        y = function(x, weight)
        with forward_ad.dual_level():
            seed = forward_ad.make_dual(torch.ones_like(y), y.detach())
            return forward_ad.unpack_dual(torch.autograd.grad(y, x, seed)[0]).tangent

    got, wanted = map(tangent_of_gradient, (compiled(layer), layer))
    assert wanted is not None
    torch.testing.assert_close(got, wanted)


@in_child
def test_a_channels_last_result_stays_so():
    x = leaf(2, 3, 4, 5).detach().contiguous(memory_format=torch.channels_last)
    assert not check(lambda x, bias: (x + bias).relu(), x, leaf(3, 1, 1)).in_pytorch


@in_child
def test_views_alias_and_mutations_land_as_in_eager_mode():
    def update(x, total):
        total.add_(x).mul_(2)
        y = total + 1
        return x[1:].T, y, y[0], total.clone()

    x, total = torch.arange(6.0).view(3, 2), torch.ones(3, 2)
    view, y, row, clone = compiled(update)(x, total)
    assert total.equal((x + 1) * 2) and y.equal(total + 1) and clone.equal(total)
    assert view.data_ptr() == x[1].data_ptr() and row.data_ptr() == y.data_ptr()
    assert clone.data_ptr() != total.data_ptr()
    assert not plait.torch.compile_report().in_pytorch


@in_child
def test_one_compilation_serves_all_sizes():
    fast, weight = compiled(layer, dynamic=True), leaf(8, 9).detach()
    for batch in 2, 3, 40, 1001, 2:
        assert_same(layer, fast, leaf(batch, 8).detach(), weight)
    assert compilations() == 1


@in_child
def test_a_growing_cache_compiles_nothing_more():
    def attend(query, new, cache):
        keys = torch.cat([cache, new], 1)
        return (query @ keys.transpose(1, 2)).softmax(-1) @ keys[:, -keys.shape[1] :], keys

    fast, cache, counts = compiled(attend), leaf(3, 2, 8).detach(), []
    for _ in range(12):
        inputs = leaf(3, 1, 8).detach(), leaf(3, 1, 8).detach() * cache.shape[1], cache
        assert_same(attend, fast, *inputs)
        cache = fast(*inputs)[1]
        counts.append(compilations())
    assert counts[1] == counts[-1] and not plait.torch.compile_report().in_pytorch


@in_child
def test_a_size_as_an_operand_gives_eager_modes_values():
    def scaled(x, half, small):
        n = x.shape[0]
        return x / n + n, half / n, (half + n) * 2, (small + n) * 2, (half < n) * x

    fast = compiled(scaled, dynamic=True)
    for rows in 5, 300, 70_000:
        x = leaf(rows).detach()
        assert_same(scaled, fast, x, x.half(), x.to(torch.int8), tolerance=2e-3)


@in_child
def test_a_slice_follows_sizes_across_its_bounds():
    def cut(x):
        return (x * 2)[3:7].exp() + (x + 1)[-5:].sum(0)

    fast = compiled(cut, dynamic=True)
    for rows in 9, 4, 20, 6, 5, 7:
        assert_same(cut, fast, leaf(rows, 11).detach())


@in_child
def test_a_number_that_changes_compiles_nothing_more():
    def scaled(x, index, factor):
        return (x[index] * index).exp() * factor

    fast = compiled(scaled, dynamic=True)
    counts = set()
    for index in range(2, 7):
        assert_same(scaled, fast, leaf(8, 3).detach(), index, index / 7)
        counts.add(compilations())
    assert len(counts) == 1


@in_child
def test_pytorch_stands_in_at_sizes_that_plait_refuses(monkeypatch):
    fast, weight = compiled(layer, dynamic=True), leaf(8, 9).detach()

    monkeypatch.setattr(programs, "_compile", lambda *_: programs._Program("too many tiles", []))
    assert_same(layer, fast, leaf(4, 8).detach(), weight)
    (graph,) = plait.torch.compile_report().graphs
    assert graph.reasons["aten.mm"] == "at some sizes, too many tiles"


@in_child
def test_equal_layers_share_what_is_compiled():
    def stack(x, weight):
        for _ in range(4):
            x = layer(x, weight).tan()
        return x

    (graph,) = check(stack, leaf(4, 6).detach(), leaf(6, 6).detach()).graphs
    assert (graph.segments, graph.compilations) == (4, 1)


@pytest.mark.parametrize("bad", [7, -1])
@in_child
def test_a_bad_embedding_index_raises_and_the_next_call_works(bad):
    def embed(indices, table):
        return functional.embedding(indices, table) * 2

    fast, table = compiled(embed), leaf(7, 4)
    with pytest.raises(IndexError, match=f"the index {bad} is outside .* has 7 elements"):
        fast(torch.tensor([[1, bad]]), table)
    assert_same(embed, fast, torch.tensor([[6, 0]]), table)


@in_child
def test_several_threads_may_call_at_once():
    fast, weight = compiled(layer, dynamic=True), leaf(200, 300).detach()
    inputs = [torch.randn(60 + call % 3, 200) / 10 for call in range(60)]
    fast(inputs[0], weight)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: fast(x, weight), inputs))
    torch.testing.assert_close(results, [layer(x, weight) for x in inputs])


@in_child
def test_inductors_settings_are_refused():
    with pytest.raises(Exception, match='the backend "plait" takes no mode'):
        compiled(layer, mode="max-autotune")(leaf(2, 2), leaf(2, 2))


@in_child
def test_a_package_without_its_entry_point_registers_the_backend(monkeypatch):
    from torch._dynamo.backends import registry

    registry.list_backends()
    monkeypatch.setattr("importlib.metadata.entry_points", lambda **_: [])
    for table in "_BACKENDS", "_COMPILER_FNS":
        others = {name: each for name, each in getattr(registry, table).items() if name != "plait"}
        monkeypatch.setattr(registry, table, others)
    plait._torch_entry.register_compiler()
    assert check(layer, leaf(2, 3).detach(), leaf(3, 4).detach()).in_plait["aten.mm"] == 1


def test_torch_alone_knows_the_backend_which_runs_on_its_threads_and_in_a_forked_child():
    run_together([sys.executable, PROGRAMS / "compile_and_fork.py"], OMP_NUM_THREADS="2")


@in_child
def test_a_call_that_is_only_nearly_like_those_before_it_is_not_taken_for_one():
    """No guard of Dynamo's looks at a gradient."""
    x, seed = leaf(6, 6), torch.randn(6, 6)
    y = compiled(lambda x: x * 2)(x)
    for given in (*[seed] * 4, seed + 1, seed._neg_view(), seed.T, seed[0].expand(6, 6), seed):
        torch.testing.assert_close(
            torch.autograd.grad(y, x, given, retain_graph=True)[0], given * 2
        )
