import numpy as np
import pandas as pd
import pytest
from support import GOAL, classes, shifted, values

import ngauto
from ngauto.budget.clock import start_clock
from ngauto.config import load_config
from ngauto.errors import InputError
from ngauto.models import FAMILIES
from ngauto.record.audit import Audit
from ngauto.session.refit import refit_model

LINEAR = {"family": "linear"}


def refit(runner, train, data=(), **sections):
    config = load_config({"data": {"train": train, "target": "y", **dict(data)}, **sections})
    return refit_model(runner.output, config, runner.folder / "live", runner.pool, start_clock(config.run.budget, None))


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
    assert audit.history.finished.members[0].rows > 1000


def test_a_refitted_folder_has_the_runs_audit_and_says_what_was_refitted(runner):
    rounds = runner.run(values(300), model=LINEAR, trials=3).history.rounds
    result = refit(runner, values(500, seed=1))
    audit = Audit.read(runner.folder / "live")
    assert (audit.history.rounds, audit.history.refitted.rows) == (rounds, result.rows)
    assert result.previous_on_new_rows.low < 0.32 and result.previous_on_new_rows.high > 0.28


def test_a_model_of_a_sample_says_so_and_is_refitted_on_all_rows(runner, monkeypatch):
    rows = values(4000)
    with monkeypatch.context() as patch:  # as if a fit on all rows would take far longer than the budget
        patch.setattr(type(FAMILIES["linear"]), "seconds", lambda self, params, shape: shape.rows / 4)
        finished = runner.run(rows, model={"families": ["linear"]}, trials=0).history.finished
    assert finished.members[0].rows < 2000
    assert any(f"{finished.members[0].rows:,} of the 4,000 rows" in step for step in finished.advice)
    assert refit(runner, rows).rows == 4000
