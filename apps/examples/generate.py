"""Continues a prompt with a causal model of Hugging Face, always with the likeliest token.

    python generate.py HuggingFaceTB/SmolLM2-135M-Instruct --weights int8 --prompt "Once upon a"

Under a launcher, such as `plait launch --ranks 2 --`, each rank computes a share of every layer.
"""

import argparse
import json
import sys
import time

import plait
from plait.generation import CausalModel
from tokenizers.decoders import DecodeStream


class ProgressLine:
    """On a terminal it counts the seconds; elsewhere each stage is a line."""

    def __init__(self) -> None:
        self.start, self.stage = time.monotonic(), ""

    def __call__(self, stage: str) -> None:
        line = f"preparing, only this once: {stage} ({time.monotonic() - self.start:.0f} s)"
        if sys.stderr.isatty():
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        elif stage != self.stage:
            print(line, file=sys.stderr, flush=True)
        self.stage = stage

    def clear(self) -> None:
        if self.stage and sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def generate(options: argparse.Namespace, world: plait.Communicator) -> None:
    prints = world.rank == 0
    progress = ProgressLine()
    try:
        model = CausalModel(
            options.model,
            options.weights,
            world=world,
            threads=options.threads,
            progress=progress if prints else None,
        )
    finally:
        progress.clear()

    prompt = model.tokenizer.encode(options.prompt).ids
    tokens = model.generate(prompt, options.tokens)
    streams = prints and not options.json
    if streams:
        print(options.prompt, end="", flush=True)
    # It holds back the bytes of an unfinished letter.
    decoder = DecodeStream(prompt, skip_special_tokens=False)
    new, times = [], [time.perf_counter()]
    for token in tokens:
        times.append(time.perf_counter())
        new.append(token)
        if streams:
            print(decoder.step(model.tokenizer, token) or "", end="", flush=True)

    # The first token comes from the prompt's run.
    prompt_rate = len(prompt) / (times[1] - times[0]) if new else 0.0
    rate = (len(new) - 1) / (times[-1] - times[1]) if new[1:] else 0.0
    if streams:
        print(flush=True)
        print(f"prompt: {prompt_rate:.0f} tokens/s, decoding: {rate:.0f} tokens/s", file=sys.stderr)
    elif prints:
        text = model.tokenizer.decode(new, skip_special_tokens=False)
        rates = {"prompt_tokens_per_s": prompt_rate, "tokens_per_s": rate}
        print(json.dumps({"text": text, "token_ids": new, **rates}))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--weights", choices=("fp32", "bf16", "int8", "int4"), default="fp32")
    parser.add_argument("--prompt", default="Once upon a time")
    parser.add_argument("--tokens", type=int, default=64, help="how many to add (64)")
    parser.add_argument("--threads", type=int, default=0, help="of each rank (all its cores)")
    parser.add_argument("--json", action="store_true", help="print one object at the end")
    options = parser.parse_args()
    if options.prompt != options.prompt.encode(errors="replace").decode():
        parser.error("the prompt has bytes that are not text in this terminal's encoding")
    try:
        with plait.Communicator.from_environment() as world:
            generate(options, world)
    except plait.Error as error:
        sys.exit(f"generate.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
