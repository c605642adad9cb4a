"""A fitted LightGBM model, stored in LightGBM's own text format."""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import lightgbm
import numpy as np
from lightgbm.callback import CallbackEnv, EarlyStopException

from ngauto.data.rows import Rows, Sample, random_rows
from ngauto.features.large_categories import LargeCategories
from ngauto.features.rare_values import with_rare_rows
from ngauto.features.storable import Storable
from ngauto.features.target_scaling import TargetScale
from ngauto.features.text import Words, beside
from ngauto.knobs import Settings
from ngauto.models.base import Fitting, Predictor, Problem
from ngauto.models.bitwise_trees import BitwiseTrees
from ngauto.utils.arrays import Array, Scores

MAX_WORDS = 500
MAX_LEVELS = 100  # of a category that trees split on by level: with more they overfit at once
# Bin edges come from a sample of about this many non-zero cells, since finding them sorts each column.
CELLS_FOR_BINS, MIN_ROWS_FOR_BINS, MAX_ROWS_FOR_BINS = 1_500_000, 1500, 50_000
MAX_CELLS_FOR_BINS = 6_000_000  # up to here, a table with rare values is used whole
MAX_LOG_ODDS_STEP = 4.0  # of one leaf, whose hessian is near 0 once its rows are all predicted with confidence
FEW_ROWS = 500  # on fewer, a single row may have a bin of its own
# Training stops after this many rounds without a gain, divided by the learning rate, within the bounds.
PATIENCE, MIN_PATIENCE, MAX_PATIENCE = 3, 15, 300
MIN_ROWS_FOR_BIT_SETS = 50  # LightGBM's own prediction is sooner done with fewer


def rows_for_bins(cells_per_row: float) -> int:
    return int(np.clip(CELLS_FOR_BINS / max(cells_per_row, 1), MIN_ROWS_FOR_BINS, MAX_ROWS_FOR_BINS))


class PlainTrees(NamedTuple):
    """A model whose scores are the booster's raw scores for `Rows.x`, or their exponentials, scaled and shifted."""

    booster: lightgbm.Booster
    scale: float
    shift: Array | float
    exponential: bool


class Booster(Predictor, Storable, kind="lightgbm"):
    large_categories: LargeCategories
    words: Words
    model_text: str
    target: TargetScale

    def __init__(self, params: Settings, train: Sample, fitting: Fitting) -> None:
        self.words = Words(train.rows, MAX_WORDS)
        self.target = TargetScale.of(train.y, fitting.problem.objective)
        self.large_categories, rows = LargeCategories.fit_transform(train, MAX_LEVELS)
        x = self._matrix(rows)
        options = _options(params, fitting, *x.shape)
        data = _dataset(x, rows, options).set_label(self.target.scaled(train.y)).set_weight(train.uneven_weight)
        validation = []
        if stop := fitting.stop:
            stop_x = self._matrix(self.large_categories(stop.rows))
            validation = [data.create_valid(stop_x, self.target.scaled(stop.y), weight=stop.uneven_weight)]
        stopping = _EarlyStopping(fitting, int(np.clip(PATIENCE / params["learning_rate"], MIN_PATIENCE, MAX_PATIENCE)))
        # Left to itself, `train` would write the whole model out and read it back.
        trained = lightgbm.train(
            options, data, params["rounds"], validation, callbacks=[stopping], keep_training_booster=True
        )
        self.length = stopping.best_round
        self.model_text = trained.model_to_string(num_iteration=self.length)

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        loaded = super().from_fields(**fields)
        _ = loaded.booster, loaded._bitwise  # parsed now, so that the first prediction is as quick as the rest
        return loaded

    @cached_property
    def booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.model_text)

    @cached_property
    def _bitwise(self) -> BitwiseTrees:
        return BitwiseTrees(self.model_text)

    def trees(self, offset: Array | float) -> PlainTrees | None:
        """None if the trees read any column that is not in `Rows.x`."""
        if self.words.kept or self.large_categories.counts:
            return None
        return PlainTrees(self.booster, self.target.unit, self.target.origin + offset, self.target.log_link)

    def _matrix(self, rows: Rows) -> Any:
        return beside(rows.x, self.words(rows)) if self.words.kept else rows.x

    def scores(self, rows: Rows) -> Scores:
        x = self._matrix(self.large_categories(rows))
        if len(rows) >= MIN_ROWS_FOR_BIT_SETS:
            return self.target.restored(self._bitwise.raw_scores(x))
        raw = self.booster.predict(x, raw_score=True, num_threads=1)
        return self.target.restored(np.reshape(np.asarray(raw), (len(rows), -1)))


