"""Which columns a model leans on."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows, Sample
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Scores

MIN_ROWS = 60
MAX_SHOWN = 30


def permutation_importance(
    predict: Callable[[Rows], Scores], sample: Sample, layout: Layout, objective: Objective, seconds: float
) -> dict[str, float]:
    """Each column's share of the loss that shuffling it adds, on as many held-out rows as the time allows."""
    names, sources = list(layout.as_read or dict.fromkeys(layout.sources)), np.array(layout.sources)

    def loss(of: Sample, rows: Rows) -> float:
        return float(np.average(objective.losses(of.y, predict(rows)), weights=of.weight + 1e-12))

    few, started = sample.at_most(MIN_ROWS), time.monotonic()
    loss(few, few.rows)
    affordable = int(len(few) * seconds / max(time.monotonic() - started, 1e-4) / (len(names) + 1))
    if affordable < len(few) / 2:
        return {}
    sample = sample.at_most(max(affordable, len(few)))
    rows, shuffled = sample.rows, sample.rows.take(np.random.default_rng(0).permutation(len(sample)))
    intact, added = loss(sample, rows), {}
    for name in names:
        mixed = replace(rows, x=np.where(sources == name, shuffled.x, rows.x))
        if name in layout.texts:
            mixed = replace(mixed, words=shuffled.words, characters=shuffled.characters)
        if rows.frame is not None and shuffled.frame is not None:
            mixed = replace(mixed, frame=rows.frame.assign(**{name: shuffled.frame[name]}))
        added[name] = max(loss(sample, mixed) - intact, 0.0)
    leading = sorted(filter(added.get, added), key=lambda name: -added[name])[:MAX_SHOWN]
    return {name: added[name] / sum(added.values()) for name in leading}
