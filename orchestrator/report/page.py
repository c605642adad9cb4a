"""report.html: one file, with no script and nothing to fetch."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ngauto.record.audit import Audit
from ngauto.record.folder import replace_file
from ngauto.report import chart, curves, journey, particulars
from ngauto.report.answers import alerts, answers, state_of
from ngauto.report.words import printable

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 1500
SECTIONS = (
    journey.ladder,
    journey.gaps_by_round,
    curves.learning_curves,
    curves.validation_curves,
    journey.remedies,
    particulars.mismatch,
    particulars.error_analysis,
    particulars.importance,
    particulars.data_notes,
    particulars.recipe,
)


def render_report(audit: Audit) -> str:
    return _template().render(
        facts=audit.facts,
        began=audit.history.sessions[0].when[:16].replace("T", " "),
        state=state_of(audit),
        alerts=alerts(audit),
        answers=answers(audit),
        progress=journey.progress_chart(audit),
        sections=[section for build in SECTIONS for section in build(audit)],
        style=(TEMPLATES / "style.css").read_text(encoding="utf-8"),
    )


def write_report(audit: Audit, path: Path) -> None:
    replace_file(path, render_report(audit).encode())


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
    shared = {"kind": lambda block: type(block).__name__, "extent": chart.extent}
    return environment.get_template("report.html", globals=shared)


def _legible(value: object) -> object:
    """Plain text is cut to a length that bounds the page. Markup, which is the template's own, passes."""
    if type(value) is not str:
        return value
    text = value if len(value) <= LONGEST_TEXT else value[:LONGEST_TEXT] + "…"
    return text if text.isprintable() else printable(text)
