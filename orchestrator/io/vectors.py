"""Cells that hold a list of numbers, such as an embedding.

A typed table keeps each list as the bytes of its float64 values, so that rows can be hashed and stored like others.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.errors import InputError
from ngauto.io.cells import MISSING, as_text, is_list, is_text, listed, matches, present, sample_of, without

SAMPLE = 50
LIST_OF_NUMBERS = r"\[(?:[\s,]|[-+.\deE]|nan)*\]"


def holds_vectors(cells: pa.Array) -> bool:
    """Lists of fractions do. Lists of whole numbers are more likely tags, unless they all have one length."""
    if is_text(cells):
        sample = without(as_text(sample_of(cells, SAMPLE)), MISSING).drop_null()
        if not len(sample) or not sample[0].as_py().startswith("[") or not matches(sample, LIST_OF_NUMBERS).all():
            return False
        try:
            cells = _lists(sample, "")
        except InputError:
            return False
    if not is_list(cells):
        return False
    values = cells.flatten().cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return bool((values % 1 > 0).any() or len(pc.unique(pc.list_value_length(cells).drop_null())) == 1)


def parse_vectors(cells: pa.Array, where: str) -> np.ndarray:
    lists = cells if is_list(cells) else _lists(without(as_text(cells), MISSING), where)
    values = lists.flatten().cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0))
    packed = np.array([part.tobytes() for part in np.split(values, ends)[:-1]], dtype=object)
    packed[~present(lists)] = None
    return packed


def unpack(cell: bytes) -> np.ndarray:
    return np.frombuffer(cell, np.float64)


def _lists(text: pa.Array, where: str) -> pa.Array:
    """Reads [0.1, 0.2], as pandas and JSON write a list, and [0.1 0.2], as NumPy does."""
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[\[\],]", " ")))
    try:
        words = pc.if_else(matches(text, r"\[\s*\]"), pa.scalar([], words.type), words)
        return words.cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid:
        odd = text.filter(~matches(text, LIST_OF_NUMBERS)).drop_null()[:1].to_pylist()
        raise InputError(f"{where} held lists of numbers in training, but holds {listed(odd) or 'others'}.") from None
