"""Times Hugging Face's `generate()` under `torch.compile(backend="plait")`, beside eager PyTorch
and Inductor, in interleaved rounds.

    python apps/benchmarks/compiled_generation.py [--cache static] [--inductor-folder FOLDER]

Each continues a prompt greedily, and must give eager's tokens. Inductor compiles for minutes,
unless the folder has its work from an earlier run.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import plait.torch
import torch
from tables import print_headline, print_table, ratio

Generate = Callable[[], torch.Tensor]

TEXT = "The harbour lay still under a grey sky, and the boats had not gone out for nine days. "


def contestants(arguments: argparse.Namespace) -> dict[str, Generate]:
    del sys.path[0]  # Transformers would take the kernels.py beside this file for a package.
    import transformers

    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained
    model = loaded(arguments.model, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    prompt = tokenizer(TEXT * arguments.prompt, return_tensors="pt").input_ids
    prompt = prompt[:, : arguments.prompt].clone()

    def generate_with(forward: Callable[..., Any]) -> Generate:
        def generate() -> torch.Tensor:
            model.forward = forward
            tokens: torch.Tensor = model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=False,
                min_new_tokens=arguments.tokens,
                max_new_tokens=arguments.tokens,
                cache_implementation=arguments.cache,
            )
            return tokens

        return generate

    backends = ["plait"] if arguments.without_inductor else ["plait", "inductor"]
    forwards = {backend: torch.compile(model.forward, backend=backend) for backend in backends}
    return {
        name: generate_with(forward)
        for name, forward in ({"eager": model.forward} | forwards).items()
    }


def seconds_of(name: str, generate: Generate, expected: torch.Tensor) -> float:
    start = time.perf_counter()
    tokens = generate()
    seconds = time.perf_counter() - start
    if not tokens.equal(expected):
        raise SystemExit(f"{name} gives other tokens than eager")
    return seconds


def race(calls: dict[str, Generate], expected: torch.Tensor, rounds: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, generate in calls.items():
            samples[name].append(seconds_of(name, generate, expected))
    return {name: statistics.median(times) for name, times in samples.items()}


def report(arguments: argparse.Namespace, first: dict[str, float], later: dict[str, float]) -> None:
    """From the seconds of each contestant."""
    work = f"`generate()` of {arguments.model.rpartition('/')[2]}"
    own = later["plait"]
    print_table(
        f"{work} in fp32: {arguments.tokens} tokens after {arguments.prompt}",
        ["backend", "tokens/s", "its time over Plait's", "first call, in s"],
        [[name, arguments.tokens / s, ratio(s / own), first[name]] for name, s in later.items()],
    )
    if "inductor" in later:
        lead = min(later["eager"], later["inductor"]) / own
        print_headline(f"{work} under `torch.compile`", "the faster of eager and Inductor", lead)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", type=int, default=128, help="its number of tokens")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    parser.add_argument("--cache", choices=["static"], help="by default, one that grows")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--inductor-folder", help="where Inductor keeps what it has compiled")
    parser.add_argument("--without-inductor", action="store_true")
    parser.add_argument("--report", action="store_true", help="also print compile_report()")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if arguments.inductor_folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath(arguments.inductor_folder)

    calls = contestants(arguments)
    expected = calls["eager"]()
    first = race(calls, expected, 1)
    plait.torch.compile_report(reset=True)
    report(arguments, first, race(calls, expected, arguments.rounds))
    if arguments.report:
        print(plait.torch.compile_report())


if __name__ == "__main__":
    main()
