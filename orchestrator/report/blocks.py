"""What a report is made of, for the page and the terminal alike. All text is plain: whatever shows it escapes it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ngauto.report.chart import Chart

MAX_ROWS = 60  # of a table or a list


class Text(NamedTuple):
    text: str
    style: str = ""  # a class of the style sheet
    aside: str = ""  # a quieter second line
    bar: float | None = None  # the length of a bar beside it, from 0 to 1
    photo: str = ""  # a JPEG in base64


class Bullets(NamedTuple):
    lines: Sequence[Text]
    style: str = ""


class Row(NamedTuple):
    cells: Sequence[Text]
    style: str = ""


class Table(NamedTuple):
    headings: Sequence[Text]
    rows: Sequence[Row]
    style: str = ""


class Charts(NamedTuple):
    charts: Sequence[Chart]
    style: str = ""


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    folded: bool = False


Block = Text | Bullets | Table | Charts | Section


def section(title: str, intro: str, blocks: Iterable[Block], *, folded: bool = False) -> list[Section]:
    """A list of one section, or of none if there are no blocks."""
    body = list(blocks)
    return [Section(title, [Text(intro, "quiet"), *body] if intro else body, folded)] if body else []


def row(*cells: Text | str, style: str = "") -> Row:
    return Row(_texts(cells), style)


def table(headings: Sequence[Text | str], rows: Iterable[Row], style: str = "", limit: int = MAX_ROWS) -> list[Block]:
    every = list(rows)
    return [Table(_texts(headings), every[:limit], style), *left_out(len(every) - limit, "rows")] if every else []


def bullets(lines: Iterable[Text | str], style: str = "") -> list[Block]:
    every = _texts(lines)
    return [Bullets(every[:MAX_ROWS], style), *left_out(len(every) - MAX_ROWS, "lines")] if every else []


def charts(wanted: Iterable[Chart | None], style: str = "") -> list[Block]:
    shown = [chart for chart in wanted if chart]
    return [Charts(shown, style)] if shown else []


def left_out(count: int, things: str) -> list[Block]:
    if count <= 0:
        return []
    return [Text(f"Not shown: {count:,} more {things}. `ngauto audit --json` has them all.", "quiet")]


def _texts(cells: Iterable[Text | str]) -> list[Text]:
    return [Text(cell) if isinstance(cell, str) else cell for cell in cells]
