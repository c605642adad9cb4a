"""Samples and fits made directly, with no table, split or run around them."""

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from ngauto.data.rows import Rows, Sample
from ngauto.data.split import Fold
from ngauto.metrics.objective import Objective
from ngauto.models import FAMILIES
from ngauto.models.base import Fitting, Problem, Shape
from ngauto.models.fitted import FittedRecipe
from ngauto.recipe import Recipe
from ngauto.utils.arrays import NO_ROWS

SQUARED = Objective(kind="squared")
POISSON = Objective(kind="tweedie", level=1)
REGRESSORS = ["lightgbm", "linear", "gaussian_process", "kernel", "mlp", "extra_trees", "nca", "svm"]
QUICK = {
    "lightgbm": {"rounds": 30, "learning_rate": 0.2},
    "catboost": {"rounds": 30, "learning_rate": 0.2},
    "mlp": {"units": 16, "epochs": 20, "learning_rate": 0.02},
    "extra_trees": {"trees": 10},
    "gaussian_process": {"steps": 6},
    "nca": {"units": 16, "steps": 20},
}


def rows_of(x, levels=None, texts=None, joint=0):
    x = np.asarray(x, dtype=np.float32)
    levels = np.zeros(x.shape[1], dtype=np.int64) if levels is None else np.array(levels)
    if texts is None:
        return Rows(x, levels, joint)
    words, characters = (
        HashingVectorizer(n_features=2**10, alternate_sign=False, norm=None, dtype=np.float32, analyzer=analyzer)
        for analyzer in ("word", "char")
    )
    return Rows(x, levels, joint, words=words.transform(texts), characters=characters.transform(texts))


def sample_of(x, y, **options):
    return Sample(rows_of(x, **options), np.asarray(y), np.ones(len(y)), np.arange(len(y)))


def shape_of(sample, objective=SQUARED, **problem):
    if sample.y.dtype.kind != "f":
        objective, problem = Objective(kind="log_loss"), problem | {"labels": tuple(range(sample.y.max() + 1))}
    levels = sample.rows.levels
    return Shape(Problem(objective, **problem), len(sample), len(sample.rows.numeric), tuple(levels[levels > 0]))


def fit(family, sample, settings=(), *, deployment=NO_ROWS, **problem):
    """A small model of the family, fitted on all of the sample."""
    family = FAMILIES[family] if isinstance(family, str) else family
    shape = shape_of(sample, **problem)
    start = family.starts(shape, 0.05)[0] | QUICK.get(family.name, {})
    recipe = Recipe(family=family.name).changed(start | dict(settings))
    fold = Fold(np.arange(len(sample)), NO_ROWS, deployment, NO_ROWS)
    return FittedRecipe(recipe, family, sample, fold, Fitting(shape.problem), recipe)
