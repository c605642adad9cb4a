"""A metric, a remedy, a feature step and a family of one's own. docs/extending.md walks through them."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.metrics import make_scorer
from sklearn.neighbors import KNeighborsRegressor

from ngauto.features.scaling import Scaler
from ngauto.models.base import Family, Predictor
from ngauto.remedy import Decline, Remedy, Step, one_of, span


def diabetes():
    return load_diabetes(as_frame=True).frame


relative_error = make_scorer(lambda y, predicted: np.mean(np.abs(predicted - y) / y), greater_is_better=False)


class LogTarget(Remedy):
    name = "log_target"
    gaps = ("bias", "variance")

    def propose(self, situation):
        if situation.shape.problem.classes:
            return Decline("classes have no logarithm")
        return situation.compare("errors may grow with the target", 0.05, [{"target.log": True}])


class Product(Step):
    name = "features.product"

    def fit(self, recipe, train, fitting):
        a, b = (fitting.problem.columns.index(name) for name in recipe.get(self.name))
        centre = np.nanmean(train.rows.x, axis=0)
        return lambda rows: rows.plus((rows.x[:, [a]] - centre[a]) * (rows.x[:, [b]] - centre[b]))

    def shape_after(self, recipe, shape):
        return shape.plus(1)


class Interactions(Remedy):
    name = "interactions"
    gaps = ("bias", "variance")
    steps = (Product(),)

    def propose(self, situation):
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        options = [{"features.product": pair} for pair in (["age", "sex"], ["bmi", "bp"])]
        return situation.compare("one risk may add to another", 0.05, options)


class Neighbours(Family):
    name = "neighbours"

    def knobs(self, shape):
        return {"k": span("lambda", 1, 60), "weights": one_of("other", "uniform", "distance")}

    def starts(self, shape, seconds):
        return [{"k": 1, "weights": "uniform"}]

    def fit(self, params, train, fitting):
        return FittedNeighbours(params, train)


class FittedNeighbours(Predictor):
    def __init__(self, params, train):
        self.scaler = Scaler(train.rows)
        self.model = KNeighborsRegressor(params["k"], weights=params["weights"]).fit(self.scaler(train.rows), train.y)

    def scores(self, rows):
        return self.model.predict(self.scaler(rows))[:, None]
