"""report.html: one file, with no script and nothing to fetch."""

import math
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ngauto.record.audit import Audit
from ngauto.record.folder import replace_file
from ngauto.report import curves, data, errors, ladder, ledger, models, outlook, rounds, summary
from ngauto.report.blocks import Block, Charts, Section
from ngauto.report.chart import Axis, Chart, Plot, Point, Series
from ngauto.report.words import printable, shortened

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 1500  # no text of the user's may swell the page
IMPORT_SECONDS, CHART_SECONDS = 0.3, 0.04  # as measured for docs/report.md
# The most important first: charts are drawn in this order while the time lasts.
SECTIONS = (
    summary.refit,
    ledger.ledger,
    outlook.outlook,
    summary.result,
    ladder.ladder,
    data.shift,
    errors.error_analysis,
    errors.prediction_plots,
    data.importance,
    models.leaderboard,
    curves.learning_curves,
    rounds.rounds,
    curves.validation_curves,
    models.recipe,
    data.description,
)


def render_report(audit: Audit, seconds: float = math.inf) -> str:
    """The page, with as many of its charts as can be drawn in `seconds`."""
    deadline = time.monotonic() + seconds
    sections = _sections(audit)
    charts = list(_charts(sections))
    drawn = dict(zip(map(id, charts), _draw(charts, deadline), strict=False))
    return _template().render(
        facts=audit.facts,
        began=audit.history.sessions[0].when[:16].replace("T", " "),
        state=summary.state_of(audit),
        headline=summary.headline(audit),
        alerts=summary.alerts(audit),
        sections=sections,
        svg_of=lambda chart: drawn.get(id(chart)),
    )


def write_report(audit: Audit, path: Path, seconds: float = math.inf) -> None:
    replace_file(path, render_report(audit, seconds).encode())


def warm_up() -> None:
    """Does the work that the first page of a process costs, so that it can be done while workers are busy."""
    from ngauto.report.drawing import svg_of

    _template()
    svg_of(Plot("", Axis(), Axis(), [Series("", [Point(0, 0)])]))


def _sections(audit: Audit) -> list[Section]:
    return [section for build in SECTIONS for section in build(audit)]


def _charts(blocks: Iterable[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Charts):
            yield from block.charts
        elif isinstance(block, Section):
            yield from _charts(block.blocks)


def _draw(charts: Iterable[Chart], deadline: float) -> Iterator[Markup]:
    for chart in charts:
        importing = 0.0 if "ngauto.report.drawing" in sys.modules else IMPORT_SECONDS
        if time.monotonic() + importing + CHART_SECONDS > deadline:
            return
        from ngauto.report.drawing import svg_of

        yield Markup(svg_of(chart))  # matplotlib has escaped the text in it


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_legible,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # it runs once, so folding constants costs more than it saves
    )
    style = Markup((TEMPLATES / "style.css").read_text(encoding="utf-8"))
    return environment.get_template("report.html", globals={"kind": lambda it: type(it).__name__, "style": style})


def _legible(value: object) -> object:
    """Plain text is cut short, and its control characters are shown. Markup, which is our own, passes."""
    return printable(shortened(value, LONGEST_TEXT)) if type(value) is str else value
