"""Categories and free text, spelt alike whether they come from a file or went through pandas or a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import GAPS, as_text, is_numeric, listed, matches, without
from ngauto.io.schema import Column

SAMPLE = 2_000


def is_free_text(text: pa.Array) -> bool:
    """Several words a cell, and mostly distinct."""
    sample = text.drop_null()
    sample = sample[:: max(1, len(sample) // SAMPLE)]
    if len(pc.unique(sample)) <= max(len(sample) / 2, 10):
        return False
    words = pc.mean(pc.count_substring_regex(sample, r"[^\s]+")).as_py()
    unspaced = pc.mean(pc.count_substring_regex(sample, r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")).as_py()
    return bool(words + unspaced / 2 >= 2.5)


def describe_categories(name: str, cells: pa.Array) -> tuple[Column, str | None]:
    """The column, and what the user should know about it."""
    distinct = pc.unique(as_text(cells).fill_null(""))
    gaps = set(distinct.filter(pc.is_in(distinct, pa.array(GAPS))).to_pylist())
    # Alone, NA is how R writes a gap. Beside another kind of gap it is a value, such as North America.
    words = gaps & ({"None"} if len(gaps) == 1 else {"None", "NA"})
    codes = distinct.filter(matches(distinct, r"\d+"))
    lengths = pc.unique(pc.utf8_length(codes)).to_pylist() if matches(codes, r"0\d+").any() else []
    column = Column(
        name=name,
        kind="category",
        words=tuple(sorted(words)),
        blank="None" if gaps == {"None"} else None,
        digits=tuple(sorted(lengths)),
    )
    if words and not column.blank:
        return column, (
            f"has {listed(column.words)} as a category apart from missing values. pandas.read_csv merges them "
            "unless it is given keep_default_na=False."
        )
    spelt = sorted(gaps - words - {""})
    return column, f"has {listed(spelt)}, read as missing." if spelt else None


def parse_categories(cells: pa.Array, column: Column, where: str) -> pa.Array:
    if len(column.digits) > 1 and is_numeric(cells) and cells.null_count < len(cells):
        raise InputError(
            f"{where} holds numbers, but in training it held codes with leading zeros, which numbers have lost. "
            "Load it as text, with dtype=str."
        )
    text = without(as_text(cells), GAPS - set(column.words))
    if column.kind == "text":
        return text
    distinct = pc.unique(text)
    spelt = pc.replace_substring(pc.utf8_normalize(distinct, "NFC"), "\u00a0", " ")
    spelt = pc.replace_substring_regex(spelt, r"^(-?\d+)[.,]0$", r"\1")
    spelt = pc.if_else(matches(spelt, "(?i:true|false)"), pc.utf8_capitalize(spelt), spelt)
    if len(column.digits) == 1:
        spelt = pc.if_else(matches(spelt, r"\d+"), pc.utf8_lpad(spelt, column.digits[0], "0"), spelt)
    if column.blank:
        spelt = spelt.fill_null(column.blank)
    return spelt.take(pc.index_in(text, distinct))
