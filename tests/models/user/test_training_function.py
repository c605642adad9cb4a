"""Plain training functions, as people write them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from support import classes, setup_for, values

from ngauto.errors import InputError


def named_classes(count):
    rows = values(600, noise=0.05)
    return rows.assign(y=pd.qcut(rows.y, count, labels=["low", "high", "a lot"][:count]).astype(str))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "returned",
    [
        lambda model: model,
        lambda model: model.predict_proba,
        lambda model: model.decision_function,
        lambda model: lambda x: model.predict_proba(x)[:, 1] if len(model.classes_) == 2 else model.predict_proba(x),
    ],
    ids=["an estimator", "probabilities", "logits", "one probability"],
)
def test_whatever_the_function_returns_gives_the_same_probabilities(one_fit, returned, count):
    rows = named_classes(count)
    expected = one_fit(rows, estimator=LogisticRegression(C=0.1))
    found = one_fit(rows, train=lambda x, y: returned(LogisticRegression(C=0.1).fit(x, y)))
    as_probabilities = [softmax(np.pad(it.scores, [(0, 0), (count == 2, 0)]), axis=1) for it in (found, expected)]
    np.testing.assert_allclose(*as_probabilities, atol=2e-3)


def test_a_function_that_gives_only_labels_is_scored_by_them(one_fit):
    assert one_fit(named_classes(3), train=lambda x, y: LogisticRegression().fit(x, y).predict).accuracy > 0.9


def test_a_pytorch_module_needs_no_wrapper(one_fit):
    torch = pytest.importorskip("torch")

    def train(x, y, epochs=60):
        network = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(x.shape[1], 3))
        for _ in range(epochs):
            network.zero_grad()
            torch.nn.functional.cross_entropy(network(torch.from_numpy(x)), torch.from_numpy(y)).backward()
            for weights in network.parameters():
                weights.data -= weights.grad
        return network

    fitted = one_fit(named_classes(3), train=train)
    assert fitted.accuracy > 0.85
    np.testing.assert_array_equal(fitted.predictor.scores(fitted.held.rows), fitted.scores)  # dropout is off


@pytest.mark.parametrize("count", [60, 400], ids=["too few rows for the split to set any aside", "enough"])
def test_early_stopping_rows_are_never_training_or_scored_rows(runner, count):
    def train(x, y, dev):
        seen, stopped_on = set(x.x0), set(dev[0].x0)
        assert stopped_on
        assert not seen & stopped_on
        return lambda rows: rows.x0.isin(stopped_on).to_numpy(float)

    rows = values(count).assign(y=lambda table: table.y * 1e-6)  # so any prediction of 1 shows in the error
    audit = runner.run(rows, model={"train": train, "preprocess": False}, trials=0)
    assert audit.diagnosis.errors.dev < 1e-3
    assert 0 < runner.model.predict(rows).mean() < 0.3  # the last fit had such rows too


def test_usual_argument_names_are_knobs_whose_ranges_hold_the_users_values():
    def train(x, y, epochs=1000, lr=0.01, dropout=0, hidden=(64, 64), seed=None, colour="red"): ...

    family = setup_for(classes(50), model={"train": train}).named
    assert {name: knob.role for name, knob in family.table.items()} == {
        "epochs": "length",
        "lr": "length",
        "dropout": "lambda",
    }
    assert all(knob.holds(family.current[name]) for name, knob in family.table.items())
    assert (family.title, family.table["dropout"].is_integer) == ("train()", False)


def test_weights_and_a_seed_reach_a_function_that_names_them(one_fit):
    def train(x, y, sample_weight, seed):
        assert seed == 0
        return LogisticRegression().fit(x, y, sample_weight=sample_weight)

    rows = classes(600, flipped=0.4).assign(w=lambda table: 1 + 50 * table.y)
    fitted = one_fit(rows, data={"weight": "w", "positive": 1}, train=train)
    assert (fitted.scores > 0).mean() > 0.95


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"train": lambda x: None}, "must take X and y"),
        ({"train": Ridge}, r"use model\.estimator"),
        ({"train": lambda x, y, alpha: None}, "needs 'alpha'"),
        ({"train": lambda x, y, alpha=1: None, "params": {"alfa": 2}}, "Did you mean 'alpha'"),
        ({"train": lambda x, y, dev: None, "params": {"dev": 2}}, "passes 'dev'"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        setup_for(values(50), model=model)


@pytest.mark.parametrize(
    ("train", "message"),
    [(lambda x, y: None, "returned a NoneType"), (lambda x, y, report: report(0.5, 1), r"report\(train_loss=")],
)
def test_a_function_that_misuses_the_protocol_is_told_how(one_fit, train, message):
    with pytest.raises(TypeError, match=message):
        one_fit(values(50), train=train)
