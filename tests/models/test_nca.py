from dataclasses import replace

import numpy as np
import pytest
from models.samples import fit, sample_of
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from ngauto.models.nca_model import SMOOTHING

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1200, 10))
RING = (np.hypot(X[:, 0], X[:, 1]) > 1.2).astype(int)


@pytest.mark.parametrize("y", [X[:30, 0], np.arange(30) % 3], ids=["values", "classes"])
def test_the_gradient_is_that_of_predicting_each_row_from_the_other_units(y):
    sample = replace(sample_of(X[:30], y), weight=np.linspace(0.5, 1.5, 30), unit=np.arange(30) // 2)
    model = fit("nca", sample, {"steps": 1}).last.predictor
    is_values = y.dtype.kind == "f"
    targets = ((y - y.mean()) / y.std())[:, None] if is_values else np.eye(3)[y]

    def loss(points):
        share = np.exp(-cdist(points, points)) * sample.weight * (sample.unit[:, None] != sample.unit)
        predicted = share @ targets / share.sum(axis=1, keepdims=True)
        losses = (predicted - targets) ** 2 if is_values else -targets * np.log(predicted + SMOOTHING)
        return sample.weight @ losses.sum(axis=1) / 30

    points, nudge = X[30:60, :4], np.random.default_rng(1).normal(0, 1e-6, (30, 4))
    gradient = model._gradient(model._votes(sample, 3), sample.unit, points.astype(np.float32))
    assert (gradient * nudge).sum() == pytest.approx(loss(points + nudge) - loss(points), rel=0.01)


def test_it_learns_to_ignore_the_columns_that_mislead_plain_neighbours():
    model = fit("nca", sample_of(X[:800], RING[:800]), {"steps": 100, "focus": 0.0})
    ours = (model.scores(sample_of(X[800:], RING[800:]).rows)[:, 0] > 0) != RING[800:]
    plain = KNeighborsClassifier(15).fit(X[:800], RING[:800]).predict(X[800:]) != RING[800:]
    assert ours.mean() < 0.5 * plain.mean()


def test_rows_of_one_group_alone_give_finite_scores():
    sample = replace(sample_of(X[:40], X[:40, 0]), unit=np.zeros(40, dtype=int))
    assert np.isfinite(fit("nca", sample).scores(sample.rows)).all()
