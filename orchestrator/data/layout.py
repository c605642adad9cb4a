"""Which columns of a table are learnt from, and how each becomes columns of `Rows.x`. Stored with the model.

`Rows.x` holds the numbers, then the codes of categories, then what is derived from dates, texts, patterns, vectors and
images. A field's default gives what format 1 did.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ngauto.data import derived
from ngauto.data.leaks import fingerprints
from ngauto.data.patterns import Pattern
from ngauto.data.rows import CHUNK_CELLS, LARGEST, Rows
from ngauto.data.user_table import UserDtype, categorical, user_frame
from ngauto.io.categories import spell_category
from ngauto.utils.arrays import Array
from ngauto.utils.frozen import Frozen


class Layout(Frozen):
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    dates: dict[str, tuple[str, ...]]  # with the parts of each
    texts: tuple[str, ...]
    patterns: dict[str, Pattern] = Field(default_factory=dict)  # such a column may be a category or a text as well
    vectors: dict[str, int] = Field(default_factory=dict)  # with the length of each, or 0 if that varies
    images: tuple[str, ...] = ()
    pixels: int = 0  # this many numbers are the pixels of data.image_shape
    characters: bool = False  # whether texts also give character n-grams
    # What keeps a column's values apart in float32, applied in this order. A date's origin is in days.
    origins: dict[str, float]  # subtracted
    scales: dict[str, float] = Field(default_factory=dict)  # divided by
    logged: tuple[str, ...] = ()  # put through arcsinh, which is a logarithm that keeps the sign
    # Training's range of each of `numbers`, in the units of x. An infinite value counts as that range's end.
    lowest: tuple[float, ...] = ()
    highest: tuple[float, ...] = ()
    date_limits: dict[str, tuple[float, float]] = Field(default_factory=dict)  # in days: where placeholders are put
    # For a model that takes a DataFrame
    as_read: tuple[str, ...] = ()  # the columns that it gets
    dtypes: dict[str, UserDtype] = Field(default_factory=dict)  # without one, a column stays as it was parsed

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Format 1 named the user's categoricals, of text or of numbers, and handed them over sorted."""
        if "categoricals" not in fields:
            return fields
        fields, dtypes = dict(fields), {}
        for name, kind in fields.pop("categoricals").items():
            known = pd.Index(fields["categories"][name])
            dtypes[name] = categorical((pd.to_numeric(known) if kind == "number" else known).sort_values())
        return fields | {"dtypes": dtypes}

    @property
    def inputs(self) -> list[str]:
        """The table's columns that a prediction needs."""
        return list(dict.fromkeys([*self.as_read, *self.numbers, *self.categories, *self.derived_from]))

    @property
    def derived_from(self) -> list[str]:
        return list(dict.fromkeys([*self.dates, *self.texts, *self.patterns, *self.vectors, *self.images]))

    @property
    def sources(self) -> list[str]:
        """For each column of `Rows.x`, the table's column that it comes from."""
        return [name for name, _ in self._parts]

    @property
    def names(self) -> list[str]:
        """For each column of `Rows.x`, what to call it."""
        return [f"{name} ({part})" if part else name for name, part in self._parts]

    @property
    def _parts(self) -> list[tuple[str, str]]:
        groups: list[Mapping[str, tuple[str, ...]]] = [
            dict.fromkeys((*self.numbers, *self.categories), ("",)),
            self.dates,
            dict.fromkeys(self.texts, tuple(derived.TEXT_PARTS)),
            {name: pattern.parts for name, pattern in self.patterns.items()},
            {name: derived.vector_parts(length) for name, length in self.vectors.items()},
            {name: derived.image_parts() for name in self.images},
        ]
        return [(name, part) for group in groups for name, parts in group.items() for part in parts]

    @property
    def levels(self) -> Array:
        """For each column of `Rows.x`, its number of categories, or 0."""
        levels = np.zeros(len(self._parts), dtype=np.int64)
        levels[len(self.numbers) :][: len(self.categories)] = [len(known) for known in self.categories.values()]
        return levels

    def rows(self, frame: pd.DataFrame, given: pd.DataFrame | None = None) -> Rows:
        """Encodes a typed table. `given` has the source's own values of `as_read`, from `given_columns`."""
        levels = self.levels
        x = np.empty((len(frame), len(levels)), dtype=np.float32)
        numbers, encode_numbers = frame.columns.get_indexer(list(self.numbers)), self.number_encoder()
        step = max(CHUNK_CELLS // max(len(numbers), 1), 1)
        for start in range(0, len(frame), step):
            chunk = frame.iloc[start : start + step].take(numbers, axis=1).to_numpy(np.float64)
            x[start : start + step, : len(numbers)] = encode_numbers(chunk)
        for position, name in enumerate(self.categories, start=len(numbers)):
            which, distinct = frame[name].factorize()
            codes = self.codes(name)
            x[:, position] = np.array([*(codes.get(value, np.nan) for value in distinct.tolist()), np.nan])[which]
        cells = {name: _as_array(frame[name]) for name in self.derived_from}
        return self.finish(x, levels, cells, self._user_frame(frame, given) if self.as_read else None)

    def codes(self, name: str) -> dict[str, int]:
        """By value, the code of each category of a column."""
        # Format 1 stored accented letters decomposed under some versions of Arrow.
        return {it if it.isascii() else spell_category(it): code for code, it in enumerate(self.categories[name])}

    def number_encoder(self) -> Callable[[Array], Array]:
        """The function from a float64 matrix of `numbers` to their columns of `Rows.x`."""
        origins = np.array([self.origins.get(name, 0.0) for name in self.numbers])
        scales = np.array([self.scales.get(name, 1.0) for name in self.numbers])
        logged = [self.numbers.index(name) for name in self.logged]
        lowest, highest = (np.array(self.lowest), np.array(self.highest)) if self.lowest else (-LARGEST, LARGEST)

        def encode(values: Array) -> Array:
            values = values - origins
            if self.scales:
                with np.errstate(over="ignore"):
                    values /= scales
                values[:, logged] = np.arcsinh(values[:, logged])
            if (infinite := np.abs(values) >= LARGEST).any():
                values = np.where(infinite, values.clip(lowest, highest), values)
            return np.asarray(values)

        return encode

    def finish(self, x: Array, levels: Array, cells: Mapping[str, Array], frame: pd.DataFrame | None = None) -> Rows:
        """Fills the derived columns of `x` from the cells of `derived_from`, and makes the rows."""
        texts = {name: _or_empty(cells[name]) for name in self.texts}
        images = {name: _or_empty(cells[name]) for name in self.images}
        blocks = [
            *(
                derived.date_columns(cells[name], parts, self.origins[name], self.date_limits.get(name))
                for name, parts in self.dates.items()
            ),
            *(derived.text_columns(cells[name]) for name in self.texts),
            *(pattern.encode(cells[name]).clip(-LARGEST, LARGEST) for name, pattern in self.patterns.items()),
            *(derived.vector_columns(cells[name], length, name) for name, length in self.vectors.items()),
            *(derived.image_columns(paths) for paths in images.values()),
        ]
        start = len(self.numbers) + len(self.categories)
        for block in blocks:
            x[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return Rows(
            x,
            levels,
            joint=self.pixels,
            words=derived.word_counts(texts.values()) if texts else None,
            characters=derived.character_counts(texts.values()) if self.characters else None,
            frame=frame,
            texts=texts,
            images=images,
            image_summaries=range(start - len(images) * len(derived.image_parts()), start) if images else range(0),
        )

    def _user_frame(self, frame: pd.DataFrame, given: pd.DataFrame | None) -> pd.DataFrame:
        dtypes = {name: self.dtypes.get(name) or _as_parsed(frame[name]) for name in self.as_read}
        return user_frame(dtypes, frame, given)

    def contents(self, frame: pd.DataFrame) -> Array:
        """A hash of each row, without its identifiers unless there is nothing else. An image counts by its bytes."""
        columns = frame[list(dict.fromkeys(self.sources)) or list(self.as_read)]
        return fingerprints(with_image_digests(columns, self.images))


def with_image_digests(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The frame with a hash of each image file in place of its path, which changes when a folder is moved."""
    if not names:
        return frame
    from ngauto.io import images

    return frame.assign(**{name: images.digests(frame[name].tolist()) for name in names})


def _as_parsed(values: pd.Series) -> UserDtype:
    return UserDtype(name=str(values.dtype), is_text=values.dtype.kind == "O")


def _as_array(values: pd.Series) -> Array:
    cells: Array = values.to_numpy() if values.dtype.kind == "M" else values.to_numpy(object, na_value=None)
    return cells


def _or_empty(cells: Array) -> Array:
    return np.array([cell or "" for cell in cells], dtype=object)
