"""Chooses the buckets of a `DistributedDataParallel` model."""

import contextlib
import functools
import itertools
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from plait.torch._backend import load_native, plait_backend_of

Step = Callable[[], object]
Folder = str | os.PathLike[str]

_MEASURED_STEPS = 5


def tune(
    model: DistributedDataParallel, step: Step, folder: Folder | None = None
) -> list[list[str]]:
    """Times a few splits of the model's gradients into buckets, and keeps the fastest.

    All ranks call this. `step` runs a forward and a backward pass, without the optimizer, and is
    called many times. Parameters, gradients, buffers and random numbers are then as before. Rank 0
    writes the profile into `folder`, for `apply_profile`. Returns each bucket's parameter names.
    """
    gradients = Gradients(model, step)
    with _restoring(gradients.model):
        gradients.find_order()
        split = gradients.native.tune_split(
            gradients.backend,
            gradients.timed(gradients.measure()),
            os.fsencode(folder or ""),
            gradients.use,
            gradients.step,
        )
    return gradients.names(split)


def apply_profile(
    model: DistributedDataParallel, step: Step, folder: Folder
) -> list[list[str]] | None:
    """Gives the model the buckets that `tune` stored, and returns their parameter names.

    All ranks call this. `step` runs once, to show the order of the gradients. If rank 0's `folder`
    has no profile of them, this returns None, and DDP chooses the buckets as usual.
    """
    gradients = Gradients(model, step)
    with _restoring(gradients.model):
        gradients.find_order()
        untimed = gradients.timed([0] * len(gradients.order))
        split = gradients.native.tuned_split(gradients.backend, untimed, os.fsencode(folder))
        if split is None:
            return None
        gradients.use(split)
    return gradients.names(split)


class Gradients:
    """Those that a model reduces. An index is a parameter's place in DDP's reducer."""

    def __init__(self, model: DistributedDataParallel, step: Step) -> None:
        model = getattr(model, "_orig_mod", model)  # What torch.compile has wrapped.
        if not isinstance(model, DistributedDataParallel):
            raise TypeError(f"expected a DistributedDataParallel, not a {type(model).__name__}")
        if model._use_python_reducer or model._delay_all_reduce_params or model.mixed_precision:
            raise ValueError(
                "cannot tune DDP with the Python reducer, delayed all-reduces or mixed_precision"
            )
        self.backend = plait_backend_of(model.process_group)
        self.native, _ = load_native()
        self.model = model
        self.users_step = step
        self.parameters, self.is_sparse = model._build_params_for_reducer()  # type: ignore[no-untyped-call]
        self.order: list[int] = []

    def step(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        try:
            self.users_step()
            self._await_card()
        except BaseException:
            self.model.process_group.abort()  # Or the other ranks would wait for this one.
            raise

    def find_order(self) -> None:
        """All ranks take the order of rank 0."""
        ready_ns = self._watch_step()
        if not any(ready_ns):
            raise ValueError("the step made no gradient; it must call backward()")
        order = torch.tensor(ready_ns).argsort(stable=True)
        dist.broadcast(order, group=self.model.process_group, group_src=0)
        self.order = order.tolist()

    def measure(self) -> list[int]:
        """The nanoseconds from one gradient to the next, with no communication."""
        with self.model.no_sync():
            steps = [self._watch_step() for _ in range(_MEASURED_STEPS)]
        starts = [min(filter(None, ready_ns), default=0) for ready_ns in steps]
        medians = [
            statistics.median_low(
                max(ready_ns[index] - start, 0)
                for ready_ns, start in zip(steps, starts, strict=True)
            )
            for index in self.order
        ]
        # A gradient that is early on this rank waits for its turn.
        turns = itertools.accumulate(medians, max, initial=0)
        return [later - earlier for earlier, later in itertools.pairwise(turns)]

    def timed(self, times_ns: Sequence[int]) -> list[tuple[torch.Tensor, int]]:
        return list(zip((self.parameters[index] for index in self.order), times_ns, strict=True))

    def use(self, split: Sequence[int]) -> None:
        self.native.set_buckets(self.model.reducer, self._buckets(split))
        self.model._has_rebuilt_buckets = True

    def names(self, split: Sequence[int]) -> list[list[str]]:
        name_of = {parameter: name for name, parameter in self.model.module.named_parameters()}
        return [[name_of[self.parameters[i]] for i in bucket] for bucket in self._buckets(split)]

    def _buckets(self, split: Sequence[int]) -> list[list[int]]:
        """DDP needs a bucket for each dtype, and for each sparse gradient."""
        buckets: list[list[int]] = []
        for before, last in itertools.pairwise([-1, *split]):
            parts: dict[object, list[int]] = {}
            for index in self.order[before + 1 : last + 1]:
                kind = index if self.is_sparse[index] else self.parameters[index].dtype
                parts[kind] = parts.pop(kind, [])  # The part that is complete last goes last.
                parts[kind].append(index)
            buckets += parts.values()
        return buckets

    def _await_card(self) -> None:
        """Times are taken on the host, which runs ahead of a card."""
        if self.parameters[0].is_cuda:
            torch.cuda.current_stream(self.parameters[0].device).synchronize()

    def _watch_step(self) -> list[int]:
        """When each gradient is ready. An unused one has 0, as DDP takes those first."""
        ready_ns = [0] * len(self.parameters)

        def note(index: int, _parameter: torch.Tensor) -> None:
            self._await_card()
            ready_ns[index] = time.perf_counter_ns()

        with contextlib.ExitStack() as hooks:
            for index, parameter in enumerate(self.parameters):
                hook = functools.partial(note, index)
                hooks.enter_context(parameter.register_post_accumulate_grad_hook(hook))
            self.step()
        return ready_ns


@contextlib.contextmanager
def _restoring(model: DistributedDataParallel) -> Iterator[None]:
    """Undoes what steps do to the model and to the global random generators."""
    grads = [parameter.grad for parameter in model.parameters()]
    tensors = [*model.parameters(), *model.buffers(), *(grad for grad in grads if grad is not None)]
    with contextlib.ExitStack() as undo:
        for tensor in tensors:
            undo.callback(tensor.detach().copy_, tensor.detach().clone())
        for parameter, grad in zip(model.parameters(), grads, strict=True):
            undo.callback(setattr, parameter, "grad", grad)
        for module in model.modules():
            undo.callback(module._buffers.update, dict(module._buffers))
        undo.callback(
            setattr, model, "require_forward_param_sync", model.require_forward_param_sync
        )
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        for card in {tensor.device for tensor in tensors if tensor.is_cuda}:
            undo.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(card), card)
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        with torch.enable_grad():
            yield
