"""Shows what sequences of changing lengths cost pretrained models under `torch.compile`.

    python apps/benchmarks/changing_lengths.py train --backend plait    # or eager
    python apps/benchmarks/changing_lengths.py generate

It downloads the models from Hugging Face.
"""

import argparse
import resource
import time

import plait.torch
import torch
import transformers


def compilations() -> int:
    return sum(graph.compilations for graph in plait.torch.compile_report().graphs)


def train(name: str, backend: str) -> None:
    """Steps at batch 8, on 32 lengths in a random order."""
    model = transformers.AutoModel.from_pretrained(name).train()
    optimizer = torch.optim.AdamW(model.parameters())
    forward = model if backend == "eager" else torch.compile(model, backend=backend)
    for step, length in enumerate(4 * torch.randperm(32) + 16, 1):
        start = time.perf_counter()
        tokens = torch.randint(1000, (8, int(length)))
        forward(input_ids=tokens).last_hidden_state.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"step {step:2}, {length:3} tokens: {time.perf_counter() - start:5.2f} s, "
            f"peak {peak:5.0f} MiB, {compilations()} compilations"
        )


def generate(name: str) -> None:
    """40 tokens for each request, with the default cache."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = (
        "Once upon a time",
        "A rope is stronger than its strands, because",
        "The three laws of motion",
    )
    prompts = [tokenizer(text, return_tensors="pt") for text in texts]
    options = {"min_new_tokens": 40, "max_new_tokens": 40, "do_sample": False}
    expected = [model.generate(**prompt, **options) for prompt in prompts]
    model.forward = torch.compile(model.forward, backend="plait")
    counts: list[int] = []
    model.register_forward_hook(lambda *_: counts.append(compilations()))
    for prompt, tokens in zip(prompts, expected, strict=True):
        counts[:] = [compilations()]
        start = time.perf_counter()
        torch.testing.assert_close(model.generate(**prompt, **options), tokens)
        news = {
            i: counts[i] - counts[i - 1] for i in range(1, len(counts)) if counts[i] > counts[i - 1]
        }
        print(f"{time.perf_counter() - start:5.1f} s, compilations by token: {news}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("train", "generate"))
    parser.add_argument("--model")
    parser.add_argument("--backend", default="plait", help="for train")
    arguments = parser.parse_args()
    torch.set_num_threads(2)
    torch.manual_seed(0)
    if arguments.job == "train":
        train(arguments.model or "sentence-transformers/all-MiniLM-L6-v2", arguments.backend)
    else:
        generate(arguments.model or "HuggingFaceTB/SmolLM2-135M-Instruct")


if __name__ == "__main__":
    main()
