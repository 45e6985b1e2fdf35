"""Graphs and kernels on torch's CUDA tensors."""

import math
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="these tests need torch")

import numpy as np
import plait
import plait.torch
import torch
from card_jobs import CARD, delay_stream, late
from random_kernels import Writer, define

sys.path.append(str(Path(__file__).parents[3] / "apps" / "examples" / "kernels"))

from flash_attention import flash_attention
from norms import softmax

pytestmark = pytest.mark.card


def layer(dtype="float32", **options):
    graph = plait.Graph()
    x, w = graph.input("x", dtype, ("rows", 96)), graph.input("w", dtype, (96, 40))
    graph.output("y", (x @ w + 1).gelu().softmax())
    return graph.compile(**options)


def eager_layer(x, w):
    return torch.nn.functional.gelu(x.double() @ w.double() + 1).softmax(-1).to(x.dtype)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2), ("float16", 3e-3)]
)
def test_a_graph_runs_where_its_inputs_lie_and_leaves_its_output_there(dtype, tolerance):
    compiled = layer(dtype)
    for rows in (1, 77, 0, 3000):
        x, w = (
            torch.randn(n, m).to(CARD, getattr(torch, dtype)) / 3 for n, m in [(rows, 96), (96, 40)]
        )
        torch.testing.assert_close(compiled(x, w), eager_layer(x, w), rtol=0, atol=tolerance)


def test_a_graph_takes_inputs_of_the_host_beside_those_of_the_card():
    x, w = torch.randn(5, 96) / 3, torch.randn(96, 40) / 3
    compiled, wanted = layer(), eager_layer(x, w)
    torch.testing.assert_close(compiled(late(x), w.numpy()).cpu(), wanted)
    np.testing.assert_allclose(compiled(x, w), wanted, atol=1e-6)
    with pytest.raises(ValueError, match="another device"):
        layer(device="cpu")(x.to(CARD), w)


def test_graphs_and_kernels_go_on_the_current_stream_without_waiting():
    compiled, x, w = layer(), torch.randn(9, 96, device=CARD), torch.randn(96, 40, device=CARD) / 9
    y = torch.full((9, 40), math.nan, device=CARD)
    softmax(compiled(x, w), y)  # The first calls compile.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        again = late(x * 0)
        delay_stream(1_000_000_000)
        softmax(compiled(again.add_(x), w), y.fill_(math.nan))
        assert not stream.query()
        torch.testing.assert_close(y, eager_layer(x, w).softmax(-1))


def test_a_capture_replays_graphs_and_kernels_on_new_values():
    compiled, x, w = (
        layer(),
        torch.randn(300, 96, device=CARD),
        torch.randn(96, 40, device=CARD) / 9,
    )
    y = torch.empty(300, 40, device=CARD)
    softmax(compiled(x, w), y)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        softmax(compiled(x, w), y)
    for _ in range(2):
        x.normal_()
        compiled(torch.randn(7, 96, device=CARD), w)
        captured.replay()
        torch.testing.assert_close(y, eager_layer(x, w).softmax(-1))


def test_a_bad_index_is_raised_by_synchronize_and_leaves_the_card_usable():
    graph, table = plait.Graph(), torch.randn(5, 8, device=CARD)
    graph.output("y", graph.constant(table).gather(graph.input("i", "int64", (2,))))
    lookup = graph.compile()
    lookup(torch.tensor([1, 5], device=CARD))
    with pytest.raises(plait.Error, match="gather"):
        plait.synchronize()
    torch.testing.assert_close(lookup(torch.tensor([4, 0], device=CARD)), table[[4, 0]])
    plait.synchronize()


def test_fp32_is_rounded_to_tf32_only_if_that_is_allowed():
    graph, a = plait.Graph(), torch.randn(1024, 1024, device=CARD)
    x = graph.input("x", "float32", a.shape)
    graph.output("y", x @ x)
    exact, rough = (
        (graph.compile(allow_tf32=allowed)(a) - a.double() @ a.double()).abs().max()
        for allowed in (False, True)
    )
    assert exact < 1e-3 < rough < 0.2


def test_an_array_that_has_only_dlpack_is_waited_for():
    class OnlyDLPack:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    x, w = torch.randn(5, 96, device=CARD), torch.randn(96, 40, device=CARD) / 9
    compiled = layer(device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        y = compiled(OnlyDLPack(late(x)), w)
    torch.testing.assert_close(torch.from_dlpack(y), eager_layer(x, w))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_flash_attention_on_heads_that_lie_side_by_side(dtype):
    q, k, v = torch.randn(701, 3, 2, 64, device=CARD, dtype=dtype).permute(1, 2, 0, 3)
    out = torch.full_like(q, math.nan)
    flash_attention(q, k, v, out, block=64, chunk=64)
    attend = torch.nn.functional.scaled_dot_product_attention
    wanted = attend(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), wanted, rtol=2e-2, atol=2e-2)


def test_a_custom_op_runs_inside_a_compiled_function():
    @plait.torch.custom_op("plait_tests::card_softmax")
    def operator(x: torch.Tensor) -> torch.Tensor:
        softmax(x, y := torch.empty_like(x))
        return y

    x = torch.randn(33, 70, device=CARD)
    fast = torch.compile(lambda x: operator(x * 2) + 1, backend="plait", fullgraph=True)
    torch.testing.assert_close(fast(x), (x * 2).softmax(-1) + 1)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_kernel_gives_what_the_reference_device_does(seed):
    writer, random = Writer(seed), np.random.default_rng(seed)
    print(writer.source())
    kernel = plait.kernel(x=("n", "m"), y=("n", "m"))(define(writer.source(), plait))
    dtype = ["float32", "int32"][seed % 2]
    for shape in [(1, 1), (7, 9), (13, 5)]:
        x, y = random.integers(0, 5, (2, *shape)).astype(dtype)
        arrays = x, random.integers(0, 4, 5), y, np.zeros((4, 6), dtype)
        tensors = [torch.tensor(array, device=CARD) for array in arrays]
        kernel(*arrays, dtype, device="reference")
        kernel(*tensors, dtype)
        plait.synchronize()
        for tensor, array in zip(tensors, arrays, strict=True):
            np.testing.assert_array_equal(tensor.cpu(), array, f"at {shape}")
