"""Draws charts with matplotlib, as SVG to go inside the page. It is slow to import."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from ngauto.report.chart import GREEN, GREY, Axis, Chart, Level, Plot, Series, Style, Waterfall
from ngauto.report.words import printable, shortened

SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser draws it in a font that has its letters
    "text.parse_math": False,  # a "$" in a label is a dollar sign
    "svg.hashsalt": "ngauto",  # the same run gives the same page
    "font.size": 11,
    "axes.edgecolor": GREY,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.color": GREY,
    "ytick.left": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
}
STYLES: dict[Style, dict[str, Any]] = {
    "line": {"marker": "o"},
    "curve": {},
    "dashed": {"linestyle": "--", "linewidth": 1.2},
    "dots": {"linestyle": "", "marker": "o"},
    "cloud": {"linestyle": "", "marker": "o", "markersize": 3.5, "markeredgewidth": 0, "alpha": 0.45},
    "ring": {"linestyle": "", "marker": "o", "markersize": 12, "fillstyle": "none", "markeredgewidth": 1.5},
}
# Sizes are in points. The margins are fixed, since a layout engine would draw each chart twice.
POINTS_PER_INCH = 72
PLOT_SIZE, PLOT_MARGINS = (360, 230), {"left": 66, "right": 12, "top": 8, "bottom": 42}
WATERFALL_WIDTH, WATERFALL_ROW = 470, 25
WATERFALL_MARGINS = {"left": 132, "right": 66, "top": 2, "bottom": 40}
WATERFALL_REACH = 0.55  # of its span, to either side of the middle
MAX_MARKERS = 40  # on a line; with more, they would merge
LONGEST_NAME = 20  # that fits in a waterfall's left margin
LETTERS_ACROSS = 44  # that fit along an x axis
LARGEST = 1e150  # matplotlib's own arithmetic overflows near the largest floats


def svg_of(chart: Chart) -> str:
    """The user's own matplotlib settings neither apply here nor change."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = _draw_plot(chart) if isinstance(chart, Plot) else _draw_waterfall(chart)
        document = io.StringIO()
        axes.figure.canvas.print_svg(document, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))  # type: ignore[attr-defined]
    text = document.getvalue()
    return text[text.index("<svg") :]


def _new_axes(size: tuple[int, int], *, left: int, right: int, top: int, bottom: int) -> Axes:
    width, height = size
    figure = Figure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH), dpi=POINTS_PER_INCH, frameon=False)
    FigureCanvasSVG(figure)
    area = (left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
    return figure.add_axes(area, facecolor="none")


def _draw_plot(plot: Plot) -> Axes:
    axes = _new_axes(PLOT_SIZE, **PLOT_MARGINS)
    xs = np.array([point.x for series in plot.series for point in series.points], dtype=np.float64)
    if plot.x.log and xs.min() > 0:
        axes.set_xscale("log")
    elif plot.x.log:  # a grid of lambdas may start at 0
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(xs[xs > 0].min())), linscale=0.7)
    for series in plot.series:
        _draw_series(axes, series)
    if plot.level:
        _draw_level(axes, plot.level)
    _label_axis(axes.xaxis, plot.x, whole=bool((xs == xs.round()).all()))
    _label_axis(axes.yaxis, plot.y)
    axes.yaxis.set_label_coords(-0.185, 0.5)
    if plot.x.categories:
        axes.set_xlim(-0.5, len(plot.x.categories) - 0.5)
    axes.grid(axis="y")
    return axes


def _draw_series(axes: Axes, series: Series) -> None:
    points = np.array(series.points, dtype=np.float64).reshape(-1, 4)
    points[~(np.abs(points) < LARGEST)] = np.nan
    x, y, low, high = points[~np.isnan(points[:, :2]).any(axis=1)].T
    crowded = series.style == "line" and len(x) > MAX_MARKERS
    axes.plot(x, y, color=series.colour, **STYLES["curve" if crowded else series.style])
    if np.isnan(low).all():
        return
    if crowded:
        axes.fill_between(x, low, high, color=series.colour, alpha=0.2, linewidth=0)
    else:
        axes.vlines(x, low, high, color=series.colour, alpha=0.35, linewidth=3)


def _draw_level(axes: Axes, level: Level) -> None:
    axes.axhline(level.value, color=GREEN, **STYLES["dashed"])
    if level.low is not None and level.high is not None:
        axes.axhspan(level.low, level.high, color=GREEN, alpha=0.12, linewidth=0)


def _draw_waterfall(chart: Waterfall) -> Axes:
    (start_name, start, start_label), (end_name, end, end_label) = chart.start, chart.end
    names = [start_name, *(step.name for step in chart.steps), end_name]
    height = WATERFALL_ROW * len(names) + WATERFALL_MARGINS["top"] + WATERFALL_MARGINS["bottom"]
    axes = _new_axes((WATERFALL_WIDTH, height), **WATERFALL_MARGINS)
    reached = chart.reached
    for row, (step, before) in enumerate(zip(chart.steps, reached, strict=False), start=1):
        axes.barh(row, step.change, 0.62, before, color=step.colour, alpha=1 if step.proven else 0.35)
    joints = np.arange(len(reached))
    axes.vlines(reached, joints, joints + 1, color=GREY, linewidth=0.8)
    axes.plot([start, end], [0, len(names) - 1], color=GREY, linestyle="", marker="D", markersize=7)
    labels_end = 1 + WATERFALL_MARGINS["right"] / axes.bbox.width
    for row, label in enumerate([start_label, *(step.label for step in chart.steps), end_label]):
        weight = "bold" if row in (0, len(names) - 1) else "normal"
        axes.text(labels_end, row, label, transform=axes.get_yaxis_transform(), ha="right", va="center", weight=weight)
    axes.set_yticks(range(len(names)), [shortened(printable(name), LONGEST_NAME) for name in names])
    middle, span = (min(reached) + max(reached)) / 2, max(max(reached) - min(reached), chart.min_span)
    if span:
        axes.set_xlim(middle - WATERFALL_REACH * span, middle + WATERFALL_REACH * span)
    axes.set_ylim(len(names) - 0.5, -0.5)
    _label_axis(axes.xaxis, chart.x)
    axes.grid(axis="x")
    return axes


def _label_axis(drawn: matplotlib.axis.Axis, axis: Axis, *, whole: bool = False) -> None:
    drawn.set_label_text(shortened(printable(axis.title), LETTERS_ACROSS) + (" (log scale)" if axis.log else ""))
    drawn.set_minor_locator(ticker.NullLocator())
    if axis.categories:
        letters = LETTERS_ACROSS // len(axis.categories)
        drawn.set_ticks(range(len(axis.categories)), [shortened(printable(name), letters) for name in axis.categories])
        return
    if drawn.get_scale() == "log":
        low, high = drawn.get_data_interval()
        few_decades = high / low < 150  # so that powers of ten alone would be too few ticks
        drawn.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if few_decades else (1,), numticks=7))
    elif not axis.log:
        drawn.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=whole and not axis.percent))
    largest = float(np.abs(drawn.get_data_interval()).max())
    drawn.set_major_formatter(lambda value, _: f"{100 * value:,g}%" if axis.percent else _tick(value, largest))


def _tick(value: float, largest: float) -> str:
    """On an axis that reaches five digits, thousands are shortened."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size and 1e4 <= largest < 1e12:
            return f"{value / size:g}{suffix}"
    return f"{value:,g}"
