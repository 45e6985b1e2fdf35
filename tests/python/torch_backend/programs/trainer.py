"""An ordinary script for Hugging Face's Trainer, which knows nothing of the backend under it."""

import json
import sys
from pathlib import Path

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


def train(folder: str, batch: int) -> None:
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = BertConfig.from_dict({"vocab_size": 50, "num_hidden_layers": 1} | sizes | no_dropout)
    rows = [{"input_ids": row, "labels": int(row[0]) % 2} for row in torch.randint(50, (8, 6))]
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=batch,
        average_tokens_across_devices=False,
        max_steps=5,
        learning_rate=0.02,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model = BertForSequenceClassification(config)  # type: ignore[no-untyped-call]
    trainer = Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    if trainer.is_world_process_zero():
        report = {"losses": losses, "parameters": model.num_parameters()}
        Path(folder, "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
