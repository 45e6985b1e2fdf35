"""Runs many checks on ranks that share the card. Each rank takes seconds to start using it."""

import faulthandler
import multiprocessing
import tempfile
import time
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

CARD = torch.device("cuda", 0)
PATIENCE_S = 150


def delay_stream(cycles=20_000_000):
    """What does not wait for the current stream will then come too early."""
    torch.cuda._sleep(cycles)


def late(values):
    """A tensor on the card that holds NaN, until the current stream gets to its values."""
    ready = values.to(CARD)
    tensor = torch.full_like(ready, torch.nan)
    torch.cuda.current_stream().synchronize()
    delay_stream()
    return tensor.copy_(ready)


def run_on_ranks(size, checks, **options):
    """Each `check(rank, size)` gets a new world, so that one that fails stops no other."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ranks = [
            context.Process(target=_run_rank, args=(rank, size, checks, folder, options))
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline and any(process.is_alive() for process in ranks):
            if any(process.exitcode for process in ranks):
                break
            time.sleep(0.05)
        codes = [process.exitcode for process in ranks]
        for process in ranks:
            process.kill()
        notes = [path.read_text() for path in sorted(folder.glob("*.txt"))]
        assert codes == [0] * size and not notes, f"exit codes {codes}\n" + "\n".join(notes)


def _run_rank(rank, size, checks, folder, options):
    faulthandler.enable()
    torch.set_num_threads(1)
    torch.cuda.set_device(CARD)
    for number, check in enumerate(checks):
        note = folder / f"{number:02}-{rank}.txt"
        note.write_text(f"rank {rank} did not end {check.__name__}")
        store = f"file://{folder}/store{number}"
        dist.init_process_group("plait", store, timedelta(seconds=30), size, rank, **options)
        try:
            check(rank, size)
            note.unlink()
        except (Exception, pytest.fail.Exception):
            note.write_text(f"rank {rank} in {check.__name__}: {traceback.format_exc(-5)}")
            dist.group.WORLD.abort()
        dist.destroy_process_group()
