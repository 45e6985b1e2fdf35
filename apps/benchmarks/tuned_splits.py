"""Times DDP steps with the tuned split, the default split and DDP's own buckets, on two ranks.

    python apps/benchmarks/tuned_splits.py               # shared memory
    python apps/benchmarks/tuned_splits.py --rate 5gbit  # two network namespaces; needs root

The rounds are interleaved and apart from those of the tuning. A fourth model repeats the default
split, to show the noise. All four must end with the same weights.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time

import plait.torch
import torch
import torch.distributed as dist
from heats import Heat, pin, race, timed
from namespaces import parse_with_rate_and_rounds, two_hosts
from plait.torch._tuning import Gradients
from tables import print_table, ratio
from torch import nn
from torch.nn.parallel import DistributedDataParallel

#: Layers and their width.
MODELS = {"many small": (100, 128), "few large": (4, 1536)}
BATCH = 64
BETWEEN_HOSTS = ["env", "PLAIT_TRANSPORT=tcp", "PLAIT_TOPOLOGY=2x1", "PLAIT_SOCKET_IFNAME=cable"]


class Trainer:
    def __init__(self, layers: int, width: int) -> None:
        torch.manual_seed(0)
        self.layers = [nn.Linear(width, width) for _ in range(layers)]
        for layer in self.layers:
            nn.init.orthogonal_(layer.weight)  # Gradients must not fade into denormals.
        parts = (part for layer in self.layers for part in (layer, nn.Tanh()))
        self.model = DistributedDataParallel(nn.Sequential(*parts))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        torch.manual_seed(1 + dist.get_rank())
        self.inputs = torch.randn(BATCH, width)

    def backward(self) -> None:
        (self.model(self.inputs) - self.inputs).square().mean().backward()

    def step(self) -> None:
        self.optimizer.zero_grad()
        self.backward()
        self.optimizer.step()

    def heat(self) -> float:
        self.step()
        return timed(self.step, 3)

    def use_default_split(self) -> None:
        gradients = Gradients(self.model, self.backward)
        gradients.find_order()
        ends = [*itertools.accumulate(gradients.parameters[i].nbytes for i in gradients.order)]
        cut = min(range(len(ends) - 1), key=lambda last: abs(ends[last] - 0.9654 * ends[-1]))
        gradients.use([cut, len(ends) - 1])


def compare(label: str, rate: str | None, rounds: int) -> None:
    names = ("tuned", "default", "default again", "DDP's own")
    trainers = {name: Trainer(*MODELS[label]) for name in names}
    start = time.perf_counter()
    buckets = plait.torch.tune(trainers["tuned"].model, trainers["tuned"].backward)
    tuning_s = time.perf_counter() - start
    trainers["default"].use_default_split()
    trainers["default again"].use_default_split()
    heats: dict[str, Heat] = {name: trainer.heat for name, trainer in trainers.items()}
    times = race(heats, rounds)
    expected = trainers["DDP's own"].model.state_dict()
    for trainer in trainers.values():
        torch.testing.assert_close(trainer.model.state_dict(), expected, rtol=0, atol=0)
    if dist.get_rank() == 0:
        link = f"TCP at {rate}" if rate else "shared memory"
        steps = (time_us / 1000 for time_us in times.values())
        gain = ratio(times["default"] / times["tuned"])
        print_table(
            f"A DDP step at batch {BATCH} with each split, in ms",
            ["model", "link", *times, "default over tuned", "tuned buckets", "tuning, in s"],
            [[label, link, *steps, gain, len(buckets), tuning_s]],
        )


def launch(rate: str | None) -> int:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(tempfile.TemporaryDirectory()) + "/store"
        hosts = stack.enter_context(two_hosts(rate)) if rate else [[], []]
        ranks = [
            subprocess.Popen(
                [
                    *host,
                    *(BETWEEN_HOSTS if rate else []),
                    sys.executable,
                    *sys.argv,
                    "--store",
                    store,
                ],
                env=os.environ | {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": "2"},
            )
            for rank, host in enumerate(hosts)
        ]
        codes = [process.wait() for process in ranks]
    return int(any(codes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    options = parse_with_rate_and_rounds(parser)
    if options.store is None:
        try:
            sys.exit(launch(options.rate))
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            sys.exit(f"cannot make the link, which takes root, iproute2 and a valid rate: {error}")
    pin()
    rank = int(os.environ["LOCAL_RANK"])
    dist.init_process_group("plait", f"file://{options.store}", rank=rank, world_size=2)
    for label in [options.only] if options.only else MODELS:
        compare(label, options.rate, options.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
