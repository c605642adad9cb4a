"""How deployment rows differ from training rows: in their inputs, their labels, or the relation between the two."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, fisher_exact

from ngauto.data.rows import Rows
from ngauto.diagnosis.analyses import MovedColumn, Shift, ShiftKind
from ngauto.diagnosis.column_labels import ColumnLabel, word_counts, words_of
from ngauto.diagnosis.gaps import round_up
from ngauto.metrics.estimate import Truth
from ngauto.metrics.scores import probabilities
from ngauto.utils.arrays import Array, Scores

FALSE_ALARMS = 0.01  # the chance of reporting any column when none moved
MIN_DISTANCE = 0.08  # a smaller move is significant in a large table, and still not worth the reader's time
MAX_ROWS = 4000  # of each side: enough to find a move of MIN_DISTANCE
MAX_COLUMNS_SHOWN = 12
MAX_WORDS_TESTED, MAX_WORDS_SHOWN = 20, 3
QUANTILE_BINS = 8
MIN_EXPECTED_COUNT = 3  # the chi-square test does not hold for emptier bins, so they are pooled
MIN_CHANGE_IN_EMPTY = 0.1  # of the rows; from here on, the empty cells are the news
MIN_STANDARD_ERRORS = 3  # by which the residuals must move...
MIN_STANDARD_DEVIATIONS = 0.1  # ...and by how much of their own spread, so that the move also matters
MIN_ROWS_TO_LABEL, MAX_ROWS_TO_LABEL = 100, 100_000

Predictions = tuple[Truth, Scores]
Clusters = tuple[Array, Array]  # the group or date of each source row, and of each deployment row


def moved_columns(
    source: Rows,
    deployment: Rows,
    labels: Sequence[ColumnLabel],
    ignored: str | None,
    clusters: Clusters | None = None,
) -> list[MovedColumn]:
    """The columns whose distributions differ, by falling distance. `labels` has one for each column of `Rows.x`."""
    moved: dict[str, tuple[float, int]] = {}  # the summaries of a column of photos share one name
    for column, label in enumerate(labels):
        if label.source != ignored:
            categorical = label.categories is not None
            distance = _distance(source.x[:, column], deployment.x[:, column], categorical, len(labels), clusters)
            if distance > moved.get(label.name, (0.0,))[0]:
                moved[label.name] = distance, column
    found = [
        MovedColumn(
            name=labels[column].name,
            distance=distance,
            change=_describe_change(source.x[:, column], deployment.x[:, column], labels[column]),
        )
        for distance, column in sorted(moved.values(), key=lambda one: -one[0])[:MAX_COLUMNS_SHOWN]
    ]
    for name, texts in source.texts.items():
        found += _moved_words(name, texts.tolist(), deployment.texts[name].tolist())
    return sorted(found, key=lambda one: -one.distance)[:MAX_COLUMNS_SHOWN]


def explain_shift(
    columns: Sequence[MovedColumn],
    source: Predictions,
    deployment: Predictions,
    classes: tuple[str, ...],
    clusters: Clusters | None = None,
) -> Shift:
    """Adds what the labels show. The scores are those of a model trained on source rows alone, for unseen rows."""
    kinds: list[ShiftKind] = ["inputs"] if columns else []
    before, after = source[0].y.astype(np.float64), deployment[0].y.astype(np.float64)
    labels = None
    if _distance(before, after, bool(classes), 1, clusters):
        kinds.append("labels")
        labels = _describe_change(before, after, ColumnLabel("target", "target", classes or None))
    if _relation_moved(source, deployment, len(classes)):
        kinds.append("relation")
    return Shift(kinds=tuple(kinds), columns=tuple(columns), labels=labels)


def shift_without_labels(
    columns: Sequence[MovedColumn], standard_error: float, dev_rows: int, threshold: float
) -> Shift:
    """Adds how many labelled deployment rows would bring the mismatch's standard error down to its threshold."""
    rows = dev_rows * (standard_error / threshold) ** 2 if threshold else MAX_ROWS_TO_LABEL
    return Shift(
        kinds=("inputs",) if columns else (),
        columns=tuple(columns),
        labels=None,
        rows_to_label=round_up(float(np.clip(rows, MIN_ROWS_TO_LABEL, MAX_ROWS_TO_LABEL))),
    )


def _distance(before: Array, after: Array, categorical: bool, tests: int, clusters: Clusters | None) -> float:
    """The total variation distance between two samples, or 0 where it is small or chance could explain it."""
    counts = _histograms(before, after, categorical)
    distance = float(np.abs(counts[0] / len(before) - counts[1] / len(after)).sum() / 2)
    if distance <= MIN_DISTANCE:
        return 0.0
    if clusters:  # the design effect of cluster sampling, as in Rao and Scott's correction
        alike = _intraclass_correlation(before, clusters[0])
        counts = counts / [[1 + alike * (_rows_per_cluster(side) - 1)] for side in clusters]
    return distance if chi2_contingency(counts).pvalue * tests < FALSE_ALARMS else 0.0


def _intraclass_correlation(values: Array, cluster: Array) -> float:
    """1 for a column that is constant within each cluster, and 0 for one that varies there as it does overall."""
    ranked = pd.Series(values).rank(na_option="bottom")
    within = ranked.groupby(cluster).var().mean()  # NaN where no cluster has two rows
    return float(np.nan_to_num(1 - within / ranked.var()).clip(0, 1)) if ranked.var() else 0.0


