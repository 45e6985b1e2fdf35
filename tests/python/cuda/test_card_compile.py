"""`torch.compile(backend="plait")` on CUDA tensors, beside eager mode."""

import pytest

pytest.importorskip("torch", reason="these tests need torch")

import plait.torch
import torch
from card_jobs import CARD, delay_stream, late
from torch import nn
from torch.nn import functional
from torch_backend import compile_operators_test as families
from torch_backend.compiling import MATMULS, assert_same, check, compiled

pytestmark = pytest.mark.card

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 4e-2, torch.float16: 5e-3}


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, device=CARD, dtype=dtype, requires_grad=True)


class Block(nn.Module):
    """Llama's, with one of each kind of norm and of projection."""

    def __init__(self):
        super().__init__()
        self.first_norm, self.second_norm = nn.RMSNorm(128, 1e-5), nn.LayerNorm(128)
        self.packed, self.out = nn.Linear(128, 384, bias=False), nn.Linear(128, 128)
        self.up, self.down = nn.Linear(128, 704, bias=False), nn.Linear(352, 128, bias=False)

    def forward(self, x):
        q, k, v = self.packed(self.first_norm(x)).unflatten(-1, (3, 2, 64)).permute(2, 0, 3, 1, 4)
        q, k = (0.8 * y + 0.6 * torch.cat([-y[..., 32:], y[..., :32]], -1) for y in (q, k))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.up(self.second_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


def assert_plait_ran_the_most(report):
    assert not {*MATMULS, "aten.mul"} & report.in_pytorch.keys(), report
    assert not any("norm" in name for name in report.in_pytorch), report


@pytest.mark.parametrize(
    "name", ["arithmetic", "activations", "choices", "reductions", "products", "moves"]
)
def test_an_operation_and_its_gradient_run_in_plait_as_in_pytorch(name):
    forward, _ = check(getattr(families, name), leaf(3, 4, 5), leaf(5)).graphs
    assert forward.in_pytorch.keys() <= {"aten.scalar_tensor"}, forward


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_a_block_trains_at_changing_batches_and_lengths(dtype):
    block = Block().to(CARD, dtype)
    fast = compiled(block, dynamic=True)
    compilations = set()
    for batch, length in (3, 10), (2, 257), (6, 5):
        assert_same(block, fast, leaf(batch, length, 128, dtype=dtype), tolerance=TOLERANCES[dtype])
        compilations.add(sum(graph.compilations for graph in plait.torch.compile_report().graphs))
    assert len(compilations) == 1
    assert_plait_ran_the_most(plait.torch.compile_report())


def test_a_block_trains_under_autocast():
    with torch.autocast(CARD.type, torch.bfloat16):
        assert_plait_ran_the_most(check(Block().to(CARD), leaf(2, 40, 128), tolerance=4e-2))


@torch.no_grad()
def test_one_token_goes_on_the_current_stream_and_can_be_captured():
    block, x = Block().to(CARD, torch.bfloat16), leaf(1, 1, 128, dtype=torch.bfloat16).detach()
    fast, wanted = compiled(block), block(x)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(4):
            torch.testing.assert_close(fast(late(x)), wanted, rtol=4e-2, atol=4e-2)
        delay_stream(1_000_000_000)
        fast(x)
        assert not stream.query()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        y = fast(x)
    x.normal_()
    captured.replay()
    torch.testing.assert_close(y, block(x), rtol=4e-2, atol=4e-2)
    assert_plait_ran_the_most(plait.torch.compile_report())


def test_scalars_and_tensors_of_the_cpu_mix_in():
    def mixed(x, on_host, scalar, number):
        moved = (on_host * 2 + 1).to(x.device)
        return (x * scalar + on_host[0] + moved) * number, (x + 1).cpu() * 3

    fast = compiled(mixed, dynamic=True)
    for number in (0.5, 1.5, 2.5):
        assert_same(mixed, fast, leaf(4, 5), torch.randn(5), torch.tensor(number + 1), number)
    assert plait.torch.compile_report().graphs[0].in_plait["aten.add"] == 4


def test_fp32_follows_torchs_switch_for_tf32():
    a = torch.randn(1024, 1024, device=CARD)
    fast, errors = compiled(lambda a: a @ a), []
    for precision in ("high", "highest"):
        torch.set_float32_matmul_precision(precision)
        errors.append((fast(a) - a.double() @ a.double()).abs().max())
    assert errors[1] < 1e-3 < errors[0] < 0.2


def test_a_bad_index_of_an_embedding_leaves_the_card_usable():
    table = torch.randn(5, 8, device=CARD)
    fast = compiled(lambda tokens: functional.embedding(tokens, table) * 2)
    fast(torch.tensor([1, 5], device=CARD))
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="embedding"):
        fast(torch.tensor([4, 0], device=CARD))
    torch.testing.assert_close(fast(torch.tensor([4, 0], device=CARD)), table[[4, 0]] * 2)
