"""What families and remedies need to know of a dataset: its size, its kinds of column, and its target's range."""

import numpy as np

from ngauto.config import Config
from ngauto.data.dataset import Dataset
from ngauto.data.rows import random_rows
from ngauto.errors import InputError, did_you_mean
from ngauto.features.base import Step
from ngauto.features.problem import Problem, Shape
from ngauto.features.target_encoding import repeated_columns
from ngauto.metrics.objective import Objective
from ngauto.remedy import Bounds
from ngauto.utils.arrays import Array, Index

MAX_ROWS = 20_000  # that the columns are described from
MIN_SKEW = 0.7  # of a target whose logarithm is worth trying
# A largest or smallest value that this many rows share is a limit of the scale, as with ratings or capped prices.
MIN_SHARE_AT_LIMIT, MIN_ROWS_AT_LIMIT = 0.01, 10
NEAR_ONE = 0.9  # a target from 0 that comes this near to 1, and never passes it, is a proportion


def shape_of(config: Config, dataset: Dataset, source: Index, objective: Objective, steps: tuple[Step, ...]) -> Shape:
    layout, target = dataset.layout, dataset.target
    labels = tuple(target.labels().tolist()) if target.classes else ()
    y, rows = dataset.sample.y[source], dataset.sample.rows.take(source[random_rows(len(source), MAX_ROWS)])
    counts = np.unique(y, return_counts=True)[1] if labels else np.array([len(y), len(y)])
    directions = _monotone_directions(config, dataset)
    time = tuple(place for place, source in enumerate(layout.sources) if source == config.data.time)
    return Shape(
        problem=Problem(objective, labels, config.data.image_shape, directions, tuple(layout.names), steps, time),
        rows=len(y),
        numeric=len(rows.numeric),
        categories=tuple(rows.levels[rows.levels > 0].tolist()),
        words=0 if rows.words is None else rows.words.nnz / len(rows),
        characters=0 if rows.characters is None else rows.characters.nnz / len(rows),
        repeated=tuple(len(np.unique(rows.x[:, column])) for column in repeated_columns(rows)),
        rarest=float(counts.min() / len(y)) if len(counts) > 1 else 0.0,
        skewed_target=not labels and bool(y.min() >= 0 and ((y - y.mean()) ** 3).mean() > MIN_SKEW * y.std() ** 3),
        texts=len(rows.texts),
        images=len(rows.images),
    )


def _monotone_directions(config: Config, dataset: Dataset) -> tuple[int, ...]:
    monotone, numbers = config.model.monotone, dataset.layout.numbers
    for name in set(monotone) - set(numbers):
        advice = did_you_mean(name, numbers)
        raise InputError(f"model.monotone: {name!r} is no numeric column that is learnt from. {advice}")
    if monotone and dataset.target.task == "multiclass":
        raise InputError("model.monotone needs a numeric or two-class target.")
    return tuple(monotone.get(name, 0) for name in numbers) if monotone else ()


def target_bounds(y: Array) -> Bounds:
    """The bounds that a regression target plainly has: a sign that it never changes, or a limit that rows pile up at.

    >>> target_bounds(np.array([120.0, 4500.0, 80.5]))
    (0.0, None)
    """

    def is_a_limit(value: float) -> bool:
        return bool((y == value).sum() >= max(MIN_SHARE_AT_LIMIT * len(y), MIN_ROWS_AT_LIMIT))

    lowest, highest = float(y.min()), float(y.max())
    low = lowest if is_a_limit(lowest) else 0.0 if lowest >= 0 else None
    high = highest if is_a_limit(highest) else 0.0 if highest <= 0 else None
    return low, 1.0 if high is None and lowest >= 0 and NEAR_ONE < highest <= 1 else high
