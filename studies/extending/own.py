"""A metric, a remedy and a family of one's own. docs/extending.md walks through them."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.metrics import make_scorer
from sklearn.neighbors import KNeighborsRegressor

from ngauto.features.scaling import Scaler
from ngauto.models.base import Family, Predictor
from ngauto.remedy import Decline, Remedy, one_of, span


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
