"""Features in the user's terms: columns by name, values as the user would write them, and texts by their words."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ngauto.data.layout import Layout

EPOCH = date(1970, 1, 1)
DIGITS = 4
WORD = re.compile(r"(?<![\w'\u2019])\w{2,}(?![\w'\u2019])")  # not the halves of "don't" or "I've"
LETTERS_READ = 1000  # of each text: its start shows its subject, and long documents would take seconds


@dataclass(frozen=True)
class ColumnLabel:
    name: str  # such as "signed_up (month)"
    source: str  # the table's column that it comes from
    categories: tuple[str, ...] | None = None
    origin: float = 0.0  # these three undo the encoding that `Layout` describes
    scale: float = 1.0
    is_logged: bool = False
    is_date: bool = False  # its values count days
    is_photo: bool = False  # one of many numbers that summarise a photo, and that mean nothing alone

    def format(self, value: float) -> str:
        if self.categories is not None:
            return repr(self.categories[int(value)])
        original = self.origin + self.scale * (math.sinh(value) if self.is_logged else float(value))
        if self.is_date:
            with suppress(OverflowError):  # a year past 9999 stays a count of days
                return str(EPOCH + timedelta(days=original))
        if self.origin:  # its values differ only in their last digits
            return f"{original:,.12g}"
        return f"{original:,.0f}" if 10**DIGITS <= abs(original) < 1e15 else f"{original:.{DIGITS}g}"


def column_labels(layout: Layout) -> list[ColumnLabel]:
    """One for each column of `Rows.x`."""
    labels = []
    for name, source in zip(layout.names, layout.sources, strict=True):
        if source in layout.dates and name == f"{source} (days)":
            label = ColumnLabel(source, source, origin=layout.origins[source], is_date=True)
        elif source in layout.images:
            label = ColumnLabel(source, source, is_photo=True)
        else:
            origin, scale = layout.origins.get(name, 0.0), layout.scales.get(name, 1.0)
            label = ColumnLabel(name, source, layout.categories.get(name), origin, scale, name in layout.logged)
        labels.append(label)
    return labels


def words_of(text: str) -> set[str]:
    return set(WORD.findall(text[:LETTERS_READ].lower())).difference(ENGLISH_STOP_WORDS)


def word_counts(texts: Iterable[str]) -> Counter[str]:
    """In how many of the texts each word occurs."""
    return Counter(word for text in texts for word in words_of(text))
