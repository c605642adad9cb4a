"""The audit: which remedy did what to which gap. It is worked out from the log alone."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ngauto.diagnosis.findings import Outlook
from ngauto.diagnosis.gaps import GAPS, Diagnosis, GapName
from ngauto.diagnosis.progress import PROVEN, effect_on, restated
from ngauto.errors import InputError
from ngauto.record.events import Event, Opened, Round
from ngauto.record.folder import RunFolder
from ngauto.record.history import History
from ngauto.record.ledger import LedgerLine, contributions, ledger
from ngauto.utils.frozen import Frozen

MIN_SHARE_TO_NAME = 0.1  # of what a gap was narrowed by, for a remedy to be named in its summary


@dataclass(frozen=True)
class Audit:
    history: History
    outcome: str  # one of the four, or "running" or "interrupted"
    required: float | None  # goal.require

    @classmethod
    def read(cls, path: Path) -> Audit:
        folder = RunFolder(path)
        history = folder.read()
        if not history.sessions:
            hint = " It holds a model, but no log of the run that made it." if (path / "model.json").exists() else ""
            raise InputError(f"{path} holds no ngauto run.{hint}")
        outcome = history.finished.outcome if history.finished else "running" if folder.in_use else "interrupted"
        return cls(history, outcome, history.sessions[-1].config["goal"]["require"])

    @property
    def facts(self) -> Opened:
        return self.history.sessions[-1]

    @property
    def diagnosis(self) -> Diagnosis | None:
        """The latest, with the test rung once the run has finished."""
        history = self.history
        return history.finished.diagnosis if history.finished else history.diagnosis if history.began else None

    @property
    def start(self) -> Diagnosis | None:
        """The starting model's, against the last reference level."""
        return self._restated(self.history.start.diagnosis, 0) if self.history.began else None

    @cached_property
    def rounds(self) -> list[Round]:
        """Against the last reference level. `history.rounds` has each as it was diagnosed at the time."""
        rounds = []
        for past in self.history.rounds:
            before, after = self._restated(past.before, past.number - 1), self._restated(past.after, past.number)
            effect = effect_on(past.gap, before, after, self.facts.sign) if past.effect in PROVEN else past.effect
            rounds.append(past.but(before=before, after=after, effect=effect))
        return rounds

    def _restated(self, diagnosis: Diagnosis, rounds_done: int) -> Diagnosis:
        later = [past.gain for past in self.history.rounds[rounds_done:] if past.accepted and past.gain]
        noise = math.hypot(*(gain.high - gain.value for gain in later)) if diagnosis.is_estimated else 0.0
        return restated(diagnosis, self.history.diagnosis.reference, noise, self.facts.sign)

    @cached_property
    def ledger(self) -> list[LedgerLine]:
        return ledger(self.history, self.facts.sign) if self.history.began else []

    @cached_property
    def supplied_a_member(self) -> set[int]:
        """The numbers of the rounds that were rejected, but one of whose models joined a later champion."""
        earned = contributions(self.history) if self.history.began else ()
        return {maker.number for _, makers in earned for maker, _ in makers if not maker.accepted}

    @property
    def outlook(self) -> Outlook | None:
        return self.history.finished.outlook if self.history.finished else None

    @property
    def total_gain(self) -> float:
        """On dev, from the starting model. It is the accepted rounds' gains plus what new splits measured again."""
        return sum(line.gain.value for line in self.ledger)

    @property
    def meets_requirement(self) -> bool:
        required, finished = self.required, self.history.finished
        if required is None or finished is None:
            return True
        score = finished.test.value if finished.test else finished.diagnosis.errors.dev
        return score is not None and self.facts.sign * score <= self.facts.sign * required

    @property
    def test_openings(self) -> int:
        return sum(ending.test is not None for ending in self.history.endings)

    @property
    def failures(self) -> dict[str, int]:
        """How many trials failed for each cause."""
        return dict(Counter(trial.cause for trial in self.history.trials.values() if trial.cause).most_common())

    @property
    def declined(self) -> dict[str, str]:
        """The remedies that never ran because they did not apply, and why."""
        latest = self.history.finished or self.history.chosen
        ran = {past.remedy for past in self.history.rounds}
        return {name: why for name, why in latest.declined.items() if name not in ran} if latest else {}

    @property
    def summary(self) -> list[str]:
        """A sentence for each gap that applies."""
        start, end = self.start, self.diagnosis
        if start is None or end is None:
            return []
        return [self._summary_of(name, start, end) for name in GAPS if end.gaps[name].verdict != "not_applicable"]

    def _summary_of(self, name: GapName, start: Diagnosis, end: Diagnosis) -> str:
        was, now = start.gaps[name].verdict, end.gaps[name].verdict
        if remedies := self._narrowed_by(name):
            by = " and ".join(filter(None, [", ".join(remedies[:-1]), remedies[-1]]))
            if now != "closed":
                return f"{name} was narrowed by {by}, and is {'still' if now == was else 'now'} {now}."
            if was == "closed" and name != "dev_overfit":
                return f"{name} was under its threshold from the start, and was narrowed further by {by}."
            return f"{name} was closed by {by}."
        if was == now == "closed":
            return f"{name} was closed from the start."
        if name == "dev_overfit" or now == "closed":
            return f"{name} is {now}."
        return f"{name} is {now}; no remedy is shown to have narrowed it."

    def _narrowed_by(self, name: GapName) -> list[str]:
        """The credited remedies that did most for this gap, most first."""
        if name == "dev_overfit":  # it is no part of dev loss, so the ledger has no column for it
            mended = (past for past in self.rounds if past.gap == name and past.effect in ("fixed", "narrowed"))
            return list(dict.fromkeys(past.remedy for past in mended))
        total = sum(line.by_gap[name] for line in self.ledger)
        lines = [line for line in self.ledger if line.credited and line.by_gap[name] > MIN_SHARE_TO_NAME * total > 0]
        return [line.remedy for line in sorted(lines, key=lambda line: -line.by_gap[name])]

    def as_json(self) -> dict[str, Any]:
        history = self.history
        ending = _as_json(history.finished) if history.finished else {"test": None, "outlook": None}
        restatement = {"number", "effect", "before", "after"}
        return ending | {
            "outcome": self.outcome,
            "metric": self.facts.metric,
            "task": self.facts.task,
            "seconds": round(history.spent, 1),
            "ledger": [_as_json(line) for line in self.ledger],
            "rounds": [_as_json(past) for past in history.rounds],
            "restated_rounds": [past.model_dump(mode="json", include=restatement) for past in self.rounds],
            "start": _as_json(self.start),
            "diagnosis": _as_json(self.diagnosis),
            "total_gain": self.total_gain,
            "summary": self.summary,
            "learning_curve": _as_json(history.curve),
            "shift": _as_json(history.began.shift if history.began else None),
            "refitted": _as_json(history.refitted),
            "declined": self.declined,
            "failures": self.failures,
            "notes": list(self.facts.notes),
            "leaky_columns": list(self.facts.leaky_columns),
            "test_openings": self.test_openings,
            "meets_requirement": self.meets_requirement,
        }


def _as_json(record: Frozen | None) -> Any:
    if record is None:
        return None
    return record.model_dump(mode="json", exclude={"event", "at"} if isinstance(record, Event) else None)
