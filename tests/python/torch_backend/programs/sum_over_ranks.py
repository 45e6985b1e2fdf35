"""A job for torchrun that never imports Plait, and leaves its groups to the interpreter's exit."""

import os
import sys
import time

import torch
import torch.distributed as dist

attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
if os.environ["RANK"] == "1" and attempt == "0" and "--fail-twice" in sys.argv:
    # Not before rank 0 waits in the store, which outlives both.
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    while not any(key.endswith("card/0") for key in store.list_keys()):
        time.sleep(0.01)
    os._exit(1)
dist.init_process_group("plait")
rank, size = dist.get_rank(), dist.get_world_size()
values = torch.arange(100_000) * (rank + 1)
dist.all_reduce(values, group=dist.new_group())
assert torch.equal(values, torch.arange(100_000) * sum(range(1, size + 1)))
if rank == 1 and attempt == "1" and "--fail-twice" in sys.argv:
    os._exit(1)
dist.barrier()
os.write(1, f"rank {rank} of {size} is done in attempt {attempt}\n".encode())
