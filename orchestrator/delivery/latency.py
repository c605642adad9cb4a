"""`goal.max_latency`: the best model that predicts one row in time, as a smaller blend or by distillation."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, cycle, islice
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ngauto.data.dataset import Dataset
from ngauto.data.rows import random_rows
from ngauto.data.split import truth_of
from ngauto.delivery.distil import fit_student, made_up_rows, with_student
from ngauto.delivery.model import Model
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Truth
from ngauto.metrics.objective import Objective
from ngauto.pretrained.cache import forget_vectors
from ngauto.utils.arrays import Array, Index, Scores

TIMED_CALLS = (5, 41)  # the fewest and the most
SECONDS_TO_TIME = 0.03  # for one model, once it has had the fewest calls
HEADROOM = 0.85  # of the limit: the fit on all rows is a little larger than the one that is timed
# A student loses about 1% to its teacher, and about as much again since it is not refitted with the test rows.
NOT_WORTH_DISTILLING = 0.02  # so a blend within this share of the champion's loss is kept
MAX_COMPARED_CELLS = 20_000  # of out-of-fold scores, for each member
MIN_COMPARED_ROWS = 1000
MIN_WEIGHT = 1e-3  # keeps the weights' sum above zero
MAX_SEARCHED_MEMBERS = 10  # those with most weight for their time; every subset of them is looked at
MAX_SUBSETS = 6  # whose weights are fitted


@dataclass(frozen=True)
class _Candidate:
    model: Model
    scores: Scores  # out of fold


def row_seconds(model: Model, dataset: Dataset) -> float:
    """The median time of `model.predict` for one row that comes as a dict."""
    return _median_seconds(model.predict, dataset.examples.to_dict("records"))


def is_in_time(model: Model, dataset: Dataset, limit: float) -> bool:
    return row_seconds(model, dataset) <= HEADROOM * limit


def within_latency(
    model: Model,
    dataset: Dataset,
    *,
    train: Index,
    dev: Index,
    member_scores: Sequence[Scores],
    metric: Metric,
    limit: float,
    seconds: float,
) -> Model:
    """The model itself if it is fast enough, else the best that is, and failing that the fastest.

    `member_scores` are each part's calibrated out-of-fold scores for the `dev` rows. A student learns from the `train`
    rows for about `seconds`; 0 rules it out.
    """
    allowed, whole = HEADROOM * limit, row_seconds(model, dataset)
    if whole <= allowed:
        return model
    scored = np.flatnonzero(~np.isnan(np.sum(member_scores, axis=0)[:, 0]))
    compared = scored[random_rows(len(scored), max(MAX_COMPARED_CELLS // member_scores[0].shape[1], MIN_COMPARED_ROWS))]
    stack = np.array([scores[compared] for scores in member_scores], dtype=np.float64)
    truth, weights = truth_of(dataset, dev[compared], 0), np.array([part.weight for part in model.manifest.parts])
    champion = _Candidate(model, np.tensordot(weights, stack, 1))

    def loss(candidate: _Candidate) -> float:
        return _loss(metric.objective, truth, candidate.model.manifest.clipped(candidate.scores))

    blends = [
        _reweighted(model, members, stack, truth, metric)
        for members in _promising_subsets(model, dataset, whole, allowed)
    ]
    candidates = sorted(blends, key=loss)
    in_time = next((one for one in candidates if is_in_time(one.model, dataset, limit)), None)
    can_distil = seconds > 0 and bool(model.manifest.layout.sources)
    if can_distil and (in_time is None or loss(in_time) > (1 + NOT_WORTH_DISTILLING) * loss(champion)):
        student = _student(champion, dataset, train, dev[compared], allowed, seconds)
        candidates.append(student)
        if row_seconds(student.model, dataset) <= limit and (in_time is None or loss(student) < loss(in_time)):
            return student.model
    return (in_time or min([champion, *candidates], key=lambda one: row_seconds(one.model, dataset))).model


def _median_seconds(call: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    call(inputs[0])  # the first call fills caches
    fewest, most = TIMED_CALLS
    times: list[float] = []
    for given in islice(cycle(inputs), most):
        forget_vectors()  # a service meets new texts and photos, which an encoder has not cached
        started = time.perf_counter()
        call(given)
        times.append(time.perf_counter() - started)
        if len(times) >= fewest and sum(times) > SECONDS_TO_TIME:
            break
    return float(np.median(times))


def _promising_subsets(model: Model, dataset: Dataset, whole: float, allowed: float) -> list[list[int]]:
    """The heaviest sets of members that should be fast enough, or else the fastest member."""
    parts = model.manifest.parts
    rows = [dataset.sample.rows.take(np.array([row])) for row in random_rows(len(dataset.sample), TIMED_CALLS[1])]
    costs = np.array([_median_seconds(_only(model, [at], [1.0]).scores, rows) for at in range(len(parts))])
    left_for_members = allowed - max(whole - costs.sum(), 0)
    by_worth = sorted(range(len(parts)), key=lambda at: costs[at] / parts[at].weight)
    searched = sorted(by_worth[:MAX_SEARCHED_MEMBERS])
    subsets = [list(one) for size in range(1, len(parts)) for one in combinations(searched, size)]
    fast = [members for members in subsets if costs[members].sum() <= left_for_members]
    heaviest = sorted(fast, key=lambda members: -sum(parts[at].weight for at in members))[:MAX_SUBSETS]
    fastest = [int(costs.argmin())]
    return heaviest if fastest in heaviest else [*heaviest, fastest]


def _only(model: Model, members: Sequence[int], weights: Sequence[float]) -> Model:
    parts = (model.manifest.parts[at].but(weight=weight) for at, weight in zip(members, weights, strict=True))
    return Model(model.manifest.but(parts=tuple(parts)), [model.fitted[at] for at in members], model.attachments)


def _loss(objective: Objective, truth: Truth, scores: Scores) -> float:
    """Candidates are compared on the smooth loss, as the differences between them drown in a stepped metric's noise."""
    return float(np.average(objective.losses(truth.y, scores), weights=truth.weight))


