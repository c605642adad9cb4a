"""A recipe fitted on one fold, in whichever way it adapts to deployment rows.

Source rows are the ordinary training rows. Deployment rows are labelled ones like those that the model will meet.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256

import numpy as np

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.data.split import Fold
from ngauto.features.arrays import chunks
from ngauto.features.augment import MAX_ROWS_FOR_MOMENTS, Resemble
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.metrics.objective import Objective
from ngauto.models.base import Family, Fitting, Problem
from ngauto.models.booster import PlainTrees
from ngauto.models.linear import Linear
from ngauto.models.pipeline import FittedPipeline
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index, Scores

# These values of `adapt.way` fit the source rows first, and then a second model on the deployment rows.
TWO_STAGES = ("field", "stacked", "residual", "recalibrated")
MIN_DEPLOYMENT_ROWS = 10  # with fewer there is nothing to adapt to
MIN_STOP_SHARE = 0.25  # early stopping on fewer of its rows would be too noisy
CHUNK_ROWS = 20_000  # predicted at a time, which bounds the memory that steps take
# The classifier that tells deployment rows from source rows for `reweighted`. Extreme weights would add variance.
DOMAIN_ROWS, DOMAIN_PENALTY, MAX_DOMAIN_LOG_ODDS = 5000, 30.0, 6

_LINEAR = Recipe(family="linear", settings={"lambda": 1.0, "degree": 1, "scaling": "standard"})
# The latest first stage, which every fold and every way shares. Its sample is held so that its `id` is not reused.
_first_stage: dict[bytes, tuple[FittedPipeline, Sample]] = {}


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


class FittedRecipe(Storable, kind="recipe"):
    """What a worker fits and stores. Without adaptation it is just `last`."""

    way: str
    resemble: Resemble | None
    source: FittedPipeline | None  # the first of two stages
    source_scale: TargetScale  # brings its scores to a size that float32 features can hold
    recalibration: FittedPipeline | None  # a linear map of those scores, which `residual` adds to `last`
    last: FittedPipeline

    def __init__(
        self, recipe: Recipe, family: Family, sample: Sample, fold: Fold, fitting: Fitting, final: Recipe
    ) -> None:
        """`final` is the recipe of the last stage alone: a refit fixes the length that its trials stopped at."""
        rows = _FoldRows(sample, *rows_used(recipe, fold), fold.deployment)
        can_adapt = len(rows.deployment) >= MIN_DEPLOYMENT_ROWS
        self.way = recipe.get("adapt.way") if can_adapt else "none"
        self.resemble, self.source, self.recalibration, self.source_scale = None, None, None, TargetScale()
        if recipe.get("augment.resemble") and can_adapt:
            self.resemble = Resemble(
                rows.some(rows.source, MAX_ROWS_FOR_MOMENTS).rows, rows.some(rows.deployment, MAX_ROWS_FOR_MOMENTS).rows
            )
        source_weight = _importance_weights(rows) if self.way == "reweighted" else np.ones(len(sample))

        def take(positions: Index) -> Sample:
            taken, is_deployment = sample.take(positions), rows.is_deployment[positions]
            factor: Array = np.where(is_deployment, float(recipe.get("adapt.weight")), source_weight[positions])
            weight = taken.weight * factor
            if recipe.adapted and weight.any():
                weight = weight / weight.mean()
            return replace(taken, rows=self._marked(taken.rows, is_deployment), weight=weight)

        if self.way in TWO_STAGES:
            self.source = self._source_stage(recipe, family, rows, take, fitting)
            self.last = self._second_stage(final, family, rows, take, fitting)
        else:
            self.last = _fit(final, family, take, rows.train, rows.stop, fitting)

    def _source_stage(
        self, recipe: Recipe, family: Family, rows: _FoldRows, take: Callable[[Index], Sample], fitting: Fitting
    ) -> FittedPipeline:
        plain = recipe.changed({"adapt.way": "none", "adapt.weight": 1.0})
        learnt_from = np.concatenate([rows.source, rows.deployment]) if self.resemble else rows.source
        key = sha256(f"{plain.key} {id(rows.sample)} {fitting.seed}".encode() + learnt_from.tobytes()).digest()
        if key not in _first_stage:
            _first_stage.clear()
            _first_stage[key] = _fit(plain, family, take, *rows.only(deployment=False), fitting), rows.sample
        return _first_stage[key][0]

    def _second_stage(
        self, recipe: Recipe, family: Family, rows: _FoldRows, take: Callable[[Index], Sample], fitting: Fitting
    ) -> FittedPipeline:
        if not fitting.problem.classes:
            self.source_scale = TargetScale.of(rows.sample.y[rows.source], Objective(kind="squared"))
        if self.way in ("residual", "recalibrated"):
            deployment = take(rows.deployment)
            scored = replace(deployment, rows=self._source_scores(deployment.rows))
            recalibration = FittedPipeline(_LINEAR, Linear(), scored, fitting)
            if self.way == "recalibrated":
                return recalibration
            self.recalibration = recalibration
            objective = fitting.problem.objective.but(relative=False)  # residuals have either sign
            fitting = replace(fitting, problem=replace(fitting.problem, objective=objective))

        def take_second(positions: Index) -> Sample:
            taken = take(positions)
            widened, baseline = self._second_inputs(taken.rows)
            return replace(taken, rows=widened, y=taken.y if baseline is None else taken.y - baseline[:, 0])

        unlogged = recipe.changed({"target.log": False})
        return _fit(unlogged, family, take_second, *rows.only(deployment=True), fitting)

    def scores(self, rows: Rows, is_deployment: Array | None = None) -> Scores:
        """Rows are taken to be deployment rows unless `is_deployment` says otherwise."""
        if is_deployment is None and len(rows) <= CHUNK_ROWS:
            return self._scores(rows, deployment=True)
        is_deployment = np.ones(len(rows), dtype=bool) if is_deployment is None else is_deployment
        parts, order = [], []
        for deployment in (False, True):
            positions = np.flatnonzero(is_deployment == deployment)
            parts += [self._scores(rows.take(positions[it]), deployment) for it in chunks(len(positions), CHUNK_ROWS)]
            order.append(positions)
        return np.vstack(parts)[np.concatenate(order).argsort(kind="stable")]

    def trees(self) -> PlainTrees | None:
        """The model as boosted trees on the table's own columns, if that is all it is. Exporters can convert those."""
        return None if self.source or self.way == "flagged" else self.last.trees()

    def _scores(self, rows: Rows, deployment: bool) -> Scores:
        rows = self._marked(rows, np.full(len(rows), deployment))
        if self.source is None:
            return self.last.scores(rows)
        if not deployment:
            return self.source.scores(rows)
        if self.way == "recalibrated":
            return self.last.scores(self._source_scores(rows))
        rows, baseline = self._second_inputs(rows)
        return self.last.scores(rows) if baseline is None else self.last.scores(rows) + baseline

    def _marked(self, rows: Rows, is_deployment: Array) -> Rows:
        """With source rows moved to resemble deployment, and a column that tells the two apart, as the recipe says."""
        rows = self.resemble(rows, ~is_deployment) if self.resemble else rows
        return rows.plus(is_deployment[:, None]) if self.way == "flagged" else rows

    def _source_scores(self, rows: Rows) -> Rows:
        assert self.source is not None
        scores = self.source_scale.scaled(self.source.scores(rows)).astype(np.float32)
        return Rows(scores, np.zeros(scores.shape[1], dtype=np.int64))

    def _second_inputs(self, rows: Rows) -> tuple[Rows, Scores | None]:
        """The rows as the second stage reads them, and any scores that its own are added to."""
        if self.way == "field":
            return rows, None
        scored = self._source_scores(rows)
        return rows.plus(scored.x), self.recalibration.scores(scored) if self.recalibration else None


