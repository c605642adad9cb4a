"""Prints a run as it goes: a line for each event of note, and in a terminal also the ladder and the time left."""

import sys
import time
from collections.abc import Iterator
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ngauto.record.events import Began, Chosen, Event, Opened, Planned, Reserved, Round, Trial
from ngauto.record.history import History
from ngauto.report.data import columns_by_kind, shift_lines
from ngauto.report.ladder import MAX_MOVED_COLUMNS, in_words, rung_lines
from ngauto.report.models import model_name
from ngauto.report.summary import leak_warning
from ngauto.report.words import counted, duration, listed, number, printable

MAX_NAMES = 12


def plain_console(*, to_stderr: bool) -> Console:
    """In a notebook it writes text to the cell, as `print` does: rich would make an HTML output of every line."""
    in_notebook = "ipykernel" in sys.modules
    # A notebook shows standard error in red, as if the run had failed.
    return Console(
        stderr=to_stderr and not in_notebook,
        highlight=False,
        force_jupyter=False,
        force_terminal=False if in_notebook else None,
    )


class Progress:
    """A listener for `ngauto.run`. Use it as a context manager, which starts and stops the live display."""

    def __init__(self, *, to_stderr: bool, ladder: bool = True) -> None:
        self._console, self._shows_ladder = plain_console(to_stderr=to_stderr), ladder
        self._history: History | None = None
        self._heard_at = time.monotonic()
        self._causes: set[str] = set()
        self._live = Live(console=self._console, get_renderable=self._status, transient=True, refresh_per_second=2)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def __call__(self, event: Event, history: History) -> None:
        self._history, self._heard_at = history, time.monotonic()
        for line in self._lines(event, history):
            self._console.print(Text(printable(line)), soft_wrap=True)

    def _lines(self, event: Event, history: History) -> list[str]:
        facts, stamp = history.sessions[-1], f"[{duration(event.at):>7}]"
        match event:
            case Opened() if history.began:
                return [*_introduction(event), f"Resuming after {counted(len(history.rounds), 'round')}."]
            case Opened():
                return _introduction(event)
            case Planned():
                return [event.description]
            case Began() if self._shows_ladder:
                return list(_first_diagnosis(event, facts, stamp))
            case Reserved():
                return [f"{stamp} Found {counted(event.rows, 'reserve row')} in {event.source}."]
            case Trial(cause=str(cause)) if cause not in self._causes and history.began:
                self._causes.add(cause)
                return [f"{stamp} A trial of {model_name(facts, event.recipe.family)} failed: {cause}"]
            case Chosen() if not self._console.is_terminal:  # a terminal has it in the live display
                why_this_remedy = event.reason.rpartition("; ")[2]
                return [f"{stamp} Round {event.number} tries {event.remedy} for {event.gap}: {why_this_remedy}."]
            case Round():
                return [f"{stamp} {_round_result(event, facts.metric)}"]
        return []

    def _status(self) -> Text:
        history = self._history
        if history is None:
            return Text("Reading the data…", style="dim")
        facts, chosen = history.sessions[-1], history.unfinished
        left = facts.config["run"]["budget"] - history.spent - (time.monotonic() - self._heard_at)
        doing = f"Round {chosen.number}: {chosen.remedy} for {chosen.gap}" if chosen else "Training"
        status = f"{doing} · {counted(len(history.trials), 'trial')} · {duration(max(left, 0))} of the budget left"
        ladder = rung_lines(history.diagnosis, facts.metric) if history.began else []
        return Text.assemble("\n".join(["", *ladder, ""]), (printable(status), "bold"))


def _introduction(facts: Opened) -> list[str]:
    task = "regression"
    if facts.task == "binary":
        task = f"binary classification, with {facts.classes[-1]!r} as the positive class"
    elif facts.classes:
        task = f"classification, with {len(facts.classes):,} classes"
    direction = "higher" if facts.higher_is_better else "lower"
    lines = [f"Target {facts.target!r}: {task}. Metric: {facts.metric}, {direction} is better."]
    for kind, names in columns_by_kind(facts).items():
        lines.append(f"  {counted(len(names), f'{kind} column')}: {listed(names, MAX_NAMES)}")
    lines += [f"Note: {note}" for note in facts.notes]
    return [*lines, leak_warning(facts.leaky_columns)] if facts.leaky_columns else lines


def _first_diagnosis(began: Began, facts: Opened, stamp: str) -> Iterator[str]:
    name = model_name(facts, began.champion.lead.family)
    yield f"{stamp} The starting model is {name}. Its {facts.metric}, and each gap to the line above (95% interval):"
    yield from rung_lines(began.diagnosis, facts.metric)
    yield f"  {in_words(began.diagnosis)}"
    if began.shift:
        yield from (f"  {line}" for line in shift_lines(began.shift, MAX_MOVED_COLUMNS))


def _round_result(past: Round, metric: str) -> str:
    what = f"Round {past.number}, {past.remedy} for {past.gap}"
    if not past.accepted:
        return f"{what}: no better than the model so far (best trial: {past.changed})."
    before, after = (number(side.errors.dev, metric) for side in (past.before, past.after))
    return f"{what}: kept, dev {before} → {after} ({past.changed})."
