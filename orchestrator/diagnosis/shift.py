"""How deployment rows differ from training rows: in their inputs, their labels, or the relation between the two."""

import math
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows
from ngauto.diagnosis.analyses import MovedColumn, Shift
from ngauto.diagnosis.gaps import round_up
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import probabilities
from ngauto.utils.arrays import Array, Scores

FALSE_ALARMS = 0.01  # the chance of reporting any column when none moved
MIN_DISTANCE = 0.08
MAX_ROWS = 4000


def moved_columns(source: Rows, deployment: Rows, layout: Layout, ignored: str | None) -> tuple[MovedColumn, ...]:
    before, after = (rows.x[:: -(-len(rows) // MAX_ROWS)] for rows in (source, deployment))
    names, sources, moved = layout.names, layout.sources, []
    for column, name in enumerate(names):
        levels = layout.categories.get(name)
        distance = _distance(before[:, column], after[:, column], levels is not None, len(names))
        if distance and sources[column] != ignored:
            moved.append((distance, column, levels))
    return tuple(
        MovedColumn(
            name=names[column],
            distance=distance,
            change=_change(before[:, column], after[:, column], levels, layout.origins.get(names[column], 0.0)),
        )
        for distance, column, levels in sorted(moved, key=lambda found: -found[0])[:12]
    )


def explain_shift(
    columns: tuple[MovedColumn, ...],
    source: tuple[Truth, Scores],
    deployment: tuple[Truth, Scores],
    classes: tuple[str, ...],
) -> Shift:
    """The scores are those of a model that learnt from source rows alone, on unseen rows of either kind."""
    kinds: list[Literal["inputs", "labels", "relation"]] = ["inputs"] if columns else []
    before, after = source[0].y.astype(np.float64), deployment[0].y.astype(np.float64)
    labels_moved = bool(_distance(before, after, bool(classes), 1))
    if labels_moved:
        kinds.append("labels")
    if _relation_moved(source, deployment, len(classes)):
        kinds.append("relation")
    return Shift(
        kinds=tuple(kinds),
        columns=columns,
        labels=_change(before, after, classes or None, 0.0) if labels_moved else None,
    )


def unlabelled_shift(columns: tuple[MovedColumn, ...], dev_error: float, dev_rows: int, threshold: float) -> Shift:
    """Also says how many labels would measure a mismatch to within twice its threshold."""
    rows = dev_rows * (dev_error / max(threshold, 1e-12)) ** 2
    return Shift(
        kinds=("inputs",) if columns else (),
        columns=columns,
        labels=None,
        rows_to_label=round_up(min(max(rows, 100), 1e5)),
    )


def _distance(before: Array, after: Array, categorical: bool, tests: int) -> float:
    """Total variation over bins, or 0 where chance could give it."""
    both = np.nan_to_num(np.concatenate([before, after]), nan=np.inf)
    edges = np.unique(both) if categorical else np.append(np.sort(both)[len(both) // 8 :: max(len(both) // 8, 1)], 1e30)
    bins = np.searchsorted(edges, both)
    counts = np.array([np.bincount(part, minlength=len(edges) + 1) for part in np.split(bins, [len(before)])])
    rare = counts.sum(axis=0) * min(len(before), len(after)) < 3 * len(both)
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(both)
    distance = float(np.abs(counts[0] / len(before) - counts[1] / len(after)).sum() / 2)
    chance = chdtrc(max(counts.shape[1] - 1, 1), ((counts - expected) ** 2 / expected).sum())
    return distance if chance * tests < FALSE_ALARMS and distance > MIN_DISTANCE else 0.0


def _change(before: Array, after: Array, levels: tuple[str, ...] | None, origin: float) -> str:
    empty = [float(np.isnan(values).mean()) for values in (before, after)]
    if abs(empty[0] - empty[1]) > 0.1 or max(empty) == 1:
        return f"{'empty or unseen' if levels else 'empty'} in {empty[0]:.0%} → {empty[1]:.0%} of rows"
    if levels is None:
        (low, middle, high), (new_low, new_middle, new_high) = (
            np.nanquantile(v, [0.1, 0.5, 0.9]).astype(float) + origin for v in (before, after)
        )
        bulk = f"{low:.4g} to {high:.4g} → {new_low:.4g} to {new_high:.4g}"
        return f"median {middle:.4g} → {new_middle:.4g}; most rows in {bulk}"
    shares = [np.bincount(v[~np.isnan(v)].astype(np.int64), minlength=len(levels)) / len(v) for v in (before, after)]
    most = int((shares[1] - shares[0]).argmax())
    return f"{levels[most]!r} in {shares[0][most]:.0%} → {shares[1][most]:.0%} of rows"


def _relation_moved(source: tuple[Truth, Scores], deployment: tuple[Truth, Scores], classes: int) -> bool:
    """Whether rows that the model sees alike now have other targets, beyond what new class shares explain."""

    def residuals(truth: Truth, scores: Scores, shares: Array | None) -> Array:
        if not classes:
            missed = truth.y - scores[:, 0]
            return np.column_stack([missed, missed * np.sign(scores[:, 0] - np.median(source[1]))])
        chances = probabilities(scores) * (1 if shares is None else shares)
        chances /= chances.sum(axis=1, keepdims=True)
        return np.reshape((chances.argmax(axis=1) == truth.y) - chances.max(axis=1), (-1, 1))

    counts = [np.bincount(truth.y, minlength=classes) + 1 for truth, _ in (source, deployment)] if classes else None
    before, after = residuals(*source, None), residuals(*deployment, counts[1] / counts[0] if counts else None)
    moved = np.abs(after.mean(axis=0) - before.mean(axis=0))
    noise = np.sqrt(before.var(axis=0) / len(before) + after.var(axis=0) / len(after))
    return bool(((moved > 3 * noise) & (moved > 0.1 * math.sqrt(before.var(axis=0).max()))).any())
