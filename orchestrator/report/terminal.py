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
from ngauto.report.models import handover, paste_lines
from ngauto.report.outlook import outlook
from ngauto.report.progress import plain_console
from ngauto.report.rounds import gain_cell, gain_format, most_telling, result_cell
from ngauto.report.summary import missed_requirements, refit, result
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
PIPE_WIDTH = 140


def print_audit(audit: Audit, folder: Path, *, rounds: bool = True, to_stderr: bool = False) -> None:
    """The ledger, the outlook and the result. Pass `rounds=False` where progress has printed each round already."""
    console = plain_console(to_stderr=to_stderr)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    sections = [*refit(audit), *ledger(audit), *outlook(audit), *(_rounds(audit) if rounds else ()), *result(audit)]
    _print(console, [*sections, *_last_lines(audit, folder)])


def _rounds(audit: Audit) -> list[Section]:
    every = audit.rounds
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
    lines += [Text(alert, "bad") for alert in missed_requirements(audit)]
    if finished:
        lines += map(Text, handover(finished))
        lines += (Text(f"{line.text} {line.aside}") for line in paste_lines(audit.facts, finished))
    if (page := folder / "report.html").exists():
        lines.append(Text(f"Report: {page}"))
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
            full = _table(block, asides=True)
            fits = (
                console.measure(full, options=console.options.update_width(2 * console.width)).maximum <= console.width
            )
            console.print("", full if fits else _table(block, asides=False), "")


def _table(block: Table, *, asides: bool) -> rich.table.Table:
    def cell(one: Text) -> rich.text.Text:
        text = _styled(shortened(one.text, LONGEST_CELL), one.style)
        return rich.text.Text.assemble(text, "\n", _styled(one.aside, "quiet")) if asides and one.aside else text

    shown = rich.table.Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, header_style=""
    )
    for heading in block.headings:
        shown.add_column(cell(heading), overflow="fold")
    for one in block.rows:
        shown.add_row(*map(cell, one.cells), style=STYLES.get(one.style))
    return shown


def _styled(text: str, style: str) -> rich.text.Text:
    return rich.text.Text(printable(text), style=STYLES.get(style, ""))
