"""Times pretrained models in Plait beside OpenVINO, ONNX Runtime, frozen Inductor and eager mode.

    python apps/benchmarks/beside_engines.py [--models resnet-50 minilm bert-base] [--cache FOLDER]

All compute in fp32, in interleaved rounds. It needs transformers, openvino, onnxruntime, onnx and
onnxscript, and a C++ compiler for Inductor and for the loop that measures the peak.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import plait
import plait.torch
import torch
import torch._inductor.config
from tables import TIMES, Cell, print_headline, print_table, ratio
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

Call = Callable[[], Any]

ROUND_SECONDS = 0.15
MODELS = {
    "resnet-50": "microsoft/resnet-50",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert-base": "google-bert/bert-base-uncased",
}
PEERS = ("openvino", "onnxruntime", "inductor")
HEADS = {
    "plait-export": "Plait, exported",
    "plait-compile": "Plait, `torch.compile`",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "inductor": "Inductor",
    "eager": "eager",
}

PEAK_LOOP = """
#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vector [[gnu::vector_size(4 * lanes)]] = float;
volatile float seed = 0.5F;

extern "C" double multiply_add(long trips) {
  const Vector factor = Vector{} + seed;
  Vector sums[14];
  for (Vector& sum : sums) sum = Vector{} + seed;
  for (long trip = 0; trip < trips; ++trip) {
#pragma GCC unroll 14
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (Vector& sum : sums) seed = sum[0] / 2;
  return 2.0 * 14 * lanes * trips;
}
"""


class Classifier(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.model(pixels).logits


class Encoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(tokens, attention_mask=mask).last_hidden_state


def pretrained(name: str) -> nn.Module:
    # transformers would take kernels.py in this folder for the package of that name.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    from transformers import AutoModel, AutoModelForImageClassification, logging

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    if name == "resnet-50":
        model = AutoModelForImageClassification.from_pretrained(MODELS[name], use_kernels=False)
        return Classifier(model).eval()
    model = AutoModel.from_pretrained(MODELS[name], use_kernels=False, add_pooling_layer=False)
    return Encoder(model).eval()


class Case(NamedTuple):
    model: nn.Module
    inputs: tuple[torch.Tensor, ...]
    threads: int
    #: The peers' converted models lie here, each with its own suffix.
    stem: Path

    @property
    def arrays(self) -> list[Any]:
        return [x.numpy() for x in self.inputs]


def in_eager_mode(case: Case) -> Call:
    return lambda: case.model(*case.inputs)


def exported(case: Case) -> Call:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.plait")
        plait.torch.export(case.model, case.inputs, path)
        compiled = plait.Graph.load(path).compile()
    arrays = case.arrays
    return lambda: compiled(*arrays)


def compiled_by_plait(case: Case) -> Call:
    model = torch.compile(case.model, backend="plait", dynamic=False)
    return lambda: model(*case.inputs)


def in_inductor(case: Case) -> Call:
    model = torch.compile(case.model, dynamic=False)
    with torch._inductor.config.patch(freezing=True):
        model(*case.inputs)
    return lambda: model(*case.inputs)


def onnx_file(case: Case) -> Path:
    if not (path := case.stem.with_suffix(".onnx")).exists():
        torch.onnx.export(case.model, case.inputs, path, verbose=False)
    return path


def in_onnx_runtime(case: Case) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(
        onnx_file(case), options, providers=["CPUExecutionProvider"]
    )
    feed = dict(zip((port.name for port in session.get_inputs()), case.arrays, strict=True))
    return lambda: session.run(None, feed)[0]


def in_openvino(case: Case) -> Call:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino  # type: ignore[import-not-found, import-untyped, unused-ignore]

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would choose bf16 where the CPU has that.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": case.threads,
    }
    model = openvino.Core().compile_model(onnx_file(case), "CPU", settings)
    request = model.create_infer_request()
    arrays = case.arrays
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


CONTESTANTS = {
    "plait-export": exported,
    "plait-compile": compiled_by_plait,
    "openvino": in_openvino,
    "onnxruntime": in_onnx_runtime,
    "inductor": in_inductor,
    "eager": in_eager_mode,
}


def peak_flops(threads: int, folder: Path) -> float:
    """Of multiply-adds that stay in the registers."""
    library = folder / "peak.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-xc++", "-"]
    subprocess.run(["c++", *flags, "-o", library], input=PEAK_LOOP, text=True, check=True)
    loop = ctypes.CDLL(str(library)).multiply_add
    loop.restype = ctypes.c_double
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            flops = sum(pool.map(loop, [ctypes.c_long(30_000_000)] * threads))
            rates.append(flops / (time.perf_counter() - start))
    return max(rates)


def count_flops(case: Case) -> int:
    """Of matmuls, attention and direct convolutions. Winograd's need fewer, and may exceed 100%."""
    plain_attention = nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH)
    with plain_attention, FlopCounterMode(display=False) as counter:
        case.model(*case.inputs)
    return int(counter.get_total_flops())


