"""Text cells with numbers or a list inside: `103.52 bhp`, `2h 50m`, `18:30`, `drama|comedy`.

As categories, nearly every such value would be rare or unseen. A pattern takes each cell apart into numeric columns.
"""

import re
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ngauto.data.rows import random_rows
from ngauto.io.parse_numbers import NUMERALS
from ngauto.io.schema import Mark
from ngauto.utils.arrays import Array
from ngauto.utils.frozen import Frozen

SAMPLE = 2_000
MIN_DISTINCT = 11  # fewer values are learnt well enough as categories
MIN_FITTING = 0.9  # the share of cells that must follow the pattern; the others are missing
MAX_UNITS = 6  # of one column. More suggest codes or addresses
MIN_UNIT_SHARE = 0.005
MAX_AMOUNTS = 3  # in one cell, as in 10 x 20 x 30
MAX_TAGS = 64  # the commonest, which get a column each
MIN_SHARE_OF_LISTS = 0.1  # of the cells, that hold several tags
MIN_SHARE_RECURRING = 0.8  # of all tags written, that another cell has too
TAG_SEPARATORS = "|;,/+"

CURRENCY = r"[$€£¥₹]|(?:rs|kr|usd|eur|gbp|chf|inr|jpy|cny|cad|aud|brl|sek|nok|dkk|pln|r\$|us\$)\.?"
PERIOD = r"fy|year|month|week|day|q(?=[1-4]\D+\d)"  # as in FY2024, week 12 and Q1 2024
LEAD = re.compile(rf"[<>≤≥~=\s]*({CURRENCY}|{PERIOD})?\s*([-+−]?)(?=\d)")
AMOUNT = re.compile(r"(\d+(?:[.,]\d+)*)(\D*(?:(?<=m)[23]$)?)")  # m2 and cm3 are units
CLOCK = re.compile(r"(\d{1,3})(?::([0-5]\d))?(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?")
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"]+)""")

# Units that measure one quantity, each with its size. Amounts in several of them become one number.
CONVERTIBLE: tuple[dict[str, float], ...] = (
    {"": 1, "k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9},
    {"": 1, "lakh": 1e5, "lac": 1e5, "crore": 1e7, "cr": 1e7},
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.3495, "lb": 453.592},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, '"': 0.0254, "ft": 0.3048, "'": 0.3048, "mi": 1609.34},
    {"ml": 1e-3, "cl": 1e-2, "l": 1},
    {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40},
    {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
    | {"d": 86_400, "day": 86_400, "week": 604_800, "month": 2_629_800, "year": 31_557_600},
)


class Pattern(Frozen):
    kind: Literal["amounts", "clock", "tags"]
    parts: tuple[str, ...]  # the names of the columns made: units, "hours" or "minutes", or tags
    mark: str = ""  # the decimal mark of amounts, or what separates tags
    factors: dict[str, float] = Field(default_factory=dict)  # from other units to the only one in `parts`

    def parse(self, cell: str) -> list[float] | None:
        """A value for each part, or None if the cell does not follow the pattern."""
        if self.kind == "tags":
            tags = _tags(cell, self.mark)
            return [float(tag in tags) for tag in self.parts]
        if self.kind == "clock":
            value = _clock(cell, in_minutes=self.parts == ("minutes",))
            return None if value is None else [value]
        amounts = _amounts(cell, "," if self.mark == "," else ".")
        if amounts and amounts.keys() <= self.factors.keys():
            return [sum(value * self.factors[unit] for unit, value in amounts.items())]
        if list(amounts) == [""] and len(self.parts) == 1:  # a bare number has the column's only unit
            return [amounts[""]]
        if not amounts or not amounts.keys() <= set(self.parts):
            return None
        return [amounts.get(unit, np.nan) for unit in self.parts]

    def encode(self, cells: Array) -> Array:
        which, distinct = pd.factorize(cells)
        missing = [np.nan] * len(self.parts)
        values: Array = np.array([*(self.parse(cell) or missing for cell in distinct), missing])[which]
        return values

    @property
    def description(self) -> str:
        if self.kind == "amounts":
            return f"numbers with the unit {self.parts[0]!r}" if len(self.parts) == 1 else "numbers with units"
        return "a list of tags" if self.kind == "tags" else "a time of day or a duration"


def find_pattern(cells: pd.Series, decimal: Mark | None) -> Pattern | None:
    filled = cells.dropna()
    sample = filled.iloc[random_rows(len(filled), SAMPLE)].tolist()
    if len(set(sample)) < MIN_DISTINCT:
        return None
    if sum(bool(LEAD.match(cell.lower())) for cell in sample) < MIN_FITTING * len(sample):
        return _find_tags(sample)
    return _find_clock(sample) or _find_amounts(sample, decimal) or _find_tags(sample)


def _fits(pattern: Pattern, sample: list[str]) -> Pattern | None:
    return pattern if sum(pattern.parse(cell) is not None for cell in sample) >= MIN_FITTING * len(sample) else None


