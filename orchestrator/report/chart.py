"""What a chart shows, as plain data. `drawing` turns it into SVG, so nothing here imports matplotlib."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

# Mid tones, which can be read on a light page and on a dark one.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#3b7dd8", "#d9822b", "#2e9e6b", "#a065d1", "#8a94a1"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE)

Style = Literal["line", "curve", "dashed", "dots", "cloud", "ring"]


class Point(NamedTuple):
    x: float
    y: float | None  # a point with no finite value is left out
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    name: str  # for the legend; empty to stay out of it
    points: Sequence[Point]
    colour: str = BLUE
    style: Style = "line"


class Level(NamedTuple):
    """A value to compare with, drawn as a dashed line. An estimate has its interval as a band."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None


class Axis(NamedTuple):
    title: str = ""
    percent: bool = False
    log: bool = False
    categories: Sequence[str] = ()  # they stand at 0, 1, …


class Key(NamedTuple):
    """An entry of a legend, which the page writes as HTML."""

    name: str
    colour: str
    style: str


class Plot(NamedTuple):
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    level: Level | None = None
    caption: str = ""

    @property
    def legend(self) -> list[Key]:
        keys = [Key(one.name, one.colour, one.style) for one in self.series if one.name and one.points]
        return [*keys, Key(self.level.name, GREEN, "dashed")] if self.level else keys


class Step(NamedTuple):
    name: str
    change: float
    label: str  # the change in words
    colour: str
    proven: bool  # otherwise its bar is pale


class Waterfall(NamedTuple):
    """From a starting value to a last one, with a bar for each step between."""

    title: str
    x: Axis
    start: tuple[str, float, str]  # name, value, and the value in words
    steps: Sequence[Step]
    end: tuple[str, float, str]
    legend: Sequence[Key] = ()
    min_span: float = 0.0  # of the axis, so that two charts side by side can share a scale
    caption: str = ""

    @property
    def reached(self) -> list[float]:
        """The value at the start, and after each step."""
        return list(accumulate((step.change for step in self.steps), initial=self.start[1]))


Chart = Plot | Waterfall
