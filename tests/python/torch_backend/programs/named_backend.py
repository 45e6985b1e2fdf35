"""Names the backend to Hugging Face's Trainer and `generate`. It imports Plait only at the end."""

import sys
from typing import Any

from transformers import (
    CompileConfig,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
    set_seed,
)


def train(backend: str | None) -> tuple[Any, list[float]]:
    set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig.from_dict({"vocab_size": 50, "num_hidden_layers": 1} | sizes)
    rows = [{"input_ids": [*range(i, i + 6)], "labels": [*range(i, i + 6)]} for i in range(3, 11)]
    arguments = TrainingArguments(
        sys.argv[1],
        use_cpu=True,
        max_steps=3,
        learning_rate=0.02,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        torch_compile_backend=backend,
    )
    model = LlamaForCausalLM(config)  # type: ignore[no-untyped-call]
    trainer = Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    return model.eval(), [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def main() -> None:
    import torch

    model, losses = train("plait")
    prompt = torch.tensor([[3, 4, 5]])
    config = CompileConfig(backend="plait")
    tokens = model.generate(prompt, min_new_tokens=5, max_new_tokens=5, compile_config=config)
    assert tokens.equal(model.generate(prompt, min_new_tokens=5, max_new_tokens=5))
    torch.testing.assert_close(losses, train(None)[1], rtol=1e-3, atol=0)

    import plait.torch

    report = plait.torch.compile_report()
    runs = dict.fromkeys(["forward", "backward", "inference"], 0)
    for graph in report.graphs:
        runs[graph.kind] += graph.runs if graph.in_plait["aten.mm"] else 0
    assert runs == {"forward": 3, "backward": 3, "inference": 4}, report


if __name__ == "__main__":
    main()
