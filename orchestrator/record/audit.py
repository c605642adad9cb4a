"""The audit: which remedy did what to which gap. It is worked out from the log alone."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ngauto.diagnosis.gaps import GAPS, Diagnosis
from ngauto.errors import InputError
from ngauto.record.events import Opened
from ngauto.record.folder import RunFolder
from ngauto.record.history import History


@dataclass(frozen=True)
class Audit:
    history: History
    outcome: str  # one of the four, or "running" or "interrupted"
    required: float | None  # goal.require

    @classmethod
    def read(cls, path: Path) -> "Audit":
        folder = RunFolder(path)
        history = folder.read()
        if not history.sessions:
            raise InputError(f"{path} holds no ngauto run.")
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
    def total_gain(self) -> float:
        """On dev, from the starting model. It is the accepted rounds' gains plus what new splits measured again."""
        return sum(past.gain.value * past.accepted + past.remeasured for past in self.history.rounds if past.gain)

    @property
    def meets_requirement(self) -> bool:
        required, finished = self.required, self.history.finished
        if required is None or finished is None:
            return True
        score = finished.test.value if finished.test else finished.diagnosis.errors.dev
        return score is not None and (score >= required if self.facts.higher_is_better else score <= required)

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
        history, lines = self.history, []
        for name in GAPS if history.began else ():
            first, last = history.start.diagnosis.gaps[name], (self.diagnosis or history.diagnosis).gaps[name]
            credited = [past for past in history.rounds if past.gap == name and past.effect in ("fixed", "narrowed")]
            by = ", ".join(dict.fromkeys(past.remedy for past in credited))
            if last.verdict == "not_applicable":
                continue
            if last.verdict == "closed" and any(past.effect == "fixed" for past in credited):
                lines.append(f"{name} was closed by {by}.")
            elif credited:
                lines.append(f"{name} was narrowed by {by}, and is now {last.verdict}.")
            elif first.verdict == last.verdict == "closed":
                lines.append(f"{name} was closed from the start.")
            else:
                lines.append(f"{name} is {last.verdict}; no remedy is shown to have narrowed it.")
        return lines

    def as_json(self) -> dict[str, Any]:
        history, finished = self.history, self.history.finished
        ending = finished.model_dump(mode="json", exclude={"event", "at"}) if finished else {"test": None}
        return ending | {
            "outcome": self.outcome,
            "metric": self.facts.metric,
            "task": self.facts.task,
            "seconds": round(history.spent, 1),
            "rounds": [past.model_dump(mode="json", exclude={"event", "at"}) for past in history.rounds],
            "start": history.start.diagnosis.model_dump(mode="json") if history.began else None,
            "diagnosis": self.diagnosis.model_dump(mode="json") if self.diagnosis else None,
            "total_gain": self.total_gain,
            "summary": self.summary,
            "learning_curve": history.curve.model_dump(mode="json") if history.curve else None,
            "shift": history.began.shift.model_dump(mode="json") if history.began and history.began.shift else None,
            "declined": self.declined,
            "failures": self.failures,
            "notes": list(self.facts.notes),
            "leaky_columns": list(self.facts.leaky_columns),
            "test_openings": self.test_openings,
            "meets_requirement": self.meets_requirement,
        }
