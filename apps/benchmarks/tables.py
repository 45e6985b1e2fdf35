"""What a benchmark prints: Markdown tables and headlines, which figures.py puts in the manual."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

#: A float is shown with three digits, or with all that it has before the point.
Cell = str | int | float

TABLE = re.compile(r"^Table: (.+)\n\n(\|.+\|)\n\|[-|]+\|\n((?:\|.+\|\n)+)", re.MULTILINE)
HEADLINE = re.compile(r"^> (.+): \*\*(.+)\*\* as fast as (.+)\.$", re.MULTILINE)
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass
class Table:
    caption: str
    heads: list[str]
    rows: list[list[str]]

    def markdown(self, aligned: bool = False) -> str:
        columns = zip(self.heads, *self.rows, strict=True)
        widths = [max(map(len, column)) if aligned else 1 for column in columns]

        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(str.ljust, cells, widths))} |\n"

        rule = f"|{'|'.join('-' * (width + 2) for width in widths)}|\n"
        return line(self.heads) + rule + "".join(map(line, self.rows))


def text_of(cell: Cell) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell == 0 or not math.isfinite(cell):
        return f"{cell:g}"
    return f"{cell:.{max(0, 2 - math.floor(math.log10(abs(cell))))}f}"


def ratio(value: float) -> str:
    """A cell for the peer's time over Plait's."""
    return f"**{value:.2f}**" if value < 10 else f"**{text_of(value)}**"


def print_table(caption: str, heads: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """The caption says what was measured, and in which unit."""
    table = Table(caption, list(heads), [list(map(text_of, row)) for row in rows])
    print(f"\nTable: {caption}\n\n{table.markdown(aligned=True)}\n", end="", flush=True)


def print_headline(work: str, peer: str, *ratios: float) -> None:
    """A row of the README: Plait does `work` so many times as fast as `peer`."""
    figures = "; ".join(f"{each:.{2 if each < 10 else 0}f}{TIMES}" for each in ratios)
    print(f"\n> {work}: **{figures}** as fast as {peer}.\n", end="", flush=True)


def tables_in(output: str) -> list[Table]:
    """Those with the same caption and heads become one, so that several runs can add rows."""

    def cells(line: str) -> list[str]:
        return [cell.strip() for cell in line[1:-1].split("|")]

    tables: list[Table] = []
    for caption, heads, rows in TABLE.findall(output):
        table = Table(caption, cells(heads), list(map(cells, rows.splitlines())))
        same = [each for each in tables if (each.caption, each.heads) == (caption, table.heads)]
        if same:
            same[0].rows += table.rows
        else:
            tables.append(table)
    return tables
