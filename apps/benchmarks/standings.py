"""Turns a race's samples into cells, comparing only samples taken in like conditions."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

PLAIT = "Plait"
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


@dataclass(frozen=True)
class Sample:
    library: str
    configuration: int
    bytes: int
    time_us: float
    hops_ns: tuple[float, float]
    """A cache line's trip between the first and the last rank, before and after; 0 if unknown."""


@dataclass(frozen=True)
class Cell:
    bytes: int
    time_us: dict[str, float]
    fastest_rival: str
    ratio: float


@dataclass(frozen=True)
class Table:
    hop_ns: float
    fewest_samples: int
    results: list[Cell]
    geometric_mean: float


def size_text(size: int) -> str:
    unit = next(unit for unit, factor in UNITS.items() if size % factor == 0)
    return f"{size // UNITS[unit]} {unit}iB" if unit else f"{size} B"


def by_distance(samples: list[Sample]) -> list[list[Sample]]:
    """Splits them into those on near cores and on far ones, if there were both."""
    hops = [hop for sample in samples for hop in sample.hops_ns]
    if max(hops) <= 2 * min(hops):
        return [samples]
    border = math.sqrt(min(hops) * max(hops))
    return [
        [sample for sample in samples if max(sample.hops_ns) < border],
        [sample for sample in samples if min(sample.hops_ns) >= border],
    ]


def score(size: int, runs: dict[tuple[str, int], list[float]]) -> Cell:
    """Each library counts with its best configuration for this size."""
    times: dict[str, float] = {}
    for (library, _), times_us in sorted(runs.items(), key=lambda run: run[0][1]):
        times[library] = min(statistics.median(times_us), times.get(library, math.inf))
    fastest = min((name for name in times if name != PLAIT), key=times.__getitem__)
    return Cell(size, times, fastest, times[fastest] / times[PLAIT])


def tables(samples: list[Sample]) -> list[Table]:
    """One for each distance at which every configuration has run every size."""
    entries = {(sample.library, sample.configuration, sample.bytes) for sample in samples}
    result = []
    for alike in by_distance(samples):
        runs: dict[int, dict[tuple[str, int], list[float]]] = defaultdict(lambda: defaultdict(list))
        for sample in alike:
            runs[sample.bytes][sample.library, sample.configuration].append(sample.time_us)
        fewest = min(len(runs[size].get((name, number), ())) for name, number, size in entries)
        if fewest > 0:
            cells = [score(size, runs[size]) for size in sorted(runs)]
            hop_ns = statistics.median(sample.hops_ns[0] for sample in alike)
            mean = statistics.geometric_mean(cell.ratio for cell in cells)
            result.append(Table(hop_ns, fewest, cells, mean))
    return result
