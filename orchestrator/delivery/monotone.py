"""Checks the promise of `model.monotone` on the model that is actually delivered."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ngauto.data.rows import Sample
from ngauto.delivery.model import Model
from ngauto.errors import RunError

ROWS = 100
STEPS = 24


def verify_monotone(model: Model, sample: Sample, directions: Mapping[str, int]) -> tuple[str, ...]:
    """Sweeps each constrained column over its range, in a sample of rows."""
    some = sample.at_most(ROWS).rows
    repeated = some.take(np.repeat(np.arange(len(some)), STEPS))
    for name, direction in directions.items():
        column, x = model.manifest.layout.numbers.index(name), repeated.x.copy()
        x[:, column] = np.tile(np.nanquantile(sample.rows.x[:, column], np.linspace(0, 1, STEPS)), len(some))
        scores = model.scores(replace(repeated, x=x)).reshape(len(some), STEPS)
        if (direction * np.diff(scores, axis=1) < -1e-9 * (1 + np.abs(scores).max())).any():
            raise RunError(f"model.monotone: the delivered model breaks the constraint on {name!r}. Do not use it.")
    return tuple(directions)