def _reweighted(model: Model, members: list[int], stack: Array, truth: Truth, metric: Metric) -> _Candidate:
    """A blend of these members alone, with its own best weights and decision threshold."""
    manifest, scores = model.manifest, stack[members]
    start = np.array([manifest.parts[at].weight for at in members])
    start *= sum(part.weight for part in manifest.parts) / start.sum()

    def normalised(weights: Array) -> Array:
        """Weights of values sum to 1. Those of log-odds are free, which calibrates the blend."""
        return weights if manifest.target.classes else weights / weights.sum()

    def loss(weights: Array) -> float:
        return _loss(metric.objective, truth, np.tensordot(normalised(weights), scores, 1))

    unit, bounds = loss(start) or 1.0, [(MIN_WEIGHT, None)] * len(members)
    weights = normalised(minimize(lambda w: loss(w) / unit, start, method="L-BFGS-B", bounds=bounds, tol=1e-5).x)
    smaller, blended = _only(model, members, weights.tolist()), np.tensordot(weights, scores, 1)
    if manifest.threshold != metric.default_threshold:
        retuned = smaller.manifest.but(threshold=metric.best_threshold(truth, blended))
        smaller = Model(retuned, smaller.fitted, smaller.attachments)
    return _Candidate(smaller, blended)


def _student(
    champion: _Candidate, dataset: Dataset, train: Index, dev: Index, allowed: float, seconds: float
) -> _Candidate:
    teacher, rows = champion.model, dataset.sample.rows
    student = fit_student(teacher, rows.take(train), seconds, deadline=time.monotonic() + seconds)
    model = with_student(teacher, student)
    while student.rounds > 1 and row_seconds(model, dataset) > allowed:
        student = student.cut_to(student.rounds // 2)
        model = with_student(teacher, student)
    # The teacher has learnt the dev rows, so scoring the student on them would flatter it. Instead, its departures from
    # the teacher, on rows near them that neither has seen, are added to the champion's out-of-fold scores.
    unseen = made_up_rows(rows.take(dev), teacher.manifest.layout, np.arange(len(dev)), np.random.default_rng(1))
    return _Candidate(model, champion.scores + model.scores(unseen) - teacher.scores(unseen))
