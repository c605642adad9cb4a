"""Numbers and findings in words, alike for the terminal and the page."""

import math
import unicodedata

from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.findings import Interval, LearningCurve
from ngauto.record.events import Finished, TestScore

PERCENTAGES = ("error", "accuracy", "balanced_accuracy", "recall")
SHIFT_KINDS = {
    "inputs": "the inputs",
    "labels": "the labels' distribution",
    "relation": "the relation between inputs and labels",
}


def number(value: float | None, metric: str = "", *, digits: int = 4, signed: bool = False) -> str:
    if value is None:
        return "–"
    sign = "+" if signed and value else ""
    if metric in PERCENTAGES:
        return f"{100 * value:{sign}.{2 if digits > 3 or abs(value) < 0.01 else 1}f}%"
    if value == 0 or not 1e-6 <= abs(value) < 1e12:
        return f"{value:{sign}.{min(digits, 2)}g}"
    return f"{value:{sign},.{min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 6)}f}"


def with_interval(interval: Interval, metric: str, *, digits: int = 4, signed: bool = False) -> str:
    value, low, high = (
        number(one, metric, digits=digits, signed=signed) for one in (interval.value, interval.low, interval.high)
    )
    return f"{value} ({low} to {high})"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Control characters in the user's text are shown, not obeyed."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf") and char != "\n" else char for char in text
    )


def curve_in_words(curve: LearningCurve, metric: str) -> str:
    gained = with_interval(curve.last_doubling, metric, digits=2)
    said = f"The last doubling of the rows gained {gained} for {curve.family}."
    said += "".join(
        f" At {one.rows:,} rows, expect {with_interval(one.held_out, metric, digits=3)}." for one in curve.forecasts
    )
    return said + " Train error is above the human level already, so data alone cannot get there." * curve.above_human


def shift_in_words(shift: Shift) -> list[str]:
    moved = ", ".join(SHIFT_KINDS[kind] for kind in shift.kinds)
    lines = [
        f"Deployment rows differ from training rows in {moved}."
        if moved
        else "Deployment rows show no clear difference from training rows."
    ]
    lines += [f"Target: {shift.labels}."] if shift.labels else []
    lines += [f"{column.name}: {column.change}." for column in shift.columns[:5]]
    return lines + (
        [f"Label about {shift.rows_to_label:,} deployment rows to measure the mismatch."] if shift.rows_to_label else []
    )


def against_the_start(test: TestScore, metric: str) -> str:
    gain = test.gain
    verdict = "Better than" if gain.low > 0 else "Worse than" if gain.high < 0 else "Not clearly different from"
    return (
        f"{verdict} the starting model, which scores {number(test.start.value, metric)} on the same rows: "
        f"a gain of {with_interval(gain, metric, digits=2, signed=True)}."
    )


def handover(finished: Finished) -> list[str]:
    """What a user of the delivered model must know about it."""
    lines = []
    if finished.threshold is not None:
        lines.append(f"A row is positive above probability {finished.threshold:.3g}.")
        if finished.test:
            positive = finished.test.classes[-1]
            precision, recall = (number(rate, "recall", digits=3) for rate in (positive.precision, positive.recall))
            lines.append(f"On test, precision is {precision} and recall {recall}.")
    if finished.monotone_verified:
        lines.append(f"Monotone constraints verified: {', '.join(finished.monotone_verified)}.")
    if finished.plain_file:
        lines.append(f"Your fitted estimator, which loads without ngauto, is {finished.plain_file} in the run folder.")
    return lines
