"""Plans a layout from the training rows: each column's categories, date parts, origin and scale."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ngauto.data.derived import REAL_DAYS, days_since_1970
from ngauto.data.layout import Layout
from ngauto.data.patterns import Pattern
from ngauto.data.rows import CHUNK_CELLS, LARGEST, random_rows
from ngauto.io.schema import Column
from ngauto.io.vectors import unpack
from ngauto.utils.arrays import Array

# A part of a date is used once the rows span this many days. Until its cycle has come round again it only repeats
# the day count, and a model that plays the two off against each other fails when it does come round.
DATE_PARTS = {"days": 0, "month": 550, "day": 45, "day_of_week": 10, "hour": 1.5}
PLACEHOLDER_MARGIN = 0.1  # "never" lies this share of the real dates' span beyond them
MAX_CHARACTERS = 4_000_000  # past this much text, character n-grams cost more than they give
SAMPLE = 500  # rows that show how large a column's values are
# float32 has 7 digits. A column gets an origin where its distance from 0 would use up more than 2 of them.
FAR_FROM_ZERO = 100
MIN_ORIGIN = 1e4
# Typical values outside this range get a scale: their squares, summed over many rows, must fit a float32 too.
USUAL_MAGNITUDES = (1e-12, 1e15)
MAX_DECADES = 15  # a column that spans more is put on a logarithmic scale, since no one scale holds it
MIN_ROWS_PER_CATEGORY = 3  # with fewer, a pattern's cells are not also learnt as categories


def plan_layout(frame: pd.DataFrame, columns: Sequence[Column], patterns: Mapping[str, Pattern], pixels: int) -> Layout:
    def named(kind: str) -> tuple[str, ...]:
        return tuple(column.name for column in columns if column.kind == kind)

    categories = {name: tuple(sorted(frame[name].dropna().unique())) for name in named("category")}
    for name in set(categories).intersection(patterns):
        if len(patterns[name].parts) == 1 or frame[name].count() < MIN_ROWS_PER_CATEGORY * len(categories[name]):
            del categories[name]
    spans = {name: _real_span(frame[name]) for name in named("date")}
    text_length = sum(frame[name].str.len().sum() for name in named("text"))
    layout = Layout(
        numbers=named("number"),
        categories=categories,
        dates={name: _date_parts(last - first) for name, (first, last) in spans.items()},
        texts=named("text"),
        patterns=dict(patterns),
        vectors={name: _vector_length(frame[name]) for name in named("vector")},
        images=named("image"),
        pixels=pixels,
        characters=bool(0 < text_length < MAX_CHARACTERS),
        origins={name: float(math.floor(last)) for name, (_, last) in spans.items()},
        date_limits={name: _placeholder_days(*span) for name, span in spans.items()},
    )
    return _with_number_ranges(_with_origins_and_scales(layout, frame), frame)


def _with_origins_and_scales(layout: Layout, frame: pd.DataFrame) -> Layout:
    sample = frame.iloc[random_rows(len(frame), SAMPLE)][list(layout.numbers)].to_numpy(np.float64)
    ordered = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
    known = np.isfinite(ordered).sum(axis=0)
    low, high = (ordered[(known * share).astype(int), np.arange(ordered.shape[1])] for share in (0.1, 0.9))
    origins = np.where(np.abs(low) > np.maximum(MIN_ORIGIN, FAR_FROM_ZERO * (high - low)), low, 0)
    magnitudes = np.abs(ordered - origins)
    is_unusual = ((magnitudes > USUAL_MAGNITUDES[1]) | ((magnitudes > 0) & (magnitudes < USUAL_MAGNITUDES[0]))).any(0)
    scales, logged = {}, []
    # A sample that is empty or all zeros says nothing, so such a column is looked at whole too.
    for position in np.flatnonzero(is_unusual | ~(magnitudes > 0).any(axis=0)):
        name = layout.numbers[position]
        scale, is_logged = _scale(np.abs(frame[name].to_numpy() - origins[position]))
        if scale != 1 or is_logged:
            scales[name] = scale
        if is_logged:
            logged.append(name)
    far = {name: float(origin) for name, origin in zip(layout.numbers, origins, strict=True) if origin}
    return layout.but(origins=layout.origins | far, scales=scales, logged=tuple(logged))


def _scale(magnitudes: Array) -> tuple[float, bool]:
    """What to divide a column by, and whether to take a logarithm. A single huge placeholder changes neither."""
    distinct = np.unique(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])
    if not len(distinct):
        return 1.0, False
    small, large = np.log10(np.quantile(distinct, [0.05, 0.95], method="lower"))
    smallest, largest = np.log10(USUAL_MAGNITUDES)
    if large - small > MAX_DECADES and (large > largest or small < 2 * smallest):
        return float(10.0 ** max(math.floor(small), large - 300)), True  # the quotient must stay a finite float64
    return (1.0 if smallest < large < largest else float(10.0 ** math.floor(large))), False


def _with_number_ranges(layout: Layout, frame: pd.DataFrame) -> Layout:
    encode, numbers = layout.number_encoder(), frame.columns.get_indexer(list(layout.numbers))
    lowest, highest = np.full(len(numbers), LARGEST), np.full(len(numbers), -LARGEST)
    step = max(CHUNK_CELLS // max(len(numbers), 1), 1)
    for start in range(0, len(frame), step):
        values = encode(frame.iloc[start : start + step].take(numbers, axis=1).to_numpy(np.float64))
        lowest, highest = np.fmin(lowest, np.fmin.reduce(values)), np.fmax(highest, np.fmax.reduce(values))
    is_empty = lowest > highest
    lowest[is_empty] = highest[is_empty] = 0
    return layout.but(lowest=tuple(lowest.tolist()), highest=tuple(highest.tolist()))


def _real_span(dates: pd.Series) -> tuple[float, float]:
    """The first and the last day that is no placeholder."""
    days = days_since_1970(dates.to_numpy())
    real = days[(days > REAL_DAYS[0]) & (days < REAL_DAYS[1])]
    return (float(real.min()), float(real.max())) if len(real) else (0.0, 0.0)


def _placeholder_days(first: float, last: float) -> tuple[float, float]:
    margin = max(PLACEHOLDER_MARGIN * (last - first), 1)
    return first - margin, last + margin


def _date_parts(span: float) -> tuple[str, ...]:
    return tuple(part for part, shortest in DATE_PARTS.items() if span >= shortest)


def _vector_length(cells: pd.Series) -> int:
    lengths = {len(unpack(cell)) for cell in cells.dropna()}
    return lengths.pop() if len(lengths) == 1 else 0