def _rows_per_cluster(cluster: Array) -> float:
    """The size of the average row's cluster."""
    sizes = np.unique(cluster, return_counts=True)[1]
    return float(sizes @ sizes / len(cluster))


def _histograms(before: Array, after: Array, categorical: bool) -> Array:
    """A row of counts for each sample, over the same bins. Empty cells have a bin of their own."""
    both = np.concatenate([before, after])
    known = both[~np.isnan(both)]
    if categorical or not len(known):
        edges = np.unique(known)
    else:
        edges = np.unique(np.quantile(known, np.arange(1, QUANTILE_BINS) / QUANTILE_BINS, method="lower"))
    # A value that equals an edge gets a bin to itself: a common value would otherwise hide its rare neighbours.
    bins = np.searchsorted(edges, both, "left") + np.searchsorted(edges, both, "right")
    empty_bin = 2 * len(edges) + 1
    bins[np.isnan(both)] = empty_bin
    counts = np.array([np.bincount(side, minlength=empty_bin + 1) for side in np.split(bins, [len(before)])])
    expected_in_smaller = counts.sum(axis=0) * min(len(before), len(after)) / len(both)
    rare = expected_in_smaller < MIN_EXPECTED_COUNT
    counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    filled: Array = counts[:, counts.any(axis=0)]
    return filled


def _moved_words(name: str, before: Sequence[str], after: Sequence[str]) -> list[MovedColumn]:
    """Finds the words whose share of the texts moved, and compares how many texts hold any of them."""
    was, now = word_counts(before), word_counts(after)
    change = {word: now[word] / len(after) - was[word] / len(before) for word in sorted(was.keys() | now.keys())}
    largest = sorted(change, key=lambda word: -abs(change[word]))[:MAX_WORDS_TESTED]

    def is_significant(word: str) -> bool:
        counts = [[was[word], len(before) - was[word]], [now[word], len(after) - now[word]]]
        return bool(change[word] and fisher_exact(counts).pvalue * len(change) < FALSE_ALARMS)

    moved = list(filter(is_significant, largest))
    distance = 0.0
    for words in ({word for word in moved if change[word] > 0}, {word for word in moved if change[word] < 0}):
        old, new = (np.mean([not words.isdisjoint(words_of(text)) for text in side]) for side in (before, after))
        distance = max(distance, abs(float(new - old)))
    if distance <= MIN_DISTANCE:
        return []
    shown = (f"{w!r} in {was[w] / len(before):.0%} → {now[w] / len(after):.0%}" for w in moved[:MAX_WORDS_SHOWN])
    return [MovedColumn(name=f"{name} (words)", distance=distance, change=f"{', '.join(shown)} of rows")]


def _describe_change(before: Array, after: Array, label: ColumnLabel) -> str:
    if label.is_photo:
        return "the photos differ in colour or layout"
    was_empty, is_empty = (float(np.isnan(values).mean()) for values in (before, after))
    if abs(was_empty - is_empty) > MIN_CHANGE_IN_EMPTY or max(was_empty, is_empty) == 1:
        what = "empty" if label.categories is None else "empty or a new category"
        return f"{what} in {was_empty:.0%} → {is_empty:.0%} of rows"
    if label.categories is None:
        old, new = (
            [label.format(one) for one in np.nanquantile(side, [0.1, 0.5, 0.9], method="nearest")]
            for side in (before, after)
        )
        if old != new:
            return f"median {old[1]} → {new[1]}; middle 80% of rows {old[0]} to {old[2]} → {new[0]} to {new[2]}"
    values, codes = np.unique(np.concatenate([before, after]), return_inverse=True)
    was, now = (np.bincount(side, minlength=len(values)) / len(side) for side in np.split(codes, [len(before)]))
    grown = int(np.argmax(np.where(np.isnan(values), -np.inf, now - was)))
    return f"{label.format(values[grown])} in {was[grown]:.0%} → {now[grown]:.0%} of rows"


def _relation_moved(source: Predictions, deployment: Predictions, classes: int) -> bool:
    """Whether rows with the same prediction have other targets in deployment, beyond what new class shares explain."""
    if classes:
        was, now = (np.bincount(truth.y, minlength=classes) + 1 for truth, _ in (source, deployment))
        before, after = _overconfidence(*source, np.ones(classes)), _overconfidence(*deployment, now / was)
        return _mean_moved(before, after)
    middle = np.median(source[1])
    before, after = (truth.y - scores[:, 0] for truth, scores in (source, deployment))
    # A new slope leaves the mean residual at 0, and shows as opposite residuals for low and high predictions.
    side_before, side_after = (np.sign(scores[:, 0] - middle) for _, scores in (source, deployment))
    return _mean_moved(before, after) or _mean_moved(before * side_before, after * side_after)


def _overconfidence(truth: Truth, scores: Scores, class_weights: Array) -> Array:
    """For each row, the likeliest class's probability, less 1 if that class is right."""
    chances = probabilities(scores) * class_weights
    chances /= chances.sum(axis=1, keepdims=True)
    right = (chances.argmax(axis=1) == truth.y).astype(np.float64)
    excess: Array = chances.max(axis=1) - right
    return excess


def _mean_moved(before: Array, after: Array) -> bool:
    standard_error = np.sqrt(before.var() / len(before) + after.var() / len(after))
    needed = max(MIN_STANDARD_ERRORS * standard_error, MIN_STANDARD_DEVIATIONS * before.std())
    return bool(abs(after.mean() - before.mean()) > needed)
