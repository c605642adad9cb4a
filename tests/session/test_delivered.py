"""The model that a run delivers is the one that its score describes."""

import numpy as np
import pandas as pd
import pytest
from support import classes, values

from ngauto.delivery import latency
from ngauto.errors import RunError
from ngauto.session.shape import target_bounds

TREE = {"estimator": "sklearn.tree:DecisionTreeRegressor"}


def rmse(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows.y) ** 2)))


def test_an_unstable_models_test_score_is_that_of_one_fit_and_not_of_a_mean_of_folds(runner):
    finished = runner.run(values(4000, noise=1), model=TREE, trials=0).history.finished
    assert finished.test.low < rmse(runner.model, values(20_000, seed=1, noise=1)) < finished.test.high
    assert (finished.test.scored, finished.members[0].rows) == ("recipe before its refit", 4000)


def test_the_interval_from_one_test_group_allows_for_how_groups_vary(runner):
    site = np.arange(1400) % 7
    rows = values(1400).assign(site=site, y=lambda table: table.y + np.array([-3, -2, -1, 0, 1, 2, 3])[site])
    test = runner.run(rows, data={"group": "site"}, model={"family": "linear"}, trials=0).history.finished.test
    assert test.rows == 200
    assert test.low < np.hypot(2, 0.3) < test.high
    assert test.high - test.low > 1  # were its rows independent, it would be under 0.2


@pytest.mark.slow
def test_a_panel_gives_the_same_error_sorted_as_shuffled(runner, tmp_path):
    random = np.random.default_rng(0)
    level = random.normal(0, 3, 200)

    def panel(days):
        store = np.tile(np.arange(200), days)
        y = level[store] + random.normal(size=len(store))
        return pd.DataFrame({"store": [f"s{it}" for it in store], "x": random.normal(size=len(y)), "y": y})

    rows, fresh, errors = panel(20), panel(20), []
    for ordered in (rows, rows.sample(frac=1, random_state=0)):
        runner.output = tmp_path / str(len(errors))
        runner.run(ordered, trials=4)
        errors.append(rmse(runner.model, fresh))
    assert max(errors) < 1.12
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


@pytest.mark.parametrize(
    ("y", "bounds"),
    [
        (np.linspace(3, 900, 99), (0, None)),
        (-np.linspace(3, 900, 99), (None, 0)),
        (np.linspace(-3, 900, 99), (None, None)),
        (np.linspace(0.01, 0.97, 99), (0, 1)),
        (np.linspace(-2, 8, 99).clip(1, 5), (1, 5)),
    ],
    ids=["prices", "debts", "profits", "proportions", "ratings"],
)
def test_a_targets_plain_bounds(y, bounds):
    assert target_bounds(y) == bounds


def test_no_claim_is_predicted_to_be_negative(runner):
    runner.run(values(800).assign(y=lambda table: table.y.clip(0)), model={"family": "linear"}, trials=0)
    assert runner.model.predict(values(500, seed=1)).min() == 0


def test_a_model_that_breaks_its_monotone_constraint_is_never_published(runner, monkeypatch):
    def fails(*_):
        raise RunError("the prediction falls as 'x0' rises")

    monkeypatch.setattr("ngauto.session.publish.verify_monotone", fails)
    with pytest.raises(RunError, match="falls"):
        runner.run(values(400), model={"monotone": {"x0": 1}}, trials=0)
    assert not (runner.output / "model.json").exists()


def test_model_families_limits_what_is_delivered(runner):
    finished = runner.run(classes(400), model={"families": ["kernel", "linear"]}, trials=8).history.finished
    assert {member.recipe.family for member in finished.members} <= {"kernel", "linear"}


def test_a_distilled_model_is_the_one_that_is_scored_and_the_user_is_told(runner, monkeypatch):
    monkeypatch.setattr(latency, "row_seconds", lambda model, _: 1e-4 if model.attachments.student else 1.0)
    rows, options = values(300, seed=1), {"goal": {"max_latency": "1ms"}, "run": {"budget": "30s"}}
    finished = runner.run(values(300), data={"test": rows}, trials=0, **options).history.finished
    assert finished.distilled
    assert finished.test.value == pytest.approx(rmse(runner.model, rows))
    assert "distilled" in (runner.output / "report.html").read_text()


def test_time_is_kept_to_learn_from_a_few_deployment_rows_that_were_sealed(runner):
    with runner.state(values(5000), data={"dev": values(200, seed=1)}, model={"family": "linear"}, trials=0) as state:
        runner.finish(state)
        assert state.ending.copies == 2
