"""Numbers and booleans as people write them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import MISSING_NUMBER, as_text, is_numeric, is_text, matches, present, without
from ngauto.io.schema import Mark

TRUTHS = (
    *(("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("off", "on")),
    *(("falsch", "wahr"), ("faux", "vrai"), ("falso", "verdadero")),  # as spreadsheets save them in other languages
)
TRUTH_VALUES = {word: float(value) for pair in TRUTHS for value, word in enumerate(pair)}
MAX_BOOLEAN_SPELLINGS = 8  # two words, each in a few letter cases
LARGEST_EXACT = 2**53  # of the whole numbers that float64 holds without gaps
CURRENCY = "[$€£¥₹]"
GROUPING = "[ '’\u00a0\u202f\u2009]"  # noqa: RUF001


def _numeral(mark: str, thousands: str) -> str:
    """The pattern of a number with this decimal mark and this thousands separator."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d\d)*(?:[{thousands}]\d{{3}})+|[1-9]\d{{0,2}}(?:{GROUPING}\d{{3}})+"
    if thousands == ".":
        grouped = grouped.replace(r"(?:[.]\d\d)*", "")  # lakhs are written with commas only
    return rf"[+-]?(?:(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


NUMERALS: dict[Mark, str] = {".": _numeral(".", ","), ",": _numeral(",", ".")}


@dataclass(frozen=True)
class Parsed:
    values: np.ndarray  # missing where a cell is empty or unreadable
    unreadable: pa.Array  # the cells that could not be read


def plain_numbers(cells: pa.Array, mark: Mark | None) -> np.ndarray | None:
    """The values, if every cell is missing or a bare number with this decimal mark. This is the fast path."""
    if not is_text(cells):
        return _floats(cells) if is_numeric(cells) else None
    if mark == "." and (values := _cast(cells)) is not None:
        return values
    text = without(as_text(cells), MISSING_NUMBER)
    if mark != "." and pc.match_substring(text, ".").true_count:
        return None
    return _cast(pc.replace_substring(text, ",", ".") if mark == "," else text)


def parse_numbers(cells: pa.Array, mark: Mark | None, where: str, *, boolean: bool = False) -> Parsed:
    """Reads with the decimal mark that the cells show, or with `mark` where they could have either."""
    if (values := plain_numbers(cells, mark)) is not None:
        return Parsed(values, pa.array([], pa.string()))
    text = without(as_text(cells), MISSING_NUMBER)
    distinct = pc.unique(text)
    bare = _without_signs(distinct)
    point, comma = matches(bare, NUMERALS["."]), matches(bare, NUMERALS[","])
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if points != commas:
        mark = "." if points > commas else ","
    either = point & comma & matches(bare, ".*[.,].*")
    if mark is None and either.any() and (point | comma).sum() > len(distinct) / 2:
        raise InputError(
            f"{where} holds {distinct.filter(either)[0].as_py()!r}, which could have a decimal mark or a thousands "
            'separator. Set data.decimal to "." or ",", or save the file without thousands separators.'
        )
    bare = pc.if_else(comma if mark == "," else point, bare, None)
    bare = pc.replace_substring_regex(bare, f"{GROUPING}|{'[.]' if mark == ',' else ','}", "")
    values = _floats(pc.replace_substring(bare, ",", "."))
    values = np.where(matches(distinct, "%.*|.*%"), values / 100, values)
    if boolean:
        truths = pa.array(TRUTH_VALUES.values()).take(
            pc.index_in(pc.utf8_lower(distinct), pa.array(list(TRUTH_VALUES)))
        )
        values = np.where(np.isnan(values), _floats(truths), values)
    values = values[np.asarray(pc.index_in(text, distinct))]
    return Parsed(values, text.filter(np.isnan(values) & present(text)))


def boolean_words(distinct: pa.Array) -> tuple[str, str] | None:
    """The words for 0 and 1 as written, if the values are all such words. A lone letter, such as F, proves nothing."""
    if not 0 < len(distinct) <= MAX_BOOLEAN_SPELLINGS:
        return None
    written = {word.lower(): word for word in sorted(distinct.to_pylist())}
    are_whole_words = all(len(word) > 1 and word in TRUTH_VALUES for word in written)
    if not are_whole_words and not any(set(written) == set(pair) for pair in TRUTHS):
        return None
    no, yes = next(pair for pair in TRUTHS if written.keys() & set(pair))
    return written.get(no, no), written.get(yes, yes)


def shown_mark(text: pa.Array) -> Mark | None:
    """The decimal mark that these cells prove, if they prove one."""
    bare = _without_signs(as_text(text.filter(matches(text, r".*\d[.,]\d.*"))))
    point, comma = matches(bare, NUMERALS["."]), matches(bare, NUMERALS[","])
    points, commas = (point & ~comma).any(), (comma & ~point).any()
    return None if points == commas else "." if points else ","


def are_codes(cells: pa.Array, values: np.ndarray) -> bool:
    """Whether whole numbers would lose something as floats: leading zeros, or digits beyond the 15th."""
    if not len(values) or float(values[0]) % 1 > 0:
        return False
    if np.count_nonzero(np.abs(values) >= LARGEST_EXACT) > np.count_nonzero(~np.isnan(values)) / 2:
        return bool(pa.types.is_integer(cells.type) or (is_text(cells) and _all_digits(cells)))
    if not is_text(cells) or cells.null_count == len(cells):
        return False
    # On the bytes, because a pattern over every cell would cost more than reading the file.
    _, offsets, data = cells.buffers()
    edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    letters = np.frombuffer(data, np.uint8)
    starts = edges[:-1][edges[1:] - edges[:-1] > 1]
    first, second = letters.take(starts), letters.take(starts + 1)
    suspect = ((first == ord("0")) | (first == ord(" "))) & (second >= ord("0"))
    return bool(suspect.any() and matches(as_text(cells), r"0\d+").any() and _all_digits(cells))


def _all_digits(cells: pa.Array) -> bool:
    return bool(matches(without(as_text(cells), MISSING_NUMBER).drop_null(), r"\d+").all())


def _without_signs(text: pa.Array) -> pa.Array:
    """Without currency and percent signs, and with any minus in front."""
    signs = pc.unique(pc.extract_regex(text, f"(?P<sign>{CURRENCY})").drop_null().field("sign"))
    space = r"[\s\x{a0}\x{202f}]*"
    for pattern, replacement in (
        ("[−–]", "-"),
        # Amounts in several currencies are not on one scale.
        (f"{space}{CURRENCY if len(signs) == 1 else '%'}{space}|{space}%$", ""),
        (r"^\((.+)\)$|^(.*\d)-$", r"-\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _cast(text: pa.Array) -> np.ndarray | None:
    try:
        if len(text) > 4_096:  # a cast that fails still visits every cell, and slowly
            _floats(text[:16])
        return _floats(text)
    except pa.ArrowInvalid:
        return None


def _floats(cells: pa.Array) -> np.ndarray:
    values: np.ndarray = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values
