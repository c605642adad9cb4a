"""The geometry of a small x-y chart. The template draws it as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ngauto.report.words import PERCENTAGES

LEFT, RIGHT, BOTTOM = 54, 346, 172  # of the plot, in the template's view box of 360 by 214
LETTER, LINE = 6.2, 12  # about the room that text takes there
MAX_POINTS = 150
MAX_DOTS = 40  # on one line


class Point(NamedTuple):
    x: float
    y: float | None
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    name: str
    style: str  # a class of the style sheet
    points: Sequence[Point]
    joined: bool = True


class Label(NamedTuple):
    at: float
    text: str
    y: float = 0


class Trace(NamedTuple):
    """A series as SVG paths."""

    name: str
    style: str
    line: str
    dots: str = ""
    whiskers: str = ""


class Chart(NamedTuple):
    title: str
    x_title: str
    caption: str
    x_ticks: list[Label]
    y_ticks: list[Label]
    marks: list[Label]
    traces: list[Trace]


def plot(
    title: str,
    x_title: str,
    series: Sequence[Series],
    metric: str,
    *,
    level: tuple[str, float | None] = ("", None),
    marks: Sequence[Label] = (),
    categories: Sequence[str] = (),
    may_log: bool = False,
    caption: str = "",
) -> Chart | None:
    """None without a finite point. `marks` name places on x, the weightiest first; `categories` stand at 0, 1, …"""
    kept = [one._replace(points=_thinned([p for p in one.points if _finite(p.x) and _finite(p.y)])) for one in series]
    xs = [point.x for one in kept for point in one.points]
    if not xs:
        return None
    level_name, level_y = level
    ys = [level_y, *(y for one in kept for point in one.points for y in (point.y, point.low, point.high))]
    log = may_log and min(xs) >= 0 and max(xs) >= 8 * min(filter(None, xs), default=1)
    to_x, x_values = _axis([-0.3, len(categories) - 0.7] if categories else xs, LEFT, RIGHT, log=log)
    placed, lanes = _without_overlap([Label(to_x(mark.at), mark.text) for mark in marks[:MAX_POINTS]])
    to_y, y_values = _axis([y for y in ys if y is not None and _finite(y)], BOTTOM, 6 + lanes * LINE)
    if categories:
        named = [Label(to_x(place), name[:14]) for place, name in enumerate(categories)]
        x_ticks = _without_overlap(named, most_lanes=2)[0]
    else:
        whole = all(x == int(x) for x in xs)
        x_ticks = [Label(to_x(x), _tick(x)) for x in x_values if not whole or x == int(x)]
    y_ticks = [Label(to_y(y), f"{_tick(100 * y)}%" if metric in PERCENTAGES else _tick(y)) for y in y_values]
    traces = [_trace(one, to_x, to_y) for one in kept if one.points]
    if level_y is not None and _finite(level_y):
        traces.append(Trace(level_name, "level", f"M{LEFT} {to_y(level_y)}H{RIGHT}"))
    return Chart(title, x_title + " (log scale)" * log, caption, x_ticks, y_ticks, placed, traces)


def _finite(value: float | None) -> bool:
    return value is not None and abs(value) < 1e300  # so that differences are finite too


def _thinned(points: list[Point]) -> list[Point]:
    """Evenly spaced, with both ends."""
    if len(points) <= MAX_POINTS:
        return points
    return [points[place * (len(points) - 1) // (MAX_POINTS - 1)] for place in range(MAX_POINTS)]


def _axis(
    values: Sequence[float], start: float, end: float, *, log: bool = False
) -> tuple[Callable[[float], float], list[float]]:
    """From a value to its place, and the values that get a tick."""
    least = min(filter(None, values), default=1)

    def warp(value: float) -> float:
        # A grid of lambdas may start at 0, which a log axis shows a step before the rest.
        return math.log10(value or least / 4) if log else value

    low, high = warp(min(values)), warp(max(values))
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 0.01
    low, high = low - margin, high + margin
    if log:
        powers = range(math.floor(low), math.ceil(high))
        multiples = (1, 2, 5) if high - low < 2.2 else (1,)
        ticks = [m * 10.0**power for power in powers for m in multiples if low <= power + math.log10(m) <= high]
        ticks = [0, *(tick for tick in ticks if tick >= least)] if 0 in values else ticks
        ticks = ticks[:: len(ticks) // 8 + 1]
    else:
        unit = 10.0 ** math.floor(math.log10((high - low) / 6.5))
        step = next(m * unit for m in (1, 2, 5, 10, 20) if m * unit >= (high - low) / 6.5)
        ticks = [float(f"{n * step:.12g}") for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return lambda value: round(start + (warp(value) - low) / (high - low) * (end - start), 1), ticks


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e5) <= abs(value) < 1e12:
            return f"{value / size:g}{suffix}"
    return f"{value:,g}"


def _without_overlap(labels: Sequence[Label], most_lanes: int = 3) -> tuple[list[Label], int]:
    """Each goes in the first lane with room. One that fits in none is left out."""
    lanes: list[list[tuple[float, float]]] = [[] for _ in range(most_lanes)]
    placed = []
    for label in labels:
        left, right = extent(label)
        free = next((n for n, lane in enumerate(lanes) if all(right + 4 < a or b + 4 < left for a, b in lane)), None)
        if free is not None:
            lanes[free].append((left, right))
            placed.append(label._replace(y=free * LINE))
    return placed, sum(map(bool, lanes))


def extent(label: Label) -> tuple[float, float]:
    """Where its text begins and ends: centred, unless that would leave the chart."""
    width = LETTER * len(label.text)
    left = round(max(min(label.at - width / 2, RIGHT + 12 - width), 0), 1)
    return left, left + width


def _trace(series: Series, to_x: Callable[[float], float], to_y: Callable[[float], float]) -> Trace:
    places = [f"{to_x(point.x)} {to_y(point.y)}" for point in series.points if point.y is not None]
    whiskers = "".join(
        f"M{to_x(x)} {to_y(low)}V{to_y(high)}"
        for x, _, low, high in series.points
        if low is not None and high is not None and _finite(low) and _finite(high)
    )
    dotted = not series.joined or len(places) <= MAX_DOTS
    dots = "".join(f"M{place}h0" for place in places) if dotted else ""
    return Trace(series.name, series.style, "M" + "L".join(places) if series.joined else "", dots, whiskers)
