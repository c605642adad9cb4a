"""A recipe fitted on one fold, with each way of adapting to deployment rows."""

import math
from dataclasses import replace
from hashlib import sha256

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.data.split import Fold
from ngauto.features.augment import Resemble
from ngauto.metrics.objective import Objective
from ngauto.models.base import Family, Fitting, Problem
from ngauto.models.linear import Linear
from ngauto.models.pipeline import FittedPipeline
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index, Scores

# These ways fit the source rows first, and then a second model on the deployment rows.
TWO_STAGES = ("field", "stacked", "residual", "recalibrated")
MIN_DEPLOYMENT_ROWS = 10
MIN_STOP_SHARE = 0.25  # early stopping on fewer of its rows would be too noisy
CHUNK_ROWS = 20_000
_PLAIN_LINEAR = Recipe(family="linear", settings={"lambda": 1.0, "degree": 1, "scaling": "standard"})
# Every fold and every way shares the same first stage. The sample is held so that its id stays its own.
_source_stages: dict[bytes, tuple[FittedPipeline, Sample]] = {}


def rows_used(recipe: Recipe, fold: Fold) -> tuple[Index, Index]:
    """The rows that the recipe learns from, and those that it may use for early stopping.

    A fold's rows are in random order, so `rows.share` takes the first of them, or under `rows.from_end` the rest.
    Deployment rows are too few to thin out, so all of them stay.
    """

    def thinned(rows: Index, share: float) -> Index:
        if share == 1:
            return rows
        is_deployment = np.isin(rows, fold.deployment)
        rank, count = np.cumsum(~is_deployment), np.count_nonzero(~is_deployment)
        if recipe.get("rows.from_end"):
            return rows[is_deployment | (rank > math.ceil((1 - share) * count))]
        return rows[is_deployment | (rank <= math.ceil(share * count))]

    share = recipe.get("rows.share")
    return thinned(fold.train, share), thinned(fold.stop, max(share, MIN_STOP_SHARE))


