"""Checks the promise of `model.monotone` on a model, before it is published."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ngauto.data.rows import CHUNK_CELLS, Rows, Sample, random_rows
from ngauto.delivery.model import Model
from ngauto.delivery.recombine import recombined
from ngauto.errors import RunError
from ngauto.utils.arrays import Array, Index

# Two sweeps of about 10,000 predictions each: many rows coarsely, for a fault that only some rows have, and a few rows
# finely, for a narrow dip. Each is a number of rows and a number of values.
SWEEPS = ((600, 16), (20, 512))
ROUNDING = 1e-6  # relative to the size of the scores, which some families compute in float32


def verify_monotone(model: Model, sample: Sample, directions: Mapping[str, int]) -> tuple[str, ...]:
    """Sweep each constrained column over and beyond its range, and raise RunError if a prediction moves against it."""
    layout, rows, random = model.manifest.layout, sample.rows, np.random.default_rng(0)
    for name, direction in directions.items():
        feature = layout.sources.index(name)
        filled = np.flatnonzero(~np.isnan(rows.x[:, feature]))
        distinct = filled[np.unique(rows.x[filled, feature], return_index=True)[1]]
        for count, steps in SWEEPS if len(distinct) > 1 else ():
            count = int(np.clip(CHUNK_CELLS // (steps * rows.x.shape[1]), 1, count))
            donors = np.repeat(_contexts(len(rows), count, len(layout.inputs), random)[:, None], steps, axis=1)
            donors[:, :, layout.inputs.index(name)] = distinct[_rising_ranks(len(distinct), count, steps, random)]
            swept = _beyond_the_range(recombined(rows, layout, donors.reshape(count * steps, -1)), feature, steps)
            scores = model.scores(swept).reshape(count, steps)
            if (setback := _largest_setback(direction * scores)) > ROUNDING * np.abs(scores).max():
                unit = " in log-odds" if model.manifest.target.classes else ""
                raise RunError(
                    f"model.monotone: the prediction {'falls' if direction > 0 else 'rises'} by up to {setback:.3g}"
                    f"{unit} as {name!r} rises, so this model was not published."
                )
    return tuple(directions)


def _contexts(total: int, count: int, columns: int, random: np.random.Generator) -> Index:
    """Donors for the other columns: half are real rows, and half are combinations that training did not have."""
    donors = random.integers(total, size=(count, columns))
    real = random_rows(total, (count + 1) // 2)
    donors[: len(real)] = real[:, None]
    return donors


def _rising_ranks(distinct: int, count: int, steps: int, random: np.random.Generator) -> Index:
    """From the lowest value to the highest. Each row has its own stops, so that together they leave no gap."""
    shares = (np.arange(steps) + random.random((count, steps))) / steps
    ranks: Index = (shares * distinct).astype(np.int64)
    ranks[:, :2], ranks[:, -2:] = 0, distinct - 1
    return ranks


def _beyond_the_range(swept: Rows, feature: int, steps: int) -> Rows:
    """Move each sweep's two ends outwards by the whole range. A table as read keeps its own values and dtypes."""
    x = swept.x.copy()
    width = x[steps - 1, feature] - x[0, feature]
    x[::steps, feature] -= width
    x[steps - 1 :: steps, feature] += width
    return replace(swept, x=x)


def _largest_setback(scores: Array) -> float:
    """The furthest that any sweep drops below its own earlier maximum, so that many small drops add up."""
    return float((np.maximum.accumulate(scores, axis=1) - scores).max())
