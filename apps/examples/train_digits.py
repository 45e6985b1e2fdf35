"""Trains a small convolutional network on handwritten digits, with either backend.

    torchrun --nproc-per-node 2 apps/examples/train_digits.py --backend plait

The data comes with scikit-learn. It is the test set of "Optical Recognition of Handwritten Digits",
by E. Alpaydin (1998), from the UCI Machine Learning Repository.
"""

import argparse
import os
import time

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BATCH = 64
HELD_OUT = 261


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 8 * 8, 256),
        nn.ReLU(),
        nn.Linear(256, 10),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("plait", "gloo"), default="plait")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun")

    dist.init_process_group(options.backend)
    rank, size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)  # All ranks shuffle alike, and each takes its part of every batch.
    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor(pixels, dtype=torch.float32).view(-1, 1, 8, 8) / 16
    labels = torch.tensor(digits)
    held_out, training = torch.randperm(len(labels)).tensor_split([HELD_OUT])

    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    start = time.perf_counter()
    for epoch in range(options.epochs):
        batches = training[torch.randperm(len(training))].view(-1, BATCH)
        mean_loss = torch.zeros(())
        for batch in batches:
            own = batch[rank::size]
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[own]), labels[own])
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            mean_loss += loss.detach() / (len(batches) * size)
        dist.all_reduce(mean_loss)
        if rank == 0:
            print(f"epoch {epoch + 1}: loss {mean_loss:.4f}")
    seconds = time.perf_counter() - start

    if rank == 0:
        right = (model.module(images[held_out]).argmax(1) == labels[held_out]).sum()
        print(f"{right} of {HELD_OUT} unseen digits right, in {seconds:.2f} s on {options.backend}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
