"""The audit, for a person at a terminal. It shows the page's first sections, from the same blocks."""

from collections.abc import Iterable
from pathlib import Path

import rich.table
import rich.text
from rich import box
from rich.console import Console

from ngauto.record.audit import Audit
from ngauto.report.blocks import Block, Bullets, Section, Table, Text, left_out, row, section, table
from ngauto.report.ledger import ledger
from ngauto.report.models import handover, paste_line
from ngauto.report.outlook import outlook
from ngauto.report.progress import plain_console
from ngauto.report.rounds import gain_cell, gain_format, most_telling, result_cell
from ngauto.report.summary import alerts, result
from ngauto.report.words import counted, duration, printable, shortened

STYLES = {
    "title": "bold underline",
    "lead": "bold",
    "name": "bold",
    "total": "bold",
    "quiet": "dim",
    "good": "green",
    "unsure": "yellow",
    "bad": "red",
}
MAX_ROUNDS = 25  # about one screen
MAX_FAILURES = 5
LONGEST_CELL = 90
PIPE_WIDTH = 120


def print_audit(audit: Audit, folder: Path, *, rounds: bool = True, to_stderr: bool = False) -> None:
    """The ledger, the outlook and the result. Pass `rounds=False` where progress has printed each round already."""
    console = plain_console(to_stderr=to_stderr)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    sections = [*ledger(audit), *outlook(audit), *(_rounds(audit) if rounds else ()), *result(audit)]
    _print(console, [*sections, *_last_lines(audit, folder)])


def _rounds(audit: Audit) -> list[Section]:
    every = audit.history.rounds
    shown, write = most_telling(every, MAX_ROUNDS), gain_format(every, audit.facts.metric)
    rows = (
        row(
            str(past.number),
            f"{past.remedy} for {past.gap}",
            past.changed,
            gain_cell(past.gain, write).text,
            result_cell(audit, past),
            duration(past.seconds),
        )
        for past in shown
    )
    blocks = table(("#", "Remedy", "Its best trial", "Gain on dev", "Result", "Time"), rows)
    return section("Rounds", "", [*blocks, *left_out(len(every) - len(shown), "rounds, of less gain")])


def _last_lines(audit: Audit, folder: Path) -> list[Text]:
    finished, failures = audit.history.finished, list(audit.failures.items())[:MAX_FAILURES]
    lines = [Text(f"{counted(count, 'trial')} failed: {cause}") for cause, count in failures if audit.history.began]
    lines += [Text(alert, "bad") for alert in alerts(audit)]
    if finished:
        lines += map(Text, handover(finished))
        if finished.paste:
            lines.append(Text(f"Parameters to paste into your own model: {paste_line(finished)}"))
        lines.append(Text(f"Report: {folder / 'report.html'}"))
    return lines


def _print(console: Console, blocks: Iterable[Block]) -> None:
    """Charts are the page's alone."""
    for block in blocks:
        if isinstance(block, Section):
            console.print()
            console.print(_styled(block.title, "title"))
            _print(console, block.blocks)
        elif isinstance(block, Text):
            console.print(_styled(f"{block.text} {block.aside}".strip(), block.style), soft_wrap=True)
        elif isinstance(block, Bullets):
            _print(console, (line._replace(text=f"- {line.text}") for line in block.lines))
        elif isinstance(block, Table):
            console.print(_table(block))


def _table(block: Table) -> rich.table.Table:
    shown = rich.table.Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, header_style=""
    )
    for heading in block.headings:
        shown.add_column(_cell(heading), overflow="fold", vertical="top")
    for one in block.rows:
        shown.add_row(*map(_cell, one.cells), style=STYLES.get(one.style))
    return shown


def _cell(cell: Text) -> rich.text.Text:
    text = _styled(shortened(cell.text, LONGEST_CELL), cell.style)
    return rich.text.Text.assemble(text, "\n", _styled(cell.aside, "quiet")) if cell.aside else text


def _styled(text: str, style: str) -> rich.text.Text:
    return rich.text.Text(printable(text), style=STYLES.get(style, ""))
