"""Categories and free text, spelt alike whether they come from a file or went through pandas or a spreadsheet."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import MISSING, as_text, is_numeric, listed, matches, sample_of, without
from ngauto.io.schema import Column

SAMPLE = 2_000
FEW_VALUES = 10  # this many phrases are categories, however few the rows
MIN_MEAN_WORDS = 2.5  # names and titles have about two
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # scripts with no spaces
LETTERS_PER_UNSPACED_WORD = 2
WHOLE_FLOAT = re.compile(r"(-?[0-9]+)[.,]0")


def is_free_text(text: pa.Array) -> bool:
    """Several words a cell, and mostly distinct."""
    sample = sample_of(text, SAMPLE)
    if len(pc.unique(sample)) <= max(len(sample) / 2, FEW_VALUES):
        return False
    words = pc.mean(pc.count_substring_regex(sample, r"[^\s]+")).as_py()
    unspaced = pc.mean(pc.count_substring_regex(sample, UNSPACED)).as_py()
    return bool(words + unspaced / LETTERS_PER_UNSPACED_WORD >= MIN_MEAN_WORDS)


def describe_categories(name: str, cells: pa.Array) -> tuple[Column, str | None]:
    """The column, and what the user should know about it."""
    distinct = pc.unique(as_text(cells).fill_null(""))
    missing = set(distinct.filter(pc.is_in(distinct, pa.array(MISSING))).to_pylist())
    # Alone, NA is how R writes a missing value. Beside another spelling of one it is a value, such as North America.
    words = missing & ({"None"} if len(missing) == 1 else {"None", "NA"})
    codes = distinct.filter(matches(distinct, r"\d+"))
    lengths = pc.unique(pc.utf8_length(codes)).to_pylist() if matches(codes, r"0\d+").any() else []
    column = Column(
        name=name,
        kind="category",
        words=tuple(sorted(words)),
        blank="None" if missing == {"None"} else None,
        digits=tuple(sorted(lengths)),
    )
    if words and not column.blank:
        return column, (
            f"has {listed(column.words)} as a category apart from missing values. pandas.read_csv merges them "
            "unless it is given keep_default_na=False."
        )
    spelt = sorted(missing - words - {""})
    return column, f"has {listed(spelt)}, read as missing." if spelt else None


def parse_categories(cells: pa.Array, column: Column, where: str) -> pa.Array:
    if len(column.digits) > 1 and is_numeric(cells) and cells.null_count < len(cells):
        raise InputError(
            f"{where} holds numbers, but in training it held codes with leading zeros, which numbers have lost. "
            "Load it as text, with dtype=str."
        )
    text = without(as_text(cells), MISSING - set(column.words))
    if column.kind == "text":
        return text
    distinct = pc.unique(text)
    # Identifiers run to millions, so only the values that could change are visited.
    padded = r"|\d+" if column.digits else ""
    changeable = matches(distinct, rf"(?s).*[^[:ascii:]].*|-?\d+[.,]0|(?i:true|false){padded}")
    if changeable.any():
        spelt = [spell_category(value, column) for value in distinct.filter(changeable).to_pylist()]
        text = pc.replace_with_mask(distinct, changeable, pa.array(spelt)).take(pc.index_in(text, distinct))
    return text.fill_null(column.blank) if column.blank else text


def spell_category(value: str, column: Column | None = None) -> str:
    """The one spelling of a value that programs write in several ways: 1 and 1.0, TRUE and True, ö and o with dots."""
    # Not Arrow's normalisation, whose result depends on its version.
    value = unicodedata.normalize("NFC", value).replace("\u00a0", " ")
    if whole := WHOLE_FLOAT.fullmatch(value):
        value = whole[1]
    if value.lower() in ("true", "false"):
        return value.capitalize()
    if column and len(column.digits) == 1 and value.isascii() and value.isdigit():
        return value.zfill(column.digits[0])
    return value
