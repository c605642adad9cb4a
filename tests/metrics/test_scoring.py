"""The user's own scorers and functions as the metric."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from support import classes

from ngauto.config import GoalConfig
from ngauto.data.target import Target
from ngauto.errors import InputError
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.session.scoring import metric_of, reads_rows

RANDOM = np.random.default_rng(0)
LOANS = Target(name="y", task="binary", classes=("good", "bad"))  # the positive class sorts first
PRICES = Target(name="y", task="regression")
IS_BAD = RANDOM.integers(2, size=400)
ODDS = (2.0 * IS_BAD - 1 + RANDOM.normal(size=400))[:, None]
ROWS = pd.DataFrame({"amount": RANDOM.uniform(50, 150, 400)})
TRUTH = Truth(IS_BAD, np.ones(400), np.arange(400) % BLOCKS, ROWS)
Y, PREDICTED = (np.array(["good", "bad"])[numbers] for numbers in (IS_BAD, (ODDS[:, 0] > 0) * 1))
P_GOOD = 1 / (1 + np.exp(ODDS[:, 0]))


def profits(y, prediction, rows):
    return (prediction == "good") * rows.amount * np.where(y == "good", 0.2, -1)


def mean_profit(y, prediction, rows):
    return profits(y, prediction, rows).mean()


def total_profit(actual, predicted, table):
    return profits(actual, predicted, table).sum()


def old_style_scorer(model, features, target):
    return np.mean(model.predict(features) == target)


def made(metric, target=LOANS, truth=TRUTH, **keys):
    return metric_of(GoalConfig(metric=metric, **keys), target, Path(), truth)


@pytest.mark.parametrize(
    ("code", "expected", "higher_is_better", "wants_rows"),
    [
        (mean_profit, mean_profit(Y, PREDICTED, ROWS), True, True),
        (total_profit, mean_profit(Y, PREDICTED, ROWS), True, True),
        (lambda y, prediction: np.mean(y != prediction), np.mean(Y != PREDICTED), False, False),
        (reference.roc_auc_score, reference.roc_auc_score(Y, P_GOOD), True, False),
        (reference.log_loss, reference.log_loss(Y, P_GOOD), False, False),
        (old_style_scorer, np.mean(Y == PREDICTED), True, False),
        (
            reference.make_scorer(reference.f1_score, pos_label="good"),
            reference.f1_score(Y, PREDICTED, pos_label="good"),
            True,
            False,
        ),
    ],
    ids=["reads rows", "a total", "a loss", "y_score", "log_loss", "a function as scorer", "pos_label"],
)
def test_the_users_code_gets_their_labels_and_is_read_the_right_way_up(code, expected, higher_is_better, wants_rows):
    metric = made(code)
    estimate = metric.estimate(TRUTH, ODDS)
    assert metric.shown(estimate.value) == pytest.approx(expected)
    assert (metric.perfect is not None, reads_rows(GoalConfig(metric=code), Path())) == (higher_is_better, wants_rows)
    assert estimate.error > 0


def test_a_total_is_named_as_per_row_and_has_the_standard_error_of_a_mean():
    metric = made(total_profit, higher_is_better=True)
    assert metric.name == "total_profit per row"
    assert metric.estimate(TRUTH, ODDS).error == pytest.approx(profits(Y, PREDICTED, ROWS).sem(), rel=0.3)


@pytest.mark.parametrize(
    ("metric", "keys", "message"),
    [
        (mean_profit, {"higher_is_better": False}, "for mean_profit, higher is better"),
        ("log_loss", {"higher_is_better": True}, "lower is better"),
        (lambda y, prediction: 1.0, {}, "set it to true or false"),
        (lambda y, prediction, rows: rows.ammount.mean(), {}, "ammount"),
        (lambda y, prediction: y == prediction, {}, "fails on these rows"),
        ("f1_samples", {}, "f1_samples fails on these rows"),
        (mean_profit, {"quantile": 0.5}, "goal.quantile"),
        (3, {}, "a name, a scorer or a function"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(metric, keys, message):
    with pytest.raises(InputError, match=message):
        made(metric, **keys)


@pytest.mark.parametrize(("name", "low", "message"), [("mape", 0, "is 0 in 1 rows"), ("rmsle", -2, "negative values")])
def test_a_target_that_the_metric_cannot_take_is_refused(name, low, message):
    with pytest.raises(InputError, match=message):
        made(name, PRICES, Truth(np.array([low, 1.0, 2]), np.ones(3), np.arange(3)))


def test_a_run_gives_the_metric_columns_that_the_model_ignores(runner):
    rows = classes(600, flipped=0).assign(amount=100, y=lambda table: np.where(table.y, "good", "bad"))
    options = {"goal": {"metric": mean_profit}, "model": {"family": "linear"}, "data": {"ignore": ["amount"]}}
    assert 6 < runner.run(rows, trials=0, **options).history.finished.test.value < 13  # a fifth of half the loans
