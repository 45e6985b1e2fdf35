"""Estimates where a graph's time goes, from the few runs that it times."""

import time
from collections import defaultdict
from typing import Any

from torch import fx

from plait.torch._compile.report import Place, Seconds
from plait.torch._compile.segment import Segment
from plait.torch._compile.traced import name_of

#: The runs 1, 2, 4 and so on are timed, until they are this far apart.
_LONGEST_GAP = 1024


class Timing:
    """A timed run stands for those since the one before it."""

    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self.restart()

    def restart(self) -> None:
        self.next_run = 1
        self._counted_runs = 0
        self._total: Seconds = {}
        self._latest: Seconds = {}

    def time_run(self, run: int, inputs: list[Any]) -> Any:
        self.next_run = run + min(run, _LONGEST_GAP)
        stopwatch = _Stopwatch(self._module)
        results = stopwatch.boxed_run(inputs)
        self._latest = stopwatch.seconds
        self._total, self._counted_runs = self.seconds_of(run), run
        return results

    def seconds_of(self, runs: int) -> Seconds:
        total = dict(self._total)
        for place, seconds in self._latest.items():
            total[place] = total.get(place, 0) + seconds * (runs - self._counted_runs)
        return total


class _Stopwatch(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.seconds: defaultdict[Place, float] = defaultdict(float)

    def run_node(self, n: fx.Node) -> Any:
        if n.op != "call_function":
            return super().run_node(n)
        function: Any = n.target
        args, kwargs = self.fetch_args_kwargs_from_env(n)
        if isinstance(getattr(function, "__self__", None), Segment):
            return function(*args, seconds=self.seconds)
        start = time.perf_counter()
        result = function(*args, **kwargs)
        if name := name_of(n):
            self.seconds["PyTorch", name] += time.perf_counter() - start
        return result