def wait_for_spinning_threads() -> None:
    for _ in range(200):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.001:
            return
    raise SystemExit("a contestant's threads keep spinning, and would disturb the next")


def seconds_in_a_round(call: Call) -> float:
    wait_for_spinning_threads()
    call()  # The threads and caches are now as this contestant leaves them.
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < ROUND_SECONDS:
        call()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks)))


def race(case: Case, contestants: list[str], rounds: int) -> dict[str, float]:
    """The seconds of each."""
    torch.compiler.reset()
    calls = {name: CONTESTANTS[name](case) for name in contestants}
    expected = case.model(*case.inputs).numpy()
    for name, call in calls.items():
        error = np.linalg.norm(np.asarray(call()) - expected) / np.linalg.norm(expected)
        if not error < 1e-4:
            raise SystemExit(f"the result of {name} is off by {error:.1e} of its norm")
    samples = [[seconds_in_a_round(call) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, map(statistics.median, zip(*samples, strict=True)), strict=True))


class Result(NamedTuple):
    work: str
    flops: int
    seconds: dict[str, float]

    def ratio_of(self, name: str) -> float:
        peers = (self.seconds[peer] for peer in PEERS if peer in self.seconds)
        return min(peers, default=float("nan")) / self.seconds[name]

    def cells_of(self, name: str, peak: float) -> dict[str, Cell]:
        cells: dict[str, Cell] = {HEADS[name]: self.seconds[name] * 1e3}
        if name.startswith("plait"):
            cells["ratio"] = ratio(self.ratio_of(name))
        if name == "plait-export":
            cells["of the peak"] = f"{100 * self.flops / self.seconds[name] / peak:.0f} %"
        return cells


def report(results: list[Result], threads: int, peak: float) -> None:
    names = list(results[0].seconds)
    print_table(
        f"Inference in fp32 on {threads} threads, in ms; their peak is {peak / 1e9:.0f} GFLOP/s",
        ["model and input", *(head for name in names for head in results[0].cells_of(name, peak))],
        [
            [each.work, *(cell for name in names for cell in each.cells_of(name, peak).values())]
            for each in results
        ],
    )
    if {"plait-export", *PEERS} <= set(names):
        models = ", ".join(dict.fromkeys(each.work.partition(",")[0] for each in results))
        mean = statistics.geometric_mean(each.ratio_of("plait-export") for each in results)
        peers = "the fastest of OpenVINO, ONNX Runtime and Inductor"
        print_headline(f"{models}, exported (geometric mean)", peers, mean)


def inputs_for(model: nn.Module, batches: list[int] | None) -> list[tuple[torch.Tensor, ...]]:
    if isinstance(model, Classifier):
        return [(torch.randn(batch, 3, 224, 224),) for batch in batches or [1]]
    tokens = [torch.randint(1000, 20000, (batch, 128)) for batch in batches or [1, 8]]
    return [(each, torch.ones_like(each)) for each in tokens]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["resnet-50"])
    parser.add_argument("--batches", nargs="+", type=int, help="1; for encoders, 1 and 8")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cache", type=Path, help="keeps the peers' converted models")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        cache = (arguments.cache or Path(folder)).resolve()
        cache.mkdir(parents=True, exist_ok=True)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "inductor")
        peak = peak_flops(arguments.threads, Path(folder))
        results = []
        for name in arguments.models:
            model = pretrained(name)
            for inputs in inputs_for(model, arguments.batches):
                shape = "x".join(map(str, inputs[0].shape))
                case = Case(model, inputs, arguments.threads, cache / f"{name}-{shape}")
                seconds = race(case, arguments.contestants, arguments.rounds)
                work = f"{MODELS[name].partition('/')[2]}, {shape.replace('x', TIMES)}"
                results.append(Result(work, count_flops(case), seconds))
    report(results, arguments.threads, peak)


if __name__ == "__main__":
    main()
