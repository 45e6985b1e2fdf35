"""Times a causal model in Plait beside llama.cpp, in four formats, and compares their perplexities.

    python apps/benchmarks/beside_llama_cpp.py --llama-cpp FOLDER [--cache FOLDER]

FOLDER has llama.cpp's sources, and a native build of them in build/. Each contestant is a process
of its own, in interleaved rounds. The first run converts and exports the model, in some minutes.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tables import Cell, print_headline, print_table, ratio

#: Plait's names, and llama.cpp's.
FORMATS = {"fp32": "F32", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
PROMPT, NEW_TOKENS = 128, 32
#: As in llama-perplexity, the second half of each window is scored.
WINDOW, WINDOWS = 512, 6

Figures = dict[str, Any]


def file_of(model: str, name: str) -> Path:
    import huggingface_hub

    return (
        Path(model, name)
        if Path(model).is_dir()
        else Path(huggingface_hub.hf_hub_download(model, name))
    )


def load(options: argparse.Namespace, world: Any = None) -> tuple[Any, list[int]]:
    from plait.generation import CausalModel

    threads = options.threads // (world.size if world else 1)
    model = CausalModel(options.model, options.weights[0], world=world, threads=threads)
    return model, model.tokenizer.encode(options.text.read_text()).ids


def measure_speed(options: argparse.Namespace) -> Figures | None:
    import plait

    with plait.Communicator.from_environment() as world:
        model, text = load(options, world)
        list(model.generate(text[:PROMPT], 2))  # llama-bench warms up too.
        tokens, times = [], [time.perf_counter()]
        for token in model.generate(text[:PROMPT], 1 + NEW_TOKENS):
            tokens.append(token)
            times.append(time.perf_counter())
        figures = {
            "prompt": PROMPT / (times[1] - times[0]),
            "decoding": NEW_TOKENS / (times[-1] - times[1]),
            "tokens": tokens,
            "bytes": Path(f"{model.path}.safetensors").stat().st_size,
        }
        return figures if world.rank == 0 else None


def measure_perplexity(options: argparse.Namespace) -> Figures:
    import numpy as np
    import tokenizers

    model, _ = load(options)
    # llama.cpp follows this file, and transformers may cut a text otherwise.
    tokenizer = tokenizers.Tokenizer.from_file(str(file_of(options.model, "tokenizer.json")))
    text, start = tokenizer.encode(options.text.read_text()).ids, tokenizer.encode("").ids[:1]
    if len(text) < WINDOWS * WINDOW:
        sys.exit(f"{options.text} has {len(text)} tokens; give a text of {WINDOWS * WINDOW}")
    losses = []
    for at in range(0, WINDOWS * WINDOW, WINDOW):
        window = start + text[at + len(start) : at + WINDOW]
        logits = model.logits(window, last=WINDOW // 2)[:-1]
        logits -= logits.max(1, keepdims=True)
        right = logits[np.arange(len(logits)), window[-len(logits) :]]
        losses.append(np.log(np.exp(logits).sum(1)) - right)
    return {"perplexity": float(np.exp(np.mean(losses)))}


def measure_bandwidth(options: argparse.Namespace) -> Figures:
    """The best of a plain loop with one stream for each thread, and of BLAS with several."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np

    parts = [np.ones((2**15, 2**12), np.float32) for _ in range(options.threads)]
    reads: list[Any] = [np.max, lambda part: part @ part[0]]
    seconds = []
    with ThreadPoolExecutor(options.threads) as threads:
        for read in reads * 4:
            start = time.perf_counter()
            list(threads.map(read, parts))
            seconds.append(time.perf_counter() - start)
    return {"bandwidth": sum(part.nbytes for part in parts) / min(seconds)}


MEASURES = {
    "speed": measure_speed,
    "perplexity": measure_perplexity,
    "bandwidth": measure_bandwidth,
}


def run(*words: object) -> tuple[str, float]:
    """What it printed on both streams, and its peak resident memory in MB."""
    command = list(map(str, words))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        output = process.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return output, usage.ru_maxrss * 1024 / 1e6


def last_object(output: str) -> Figures:
    figures: Figures = json.loads(re.findall(r"^\{.*\}$", output, re.MULTILINE)[-1])
    return figures


def in_plait(options: argparse.Namespace, measure: str, weights: str, ranks: int = 1) -> Figures:
    launcher = ["plait", "launch", "--ranks", ranks, "--"] if ranks > 1 else []
    own = [__file__, *sys.argv[1:], "--measure", measure, "--weights", weights]
    output, memory = run(*launcher, sys.executable, *own)
    return {**last_object(output), "memory": memory}


