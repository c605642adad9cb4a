"""What a run gives back to Python."""

# Without this, inspect.signature fails on the names that only type checkers import.
from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ngauto.diagnosis.findings import Outlook
from ngauto.diagnosis.gaps import GAPS
from ngauto.record.audit import Audit
from ngauto.record.events import Round, TestScore

if TYPE_CHECKING:
    import pandas as pd

    from ngauto.delivery.model import Model

AS_RECORDED = ("number", "gap", "remedy", "changed", "accepted", "effect", "trials", "seconds", "reason", "params")
GAP_MOVES = [(name, when) for name in GAPS for when in ("before", "after")]
AUDIT_COLUMNS = [*AS_RECORDED, "gain", "gain_low", "gain_high", "dev", *map("_".join, GAP_MOVES)]


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    record: Audit

    @property
    def outcome(self) -> str:
        return self.record.outcome

    @property
    def test(self) -> TestScore | None:
        finished = self.record.history.finished
        return finished.test if finished else None

    @cached_property
    def model(self) -> Model:
        from ngauto.delivery.model import Model

        return Model.load(self.folder)

    @property
    def audit(self) -> pd.DataFrame:
        """A row for each round, with its gaps read against the last reference level."""
        import pandas as pd

        return pd.DataFrame(map(_audit_row, self.record.rounds), columns=AUDIT_COLUMNS)

    @property
    def ledger(self) -> pd.DataFrame:
        """A row for each remedy: its gain on dev, that gain by gap, and its gain on the test rows."""
        import pandas as pd

        return pd.json_normalize([line.model_dump() for line in self.record.ledger], sep="_")

    @property
    def outlook(self) -> Outlook | None:
        return self.record.outlook

    @property
    def metrics(self) -> dict[str, float]:
        """Flat numbers, as experiment trackers take them."""
        diagnosis = self.record.diagnosis
        numbers = (
            dict(diagnosis.errors) | {name: gap.value for name, gap in diagnosis.gaps.items()} if diagnosis else {}
        )
        numbers |= {"test_low": self.test.low, "test_high": self.test.high} if self.test else {}
        numbers |= {"rounds": len(self.record.history.rounds), "seconds": self.record.history.spent}
        return {name: float(value) for name, value in numbers.items() if value is not None}

    @property
    def params(self) -> dict[str, Any]:
        """The recipe of the delivered model, or of the champion while the run is going, flat. Weights add up to 1."""
        history = self.record.history
        flat: dict[str, Any] = {"metric": self.record.facts.metric, "outcome": self.outcome}
        if ending := history.refitted or history.finished:
            members = [(member.recipe, member.share) for member in ending.members]
        else:
            members = [(it, history.champion.share(it)) for it in history.champion.recipes] if history.began else []
        for place, (recipe, share) in enumerate(sorted(members, key=lambda member: -member[1]), start=1):
            settings = {"family": recipe.family, "weight": share} | recipe.settings
            flat |= {f"member{place}.{name}": value for name, value in settings.items()}
        return flat

    def __repr__(self) -> str:
        score = f", test {self.record.facts.metric} {self.test.value:.4g}" if self.test else ""
        return f"<ngauto run in {self.folder}: {self.outcome}{score}>"

    def _repr_html_(self) -> str:
        from ngauto.report.page import render_report

        page = escape(render_report(self.record))
        return f'<iframe srcdoc="{page}" sandbox="" style="width:100%;height:720px;border:0"></iframe>'


def _audit_row(past: Round) -> list[Any]:
    gain = (past.gain.value, past.gain.low, past.gain.high) if past.gain else (None, None, None)
    moves = (getattr(past, when).gaps[name].value for name, when in GAP_MOVES)
    return [*(getattr(past, name) for name in AS_RECORDED), *gain, past.after.errors.dev, *moves]
