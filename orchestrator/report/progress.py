"""A run as it goes: log lines, and in a terminal also the ladder and the time left."""

import time
from collections import Counter
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ngauto.record.events import Began, Chosen, Event, Opened, Planned, Reserved, Round, Trial
from ngauto.record.history import History
from ngauto.report.ladder import ladder_lines
from ngauto.report.words import duration, number, printable, shift_in_words

MAX_NAMES = 12


class Progress:
    def __init__(self, *, to_stderr: bool, ladder: bool = True) -> None:
        self._console, self._ladder = Console(stderr=to_stderr, highlight=False), ladder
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
        metric, stamp = history.sessions[-1].metric, f"[{duration(event.at):>7}]"
        match event:
            case Opened():
                resumed = [f"Resuming after {len(history.rounds)} rounds."] if history.began else []
                return [*_introduction(event), *resumed]
            case Planned():
                return [event.description]
            case Began() if self._ladder:
                shift = [f"  {line}" for line in shift_in_words(event.shift)] if event.shift else []
                return [
                    f"{stamp} starting model: {event.champion.lead.family}",
                    *ladder_lines(event.diagnosis, metric)[:-1],
                    *shift,
                ]
            case Reserved():
                return [f"{stamp} found {event.rows:,} reserve rows in {event.source}"]
            case Trial(cause=str(cause)) if cause not in self._causes and history.began:
                self._causes.add(cause)
                return [f"{stamp} a trial of {event.recipe.family} failed: {cause}"]
            case Chosen() if not self._console.is_terminal:
                return [f"{stamp} round {event.number}: {event.remedy}, since {event.reason}"]
            case Round():
                result = f"accepted, dev {number(event.after.errors.dev, metric)}" if event.accepted else "rejected"
                return [f"{stamp} round {event.number}: {event.remedy} for {event.gap} {result} ({event.changed})"]
        return []

    def _status(self) -> Text:
        history = self._history
        if history is None:
            return Text("Reading the data…", style="dim")
        facts, chosen = history.sessions[-1], history.unfinished
        left = facts.config["run"]["budget"] - history.spent - (time.monotonic() - self._heard_at)
        doing = f"Round {chosen.number}: {chosen.remedy} for {chosen.gap}" if chosen else "Fitting"
        ladder = "\n".join(ladder_lines(history.diagnosis, facts.metric)) if history.began else ""
        return Text.assemble(
            "\n", ladder, "\n", (f"{doing} · {len(history.trials)} trials · {duration(max(left, 0))} left", "bold")
        )


def _introduction(facts: Opened) -> list[str]:
    task = f"multiclass, {len(facts.classes)} classes" if facts.task == "multiclass" else facts.task
    positive = f", positive {facts.classes[-1]!r}" if facts.task == "binary" else ""
    lines = [f"Target {facts.target!r}: {task}{positive}. Metric: {facts.metric}."]
    for kind, count in Counter(facts.columns.values()).items():
        names = [name for name, its_kind in facts.columns.items() if its_kind == kind]
        lines.append(f"  {kind} ({count}): {', '.join(names[:MAX_NAMES])}{', …' * (count > MAX_NAMES)}")
    lines += [f"Note: {note}" for note in facts.notes]
    return lines + [
        f"Warning: {name!r} alone all but gives the target away. It is kept; is it known in time?"
        for name in facts.leaky_columns
    ]
