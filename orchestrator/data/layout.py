"""Which columns of a table are learnt from, and how each becomes numbers. Stored with the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from ngauto.data.leaks import fingerprints
from ngauto.data.rows import CHUNK_CELLS, Rows
from ngauto.io.schema import Column
from ngauto.utils.arrays import Array
from ngauto.utils.frozen import Frozen

# A part of a date is used once the rows span this many days. Until its cycle has come round again it only repeats
# the day count, and a model that plays the two off against each other fails when it does come round.
DATE_PARTS = {"days": 0, "month": 550, "day": 45, "day_of_week": 10, "hour": 1.5}
TEXT_PARTS = {"length": r"(?s).", "digits": r"\d", "capitals": r"[A-Z]"}
LARGEST = 1e18  # its square is still a finite float32
MAX_CHARACTERS = 4_000_000  # past this much text, runs of characters cost more than they give


class Layout(Frozen):
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    dates: dict[str, tuple[str, ...]]  # with the parts of each
    texts: tuple[str, ...]
    origins: dict[str, float]  # subtracted first, where float32 would lose the differences between large values
    pixels: int = 0
    characters: bool = False
    as_read: tuple[str, ...] = ()  # the columns handed over as a DataFrame
    categoricals: dict[str, str] = Field(default_factory=dict)  # those that came as such, of text or of numbers

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.as_read, *self.numbers, *self.categories, *self.dates, *self.texts]))

    @property
    def sources(self) -> list[str]:
        """For each column of `Rows.x`, the table's column that it comes from."""
        return [name for name, _ in self._parts]

    @property
    def names(self) -> list[str]:
        return [f"{name} ({part})" if part else name for name, part in self._parts]

    @property
    def _parts(self) -> list[tuple[str, str]]:
        whole = [(name, "") for name in (*self.numbers, *self.categories)]
        dates = [(name, part) for name, parts in self.dates.items() for part in parts]
        return whole + dates + [(name, part) for name in self.texts for part in TEXT_PARTS]

    def rows(self, frame: pd.DataFrame) -> Rows:
        x = np.empty((len(frame), len(self._parts)), dtype=np.float32)
        self._fill_numbers(x, frame)
        others = [_codes(frame[name], known) for name, known in self.categories.items()]
        for name, parts in self.dates.items():
            others += [_days(frame[name]) - self.origins[name], *(getattr(frame[name].dt, part) for part in parts[1:])]
        others += [frame[name].str.count(pattern) for name in self.texts for pattern in TEXT_PARTS.values()]
        for position, column in enumerate(others, start=len(self.numbers)):
            x[:, position] = column
        levels = np.zeros(x.shape[1], dtype=np.int64)
        levels[len(self.numbers) :][: len(self.categories)] = [len(known) for known in self.categories.values()]
        return Rows(
            x,
            levels,
            joint=self.pixels,
            words=self._hashed(frame, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]") if self.texts else None,
            characters=self._hashed(frame, ngram_range=(2, 4), analyzer="char") if self.characters else None,
            frame=self._as_read(frame) if self.as_read else None,
            texts={name: frame[name].fillna("").to_numpy(object) for name in self.texts},
        )

    def _as_read(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame[list(self.as_read)]
        for name, kind in self.categoricals.items():
            known = pd.Index(self.categories[name])
            values = pd.to_numeric(known) if kind == "number" else known
            table[name] = pd.Categorical.from_codes(known.get_indexer(table[name]), values).reorder_categories(
                values.sort_values()
            )
        return table

    def contents(self, frame: pd.DataFrame) -> Array:
        """A hash of each row, without its identifiers unless there is nothing else."""
        return fingerprints(frame[list(dict.fromkeys(self.sources)) or list(self.as_read)])

    def unseen(self, frame: pd.DataFrame, rows: Rows) -> dict[str, int]:
        """How many cells of each category column hold a value that training never met."""
        blank = np.isnan(rows.x[:, len(self.numbers) :]).sum(axis=0)
        counts = {
            name: gaps - frame[name].isna().sum() for name, gaps in zip(self.categories, blank, strict=False) if gaps
        }
        return {name: int(count) for name, count in counts.items() if count}

    def _fill_numbers(self, x: Array, frame: pd.DataFrame) -> None:
        numbers = frame[list(self.numbers)]
        origins = np.array([self.origins.get(name, 0.0) for name in self.numbers])
        step = max(CHUNK_CELLS // max(len(self.numbers), 1), 1)
        for start in range(0, len(frame), step):
            chunk = numbers.iloc[start : start + step].to_numpy(np.float64) - origins
            x[start : start + step, : len(self.numbers)] = chunk.clip(-LARGEST, LARGEST, out=chunk)

    def _hashed(self, frame: pd.DataFrame, **tokens: Any) -> Any:
        # Hashing learns nothing, so it is done once for all folds.
        counter = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None, dtype=np.float32, **tokens)
        counts = [counter.transform([*frame[name].fillna(""), ""])[:-1] for name in self.texts]
        return sparse.hstack(counts, format="csr")


def plan_layout(frame: pd.DataFrame, columns: Sequence[Column], pixels: int, as_read: Sequence[Column]) -> Layout:
    def named(kind: str) -> tuple[str, ...]:
        return tuple(column.name for column in columns if column.kind == kind)

    sample = frame.iloc[:: max(len(frame) // 500, 1)]
    values = np.sort(sample[list(named("number"))].to_numpy(np.float64), axis=0)
    known = np.isfinite(values).sum(axis=0)
    low, high = (values[(known * share).astype(int), np.arange(values.shape[1])] for share in (0.1, 0.9))
    far = np.isfinite(low) & (np.abs(low) > np.maximum(1e4, 100 * (high - low)))
    origins = {name: float(origin) for name, origin, is_far in zip(named("number"), low, far, strict=True) if is_far}
    origins |= {name: float(np.nan_to_num(np.floor(_days(frame[name]).max()))) for name in named("date")}
    return Layout(
        numbers=named("number"),
        categories={name: tuple(sorted(frame[name].dropna().unique())) for name in named("category")},
        dates={name: _date_parts(_days(frame[name])) for name in named("date")},
        texts=named("text"),
        origins=origins,
        pixels=pixels,
        characters=0 < sum(frame[name].str.len().sum() for name in named("text")) < MAX_CHARACTERS,
        as_read=tuple(column.name for column in as_read),
        categoricals={it.name: it.typed_as for it in as_read if it.typed_as and it in columns},
    )


def _codes(cells: pd.Series, known: tuple[str, ...]) -> Array:
    codes, distinct = cells.factorize()
    places = np.append(pd.Index(known, dtype="str").get_indexer(distinct), -1)[codes]
    return np.where(places < 0, np.nan, places)


def _date_parts(days: pd.Series) -> tuple[str, ...]:
    span = np.nan_to_num(days.max() - days.min())
    return tuple(part for part, least in DATE_PARTS.items() if span >= least)


def _days(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)
