"""Charts as SVG text, which a page can hold without scripts or other files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT = 860, 340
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
        low, high = min(values), max(values)
        if log:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 2)
            marks = [step * 10.0**power for power in powers for step in (1, 3)]
            first = max(n for n, mark in enumerate(marks) if mark <= low * 1.0001)
            last = min(n for n, mark in enumerate(marks) if mark > high)
            return cls(marks[first : last + 1], start, end, log)
        rough = ((high - low) or abs(high) or 1) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls([n * step for n in range(first, last + 1)], start, end, log)

    def __call__(self, value: float) -> float:
        low, high, value = (
            math.log(v) if self.log else v for v in (self.ticks[0], self.ticks[-1], value)
        )
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def line_chart(series: Sequence[Series], x_name: str, y_name: str, log_x: bool = False) -> str:
    xs, ys = zip(*(point for line in series for point in line.points), strict=True)
    x, y = _Axis.over(xs, 70, _WIDTH - 240, log_x), _Axis.over(ys, _HEIGHT - 45, 15)
    parts = _x_grid(x, x_name, y.end, y.start)
    for tick in y.ticks:
        parts += _rule(x.start, y(tick), x.end, y(tick)) + _text(62, y(tick), f"{tick:g}", "end")
    parts += f'<g transform="rotate(-90)">{_text(-_HEIGHT / 2 + 15, 10, y_name, "middle")}</g>'
    for index, line in enumerate(series):
        colour, places = _colour(index), [(x(a), y(b)) for a, b in line.points]
        path = " ".join(f"{a},{b}" for a, b in places)
        parts += f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.6"/>'
        if len(places) < 20:
            parts += "".join(
                f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in places
            )
        parts += _key(x.end + 15, 22 + 19 * index, line.name, colour)
    return _svg(parts, _HEIGHT, f"{y_name} by {x_name}")


def bar_chart(
    rows: Sequence[tuple[str, Sequence[float]]], layers: Sequence[str], x_name: str
) -> str:
    """One bar a row, stacked from its value for each layer."""
    top, bottom = 30, 30 + 24 * len(rows)
    x = _Axis.over([0, *(sum(values) for _, values in rows)], 250, _WIDTH - 60)
    parts = _x_grid(x, x_name, top, bottom)
    for index, layer in enumerate(layers if len(layers) > 1 else ()):
        parts += _key(x.start + 140 * index, 12, layer, _colour(index))
    for row, (name, values) in enumerate(rows):
        middle, total = top + 24 * row + 12, 0.0
        for index, value in enumerate(values):
            parts += _box(x(total), middle - 8, x(value) - x(0), 16, _colour(index))
            total += value
        parts += _text(x.start - 8, middle, name, "end") + _text(
            x(total) + 5, middle, f"{total:.4g}"
        )
    return _svg(parts, bottom + 45, x_name)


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
