"""What LightGBM, XGBoost and CatBoost each need: their categories, their threads, and early stopping."""

from typing import Any

import numpy as np
import pandas as pd

from ngauto.knobs import Settings
from ngauto.models.user.inputs import declared_columns
from ngauto.models.user.parts import lineage, params_of, steps_of
from ngauto.utils.arrays import Array

BOOSTERS = {"LGBMModel", "XGBModel", "CatBoost"}
PATIENCE_NAMES = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change", "od_wait")
DEFAULT_PATIENCE = 50  # rounds; a usual choice, and long enough for the noise of a small validation set
CATBOOST_LOGGING = ("verbose", "silent", "logging_level", "verbose_eval")  # it refuses more than one of them
MOVES_CATBOOSTS_RATE = (
    *("iterations", "n_estimators", "num_boost_round", "num_trees", "loss_function", "objective"),
    *("l2_leaf_reg", "reg_lambda", "leaf_estimation_iterations", "leaf_estimation_method", "boost_from_average"),
)


def is_booster(estimator: Any) -> bool:
    return bool(lineage(estimator) & BOOSTERS)


def own_patience(booster: Any) -> int | None:
    """The rounds without gain after which the user has it stop, if they have it stop early."""
    params = params_of(booster)
    patience: int | None = next(filter(None, map(params.get, PATIENCE_NAMES)), None)
    return patience or (DEFAULT_PATIENCE if params.get("use_best_model") else None)


def prepare(booster: Any, threads: int) -> None:
    """Keeps it to its worker's threads, and turns off what would fail without an `eval_set`."""
    params = booster.get_params()
    if "CatBoost" not in lineage(booster):
        booster.set_params(**{name: None for name in PATIENCE_NAMES if params.get(name)})
        if "LGBMModel" in lineage(booster) and booster.n_jobs is None:
            booster.set_params(n_jobs=threads)
        return
    booster.set_params(use_best_model=False, allow_writing_files=params.get("allow_writing_files", False))
    if params.get("thread_count", -1) == -1:
        booster.set_params(thread_count=threads)
    if not params.keys() & set(CATBOOST_LOGGING):
        booster.set_params(verbose=False)


def declare_categories(estimator: Any, table: pd.DataFrame) -> None:
    """Tells each booster in the estimator that the table's categories are such, where the user has not."""
    names = table.columns.tolist()
    categories = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    for part in (estimator, *params_of(estimator).values()) if categories else ():
        if "XGBModel" in lineage(part):
            part.set_params(enable_categorical=True)
        elif "CatBoost" in lineage(part):
            texts = declared_columns(part, "text_features", names)
            wanted = [name for name in categories if name not in texts]
            if set(wanted) != set(declared_columns(part, "cat_features", names)):
                part.set_params(cat_features=tuple(wanted))  # a tuple, so that it can still be cloned


def fit_with_early_stopping(
    estimator: Any, train: tuple[Any, Array], held: tuple[Any, Array], patience: int, options: Settings
) -> int:
    """Fits a booster, or a pipeline that ends in one, and gives the number of rounds that was best on `held`."""
    *front, booster = (step for _, step in steps_of(estimator) if step not in (None, "passthrough"))
    (x, y), (held_x, held_y) = train, held
    for step in front:
        if hasattr(step, "fit_resample"):  # one of imbalanced-learn's samplers, which only training rows pass through
            x, y = step.fit_resample(x, y)
        else:
            x = step.fit_transform(x, y) if hasattr(step, "fit_transform") else step.fit(x, y).transform(x)
            held_x = step.transform(held_x)
    options = options | {"eval_set": [(held_x, held_y)]}
    if "LGBMModel" in lineage(booster):
        from lightgbm import early_stopping

        booster.fit(x, y, callbacks=[early_stopping(patience, verbose=False)], **options)
        return int(booster.best_iteration_ or booster.n_estimators_)  # DART has no best round
    if "XGBModel" in lineage(booster):
        booster.set_params(early_stopping_rounds=patience).fit(x, y, verbose=False, **options)
        return int(booster.best_iteration) + 1
    booster.set_params(use_best_model=True).fit(x, y, early_stopping_rounds=patience, **options)
    return int(booster.get_best_iteration()) + 1


class _StopAtOnce:
    def after_iteration(self, info: Any) -> bool:
        return False


def catboost_learning_rate(booster: Any, rows: int, classes: int) -> float | None:
    """The learning rate that CatBoost would choose by itself for this many rows, or None if it will not tell.

    Its choice moves with the iterations, and falls to 0.03 once `l2_leaf_reg` is set. Tuning either would so change the
    rate unseen. The choice does not depend on the values, so one round on one made-up column shows it.
    """
    from catboost import CatBoostError

    params = {name: value for name, value in booster.get_params().items() if name in MOVES_CATBOOSTS_RATE}
    probe = type(booster)(**params, thread_count=1, allow_writing_files=False, verbose=False)
    y = np.arange(rows) % max(classes, 2)
    try:
        probe.fit(y[:, None], y, callbacks=[_StopAtOnce()])
    except CatBoostError:  # as with a loss that needs another kind of target
        return None
    return float(f"{probe.get_all_params()['learning_rate']:.3g}")
