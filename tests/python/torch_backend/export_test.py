"""`plait.torch.export`, checked against the model that it was given."""

import re
import subprocess
from pathlib import Path

import numpy as np
import plait
import plait.torch
import pytest
import torch
from torch import nn
from torch.export import Dim

from .compiling import in_child

transformers = pytest.importorskip("transformers", reason="these tests need transformers")
pytestmark = pytest.mark.usefixtures("warm_export")


def exported(folder, model, args, dynamic_shapes=None, weights=None):
    plait.torch.export(model.eval(), args, folder / "model.plait", dynamic_shapes, weights)
    return plait.Graph.load(folder / "model.plait")


def error_of(got, wanted):
    """Relative to the size of a typical element."""
    wanted = wanted.detach().numpy()
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def shapes_of(ports):
    return {port.name: tuple(map(str, port.shape)) for port in ports}


class Tied(nn.Module):
    """No extent is a multiple of a panel or a group."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(1001, 70)
        self.gate, self.up = nn.Linear(70, 203), nn.Linear(70, 203, bias=False)
        self.down = nn.Parameter(torch.randn(203, 70) / 4)

    def forward(self, ids):
        x = self.embedding(ids)
        x = (self.gate(x).sigmoid() * self.up(x)) @ self.down
        return x @ self.embedding.weight.T


@pytest.mark.parametrize(
    ("weights", "errors", "most_bytes"),
    [
        (None, (0, 1e-6), 470_000),
        ("bf16", (1e-3, 6e-3), 240_000),
        ("int8", (4e-3, 2e-2), 170_000),
        ("int4", (5e-2, 1.3e-1), 140_000),
    ],
)
@in_child
def test_a_format_has_its_error_and_stores_a_tied_embedding_once(
    tmp_path, weights, errors, most_bytes
):
    model, ids = Tied(), torch.randint(1001, (2, 5))
    run = exported(tmp_path, model, (ids,), [{1: Dim("tokens")}], weights).compile()
    assert (tmp_path / "model.plait.safetensors").stat().st_size < most_bytes
    for ids in torch.tensor([[0], [1000]]), torch.randint(1001, (2, 77)):
        assert errors[0] <= error_of(run(ids.numpy()), model(ids)) < errors[1]
    for bad in -1, 1001:
        with pytest.raises(plait.Error, match="outside"):
            run(np.array([[0], [bad]]))


@in_child
def test_int4_spends_its_precision_on_the_rows_that_meet_large_activations(tmp_path):
    from plait.torch._compile.quantizing import quantize

    model = nn.Sequential(nn.Embedding(500, 128), nn.Tanh(), nn.Linear(128, 64, bias=False))
    model[0].weight.data *= torch.where(torch.arange(128) % 32 == 0, 3, 0.05)
    ids = torch.arange(500)
    run = exported(tmp_path, model, (torch.zeros(50, dtype=torch.int64),), [{0: Dim("n")}], "int4")
    codes, scales = quantize(model[2].weight.detach(), 4)
    blind = model[:2](ids) @ ((codes - 8.0) * scales.repeat_interleave(32, 1)).T
    wanted = model(ids)
    assert (
        error_of(run.compile()(ids.numpy()), wanted)
        < error_of(blind.detach().numpy(), wanted) / 1.5
    )


@pytest.mark.parametrize("bits", [4, 8])
def test_the_search_for_scales_beats_scaling_by_the_largest_weight(bits):
    from plait.torch._compile.quantizing import quantize

    x, half = torch.randn(500, 32), 2 ** (bits - 1)
    x[7] = 0
    codes, scales = quantize(x, bits)
    step = (x.gather(1, x.abs().argmax(1, keepdim=True)) / -half).nan_to_num()
    plain = (x / step).nan_to_num().round().clamp(-half, half - 1) * step
    assert ((codes.float() - half) * scales - x).norm() < 0.97 * (plain - x).norm()


def check_encoder(folder, model, lengths):
    def arguments(batch, length):
        mask = torch.arange(length) < torch.linspace(length, 1, batch)[:, None]
        return {"input_ids": torch.randint(99, (batch, length)), "attention_mask": mask.long()}

    both = {0: Dim("batch"), 1: Dim("length", max=model.config.max_position_embeddings)}
    graph = exported(folder, model, arguments(2, 9), dict.fromkeys(arguments(1, 1), both))
    run = graph.compile()
    for batch, length in lengths:
        given = arguments(batch, length)
        results = run(**{name: tensor.numpy() for name, tensor in given.items()})
        for got, wanted in zip(results, model(**given).values(), strict=True):
            assert error_of(got, wanted) < 1e-5
    return graph, run


@in_child
def test_bert_takes_any_batch_and_length_within_its_dims(tmp_path):
    config = transformers.BertConfig(
        vocab_size=99,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=40,
        max_position_embeddings=24,
    )
    graph, run = check_encoder(tmp_path, transformers.BertModel(config), [(1, 1), (3, 24)])
    assert shapes_of(graph.inputs) == dict.fromkeys(
        ["input_ids", "attention_mask"], ("batch", "length")
    )
    assert shapes_of(graph.outputs) == {
        "last_hidden_state": ("batch", "length", "32"),
        "pooler_output": ("batch", "32"),
    }
    with pytest.raises(plait.Error, match="length must be at most 24"):
        run(*np.ones((2, 1, 25), np.int64))


@in_child
def test_a_pretrained_encoder_gives_what_it_does_in_pytorch(tmp_path):
    try:
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    check_encoder(tmp_path, model, [(4, 70)])


@in_child
def test_a_causal_model_exports_as_it_is(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=99,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        intermediate_size=40,
    )
    model = transformers.LlamaForCausalLM(config)
    graph = exported(tmp_path, model, (torch.randint(99, (1, 5)),), [{1: Dim("tokens")}])
    assert model.config.use_cache
    for length in 1, 33:
        ids = torch.randint(99, (1, length))
        assert error_of(graph.compile()(ids.numpy()), model(ids).logits) < 1e-5


@in_child
def test_batch_norm_is_folded_into_its_convolution(tmp_path):
    norm = nn.BatchNorm2d(8)
    for each in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        each.data.uniform_(0.5, 2)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), norm, nn.ReLU(), nn.MaxPool2d(2))
    graph = exported(tmp_path, model, (torch.randn(2, 3, 9, 9),), [{0: Dim("batch")}])
    x = torch.randn(3, 3, 9, 9)
    assert error_of(graph.compile()(x.numpy()), model(x)) < 1e-5


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("pages", torch.zeros(2, 4096, 3))
        self.register_buffer("ring", torch.zeros(2, 4096, 3))
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, past, places, log):
        before = self.total.clone()
        self.total += x.sum(0)
        self.pages[1, past : past + x.shape[0]] = x
        self.ring.index_copy_(1, places, torch.stack([x, -x]))
        log[places - 20, 1] = x[:, 0]
        return before, self.pages[1, : past + x.shape[0]].sum(0) + self.ring[0, :9].sum(0)


@in_child
def test_what_the_model_writes_is_a_state_and_is_not_copied(tmp_path):
    model, log, rows = Remembering(), torch.zeros(20, 2), {0: Dim("rows", max=4096)}
    example = (torch.randn(3, 3), 4, torch.arange(3), log.clone())
    graph = exported(tmp_path, model, example, (rows, Dim.DYNAMIC, rows, None))
    states = {port.name: np.zeros(port.shape, "f") for port in graph.outputs if port.is_state}
    assert states.keys() == {"pages", "ring", "total", "log"}
    run = graph.compile()
    for past, count in (0, 5), (5, 1), (4094, 2):
        x, places = torch.randn(count, 3), torch.randperm(9)[:count]
        results = run(x.numpy(), places.numpy(), past=past, **states)
        for got, wanted in zip(results, model(x, past, places, log), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5)
        for name, wanted in [*model.named_buffers(), ("log", log)]:
            np.testing.assert_allclose(states[name], wanted, atol=1e-5)
    work = [line for line in run.graph.text().splitlines() if line.startswith(" ")]
    assert work
    assert not [line for line in work if re.search(r"\b4096x|x4096|, 4096, |:4096", line)]
    with pytest.raises(plait.Error, match="past = 4095"):
        run(x.numpy(), places.numpy(), past=4095, **states)


class Lacking(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x).abs(), x.nonzero(), nn.functional.dropout(x).lgamma(), x[0].item()


@in_child
def test_every_operation_that_plait_lacks_is_named(tmp_path):
    with pytest.raises(plait.Error) as refusal:
        exported(tmp_path, Lacking(), (torch.randn(4),))
    for name in "aten._fft_r2c", "aten.nonzero", "bernoulli", "aten.lgamma", "scalar", "eval()":
        assert name in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused_before_tracing(tmp_path):
    with pytest.raises(ValueError, match=r"'int2'.*int4"):
        exported(tmp_path, nn.ReLU(), (torch.ones(1),), weights="int2")
    with pytest.raises(TypeError, match="give a tuple"):
        exported(tmp_path, nn.ReLU(), torch.ones(1))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@in_child
def test_a_run_that_would_take_another_branch_is_refused(tmp_path):
    for test, other_rows in (lambda n: n > 1, 1), (lambda n: n != 1, 1), (lambda n: n != 5, 5):
        model = Function(lambda x, test=test: x * 2 if test(x.shape[0]) else x * 3)
        run = exported(tmp_path, model, (torch.ones(3, 4),), ({0: Dim.DYNAMIC},)).compile()
        assert (run(np.ones((2, 4), np.float32)) == 2).all()
        with pytest.raises(ValueError, match="export its other branch"):
            run(np.ones((other_rows, 4), np.float32))


@in_child
def test_no_result_is_lost(tmp_path):
    model = Function(lambda x: {"x": x + 1, "output_x": x + 2, "count": 3, "share": 0.5})
    x = torch.randn(3, 4)
    results = exported(tmp_path, model, (x,)).compile()(x.numpy())
    for got, wanted in zip(results, model(x).values(), strict=True):
        np.testing.assert_array_equal(got, wanted)


@in_child
def test_operations_that_only_an_export_spells_out(tmp_path):
    def all_of_them(x):
        spreads = x.var(1), x.std(), nn.functional.group_norm(x, 2, x[0, :, 0], x[1, :, 0])
        extremes = *x.max(1), *x.min(2, keepdim=True), x.max(), x.min(), x.amin(0)
        near_zero = (x * 1e-6).log1p() * 1e6, (x * 1e-6).expm1() * 1e6
        curves = x.abs().log1p(), x.expm1(), nn.functional.elu(x), nn.functional.softplus(x)
        return *spreads, *extremes, *near_zero, *curves, x.flip(0, 2)

    x = torch.randn(3, 4, 5)
    results = exported(tmp_path, Function(all_of_them), (x,)).compile()(x.numpy())
    for got, wanted in zip(results, all_of_them(x), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@in_child
def test_the_first_contents_of_a_state_are_saved(tmp_path):
    model = Function(lambda x: model.total.add_(x) * 2)
    model.register_buffer("total", torch.arange(3.0))
    run = exported(tmp_path, model, (torch.ones(3),)).compile()
    total = np.load(tmp_path / "model.plait.total.npy")
    assert run(np.ones(3, np.float32), total=total).tolist() == [2, 4, 6]
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))
    words = ["run", "model.plait", "--input", "x=x.npy", "--output", "output=y.npy"]
    subprocess.run(
        [Path(plait.__file__).with_name("plait-command"), *words], cwd=tmp_path, check=True
    )
    assert np.load(tmp_path / "y.npy").tolist() == [2, 4, 6]


@in_child
def test_weights_of_any_magnitude_are_quantized_alike(tmp_path):
    model, x = nn.Linear(64, 16, bias=False), torch.randn(3, 64)
    model.weight.data *= torch.logspace(-30, 30, 16)[:, None]
    got, wanted = exported(tmp_path, model, (x,), weights="int8").compile()(x.numpy()), model(x)
    sizes = model.weight.detach().abs().amax(1)
    assert error_of(got / sizes.numpy(), wanted / sizes) < 2e-2
    model.weight.data[0, 0] = -torch.inf
    with pytest.raises(ValueError, match="infinities or NaNs, which int8 cannot hold"):
        exported(tmp_path, model, (x,), weights="int8")


@in_child
def test_an_index_outside_a_packed_embedding_is_named(tmp_path):
    run = exported(tmp_path, Tied(), (torch.tensor([1, 2]),), weights="int8").compile()
    for index in -1, 1001:
        with pytest.raises(ValueError, match=f"the index {index} is outside .* 1001 elements"):
            run(np.array([0, index]))


@in_child
def test_a_plain_attribute_that_carries_state_is_refused(tmp_path):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.zeros(3)

        def forward(self, x):
            self.total = self.total + x
            return self.total

    with pytest.raises(ValueError, match=r"assigns its attribute 0\.total"):
        exported(tmp_path, nn.Sequential(Counter()), (torch.ones(3),))
