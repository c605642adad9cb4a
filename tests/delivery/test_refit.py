import numpy as np
import pandas as pd
import pytest
from support import GOAL, classes, shifted, values

import ngauto
from ngauto.config import load_config
from ngauto.delivery.refit import refit_model
from ngauto.errors import InputError

LINEAR = {"family": "linear"}


def refit(runner, train, data=(), **sections):
    config = load_config({"data": {"train": train, "target": "y", **dict(data)}, **sections})
    return refit_model(runner.output, config, runner.folder / "live", runner.pool)


def test_it_keeps_the_runs_loss_and_columns_and_reads_the_reserve(runner):
    runner.run(values(300, noise=1), goal={"quantile": 0.9}, model=LINEAR, trials=0)
    rows, more = (values(400, seed=seed, noise=1).assign(leak=lambda table: table.y) for seed in (1, 2))
    result = refit(runner, rows, {"reserve": more}, goal={"require": 0.01})
    assert (result.metric, result.rows, result.new_rows, result.meets_requirement) == ("quantile", 800, 800, False)
    fresh = values(3000, seed=3, noise=1)
    assert np.mean(ngauto.load(runner.folder / "live").predict(fresh) > fresh.y) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(InputError, match="holds a refitted model"):
        runner.output = runner.folder / "live"
        runner.run(values(300))


@pytest.mark.parametrize("stale", [values(300), values(300).sample(frac=1, random_state=0), values(300).tail(250)])
def test_a_feed_with_no_new_row_is_stale(runner, stale):
    runner.run(values(300), model=LINEAR, trials=0)
    with pytest.raises(InputError, match="stale"):
        refit(runner, stale)
    assert not (runner.folder / "live/model.json").exists()


@pytest.mark.parametrize(
    ("rows", "sections", "words"),
    [
        (classes(300, seed=5), {}, "adapts to deployment rows"),
        (classes(300, seed=5).drop(columns="x1"), {}, "lacks the column 'x1'"),
        (classes(300, seed=5), {"data": {"dev": shifted(99), "types": {"x1": "text"}}}, "was number in the run"),
    ],
)
def test_a_config_that_would_give_another_model_is_refused(runner, rows, sections, words):
    runner.only("adapt", classes(600), data={"dev": shifted(400)}, goal=GOAL, model=LINEAR, trials=1)
    with pytest.raises(InputError, match=words):
        refit(runner, rows, **sections)


def test_reserve_rows_later_than_dev_reach_the_delivered_model(runner):
    rows = values(1300, columns=30).assign(t=pd.date_range("2020-01-01", periods=1300))
    audit = runner.only("more_data", rows.head(300), data={"time": "t", "reserve": rows.tail(1000)}, model=LINEAR)
    assert "later than dev" in audit.declined["more_data"]
    assert ngauto.load(runner.output).fitted[0][0].last.predictor.scaler.median[30] > 200  # days past the first 300
