"""The ladder's four gaps and their verdicts. It imports nothing heavy, so that bare numbers are diagnosed at once."""

import math
from typing import Literal

from ngauto.utils.frozen import Frozen

GapName = Literal["bias", "variance", "mismatch", "dev_overfit"]
Verdict = Literal["open", "unclear", "closed", "not_applicable"]
GAPS: tuple[GapName, ...] = ("bias", "variance", "mismatch", "dev_overfit")  # in the playbook's order
ONE_POINT = 0.01
UPPER_BOUND = "an upper bound, as no human level is given"
TINY = 1e-100  # stands in for a threshold of 0


class Errors(Frozen):
    """The rungs, in the metric's own units."""

    human: float | None = None
    train: float | None = None
    train_dev: float | None = None
    dev: float | None = None
    test: float | None = None


class Gap(Frozen):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    threshold: float
    verdict: Verdict = "not_applicable"
    rows_to_tell: int | None = None  # held-out rows at which an unclear verdict would likely be settled
    note: str = ""

    @classmethod
    def measured(cls, value: float, low: float, high: float, threshold: float, rows: int = 0, note: str = "") -> "Gap":
        verdict: Verdict = (
            "open" if low > threshold * (1 + 1e-9) else "closed" if high <= threshold * (1 + 1e-9) else "unclear"
        )
        needed = None
        if verdict == "unclear" and rows:
            reach = value - low if value > threshold else high - value
            needed = round_up(rows * min((reach / max(abs(value - threshold), TINY)) ** 2, 100))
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
    errors: Errors
    gaps: dict[GapName, Gap]
    focus: GapName | None  # the gap to work first: the dominant one, or else the likeliest of the unclear
    reason: str

    @property
    def closed(self) -> bool:
        return all(gap.verdict in ("closed", "not_applicable") for gap in self.gaps.values())


def conclude(errors: Errors, gaps: dict[GapName, Gap], probed: tuple[GapName, str] | None = None) -> Diagnosis:
    """`probed` is the gap that the probes point to, and why. It counts only while no gap is open."""

    def largest(verdict: Verdict) -> GapName | None:
        names = [name for name in GAPS if gaps[name].verdict == verdict and gaps[name].value is not None]
        top = max((gaps[name] for name in names), key=lambda gap: gap.excess, default=None)
        within_noise = (
            n for n in names if top and top.excess - gaps[n].excess <= math.hypot(top.noise, gaps[n].noise) + 1e-9
        )
        return next(within_noise, None)

    if dominant := largest("open"):
        size = f" at {gaps[dominant].excess:.1f} times its threshold" if gaps[dominant].threshold else ""
        return Diagnosis(
            dominant=dominant, errors=errors, gaps=gaps, focus=dominant, reason=f"{dominant} is open{size}"
        )
    focus = largest("unclear") or next((name for name in GAPS if gaps[name].verdict == "unclear"), None)
    reason = f"no gap is shown to be open, and {focus} is the largest unclear one" if focus else "every gap is closed"
    if probed and gaps[probed[0]].verdict == "unclear":
        focus, reason = probed
    return Diagnosis(dominant=None, errors=errors, gaps=gaps, focus=focus, reason=reason)


def diagnose_numbers(errors: Errors, threshold: float = ONE_POINT) -> Diagnosis:
    """From bare error rates, which are taken as exact."""

    def between(upper: float | None, lower: float | None, *, bound: bool = False) -> Gap:
        if upper is None or lower is None:
            return Gap(threshold=threshold)
        value = round(lower - upper, 12)
        return Gap.measured(value, min(value, 0) if bound else value, value, threshold, note=UPPER_BOUND * bound)

    held = errors.dev if errors.train_dev is None else errors.train_dev
    floor = None if errors.train is None else max(errors.train, errors.human or 0)
    gaps: dict[GapName, Gap] = {
        "bias": between(errors.human or 0, errors.train, bound=errors.human is None),
        "variance": between(floor, held, bound=errors.human is None),
        "mismatch": between(errors.train_dev, errors.dev),
        "dev_overfit": between(errors.dev, errors.test),
    }
    return conclude(errors, gaps)


def round_up(count: float) -> int:
    """To two significant digits: these are rough figures."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return int(math.ceil(count / unit) * unit)
