"""The task and the classes, and the target's cells as numbers to learn from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.config import DataConfig, Task
from ngauto.errors import InputError, did_you_mean
from ngauto.io.cells import as_text, from_pandas, is_text, listed, written
from ngauto.io.limits import MAX_CLASSES
from ngauto.io.parse_numbers import Parsed, are_codes, parse_numbers
from ngauto.io.tables import Table
from ngauto.utils.frozen import Frozen

FEW_CLASSES = 10  # up to this many whole numbers are classes
MAX_NUMBERED_CLASSES = 100  # and up to this many, if they count up from 0 or 1 and are about equally common:
MAX_IMBALANCE = 3  # the commonest over the rarest
MIN_ROWS_PER_CLASS = 5
MANY_VALUES = 20  # more than this are no classes if most rows have their own, or if they are numbers beside a few words
MAX_SHARE_OF_WORDS = 0.1  # among numbers, that counts as mistakes
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")


class Target(Frozen):
    name: str
    task: Task
    classes: tuple[str, ...] = ()  # binary: negative, then positive
    textual: bool = False  # a typed source held them as text, so "1" is not to come back as 1

    def encode(self, table: Table) -> np.ndarray:
        """Regression: floats, NaN where missing or infinite. Classes: indices, -1 for an unknown label."""
        if self.task == "regression":
            parsed = _numbers(table)
            if words := pc.unique(parsed.unreadable).to_pylist():
                raise InputError(
                    f"{table.label}: the target {self.name!r} holds {listed(words)}, "
                    "but regression needs numbers. Correct or empty such cells, or set data.task."
                )
            return np.where(np.isinf(parsed.values), np.nan, parsed.values)
        labels = as_text(_cells(table)).dictionary_encode()
        classes = _Classes(self.classes)
        indices = np.array([classes.find(label) for label in labels.dictionary.to_pylist()], np.int64)
        found: np.ndarray = indices[np.asarray(labels.indices)]
        return found

    def labels(self) -> np.ndarray:
        """The classes as Python values: booleans or numbers where those spell the same, else text."""
        if self.classes and not self.textual:
            if set(self.classes) <= {"False", "True"}:
                return np.array([label == "True" for label in self.classes])
            if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in self.classes):
                return np.array([int(label) for label in self.classes], np.int64)
            if all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in self.classes):
                values = [float(label) for label in self.classes]
                if all(label in (str(it), written(it)) for label, it in zip(self.classes, values, strict=True)):
                    return np.array(values)
        return np.array(self.classes, object)


def infer_target(tables: Sequence[Table], data: DataConfig) -> Target:
    """The task and the classes of the training table and any dev table, unless the config gives them."""
    name, label = tables[0].schema.target, tables[0].label
    task = data.task or ("regression" if data.positive is None and _is_quantity(tables) else None)
    where = f"{label}: the target {name!r}"
    if task == "regression":
        if data.positive is not None:
            raise InputError('data.positive names a class, but data.task is "regression". Remove one of them.')
        target = Target(name=name, task=task)
        values = target.encode(tables[0])
        if len(np.unique(values[~np.isnan(values)])) < 2:
            raise InputError(f"{where} never varies, so there is nothing to learn. Check data.target.")
        return target
    counts = _count_classes(tables, where, guessed=task is None)
    classes = sorted(counts, key=_natural)
    if len(classes) < 2:
        raise InputError(f"{where} has the one class {classes[0]!r}, so there is nothing to learn. Check data.target.")
    if len(classes) > 2 and (task == "binary" or data.positive is not None):
        key = 'data.task = "binary"' if task == "binary" else "data.positive"
        raise InputError(f"{key} needs two classes, but {where} has {len(classes)}: {listed(classes, 6)}.")
    if task == "multiclass" and data.positive is not None:
        raise InputError('data.positive needs a binary task, but data.task is "multiclass". Remove one of them.')
    task = task or ("binary" if len(classes) == 2 else "multiclass")
    if task == "binary":
        positive = 1 if counts[classes[1]] <= counts[classes[0]] else 0  # the rarer
        if data.positive is not None and (positive := _Classes(classes).find(data.positive.strip())) < 0:
            raise InputError(f"data.positive: {where} has no {data.positive!r}. {did_you_mean(data.positive, classes)}")
        classes = [classes[1 - positive], classes[positive]]
    textual = tables[0].schema.separator is None and is_text(_cells(tables[0]))
    return Target(name=name, task=task, classes=tuple(classes), textual=textual)


class _Classes:
    """Finds a label among classes, also where a spreadsheet or pandas has respelt it."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.by_spelling = {_spelling(label): index for index, label in enumerate(classes)}
        meanings = Counter(map(_meaning, classes))
        self.by_meaning = {_meaning(it): index for index, it in enumerate(classes) if meanings[_meaning(it)] == 1}

    def find(self, label: str) -> int:
        return self.by_spelling.get(_spelling(label), self.by_meaning.get(_meaning(label), -1))


