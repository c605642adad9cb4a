"""Which columns a model leans on."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngauto.arrays import Scores
from ngauto.data.rows import Rows, Sample
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.objective import Objective


def permutation_importance(
    predict: Callable[[Rows], Scores],
    calibration: tuple[float, float] | None,
    sample: Sample,
    sources: list[str],
    objective: Objective,
    seconds: float,
) -> dict[str, float]:
    """Each column's share of the loss that shuffling it adds, on as many held-out rows as the time allows."""
    rows = sample.rows
    names = list(dict.fromkeys(sources if rows.frame is None else rows.frame.columns))

    def loss(of: Sample, rows: Rows) -> float:
        return float(
            np.average(objective.losses(of.y, calibrated(predict(rows), calibration)), weights=of.weight + 1e-12)
        )

    loss(sample.at_most(2), sample.at_most(2).rows)  # the first call may load the model
    started = time.monotonic()
    trial = sample.at_most(100)
    loss(trial, trial.rows)
    affordable = int(len(trial) * seconds / max(time.monotonic() - started, 1e-4) / (len(names) + 1))
    if affordable < min(50, len(sample)):
        return {}
    sample = sample.at_most(affordable)
    rows, order = sample.rows, np.random.default_rng(0).permutation(len(sample))
    shuffled, intact, added = rows.take(order), loss(sample, rows), {}
    for name in names:
        mixed = replace(rows, x=np.where(np.array(sources) == name, shuffled.x, rows.x))
        if sources.count(name) == 3:  # a text column, which alone has three parts
            mixed = replace(mixed, words=shuffled.words, characters=shuffled.characters)
        if rows.frame is not None and shuffled.frame is not None:
            mixed = replace(mixed, frame=rows.frame.assign(**{name: shuffled.frame[name]}))
        added[name] = max(loss(sample, mixed) - intact, 0.0)
    total = sum(added.values())
    return {name: added[name] / total for name in sorted(added, key=lambda name: -added[name])[:30] if added[name]}
