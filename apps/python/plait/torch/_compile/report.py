"""What ran where."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, Protocol
from weakref import WeakKeyDictionary

Kind = Literal["inference", "forward", "backward"]


@dataclass(frozen=True)
class GraphReport:
    """One graph of `torch.compile`. Views cost nothing on either side, and are not counted."""

    kind: Kind
    runs: int
    #: The calls into Plait in one run.
    segments: int
    #: The Plait graphs compiled so far: one for each distinct segment and layout of its inputs.
    compilations: int
    #: How often one run has each operation, by names such as "aten.addmm".
    in_plait: Counter[str]
    in_pytorch: Counter[str]
    #: For each name in `in_pytorch`.
    reasons: dict[str, str]

    def __str__(self) -> str:
        lines = [
            f"{self.kind} graph: runs {self.runs}, segments {self.segments}, "
            f"compilations {self.compilations}"
        ]
        lines += [f"  Plait   {count:4} {name}" for name, count in self.in_plait.most_common()]
        lines += [
            f"  PyTorch {count:4} {name}: {self.reasons[name]}"
            for name, count in self.in_pytorch.most_common()
        ]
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

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs)) or 'no graph of the backend "plait" has run'


class Reporter(Protocol):
    runs: int

    def report(self) -> GraphReport: ...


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
            graph.runs = 0
    return report