class Peer:
    def __init__(self, options: argparse.Namespace, weights: str) -> None:
        self.options, self.tools = options, options.llama_cpp / "build/bin"
        folder = options.cache / options.model.replace("/", "--")
        folder.mkdir(parents=True, exist_ok=True)
        whole, self.file = folder / "F32.gguf", folder / f"{FORMATS[weights]}.gguf"
        if not whole.exists():
            source = file_of(options.model, "config.json").parent
            converter = options.llama_cpp / "convert_hf_to_gguf.py"
            run(sys.executable, converter, source, "--outtype", "f32", "--outfile", whole)
        if not self.file.exists():
            run(self.tools / "llama-quantize", whole, self.file, FORMATS[weights])
        self.common = ["-m", self.file, "-t", options.threads]

    def speed(self) -> Figures:
        bench = [self.tools / "llama-bench", *self.common, "-fa", 1, "-r", 1, "-o", "jsonl"]
        prompt, _ = run(*bench, "-p", PROMPT, "-n", 0)
        decoding, memory = run(*bench, "-p", 0, "-n", NEW_TOKENS, "-d", PROMPT)
        rates = [last_object(output)["avg_ts"] for output in (prompt, decoding)]
        return {"prompt": rates[0], "decoding": rates[1], "memory": memory}

    def perplexity(self) -> float:
        text = self.options.text
        kept = self.file.with_suffix(f".{text.name}-{text.stat().st_mtime_ns}-{WINDOWS}.txt")
        if not kept.exists():
            windows = ["-f", text, "-c", WINDOW, "--chunks", WINDOWS, "--no-escape"]
            kept.write_text(run(self.tools / "llama-perplexity", *self.common, *windows)[0])
        return float(re.findall(r"PPL = ([\d.]+)", kept.read_text())[-1])


def compare(options: argparse.Namespace, weights: str) -> dict[str, Figures]:
    """The figures of each contestant."""
    # Plait comes first, since it downloads the model.
    perplexity = in_plait(options, "perplexity", weights)["perplexity"]
    peer = Peer(options, weights)
    if weights == "fp32" and abs(perplexity / peer.perplexity() - 1) > 0.002:
        sys.exit(f"in fp32, the perplexities differ: {perplexity} and {peer.perplexity()}")
    contestants = {
        "plait": lambda: in_plait(options, "speed", weights),
        "ranks": lambda: in_plait(options, "speed", weights, options.threads),
        "peer": peer.speed,
    }
    rounds: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(options.rounds):
        for name, contestant in contestants.items():
            rounds[name].append(contestant())
    if weights == "fp32" and rounds["ranks"][0]["tokens"] != rounds["plait"][0]["tokens"]:
        sys.exit("the ranks have chosen other tokens than one process")

    medians = {
        name: {
            figure: float(statistics.median(each[figure] for each in samples))
            for figure in samples[0].keys() - {"tokens"}
        }
        for name, samples in rounds.items()
    }
    medians["plait"]["perplexity"], medians["peer"]["perplexity"] = perplexity, peer.perplexity()
    return medians


def column_of(figures: dict[str, Figures], threads: int) -> dict[str, Cell]:
    own, peer = figures["plait"], figures["peer"]

    def both(figure: str, digits: int = 0) -> str:
        return f"{own[figure]:.{digits}f} ({peer[figure]:.{digits}f})"

    return {
        f"decoding after {PROMPT} tokens, in tokens/s": both("decoding"),
        "ratio of decoding": ratio(own["decoding"] / peer["decoding"]),
        f"a prompt of {PROMPT} tokens, in tokens/s": both("prompt"),
        "ratio of the prompt": ratio(own["prompt"] / peer["prompt"]),
        "perplexity": both("perplexity", 2),
        "peak memory in MB, with Python and the tokenizer": both("memory"),
        f"decoding on {threads} ranks of one thread": f"{figures['ranks']['decoding']:.0f}",
        "weights read while decoding, in GB/s": own["decoding"] * own["bytes"] / 1e9,
    }


def report(
    options: argparse.Namespace, results: dict[str, dict[str, Figures]], bandwidth: float
) -> None:
    model = Path(options.model).name
    columns = [column_of(figures, options.threads) for figures in results.values()]
    print_table(
        f"{model} on {options.threads} threads, with llama.cpp's figure in brackets. At the start, "
        f"memory gave {bandwidth / 1e9:.0f} GB/s",
        ["", *(f"{weights} ({FORMATS[weights]})" for weights in results)],
        [[title, *(column[title] for column in columns)] for title in columns[0]],
    )
    for figure, work in (("decoding", "decoding"), ("prompt", "reading a prompt")):
        ratios = (each["plait"][figure] / each["peer"][figure] for each in results.values())
        print_headline(f"{model} {work} in {'; '.join(results)}", "llama.cpp", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-cpp", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path("build/gguf"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--weights", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", choices=MEASURES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        if figures := MEASURES[options.measure](options):
            print(json.dumps(figures))
        return
    bandwidth = in_plait(options, "bandwidth", "fp32")["bandwidth"]
    report(options, {weights: compare(options, weights) for weights in options.weights}, bandwidth)


if __name__ == "__main__":
    main()
