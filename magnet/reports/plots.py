"""Charts as SVG text, which a page can hold without scripts or other files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_WIDTH = 860
_HEIGHT = 340  # of a line chart
_FOOT = 45  # below a chart, for its ticks and their name
_MOST_TICKS = 6
_MOST_DOTS = 20  # a line with more points goes without them
_KEY_SPACING = 19
_BAR_SPACING = 24
_BAR_HEIGHT = 16
_NUDGE = 1e-9  # so that a value on a tick counts as on it
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#000000", "#7f7f7f", "#6a3d9a", "#8c6d31",
)  # fmt: skip


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Sequence[float]]  # (x, y)


@dataclass(frozen=True)
class _Axis:
    """Maps values to pixels, between round ticks."""

    ticks: list[float]
    start: float
    end: float
    log: bool

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, log: bool = False) -> "_Axis":
        ticks_between = _log_ticks if log else _linear_ticks
        return cls(ticks_between(min(values), max(values)), start, end, log)

    def __call__(self, value: float) -> float:
        scaled = math.log if self.log else float
        low = scaled(self.ticks[0])
        high = scaled(self.ticks[-1])
        share = (scaled(value) - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 1)


def _linear_ticks(low: float, high: float) -> list[float]:
    extent = (high - low) or abs(high) or 1
    least_gap = extent / _MOST_TICKS
    unit = 10.0 ** math.floor(math.log10(least_gap))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least_gap)
    first = math.floor(low / gap + _NUDGE)
    last = max(math.ceil(high / gap - _NUDGE), first + 1)
    return [count * gap for count in range(first, last + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 2)
    marks = [factor * 10.0**power for power in powers for factor in (1, 3)]
    first = max(mark for mark in marks if mark <= low * (1 + _NUDGE))
    last = min(mark for mark in marks if mark > high)
    return [mark for mark in marks if first <= mark <= last]


def line_chart(series: Sequence[Series], x_name: str, y_name: str, log_x: bool = False) -> str:
    points = [point for line in series for point in line.points]
    x = _Axis.over([point[0] for point in points], start=70, end=_WIDTH - 240, log=log_x)
    y = _Axis.over([point[1] for point in points], start=_HEIGHT - _FOOT, end=15)
    parts = _x_grid(x, x_name, y.end, y.start) + _y_grid(y, y_name, x.start, x.end)
    for index, line in enumerate(series):
        colour = _colour(index)
        parts += _line([(x(across), y(up)) for across, up in line.points], colour)
        parts += _key(x.end + 15, 22 + _KEY_SPACING * index, line.name, colour)
    return _svg(parts, _HEIGHT, f"{y_name} by {x_name}")


def bar_chart(
    rows: Sequence[tuple[str, Sequence[float]]], layers: Sequence[str], x_name: str
) -> str:
    """One bar a row, stacked from its value for each layer."""
    top = 30
    bottom = top + _BAR_SPACING * len(rows)
    totals = [sum(values) for _, values in rows]
    x = _Axis.over([0, *totals], start=250, end=_WIDTH - 60)
    parts = _x_grid(x, x_name, top, bottom)
    if len(layers) > 1:
        for index, layer in enumerate(layers):
            parts += _key(x.start + 140 * index, 12, layer, _colour(index))
    for row, (name, values) in enumerate(rows):
        parts += _bar(x, top + _BAR_SPACING * (row + 0.5), name, values)
    return _svg(parts, bottom + _FOOT, x_name)


def stack_charts(charts: Sequence[str]) -> str:
    """Line charts one above the other, as one picture."""
    placed = (f'<g transform="translate(0 {n * _HEIGHT})">{c}</g>' for n, c in enumerate(charts))
    return _svg("".join(placed), max(1, len(charts)) * _HEIGHT, "charts")


def _x_grid(x: _Axis, name: str, top: float, bottom: float) -> str:
    marks = (
        _rule(x(tick), top, x(tick), bottom) + _text(x(tick), bottom + 13, f"{tick:g}", "middle")
        for tick in x.ticks
    )
    return "".join(marks) + _text((x.start + x.end) / 2, bottom + 33, name, "middle")


def _y_grid(y: _Axis, name: str, left: float, right: float) -> str:
    parts = ""
    for tick in y.ticks:
        parts += _rule(left, y(tick), right, y(tick))
        parts += _text(left - 8, y(tick), f"{tick:g}", "end")
    title = _text(-(y.start + y.end) / 2, 10, name, "middle")
    return f'{parts}<g transform="rotate(-90)">{title}</g>'


def _line(places: Sequence[tuple[float, float]], colour: str) -> str:
    path = " ".join(f"{x},{y}" for x, y in places)
    parts = f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.6"/>'
    if len(places) < _MOST_DOTS:
        for x, y in places:
            parts += f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>'
    return parts


def _bar(x: _Axis, middle: float, name: str, values: Sequence[float]) -> str:
    parts = _text(x.start - 8, middle, name, "end")
    total = 0.0
    for index, value in enumerate(values):
        width = x(value) - x(0)
        parts += _box(x(total), middle - _BAR_HEIGHT / 2, width, _BAR_HEIGHT, _colour(index))
        total += value
    return parts + _text(x(total) + 5, middle, f"{total:.4g}")


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="#ddd"/>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _key(x: float, y: float, name: str, colour: str) -> str:
    return _box(x, y - 6, 12, 12, colour) + _text(x + 17, y, name)


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def _svg(parts: str, height: float, title: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="12">'
        f"<title>{escape(title)}</title>{_box(0, 0, _WIDTH, height, '#fff')}{parts}</svg>"
    )
