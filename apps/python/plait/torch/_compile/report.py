"""What ran where."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, Protocol
from weakref import WeakKeyDictionary

Kind = Literal["inference", "forward", "backward"]
#: Who ran an operation, and its name.
Place = tuple[Literal["Plait", "PyTorch"], str]
Seconds = dict[Place, float]


@dataclass(frozen=True)
class GraphReport:
    """One graph of `torch.compile`. Views and fills, which either side makes, are not counted."""

    kind: Kind
    runs: int
    #: The calls into Plait in one run.
    segments: int
    #: The Plait graphs compiled: one for each distinct segment and layout of its inputs.
    compilations: int
    #: How often one run has each operation, by names such as "aten.addmm".
    in_plait: Counter[str]
    in_pytorch: Counter[str]
    #: For each name in `in_pytorch`.
    reasons: dict[str, str]
    #: Those of the forward graph that a backward one runs again, for activation checkpointing.
    recomputed: Counter[str]
    #: Of all runs together, as estimated from a few. Empty if the graph uses a card.
    seconds: Seconds

    @property
    def shares(self) -> Seconds:
        """Of this graph's time, the largest first."""
        return _shares_of(self.seconds)

    def __str__(self) -> str:
        lines = [
            f"{self.kind} graph: runs {self.runs}, segments {self.segments}, "
            f"compilations {self.compilations}"
        ]
        shares = self.shares
        counts: dict[Place, int] = {("Plait", n): c for n, c in self.in_plait.most_common()}
        counts.update({("PyTorch", name): count for name, count in self.in_pytorch.most_common()})
        if shares:
            lines[0] += f", {sum(self.seconds.values()) / self.runs * 1000:.3g} ms a run"
        for side, name in dict.fromkeys([*shares, *counts]):
            share = f"{shares.get((side, name), 0):6.1%}" if shares else ""
            line = f"  {share}  {side:7} {counts.get((side, name), ''):4} {name}"
            if name in self.recomputed:
                line += f" ({self.recomputed[name]} recomputed)"
            if side == "PyTorch" and name in self.reasons:
                line += f": {self.reasons[name]}"
            lines.append(line)
        return "\n".join(lines)


@dataclass(frozen=True)
class CompileReport:
    graphs: tuple[GraphReport, ...]

    @property
    def in_plait(self) -> Counter[str]:
        return sum((graph.in_plait for graph in self.graphs), Counter())

    @property
    def in_pytorch(self) -> Counter[str]:
        return sum((graph.in_pytorch for graph in self.graphs), Counter())

    @property
    def shares(self) -> Seconds:
        """Of all graphs' time, the largest first."""
        total: Seconds = {}
        for place, seconds in (item for graph in self.graphs for item in graph.seconds.items()):
            total[place] = total.get(place, 0) + seconds
        return _shares_of(total)

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs)) or 'no graph of the backend "plait" has run'


def _shares_of(seconds: Seconds) -> Seconds:
    total = sum(seconds.values()) or 1
    return {place: seconds[place] / total for place in sorted(seconds, key=lambda p: -seconds[p])}


class Reporter(Protocol):
    runs: int

    def report(self) -> GraphReport: ...

    def reset_counts(self) -> None: ...


#: In the order in which they were compiled.
reporters: WeakKeyDictionary[Reporter, None] = WeakKeyDictionary()


def compile_report(*, reset: bool = False) -> CompileReport:
    """What Plait and PyTorch each ran of the graphs of `torch.compile(backend="plait")`.

    Print it, or read its fields. With `reset`, the next report has only what runs after this one.
    """
    known = [graph for reference in reporters.keyrefs() if (graph := reference()) and graph.runs]
    report = CompileReport(tuple(graph.report() for graph in known))
    if reset:
        for graph in known:
            graph.reset_counts()
    return report
