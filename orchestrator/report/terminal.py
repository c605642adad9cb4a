"""The audit, for a person at a terminal."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ngauto.recipe import describe_champion
from ngauto.record.audit import Audit
from ngauto.record.events import Finished, Round
from ngauto.report.ladder import ladder_lines
from ngauto.report.words import against_the_start, duration, handover, number, printable, with_interval

STYLES = {"fixed": "bold green", "narrowed": "green", "helped_elsewhere": "green", "not_proven": "", "none": "dim"}
MAX_ROUNDS = 40  # past this, rejected rounds are only counted
PIPE_WIDTH = 150


def print_audit(audit: Audit, folder: Path) -> None:
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else PIPE_WIDTH
    history, metric = audit.history, audit.facts.metric
    shown = [past for past in history.rounds if past.accepted or len(history.rounds) <= MAX_ROUNDS]
    if shown:
        console.print(_rounds(shown, metric, wide=console.width >= 120))
    hidden = len(history.rounds) - len(shown)
    lines = [f"{hidden} rejected rounds are not shown; --json has them."] if hidden else []
    lines += [f"{count} trials failed: {cause}" for cause, count in audit.failures.items()]
    if audit.diagnosis:
        first, last = history.start.diagnosis.errors.dev, history.diagnosis.errors.dev
        lines += [*ladder_lines(audit.diagnosis, metric)[:-1], "", *audit.summary]
        lines.append(
            f"Dev {metric}: {number(first, metric)} → {number(last, metric)}. "
            f"Model: {describe_champion(history.champion)}."
        )
    if history.finished:
        lines += _ending(audit, history.finished, folder)
    else:
        lines.append(
            f"The run is {audit.outcome} after {duration(history.spent)}."
            + " The same command resumes it." * (audit.outcome == "interrupted")
        )
    console.print(Text(printable("\n".join(lines))), soft_wrap=True)


def _rounds(rounds: list[Round], metric: str, *, wide: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1 if wide else 0))
    gain_heading = "gain (95%)" if wide else "gain"
    for heading in ("#", "gap", "remedy", "what changed", "gap before → after", gain_heading, "verdict", "time"):
        wraps = heading in ("what changed", "gap before → after")
        table.add_column(
            heading, justify="right" if heading in ("#", "time") else "left", no_wrap=not wraps, overflow="fold"
        )
    for past in rounds:
        before, after = (number(side.gaps[past.gap].value, metric, digits=2) for side in (past.before, past.after))
        gain = number(past.gain.value if past.gain else None, metric, digits=2, signed=True)
        if wide and past.gain:
            gain = with_interval(past.gain, metric, digits=2, signed=True)
        verdict = past.effect.replace("_", " ") if past.accepted else "rejected"
        what = (str(past.number), past.gap, past.remedy, past.changed)
        cells = (*what, f"{before} → {after}", gain, verdict, duration(past.seconds))
        table.add_row(*(Text(printable(cell)) for cell in cells), style=STYLES[past.effect])
    return table


def _ending(audit: Audit, finished: Finished, folder: Path) -> list[str]:
    metric, test, lines = audit.facts.metric, finished.test, []
    if test:
        lines.append(f"Test {metric}: {with_interval(test, metric)} on {test.rows:,} rows, for the {test.scored}.")
        lines.append(against_the_start(test, metric))
    lines += handover(finished)
    if audit.test_openings > 1:
        lines.append(f"The test rows have been opened {audit.test_openings} times, since the run was continued.")
    if finished.paste:
        lines.append(f"Parameters to paste: set_params(**{finished.paste!r})")
    lines.append(f"Outcome: {finished.outcome} after {duration(finished.at)}; {finished.reason}.")
    if not audit.meets_requirement:
        lines.append(f"The model misses goal.require = {audit.required:g}.")
    return [*lines, *(f"Next: {step}" for step in finished.advice), f"Report: {folder / 'report.html'}"]