class _FoldRows:
    """The positions in the sample of a fold's rows, by their use and by their origin."""

    def __init__(self, sample: Sample, train: Index, stop: Index, deployment: Index) -> None:
        self.sample, self.train, self.stop = sample, train, stop
        self.is_deployment = np.zeros(len(sample), dtype=bool)
        self.is_deployment[deployment] = True
        self.source = np.concatenate(self.only(deployment=False))
        self.deployment = np.concatenate(self.only(deployment=True))

    def only(self, *, deployment: bool) -> tuple[Index, Index]:
        """The training rows and the early-stopping rows of one origin."""
        train, stop = (part[self.is_deployment[part] == deployment] for part in (self.train, self.stop))
        return train, stop

    def some(self, positions: Index, most: int) -> Sample:
        return self.sample.take(positions[random_rows(len(positions), most)])


def _fit(
    recipe: Recipe, family: Family, take: Callable[[Index], Sample], train: Index, stop: Index, fitting: Fitting
) -> FittedPipeline:
    """A recipe that does not stop early learns from the early-stopping rows too."""
    if recipe.get("stop") and len(stop):
        return FittedPipeline(recipe, family, take(train), replace(fitting, stop=take(stop)))
    return FittedPipeline(recipe, family, take(np.concatenate([train, stop])), fitting)


def _importance_weights(rows: _FoldRows) -> Array:
    """For each source row, the square root of the odds that a row like it is a deployment row, with a mean of 1."""
    both = np.concatenate([part[random_rows(len(part), DOMAIN_ROWS)] for part in (rows.source, rows.deployment)])
    domains = replace(rows.sample.take(both), y=rows.is_deployment[both].astype(np.int64), weight=np.ones(len(both)))
    two_domains = Fitting(Problem(Objective(kind="log_loss"), labels=(0, 1)))
    classifier = FittedPipeline(_LINEAR.changed({"lambda": DOMAIN_PENALTY}), Linear(), domains, two_domains)
    log_odds = classifier.scores(rows.sample.rows.take(rows.source))[:, 0]
    root_odds = np.exp(log_odds.clip(-MAX_DOMAIN_LOG_ODDS, MAX_DOMAIN_LOG_ODDS) / 2)
    weights = np.ones(len(rows.sample))
    weights[rows.source] = root_odds / root_odds.mean()
    return weights
