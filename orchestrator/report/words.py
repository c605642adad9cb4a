"""Numbers and names in words, alike for the terminal and the page."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

from ngauto.diagnosis.findings import Interval

PERCENTAGES = ("error", "accuracy", "balanced_accuracy", "recall")  # metrics that people quote in per cent
MAX_DECIMALS = 6
SMALLEST, LARGEST = 1e-5, 1e12  # beyond these, numbers are written with an exponent
NO_VALUE = "–"

Format = Callable[[float], str]


def number(value: float | None, metric: str = "", *, digits: int = 4) -> str:
    """A score of this metric, to so many significant digits."""
    if value is None:
        return NO_VALUE
    if metric in PERCENTAGES:
        return f"{value:.2%}" if digits > 3 or abs(value) < 0.01 else f"{value:.1%}"
    if not SMALLEST <= abs(value) < LARGEST:
        return f"{value:.{digits}g}"
    return f"{value:,.{_decimals(value, digits)}f}"


def percent(share: float | None) -> str:
    return NO_VALUE if share is None else f"{share:.1%}"


def gain(value: float, metric: str) -> str:
    """A difference between two scores, for use in a sentence."""
    return f"{number(100 * value, digits=2)} points" if metric in PERCENTAGES else number(value, digits=2)


def column_format(metric: str, largest: float, *, signed: bool = False) -> Format:
    """Writes differences with the decimals that the largest needs, so that a column of them is seen to add up."""
    scale, sign = 100 if metric in PERCENTAGES else 1, "+" if signed else ""
    if largest and not SMALLEST <= abs(largest) < LARGEST:
        return lambda value: f"{value * scale:{sign}.2g}"
    decimals = _decimals(largest * scale, 3) if largest else 0

    def write(value: float) -> str:
        rounded = round(value * scale, decimals)
        return f"{rounded:{sign},.{decimals}f}" if rounded else "0"

    return write


def units_of_differences(metric: str) -> str:
    return f"percentage points of {metric}" if metric in PERCENTAGES else metric


def with_interval(interval: Interval, metric: str, *, digits: int = 4) -> str:
    value, low, high = (number(one, metric, digits=digits) for one in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def listed(names: Sequence[str], limit: int) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def sentence(clause: str) -> str:
    """A name such as dev_overfit or run.budget keeps its small letter."""
    clause = clause.removesuffix(".")
    is_a_name = re.match(r"\w+[_.]\w", clause)
    return f"{clause if is_a_name else clause[:1].upper() + clause[1:]}."


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """Control characters in the user's text are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    # The two joiners are ordinary spelling in Persian, in Indian scripts and in emoji.
    return unicodedata.category(char) in ("Cc", "Cf", "Cs") and char not in "\n\u200c\u200d"


def _decimals(value: float, digits: int) -> int:
    return min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), MAX_DECIMALS)