def _find_clock(sample: list[str]) -> Pattern | None:
    # Among 1:02:10, a cell such as 59:30 has left out the hours, not the seconds.
    has_seconds = any(cell.count(":") == 2 for cell in sample)
    in_minutes = has_seconds and any(re.fullmatch(r"(?:2[5-9]|[3-5]\d):\d\d", cell) for cell in sample)
    return _fits(Pattern(kind="clock", parts=("minutes" if in_minutes else "hours",)), sample)


def _clock(cell: str, *, in_minutes: bool) -> float | None:
    found = CLOCK.fullmatch(cell.lower())
    if not found or not (found[2] or found[4]):
        return None
    hours = int(found[1]) % 12 + (12 if found[4] == "p" else 0) if found[4] else int(found[1])
    value = hours + int(found[2] or 0) / 60 + float(found[3] or 0) / 3600
    return 60 * value if in_minutes and found[3] else value


def _find_amounts(sample: list[str], decimal: Mark | None) -> Pattern | None:
    # A mark with other than three digits after it cannot separate thousands.
    commas, points = (sum(bool(re.search(rf"\d[{mark}](?!\d{{3}}(?!\d))\d", it)) for it in sample) for mark in ",.")
    mark: Mark = (decimal or ".") if commas == points else "," if commas > points else "."
    amounts = [_amounts(cell, mark) for cell in sample]
    counts = Counter(unit for found in amounts for unit in found)
    units = sorted(unit for unit, count in counts.items() if count >= max(MIN_UNIT_SHARE * len(sample), 2))
    if len(units) == 2 and "" in units and max(map(len, amounts)) == 1 and not _is_factor(units[1]):
        units.remove("")  # some cells leave the unit out
    has_leading_zeros = sum(bool(re.match(r"0\d", cell)) for cell in sample) > (1 - MIN_FITTING) * len(sample)
    if not any(units) or len(units) > MAX_UNITS or (has_leading_zeros and not has_worded_unit(units)):
        return None
    sizes = next((sizes for sizes in CONVERTIBLE if len(units) > 1 and set(units) <= set(sizes)), None)
    if sizes is None:
        return _fits(Pattern(kind="amounts", parts=tuple(units), mark=mark), sample)
    usual = max(filter(None, units), key=lambda unit: counts[unit])
    factors = {unit: size / sizes[usual] for unit, size in sizes.items()}
    return _fits(Pattern(kind="amounts", parts=(usual,), mark=mark, factors=factors), sample)


def _is_factor(unit: str) -> bool:
    """As the k of 1.2k is, beside 950."""
    return any("" in sizes and unit in sizes for sizes in CONVERTIBLE)


def has_worded_unit(units: tuple[str, ...] | list[str]) -> bool:
    """Whether any unit is more than punctuation, which also separates the parts of codes and telephone numbers."""
    return any(re.search(r"[^\W\d_]|[$€£¥₹%°'\"]", unit) for unit in units)


def _amounts(cell: str, mark: Mark) -> dict[str, float]:
    """The cell's numbers by the unit that follows each. Empty if the cell does not start with a number."""
    text = cell.lower()
    lead = LEAD.match(text)
    found = AMOUNT.findall(text[lead.end() :]) if lead else []
    if not lead or len(found) > MAX_AMOUNTS:
        return {}
    amounts: dict[str, float] = {}
    for digits, after in found:
        # A number that is impossible under the column's decimal mark, such as 1,5 under ".", has the other one.
        own_mark = next((it for it in (mark, ".", ",") if re.fullmatch(NUMERALS[it], digits)), None)
        if own_mark is None:
            return {}
        value = float(digits.replace("." if own_mark == "," else ",", "").replace(",", "."))
        unit = after.strip(" \t@,.+")
        unit = unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit  # 1 year, 2 years
        if not amounts:
            unit = f"{lead[1] or ''} {unit}".strip()
            value = -value if lead[2] in ("-", "−") else value
        amounts[f"{unit} {len(amounts) + 1}" if unit in amounts else unit] = value
    return amounts


def _find_tags(sample: list[str]) -> Pattern | None:
    for mark in TAG_SEPARATORS:
        if not any(mark in cell or cell.startswith(("[", "{")) for cell in sample):
            continue
        lists = [_tags(cell, mark) for cell in sample]
        counts = Counter(tag for tags in lists for tag in tags)
        common = sorted((tag for tag, count in counts.items() if count > 1), key=lambda tag: (-counts[tag], tag))
        has_lists = sum(len(tags) > 1 for tags in lists) >= MIN_SHARE_OF_LISTS * len(sample)
        # Tags recur, in many combinations. The parts of "Lyon, France" and "Smith, J" do not.
        recur = sum(counts[tag] for tag in common) >= MIN_SHARE_RECURRING * counts.total()
        if has_lists and recur and len(counts) < len(set(sample)):
            return Pattern(kind="tags", parts=tuple(common[:MAX_TAGS]), mark=mark)
    return None


def _tags(cell: str, mark: str) -> set[str]:
    if cell.startswith(("[", "{")) and cell.endswith(("]", "}")):  # as Python, NumPy, JSON and PostgreSQL write lists
        tags = ["".join(groups) for groups in QUOTED.findall(cell[1:-1])]
    else:
        tags = cell.split(mark)
    return {tag.strip().casefold() for tag in tags} - {""}
