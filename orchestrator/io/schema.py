"""The column types inferred from the training table. They are stored with the model, so later tables read alike."""

from typing import Any, Literal

from pydantic import model_validator

from ngauto.config import ColumnType
from ngauto.utils.frozen import Frozen

Mark = Literal[".", ","]  # a decimal mark
Kind = ColumnType | Literal["vector"]  # a vector is a list of numbers in each cell


class Column(Frozen):
    name: str
    kind: Kind
    # Numbers and dates
    boolean: bool = False  # only 0 and 1, so other tables may spell them as words
    spelt: tuple[str, str] | None = None  # the training table's words for 0 and 1, if it used words
    lenient: bool = False  # any unreadable cell is missing, not an error
    gaps: tuple[str, ...] = ()  # this column's own words for a missing value
    # Dates
    day_first: bool | None = None  # the order that the training table used, if it showed one
    year_first: bool = False  # 21-01-04 is in 2021
    zoned: bool | None = None  # whether times came with a time zone. None, as in format 1, accepts both
    # Categories
    words: tuple[str, ...] = ()  # values here, although they spell a missing value elsewhere
    blank: str | None = None  # the word that an empty cell stands for, since pandas reads that word as missing
    digits: tuple[int, ...] = ()  # the lengths of the codes, if some have leading zeros

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Format 1 stored `typed_as`, which its layout repeats."""
        return {key: value for key, value in fields.items() if key != "typed_as"}


class Reading(Frozen):
    """The config's keys about how files are written."""

    header: bool | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    year_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


class Schema(Frozen):
    columns: tuple[Column, ...]
    target: str
    reading: Reading = Reading()
    positions: tuple[str, ...] = ()  # with no header: the names given to all columns, target and ignored included
    separator: str | None = None  # None unless the training table was a text file
    decimal: Mark | None = None  # the training table's decimal mark
    index_is_read: bool = True  # format 1 read a Parquet file's named index like any other column
