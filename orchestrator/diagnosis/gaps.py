"""The ladder's four gaps and their verdicts. It imports nothing heavy, so that bare numbers are diagnosed at once."""

import math
from typing import Literal

from ngauto.diagnosis.findings import Interval
from ngauto.utils.frozen import Frozen

GapName = Literal["bias", "variance", "mismatch", "dev_overfit"]
Verdict = Literal["open", "unclear", "closed", "not_applicable"]
GAPS: tuple[GapName, ...] = ("bias", "variance", "mismatch", "dev_overfit")  # in the playbook's order
ONE_POINT = 0.01
UPPER_BOUND = "an upper bound, as no human level is given"
TINY = 1e-100  # stands in for a threshold of 0
ROUNDING = 1e-9  # a gap that equals its threshold must not open by a rounding error
MAX_TIMES_THE_ROWS = 100  # for a gap that lies on its threshold, no number of rows would settle the verdict


class Errors(Frozen):
    """The rungs, in the metric's own units."""

    human: float | None = None
    train: float | None = None
    train_dev: float | None = None
    dev: float | None = None
    test: float | None = None

    @property
    def held_out(self) -> float | None:
        """On unseen rows of the training distribution."""
        return self.dev if self.train_dev is None else self.train_dev


class Reference(Interval):
    """The top of the ladder, in the metric's own units: the human level, or the estimate that takes its place."""

    source: Literal["given", "estimated"]

    @classmethod
    def given(cls, level: float) -> Reference:
        return cls(value=level, low=level, high=level, source="given")


class Gap(Frozen):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    threshold: float
    verdict: Verdict = "not_applicable"
    rows_to_tell: int | None = None  # held-out rows at which an unclear verdict would likely be settled
    note: str = ""

    @classmethod
    def measured(cls, value: float, low: float, high: float, threshold: float, rows: int = 0, note: str = "") -> Gap:
        """`rows` are those that it was measured on, where more of them would narrow the interval."""
        bar = threshold * (1 + ROUNDING)
        verdict: Verdict = "open" if low > bar else "closed" if high <= bar else "unclear"
        needed = None
        if verdict == "unclear" and rows:
            towards_threshold = value - low if value > threshold else high - value
            too_wide_by = towards_threshold / max(abs(value - threshold), TINY)
            needed = round_up(rows * min(too_wide_by**2, MAX_TIMES_THE_ROWS))
        return cls(
            value=value, low=low, high=high, threshold=threshold, verdict=verdict, rows_to_tell=needed, note=note
        )

    @property
    def excess(self) -> float:
        """Its size in thresholds."""
        return (self.value or 0.0) / max(self.threshold, TINY)

    @property
    def noise(self) -> float:
        """About one standard error, in thresholds."""
        return ((self.high or 0.0) - (self.value or 0.0)) / 2 / max(self.threshold, TINY)


class Diagnosis(Frozen):
    dominant: GapName | None
    reference: Reference | None = None  # None for bare numbers with no human level, and in such runs of format 1
    errors: Errors
    gaps: dict[GapName, Gap]
    focus: GapName | None  # the gap to work first: the dominant one, or else the largest of the unclear
    reason: str

    @property
    def closed(self) -> bool:
        return all(gap.verdict in ("closed", "not_applicable") for gap in self.gaps.values())

    @property
    def is_estimated(self) -> bool:
        """Whether bias and variance rest on an estimate, for want of a human level."""
        return self.errors.human is None


def conclude(errors: Errors, gaps: dict[GapName, Gap], reference: Reference | None = None) -> Diagnosis:
    """Names the dominant gap, and the one to work first."""
    dominant = _largest(gaps, "open")
    focus = dominant or _largest(gaps, "unclear") or next((it for it in GAPS if gaps[it].verdict == "unclear"), None)
    if dominant:
        size = f" at {gaps[dominant].excess:.1f} times its threshold" if gaps[dominant].threshold else ""
        reason = f"{dominant} is open{size}"
    elif focus:
        reason = f"no gap is shown to be open, and {focus} is the largest unclear one"
    else:
        reason = "every gap is closed"
    return Diagnosis(dominant=dominant, reference=reference, errors=errors, gaps=gaps, focus=focus, reason=reason)


def _largest(gaps: dict[GapName, Gap], verdict: Verdict) -> GapName | None:
    """The playbook's order breaks ties within noise."""
    names = [name for name in GAPS if gaps[name].verdict == verdict and gaps[name].value is not None]
    if not names:
        return None
    top = max((gaps[name] for name in names), key=lambda gap: gap.excess)
    return next(it for it in names if top.excess - gaps[it].excess <= math.hypot(top.noise, gaps[it].noise) + ROUNDING)


def diagnose_numbers(errors: Errors, threshold: float = ONE_POINT) -> Diagnosis:
    """From bare error rates, which are taken as exact."""

    def between(upper: float | None, lower: float | None, *, bound: bool = False) -> Gap:
        if upper is None or lower is None:
            return Gap(threshold=threshold)
        value = round(lower - upper, 12)
        if bound:
            return Gap.measured(value, min(value, 0), value, threshold, note=UPPER_BOUND)
        return Gap.measured(value, value, value, threshold)

    floor = None if errors.train is None else max(errors.train, errors.human or 0)
    gaps: dict[GapName, Gap] = {
        "bias": between(errors.human or 0, errors.train, bound=errors.human is None),
        "variance": between(floor, errors.held_out, bound=errors.human is None),
        "mismatch": between(errors.train_dev, errors.dev),
        "dev_overfit": between(errors.dev, errors.test),
    }
    return conclude(errors, gaps, None if errors.human is None else Reference.given(errors.human))


def round_up(count: float) -> int:
    """To two significant digits: these are rough figures."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return int(math.ceil(count / unit) * unit)
