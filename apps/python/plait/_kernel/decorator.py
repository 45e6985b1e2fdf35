"""`plait.kernel`, and what it makes of a function."""

import functools
import inspect
import math
import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, overload

from plait._core import CompiledKernel, Graph, Tensor, Timeline, current_kernel
from plait._errors import ArgumentTypeError, ArgumentValueError
from plait._kernel.calls import OPTIONS, Axes, CallForm, key_of
from plait._torch_entry import FIRST_PROCESS

MOST_KEPT = 256
TUNING_ROUNDS = 3

Recorder = Callable[[Sequence[Tensor]], None]


class _Shapes(threading.local):
    """While torch only wants an operator's shapes, a kernel's call does nothing."""

    are_all_that_is_wanted = False


shapes = _Shapes()


class Kernel:
    """A function that is recorded, compiled and run when it is called. See plait.kernel."""

    def __init__(self, function: Callable[..., object], described: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        code = inspect.unwrap(function).__code__
        self._function = function
        self._title = (function.__name__, f"{code.co_filename}:{code.co_firstlineno}")
        self._axes: dict[str, Axes] = {}
        self._options: dict[str, Any] = {}
        self._tuned: dict[str, Any] = {}
        self._forms: dict[Hashable, CallForm] = {}
        self._compiled: dict[Hashable, tuple[CompiledKernel, Recorder]] = {}
        self._names = list(inspect.signature(function).parameters)
        for name, value in described.items():
            if name in self._names and isinstance(value, tuple | list):
                self._axes[name] = tuple(value)
            elif name in OPTIONS:
                self._options[name] = value
            else:
                raise ArgumentTypeError(
                    "invalid_argument",
                    "{} ({}): ".format(*self._title)
                    + (
                        f'describe {name} by a tuple of axes, such as ("rows",), not {value!r}'
                        if name in self._names
                        else f"it has no parameter {name}, and the options are "
                        + ", ".join(sorted(OPTIONS))
                    ),
                )

    def __repr__(self) -> str:
        return "<plait.Kernel {} at {}>".format(*self._title)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        form, values = self._form_of(arguments, keywords)
        if form.is_in_graph:
            self._add_to(current_kernel("kernel on a graph's tensors"), arguments, keywords)
        elif not shapes.are_all_that_is_wanted:
            compiled, record, arrays = self._find(form, values)
            compiled.run(record, arrays)

    def graph(self, /, *arguments: Any, **keywords: Any) -> Graph:
        """The kernel as a graph, for such arguments. What it writes are states."""
        compiled, record, arrays = self._find(*self._form_of(arguments, keywords))
        return compiled.graph(record, arrays)

    def timeline(self, /, *arguments: Any, **keywords: Any) -> Timeline:
        """One call, measured: what each core did when, by the kernel's labels."""
        compiled, record, arrays = self._find(*self._form_of(arguments, keywords))
        return compiled.timeline(record, arrays)

    def tune(
        self, /, *arguments: Any, candidates: Sequence[Mapping[str, Any]], **keywords: Any
    ) -> list[tuple[dict[str, Any], float]]:
        """Times a call with each candidate's keywords: tile hints, or the kernel's own constants.

        Later calls use the fastest, unless they say otherwise. No argument is changed. Returns
        each candidate with its seconds, the fastest first.
        """
        choices = [dict(candidate) for candidate in candidates]
        if not choices:
            raise ArgumentValueError("invalid_argument", "tuning needs candidates")
        calls = [self._find(*self._form_of(arguments, keywords | one, False)) for one in choices]
        seconds = [math.inf] * len(calls)
        for _ in range(TUNING_ROUNDS):
            for i, (compiled, record, arrays) in enumerate(calls):
                seconds[i] = min(seconds[i], compiled.time(record, arrays))
        ranking = sorted(zip(choices, seconds, strict=True), key=lambda entry: entry[1])
        self._tuned = dict(ranking[0][0])
        return ranking

    def _form_of(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], is_tuned: bool = True
    ) -> tuple[CallForm, tuple[Any, ...]]:
        if self._tuned and is_tuned:
            given = self._names[: len(arguments)]
            keywords = {k: v for k, v in self._tuned.items() if k not in given} | keywords
        values = (*arguments, *keywords.values()) if keywords else arguments
        types = (*map(type, values), *keywords)
        form = self._forms.get(types)
        if form is None:
            form = self._forms[types] = CallForm(self._function, self._axes, arguments, keywords)
        return form, values

    def _find(
        self, form: CallForm, values: Sequence[Any]
    ) -> tuple[CompiledKernel, Recorder, list[Any]]:
        threads = form.count_threads()
        key = (form, threads, *[key_of(values[place]) for place in form.others])
        found = self._compiled.get(key)
        if found is None:
            if len(self._compiled) >= MOST_KEPT:
                self._compiled.pop(next(iter(self._compiled)), None)
            found = self._compiled[key] = self._prepare(form, values, threads)
        return *found, [values[place] for place in form.tensors]

    def _prepare(
        self, form: CallForm, values: Sequence[Any], threads: int
    ) -> tuple[CompiledKernel, Recorder]:
        constants = [None if place in form.tensors else value for place, value in enumerate(values)]
        record: Recorder = functools.partial(form.record, constants)
        options: dict[str, Any] = {}
        if threads:
            # Torch's threads spin between its operations, so the kernel borrows them; but they
            # are lost in a forked child.
            options = {"openmp": os.getpid() == FIRST_PROCESS, "threads": threads}
        options |= self._options | form.options_in(values)
        return CompiledKernel(*self._title, form.parameters, **options), record

    def _add_to(self, graph: Graph, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        form, values = self._form_of(arguments, keywords)
        tensors = [values[place] for place in form.tensors]
        if not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise ArgumentTypeError(
                "invalid_argument",
                "{} ({}): in a graph it takes that graph's tensors, ".format(*self._title)
                + "and no arrays; add an input, or a constant",
            )
        options = self._options | form.options_in(values)

        def record(given: Sequence[Tensor]) -> None:
            for hint in ("cube_tile", "vector_tile", "split_k"):
                if hint in options:
                    getattr(graph, f"set_{hint}")(options[hint])
            form.record(values, given)

        graph._call(*self._title, form.parameters, record, tensors)


@overload
def kernel(function: Callable[..., object], /) -> Kernel: ...
@overload
def kernel(**described: Any) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: Callable[..., object] | None = None, /, **described: Any) -> Any:
    """Makes a function a kernel, which reads and writes its tensor arguments in place.

    A keyword that names a parameter describes its axes. A name takes any size, and axes of one name
    must agree. A number must match. None, and each axis of a tensor that is not described, compiles
    again for each size. Arguments that are no tensors are constants.

    The other keywords are options, which a call may give too: device, profile, threads,
    deterministic, openmp, allow_tf32, groups, cube_tile, vector_tile and split_k.
    """
    if function is None:
        return functools.partial(Kernel, described=described)
    return Kernel(function, described)