def _spelling(label: str) -> str:
    """Alike for labels that are one class even within one file: 1 and 1.0, TRUE and True."""
    if label.lower() in ("true", "false"):
        return label.lower()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", label))


def _meaning(label: str) -> str | Decimal:
    """Alike also for 01 and 1, and for True and 1."""
    if NUMBER.fullmatch(label):
        return Decimal(label.replace(",", "."))
    return {"true": Decimal(1), "false": Decimal(0)}.get(label.lower(), label)


def _natural(label: str) -> tuple[bool, list[str | Decimal], str]:
    """A sort key: numbers by value, then words with their numbers by value, so that c2 comes before c10."""
    if NUMBER.fullmatch(label):
        return False, [_meaning(label)], label
    parts = re.split(r"(\d+)", label.casefold())
    return True, [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], label


def _count_classes(tables: Sequence[Table], where: str, *, guessed: bool) -> Counter[str]:
    """The rows of each class. Where the task was `guessed`, labels that look like a mistake are refused."""
    counts: Counter[str] = Counter()
    for table in tables:
        found = pc.value_counts(as_text(_cells(table)))
        _check_count(len(found), where)
        found = found.sort("descending", by="counts")  # a class is named by its commonest spelling
        earlier = list(counts)
        known = _Classes(earlier)
        spelt: dict[str, str] = {}
        for label, count in zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True):
            index = known.find(label)
            counts[earlier[index] if index >= 0 else spelt.setdefault(_spelling(label), label)] += count
    _check_count(len(counts), where)
    if guessed and len(counts) > max(MANY_VALUES, counts.total() / 2):
        raise InputError(
            f"{where} has {len(counts):,} different values in {counts.total():,} rows ({listed(counts)}), too many "
            'for classes. Check data.target, or set data.task = "multiclass".'
        )
    alike: dict[str, str] = {}
    for label in counts if guessed else ():
        # Single letters in both cases are classes of their own, as in handwriting data.
        if len(label) > 1 and (other := alike.setdefault(label.casefold().rstrip("."), label)) != label:
            raise InputError(
                f"{where} has both {other!r} and {label!r}. Spell them alike if they are one class, "
                "or set data.task to keep them apart."
            )
    return counts


def _check_count(classes: int, where: str) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"{where} has {classes:,} different values, and the limit is {MAX_CLASSES:,} classes. "
            "Check data.target and data.task."
        )


def _is_quantity(tables: Sequence[Table]) -> bool:
    """Whether the target calls for regression."""
    cells = _cells(tables[0])
    if len(pc.unique(cells)) <= 2 and len(tables) == 1:
        return False
    parsed = [_numbers(table) for table in tables]
    values = np.concatenate([it.values for it in parsed])
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= 2 or are_codes(cells, parsed[0].values):
        return False
    if words := sum(len(it.unreadable) for it in parsed):
        # A few words among many numbers are mistakes, which encoding will name.
        return len(distinct) > MANY_VALUES and bool(words < MAX_SHARE_OF_WORDS * counts.sum())
    if (distinct % 1).any() or counts.sum() < 2 * len(distinct):
        return True
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    even = counts.min() >= max(counts.max() / MAX_IMBALANCE, MIN_ROWS_PER_CLASS)
    return not (len(distinct) <= FEW_CLASSES or (len(distinct) <= MAX_NUMBERED_CLASSES and numbered and even))


def _cells(table: Table) -> pa.Array:
    assert isinstance(table.target, pd.Series), "the table was read without its target"
    return from_pandas(table.target)


def _numbers(table: Table) -> Parsed:
    return parse_numbers(_cells(table), table.decimal, f"{table.label}: the target {table.schema.target!r}")