class FittedRecipe:
    """`final` changes the parameters of the last stage alone: a refit fixes the length that its trials stopped at."""

    def __init__(
        self, recipe: Recipe, family: Family, sample: Sample, fold: Fold, fitting: Fitting, final: Recipe
    ) -> None:
        self.way = recipe.get("adapt.way")
        train, stop = rows_used(recipe, fold)
        is_deployment = np.zeros(len(sample), dtype=bool)
        is_deployment[fold.deployment] = True
        everything = np.concatenate([train, stop])
        deployment, source = everything[is_deployment[everything]], everything[~is_deployment[everything]]
        if len(deployment) < MIN_DEPLOYMENT_ROWS:
            self.way = "none"
        self.resemble = None
        if recipe.get("augment.resemble") and len(deployment) >= MIN_DEPLOYMENT_ROWS:
            self.resemble = Resemble(sample.rows.take(source[:20_000]), sample.rows.take(deployment[:20_000]))
        self.source: FittedPipeline | None = None
        self.base: FittedPipeline | None = None
        likeness = _likeness(sample, source, deployment) if self.way == "reweighted" else None

        def part(rows: Index) -> Sample:
            taken, own = sample.take(rows), is_deployment[rows]
            weight = taken.weight * np.where(own, recipe.get("adapt.weight"), 1 if likeness is None else likeness[rows])
            if recipe.adapted and weight.any():
                weight = weight / weight.mean()
            return Sample(self._seen_as(taken.rows, own), taken.y, weight, taken.unit)

        def stage(of: Recipe, train: Index, stop: Index, second: bool = False) -> FittedPipeline:
            prepare = (lambda rows: self._second_sample(part(rows))) if second else part
            if of.get("stop") and len(stop):
                return FittedPipeline(of, family, prepare(train), replace(fitting, stop=prepare(stop)))
            return FittedPipeline(of, family, prepare(np.concatenate([train, stop])), fitting)

        if self.way not in TWO_STAGES:
            self.last = stage(final, train, stop)
            return
        plain = recipe.changed({"adapt.way": "none", "adapt.weight": 1.0})
        key = sha256(
            f"{plain.key}{id(sample)}".encode()
            + source.tobytes()
            + (deployment if self.resemble else deployment[:0]).tobytes()
        ).digest()
        if key not in _source_stages:
            _source_stages.clear()
            _source_stages[key] = stage(plain, train[~is_deployment[train]], stop[~is_deployment[stop]]), sample
        self.source = _source_stages[key][0]
        if self.way in ("residual", "recalibrated"):
            known = part(deployment)
            self.base = FittedPipeline(
                _PLAIN_LINEAR, Linear(), replace(known, rows=self._source_scores(known.rows)), fitting
            )
        if self.base and self.way == "recalibrated":
            self.last = self.base
        else:
            self.last = stage(
                final.changed({"target.log": False}),
                train[is_deployment[train]],
                stop[is_deployment[stop]],
                second=True,
            )

    def scores(self, rows: Rows, is_deployment: Array | None = None) -> Scores:
        """Rows are taken to be deployment rows unless `is_field` says otherwise."""
        is_deployment = np.ones(len(rows), dtype=bool) if is_deployment is None else is_deployment
        order = np.argsort(is_deployment, kind="stable")
        edges = np.union1d(np.arange(0, len(rows), CHUNK_ROWS), [np.count_nonzero(~is_deployment)])
        chunks = [chunk for chunk in np.split(order, edges) if len(chunk)]
        if len(chunks) == 1:
            return self._scores(rows, bool(is_deployment[0]))
        return np.vstack([self._scores(rows.take(chunk), is_deployment[chunk[0]]) for chunk in chunks])[order.argsort()]

    def _scores(self, rows: Rows, deployment: bool) -> Scores:
        rows = self._seen_as(rows, np.full(len(rows), deployment))
        if self.source is None:
            return self.last.scores(rows)
        if not deployment:
            return self.source.scores(rows)
        if self.way == "recalibrated":
            return self.last.scores(self._source_scores(rows))
        rows, base = self._second_rows(rows)
        return self.last.scores(rows) + base

    def _seen_as(self, rows: Rows, is_deployment: Array) -> Rows:
        rows = self.resemble(rows, ~is_deployment) if self.resemble else rows
        return rows.plus(is_deployment[:, None]) if self.way == "flagged" else rows

    def _source_scores(self, rows: Rows) -> Rows:
        assert self.source is not None
        scores = self.source.scores(rows).astype(np.float32)
        return Rows(scores, np.zeros(scores.shape[1], dtype=np.int64))

    def _second_rows(self, rows: Rows) -> tuple[Rows, Scores | int]:
        if self.way == "field":
            return rows, 0
        first = self._source_scores(rows)
        return rows.plus(first.x), self.base.scores(first) if self.base else 0

    def _second_sample(self, sample: Sample) -> Sample:
        rows, base = self._second_rows(sample.rows)
        return replace(sample, rows=rows, y=sample.y - np.ravel(base))


def _likeness(sample: Sample, source: Index, deployment: Index) -> Array:
    """For each source row, the square root of the odds that a row like it is a deployment row."""
    both = np.concatenate([source[: max(len(deployment), 3000)], deployment[:10_000]])
    is_deployment = np.isin(both, deployment).astype(np.int64)
    domains = Sample(sample.rows.take(both), is_deployment, np.ones(len(both)), sample.unit[both])
    telling = FittedPipeline(
        _PLAIN_LINEAR.changed({"lambda": 30.0}), Linear(), domains, Fitting(Problem(Objective(kind="log_loss"), (0, 1)))
    )
    odds = np.exp(telling.scores(sample.rows.take(source))[:, 0].clip(-6, 6) / 2)
    likeness = np.ones(len(sample))
    likeness[source] = odds / odds.mean()
    return likeness