def _dataset(x: Any, rows: Rows, options: dict[str, Any]) -> lightgbm.Dataset:
    """LightGBM drops a column that is constant in its sample for bins, so rows with rare values join that sample."""
    dataset = partial(lightgbm.Dataset, categorical_feature=np.flatnonzero(rows.levels).tolist(), params=options)
    cells_per_row = np.count_nonzero(rows.x[random_rows(len(rows), FEW_ROWS)], axis=1).mean()
    sampled = random_rows(len(rows), rows_for_bins(cells_per_row))
    needed = sampled if len(sampled) == len(rows) else with_rare_rows(rows, sampled)
    has_rare_values = len(needed) > len(sampled)
    if has_rare_values and cells_per_row * len(rows) > MAX_CELLS_FOR_BINS:
        options["bin_construct_sample_cnt"] = len(needed)
        return dataset(x, reference=dataset(x[needed]))
    # All rows are better where they are affordable: with a reference, LightGBM does not bundle sparse columns.
    options["bin_construct_sample_cnt"] = len(rows) if has_rare_values else len(sampled)
    return dataset(x)


def _options(params: Settings, fitting: Fitting, rows: int, columns: int) -> dict[str, Any]:
    problem = fitting.problem
    options: dict[str, Any] = {
        "num_leaves": params["leaves"],
        "max_bin": params["bins"],
        "min_data_in_leaf": params["min_leaf_rows"],
        "lambda_l2": params["l2"],
        "feature_fraction": params["column_share"],
        "bagging_fraction": params["row_share"],
        "bagging_freq": 1,
        "extra_trees": params["random_splits"],
        "learning_rate": params["learning_rate"],
        "max_delta_step": MAX_LOG_ODDS_STEP if problem.classes else 0.0,
        "min_data_per_group": 30,  # the default of 100 leaves a small table's categories unsplit
        "max_cat_to_onehot": 8,
        "min_data_in_bin": 1 if rows < FEW_ROWS else 3,
        "feature_pre_filter": False,  # it would judge a rare column by the sample for bins
        "histogram_pool_size": 256,
        "num_threads": fitting.threads,
        "seed": fitting.seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    if problem.monotone:
        options["monotone_constraints"] = [*problem.monotone, *[0] * (columns - len(problem.monotone))]
    return options | _objective_options(problem)


def _objective_options(problem: Problem) -> dict[str, Any]:
    kind, level = problem.objective.kind, problem.objective.level
    if problem.classes > 2:
        return {"objective": "multiclass", "num_class": problem.classes}
    if kind == "tweedie":
        return {"objective": "poisson"} if level == 1 else {"objective": "tweedie", "tweedie_variance_power": level}
    if kind == "quantile":
        return {"objective": "quantile", "alpha": level}
    return {"objective": {"log_loss": "binary", "squared": "l2", "absolute": "l1"}[kind]}


class _EarlyStopping:
    """Ends training at the deadline, or once the validation rows have shown no gain for `patience` rounds."""

    def __init__(self, fitting: Fitting, patience: int) -> None:
        self.fitting, self.patience = fitting, patience
        self.best_round, self.best_loss = 1, math.inf

    def __call__(self, state: CallbackEnv) -> None:
        rounds = state.iteration + 1
        if not state.evaluation_result_list:
            self.best_round = rounds
        elif (loss := state.evaluation_result_list[0][2]) < self.best_loss:
            self.best_round, self.best_loss = rounds, loss
        if rounds - self.best_round > self.patience or self.fitting.overdue:
            raise EarlyStopException(self.best_round - 1, [])
