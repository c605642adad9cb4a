"""Error analysis: where on dev the model goes wrong."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import stdtr

from ngauto.data.layout import Layout
from ngauto.diagnosis.analyses import ClassScore, ErrorAnalysis, Example, Slice
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.metrics.scores import labels, probabilities
from ngauto.utils.arrays import Array, Scores

FALSE_ALARMS = 0.02  # the chance of reporting any slice when error is even
MIN_ROWS = 20
MAX_CELLS = 400_000
MAX_CLASSES_SHOWN = 30
Place = Callable[[int], tuple[str, int]]  # from a dev row's position to its source and row number


def analyse_errors(
    x: Array,
    layout: Layout,
    truth: Truth,
    scores: Scores,
    metric: Metric,
    threshold: float,
    classes: tuple[str, ...],
    place: Place,
) -> ErrorAnalysis:
    chosen = labels(scores, threshold)
    losses = (chosen != truth.y).astype(float) if metric.reads_labels else metric.objective.losses(truth.y, scores)
    row_loss = "error rate" if metric.reads_labels else f"mean {metric.objective.kind.removesuffix('_loss')} loss"
    perfect = truth.y[:, None]
    if classes:
        perfect = 30.0 * (2 * perfect - 1 if scores.shape[1] == 1 else perfect == np.arange(len(classes)))
    slices = []
    for where, inside in _worst_slices(x, layout, truth, losses):
        mended = metric.loss(truth, np.where(inside[:, None], perfect, scores), threshold)
        error, elsewhere = (
            float(np.average(losses[side], weights=truth.weight[side] + 1e-12)) for side in (inside, ~inside)
        )
        gain = metric.loss(truth, scores, threshold) - mended
        slices.append(
            Slice(where=where, rows=int(inside.sum()), error=error, error_elsewhere=elsewhere, most_gain=gain)
        )
    suspects = tuple(_suspects(truth, scores, classes, place))
    found = ErrorAnalysis(row_loss=row_loss, slices=tuple(slices), suspects=suspects)
    if not classes:
        return found
    counts = np.bincount(truth.y * len(classes) + chosen, minlength=len(classes) ** 2).reshape(len(classes), -1)
    confusion = tuple(map(tuple, counts.tolist())) if len(classes) <= MAX_CLASSES_SHOWN else ()
    return found.but(classes=class_scores(truth, chosen, classes), confusion=confusion)


def class_scores(truth: Truth, chosen: Array, classes: tuple[str, ...]) -> tuple[ClassScore, ...]:
    def share(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    hits = np.bincount(chosen, truth.weight * (chosen == truth.y), len(classes))
    true, predicted = (np.bincount(side, truth.weight, len(classes)) for side in (truth.y, chosen))
    return tuple(
        ClassScore(
            label=label,
            rows=int((truth.y == number).sum()),
            precision=share(hits[number], predicted[number]),
            recall=share(hits[number], true[number]),
            f1=share(2 * hits[number], true[number] + predicted[number]),
        )
        for number, label in enumerate(classes)
    )


def _worst_slices(x: Array, layout: Layout, truth: Truth, losses: Array) -> list[tuple[str, Array]]:
    """At most one slice per column, by most excess error."""
    step = -(-len(x) // 10_000)
    tested = truth.take(np.arange(0, len(x), step))
    # Tested on capped losses, since one wild row would make any slice that holds it look special.
    capped = np.minimum(losses[::step], max(np.quantile(losses, 0.97), losses.mean() if np.ptp(losses) > 1 else 1e9))
    excess = (capped - np.average(capped, weights=tested.weight)) * tested.weight
    blocks = np.count_nonzero(np.bincount(tested.block))
    names, found, tests = layout.names, [], 0
    for column in range(layout.pixels, min(x.shape[1], layout.pixels + MAX_CELLS // len(tested))):
        name, best = names[column], None
        for where, rule in _slices_of(
            x[::step, column], name, layout.categories.get(name), layout.origins.get(name, 0.0)
        ):
            inside = rule(x[::step, column])
            if not MIN_ROWS <= inside.sum() <= 0.6 * len(inside):
                continue
            tests += 1
            influence = np.bincount(tested.block, excess * (inside - inside.mean()), BLOCKS)
            noise = max(
                np.sqrt(max(influence @ influence - influence.sum() ** 2 / blocks, 0)),
                excess.std() * np.sqrt(inside.sum() * (1 - inside.mean())),
            )
            if influence.sum() > (best[0] if best else 0):
                best = (influence.sum(), stdtr(max(blocks - 1, 1), -influence.sum() / noise), where, rule(x[:, column]))
        found += [best] if best else []
    real = sorted((one for one in found if one[1] * tests < FALSE_ALARMS), key=lambda one: -one[0])
    return [(where, inside) for _, _, where, inside in real[:6]]


def _slices_of(
    values: Array, name: str, levels: tuple[str, ...] | None, origin: float
) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    yield f"{name} is empty", np.isnan
    known = values[~np.isnan(values)]
    if levels is not None:
        for code in np.argsort(-np.bincount(known.astype(np.int64)))[:12]:
            yield f"{name} is {levels[code]!r}", np.float32(code).__eq__
    elif len(known):
        edges = np.sort(known)[(np.array([0.1, 0.3, 0.7, 0.9]) * len(known)).astype(int)]
        for edge in np.unique(edges):
            yield f"{name} ≤ {float(edge) + origin:.6g}", edge.__ge__
            yield f"{name} > {float(edge) + origin:.6g}", edge.__lt__


def _suspects(truth: Truth, scores: Scores, classes: tuple[str, ...], place: Place) -> Iterator[Example]:
    """Rows that a model which never saw them contradicts with confidence."""
    if classes:
        chances = probabilities(scores)
        doubt = chances.max(axis=1) - chances[np.arange(len(truth)), truth.y] - 0.8
    else:
        missed = np.abs(scores[:, 0] - truth.y)
        doubt = missed - 8 * np.median(missed)
    for row in (row for row in np.argsort(-doubt)[:15] if doubt[row] > 0):
        source, number = place(row)
        if classes:
            label, predicted, confidence = (
                classes[truth.y[row]],
                classes[chances[row].argmax()],
                float(chances[row].max()),
            )
        else:
            label, predicted, confidence = f"{truth.y[row]:.6g}", f"{scores[row, 0]:.6g}", None
        yield Example(source=source, row=number, label=label, predicted=predicted, confidence=confidence)
