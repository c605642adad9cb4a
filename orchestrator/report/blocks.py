"""What a page is made of. All text here is plain: only the template writes markup, and it escapes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ngauto.report.chart import Chart

MAX_ROWS = 60


class Text(NamedTuple):
    text: str
    style: str = ""  # a class of the style sheet
    aside: str = ""  # a quieter second line
    bar: float | None = None  # from 0 to 1


class Bullets(NamedTuple):
    lines: Sequence[Text]
    style: str = ""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[Text]]
    style: str = ""


class Charts(NamedTuple):
    charts: Sequence[Chart]


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Row = Sequence[Text | str]
Block = Text | Bullets | Table | Charts | Section


def section(title: str, intro: str, blocks: Iterable[Block], *, folded: bool = False) -> list[Section]:
    """Nothing at all where there is nothing to introduce."""
    body = list(blocks)
    return [Section(title, [Text(intro, "quiet"), *body] if intro else body, folded)] if body else []


def table(headings: Sequence[str], rows: Iterable[Row], style: str = "", most: int = MAX_ROWS) -> list[Block]:
    every = list(rows)
    shown = [[Text(cell) if isinstance(cell, str) else cell for cell in row] for row in every[:most]]
    return [Table(headings, shown, style), *left_out(len(every) - most, "rows")] if shown else []


def bullets(lines: Iterable[Text | str], style: str = "") -> list[Block]:
    every = [Text(line) if isinstance(line, str) else line for line in lines]
    return [Bullets(every[:MAX_ROWS], style), *left_out(len(every) - MAX_ROWS, "lines")] if every else []


def charts(drawn: Iterable[Chart | None]) -> list[Block]:
    shown = [chart for chart in drawn if chart]
    return [Charts(shown)] if shown else []


def left_out(count: int, things: str) -> list[Block]:
    return [Text(f"Not shown: {count:,} more {things}. audit.jsonl has them all.", "quiet")] if count > 0 else []


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:].removesuffix(".") + "."


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
