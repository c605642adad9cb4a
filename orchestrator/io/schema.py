"""What the training table taught about its columns. It is stored with the model, so every later table reads alike."""

from typing import Literal

from ngauto.config import ColumnType
from ngauto.utils.frozen import Frozen

Mark = Literal[".", ","]


class Column(Frozen):
    name: str
    kind: ColumnType
    boolean: bool = False  # numbers: only 0 and 1, so other tables may spell them as words
    typed_as: Literal["text", "number"] | None = None  # categories: what the source's own categorical held
    lenient: bool = False  # numbers and dates: any unreadable cell is missing, not an error
    gaps: tuple[str, ...] = ()  # numbers and dates: this column's own words for a missing value
    day_first: bool | None = None  # dates: the order that the training table used, if it showed one
    words: tuple[str, ...] = ()  # categories: values here, although they spell a missing value elsewhere
    blank: str | None = None  # categories: the word that an empty cell stands for, since pandas blanks it
    digits: tuple[int, ...] = ()  # categories: the lengths of the codes, if some have leading zeros


class Reading(Frozen):
    """The config's keys about how files are written."""

    header: bool | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


class Schema(Frozen):
    columns: tuple[Column, ...]
    target: str
    reading: Reading = Reading()
    positions: tuple[str, ...] = ()  # with no header: the names given to all columns, target and ignored included
    separator: str | None = None  # None unless the training table was a text file
    decimal: Mark | None = None  # the training table's decimal mark
