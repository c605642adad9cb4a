"""What changed between two diagnoses, read against one reference level.

An estimated level moves as better models are found, so the audit reads every round against the last.
"""

import math
from typing import Literal

from ngauto.diagnosis.gaps import Diagnosis, Errors, Gap, GapName, Reference, conclude

Effect = Literal["fixed", "narrowed", "helped_elsewhere", "not_proven", "none"]
PROVEN: tuple[Effect, ...] = ("fixed", "narrowed", "helped_elsewhere")


def restated(diagnosis: Diagnosis, reference: Reference | None, noise: float, sign: int) -> Diagnosis:
    """The same rungs, read against a later reference level.

    `noise` is the half-width of the interval on the level's move. `sign` is -1 where a higher score is better.
    """
    errors, old = diagnosis.errors, diagnosis.reference
    if reference is None or old is None or old == reference or errors.train is None or errors.held_out is None:
        return diagnosis
    moved: dict[GapName, Gap] = {
        "bias": _moved(diagnosis.gaps["bias"], sign * (errors.train - reference.value), noise),
        "variance": _moved(diagnosis.gaps["variance"], sign * errors.held_out - _floor(errors, reference, sign), noise),
    }
    human = reference.value if reference.source == "given" else None
    return conclude(errors.but(human=human), diagnosis.gaps | moved, reference)


def _moved(gap: Gap, value: float, noise: float) -> Gap:
    if gap.value is None or gap.low is None or gap.high is None:
        return gap
    below, above = math.hypot(gap.value - gap.low, noise), math.hypot(gap.high - gap.value, noise)
    return Gap.measured(value, value - below, value + above, gap.threshold, note=gap.note)


def _floor(errors: Errors, reference: Reference | None, sign: int) -> float:
    """The loss where bias ends and variance begins. Fitting below the reference level is neither."""
    levels = (errors.train, reference.value if reference else None)
    return max((sign * level for level in levels if level is not None), default=0.0)


def gain_by_gap(before: Errors, after: Errors, reference: Reference | None, sign: int) -> dict[GapName, float]:
    """Splits the gain in dev loss exactly: dev loss over the reference level is the sum of these three gaps."""

    def gaps(errors: Errors) -> tuple[float, float, float]:
        floor, held_out = _floor(errors, reference, sign), sign * (errors.held_out or 0.0)
        return floor, held_out - floor, sign * (errors.dev or 0.0) - held_out

    names: tuple[GapName, ...] = ("bias", "variance", "mismatch")
    return {name: old - new for name, old, new in zip(names, gaps(before), gaps(after), strict=True)}


def effect_on(gap: GapName, before: Diagnosis, after: Diagnosis, sign: int) -> Effect:
    """What a proven gain did to this gap."""
    old, new = before.gaps[gap], after.gaps[gap]
    if old.value is None or new.value is None or old.value <= old.threshold or new.value >= old.value:
        return "helped_elsewhere"
    # A gap that shrank only because its easier rung got worse is not mended.
    harder = {"bias": "train", "variance": "held_out", "mismatch": "dev"}.get(gap)
    if harder and sign * getattr(after.errors, harder) >= sign * getattr(before.errors, harder):
        return "helped_elsewhere"
    return "fixed" if new.verdict == "closed" else "narrowed"
