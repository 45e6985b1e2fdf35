"""Keeps torch's `ShardedTensor` on the CPU.

On a rank that has no shard, it takes its device to be CUDA unless its group's private
`_get_backend_name()` is "gloo". Otherwise only `SyncBatchNorm` calls that method, to choose between
two forms of an all-gather.
"""

import functools

import torch
import torch.distributed as dist

from plait.torch._backend import backends_of

_CPU = torch.device("cpu")


@functools.cache
def keep_on_cpu() -> None:
    """From now on, a group that has only Plait's backend gives that answer too."""
    own_name = dist.ProcessGroup._get_backend_name

    def name_for_sharded_tensors(group: dist.ProcessGroup) -> str:
        return "gloo" if _has_only_plait(group) else own_name(group)

    dist.ProcessGroup._get_backend_name = name_for_sharded_tensors  # type: ignore[assignment]


def _has_only_plait(group: dist.ProcessGroup) -> bool:
    return _CPU in group._device_types and all(one.name() == "plait" for one in backends_of(group))
