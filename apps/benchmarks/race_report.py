"""Prints a race's standings at one distance between cores."""

from standings import PLAIT, Cell, Standings, mean_ratio, size_text
from tables import print_headline, print_table, ratio, text_of


def spelt(collective: str) -> str:
    return collective.replace("_", "-")


def print_times(caption: str, cells: list[Cell], libraries: list[str]) -> None:
    rows = [
        [size_text(cell.bytes), *map(text_of, cell.time_us.values()), f"{cell.ratio:.2f}"]
        for cell in cells
    ]
    rows.append(["geometric mean", *[""] * len(libraries), ratio(mean_ratio(cells))])
    title = f"{spelt(cells[0].collective).capitalize()} {caption}, in µs"
    print_table(title, ["size", *libraries, "ratio"], rows)


def print_all_cells(caption: str, found: Standings) -> None:
    columns = found.by_collective()
    rows = [
        [size_text(row[0].bytes)]
        + [f"{text_of(cell.time_us[PLAIT])} ({cell.ratio:.2f})" for cell in row]
        for row in zip(*columns.values(), strict=True)
    ]
    rows.append(["geometric mean", *(ratio(mean_ratio(cells)) for cells in columns.values())])
    lowest = found.lowest
    print_table(
        f"Plait's time in µs and the ratio, for collectives {caption}. The geometric mean of the "
        f"{len(found.results)} cells is {ratio(found.geometric_mean)}, and the lowest is "
        f"{ratio(lowest.ratio)} ({spelt(lowest.collective)} of {size_text(lowest.bytes)})",
        ["size", *map(spelt, columns)],
        rows,
    )


def print_standings(found: Standings, conditions: str, libraries: list[str]) -> None:
    """Every library's times for the first collective, and if there are more, all ratios."""
    columns = found.by_collective()
    where = f"{conditions}, on {found.distance}"
    caption = f"{where} (median of {found.fewest_samples} or more samples)"
    print_times(caption, next(iter(columns.values())), libraries)
    if len(columns) > 1:
        print_all_cells(caption, found)
    *others, last = (name for name in found.lowest.time_us if name != PLAIT)
    rival = f"the fastest of {', '.join(others)} and {last}" if others else last
    work = f"{'; '.join(map(spelt, columns))} {where}"
    print_headline(work, rival, *map(mean_ratio, columns.values()))
