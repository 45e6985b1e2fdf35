"""Draws a race's times against the size, as SVG with two logarithmic axes."""

import math
from xml.sax.saxutils import escape

from standings import PLAIT, Cell, size_text

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 70, 30, 50, 50
#: These read on light and dark pages alike.
INK = "#7a828c"
COLOURS = ("#d66a00", "#2f81f7", "#2ea043", "#a371f7", "#db61a2", INK)


def time_text(exponent: int) -> str:
    unit = max(0, min(exponent // 3, 2))
    return f"{10.0 ** (exponent - 3 * unit):g} {('µs', 'ms', 's')[unit]}"


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def plot(title: str, cells: list[Cell]) -> str:
    sizes = [math.log2(cell.bytes) for cell in cells]
    times = [math.log10(time) for cell in cells for time in cell.time_us.values()]
    low, high = math.floor(min(times)), math.floor(max(times)) + 1

    def x_of(size: int) -> float:
        share = (math.log2(size) - sizes[0]) / (sizes[-1] - sizes[0] or 1)
        return LEFT + share * (WIDTH - LEFT - RIGHT)

    def y_of(exponent: float) -> float:
        return HEIGHT - BOTTOM - (exponent - low) / (high - low) * (HEIGHT - TOP - BOTTOM)

    parts = [text(LEFT, 24, title)]
    for exponent in range(low, high + 1):
        y = y_of(exponent)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH - RIGHT}" stroke="{INK}" opacity="0.3"/>')
        parts.append(text(LEFT - 8, y + 4, time_text(exponent), "end"))
    for cell in cells[:: math.ceil(len(cells) / 12)]:
        parts.append(text(x_of(cell.bytes), HEIGHT - BOTTOM + 20, size_text(cell.bytes), "middle"))
        parts.append(
            text(x_of(cell.bytes), HEIGHT - BOTTOM + 38, f"{cell.ratio:.2f}", "middle", COLOURS[0])
        )
    parts.append(text(LEFT - 30, HEIGHT - BOTTOM + 38, "ratio", "end", COLOURS[0]))
    for number, name in enumerate(cells[0].time_us):
        colour = COLOURS[min(number, len(COLOURS) - 1)]
        points = " ".join(
            f"{x_of(cell.bytes):.1f},{y_of(math.log10(cell.time_us[name])):.1f}" for cell in cells
        )
        width = 3 if name == PLAIT else 1.5
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
        )
        parts.append(text(LEFT + 12, TOP + 18 * (number + 1), name, colour=colour))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
