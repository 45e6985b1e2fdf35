"""Turns a race's samples into cells, comparing only samples taken in like conditions."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

PLAIT = "Plait"
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}
#: Trips that differ by more than this factor were made at different distances.
SPREAD = 2
#: A distance with a smaller share of the samples is not worth further heats.
COMMON_SHARE = 0.2
#: So many samples of each cell make a table, however many rounds were asked for.
ENOUGH_SAMPLES = 7


@dataclass(frozen=True)
class Sample:
    collective: str
    library: str
    configuration: int
    bytes: int
    time_us: float
    hops_ns: tuple[float, float]
    """A cache line's trip between the first and the last rank, before and after; 0 if unknown."""

    @property
    def entry(self) -> tuple[str, int, int]:
        return self.collective, self.configuration, self.bytes

    def is_at(self, least_ns: float) -> bool:
        return all(least_ns <= hop <= SPREAD * least_ns for hop in self.hops_ns)


@dataclass(frozen=True)
class Cell:
    collective: str
    bytes: int
    time_us: dict[str, float]
    fastest_rival: str
    ratio: float


@dataclass(frozen=True)
class Standings:
    """The cells at one distance between cores."""

    hop_ns: float
    fewest_samples: int
    results: list[Cell]
    geometric_mean: float
    lowest: Cell

    @property
    def distance(self) -> str:
        return f"cores {self.hop_ns:.0f} ns apart" if self.hop_ns else "cores at any distance"

    def by_collective(self) -> dict[str, list[Cell]]:
        names = dict.fromkeys(cell.collective for cell in self.results)
        return {name: [cell for cell in self.results if cell.collective == name] for name in names}


def size_text(size: int) -> str:
    unit = next(unit for unit, factor in UNITS.items() if size % factor == 0)
    return f"{size // UNITS[unit]} {unit}iB" if unit else f"{size} B"


def mean_ratio(cells: list[Cell]) -> float:
    return statistics.geometric_mean(cell.ratio for cell in cells)


def by_distance(samples: list[Sample]) -> list[list[Sample]]:
    """The largest group comes first. A sample during which the CPUs moved is in none."""
    groups = []
    while samples:
        starts = sorted({math.floor(min(sample.hops_ns)) for sample in samples})
        least_ns = max(starts, key=lambda start: sum(sample.is_at(start) for sample in samples))
        group = [sample for sample in samples if sample.is_at(least_ns)]
        if not group:
            break
        groups.append(group)
        samples = [sample for sample in samples if not sample.is_at(least_ns)]
    return groups


def short_heats(samples: list[Sample], rounds: int) -> set[tuple[str, int]]:
    """The collectives and configurations with the fewest samples at a common distance, unless
    they have `rounds`. One entry without a sample would cost that distance all its cells."""
    entries = {sample.entry for sample in samples}
    groups = by_distance(samples) or [[]]
    enough = min(len(groups[0]), COMMON_SHARE * sum(map(len, groups)))
    short = set()
    for group in (group for group in groups if len(group) >= enough):
        counts = Counter(sample.entry for sample in group)
        fewest = min(counts[entry] for entry in entries)
        short |= {entry[:2] for entry in entries if counts[entry] == fewest < rounds}
    return short


def score(samples: list[Sample]) -> Cell:
    """Of one collective and size. Each library counts with its best configuration."""
    runs: dict[tuple[int, str], list[float]] = defaultdict(list)
    for sample in samples:
        runs[sample.configuration, sample.library].append(sample.time_us)
    times: dict[str, float] = {}
    for (_, library), times_us in sorted(runs.items()):
        times[library] = min(statistics.median(times_us), times.get(library, math.inf))
    fastest = min((name for name in times if name != PLAIT), key=times.__getitem__)
    first = samples[0]
    return Cell(first.collective, first.bytes, times, fastest, times[fastest] / times[PLAIT])


def standings(samples: list[Sample], rounds: int) -> list[Standings]:
    """For each distance, the nearest first, at which everything has run in most of the rounds, or
    often enough. Failing that, for the one that comes closest."""
    entries = {sample.entry for sample in samples}
    found = []
    for alike in by_distance(samples):
        counts = Counter(sample.entry for sample in alike)
        if fewest := min(counts[entry] for entry in entries):
            places: dict[tuple[str, int], list[Sample]] = {
                (sample.collective, sample.bytes): [] for sample in samples
            }
            for sample in alike:
                places[sample.collective, sample.bytes].append(sample)
            cells = list(map(score, places.values()))
            hop_ns = statistics.median(sample.hops_ns[0] for sample in alike)
            lowest = min(cells, key=lambda cell: cell.ratio)
            found.append(Standings(hop_ns, fewest, cells, mean_ratio(cells), lowest))
    most = max((each.fewest_samples for each in found), default=0)
    enough = min(rounds // 2 + 1, ENOUGH_SAMPLES, most)
    kept = [each for each in found if each.fewest_samples >= enough]
    return sorted(kept, key=lambda each: each.hop_ns)
