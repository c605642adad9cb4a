"""The examples do what their comments say."""

import json
import pickle
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import Future
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import ROOT, accepted, classes

import ngauto
from ngauto.errors import InputError
from ngauto.session.run import run_to_the_end
from ngauto.utils.usercode import resolve
from ngauto.workers.tasks import FitResult, FitTask


@pytest.fixture
def example(runner, monkeypatch):
    def run(name, trials, **changes):
        monkeypatch.chdir(
            shutil.copytree(ROOT / "studies" / name, runner.folder / name, ignore=shutil.ignore_patterns("runs"))
        )
        sections = tomllib.loads((runner.folder / name / "config.toml").read_text()) | {"run": {}} | changes
        return runner.run(None, trials=trials, **sections)

    return run


def table(reference):
    return resolve(reference, ROOT / "studies", "example")()


@pytest.mark.parametrize(
    ("gap", "trials"),
    [("bias", 12), ("variance", 3), ("mismatch", 9), pytest.param("dev_overfit", 70, marks=pytest.mark.slow)],
)
def test_each_gap_has_an_example(example, gap, trials):
    quick = {"model": {"families": ["linear", "kernel"]}} if gap == "dev_overfit" else {}  # it needs many trials
    audit = example(gap, trials, run={"budget": "60s"}, **quick)
    assert gap in {past.gap for past in audit.history.rounds if past.effect in ("fixed", "narrowed")}


def test_a_metric_a_remedy_and_a_family_of_ones_own(example):
    audit = example("extending", 40)
    assert audit.facts.metric == "relative_error"
    assert audit.history.champion.lead.family == "neighbours"
    assert "log_target" in {past.remedy for past in audit.history.rounds}


def test_a_pipeline_stays_that_pipeline_and_loads_without_ngauto(runner, example):
    finished = example("fix_my_pipeline", 6).history.finished
    assert finished.test.gain.low > 0
    assert finished.paste
    assert all(name.startswith("trees__") for name in finished.paste)
    rows = table("fix_my_pipeline/data.py:customers").head(20)
    rows.to_csv("rows.csv")
    code = (
        "import json, pickle, sys, pandas; sys.modules['ngauto'] = None\n"
        f"pipeline = pickle.load(open({str(runner.output / 'estimator.pkl')!r}, 'rb'))\n"
        "print(json.dumps(pipeline.predict_proba(pandas.read_csv('rows.csv')).tolist()))"
    )
    plain = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    np.testing.assert_allclose(plain, runner.model.predict_proba(rows), atol=1e-9)


def test_early_stopping_rows_pass_through_an_xgboost_pipelines_transforms(runner):
    xgboost = pytest.importorskip("xgboost")
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["months", "bill"]))
    pipeline = make_pipeline(columns, xgboost.XGBClassifier(n_estimators=200))
    rows = table("fix_my_pipeline/data.py:customers").rename(columns={"churned": "y"}).head(1500)
    audit = runner.only("early_stopping", rows, model={"estimator": pipeline}, trials=1)
    assert accepted(audit) == [("variance", "early_stopping")]
    rounds = audit.history.finished.paste["xgbclassifier__n_estimators"]
    plain = pickle.loads((runner.output / "estimator.pkl").read_bytes())
    assert plain[-1].get_booster().num_boosted_rounds() == rounds < 50
    assert (np.array(["no", "yes"])[plain.predict(rows)] == runner.model.predict(rows)).all()


def test_rare_events_get_one_monotone_calibrated_model(runner, example):
    finished = example("rare_events", 6).history.finished
    assert (len(finished.members), finished.monotone_verified) == (1, ("amount", "account_age"))
    assert finished.threshold < 0.2
    assert finished.test.beats_constant
    rows = table("rare_events/data.py:payments").tail(10_000)
    chances = [runner.model.predict_proba(rows.assign(amount=rows.amount * times))[:, 1] for times in (1, 1.3)]
    assert (chances[1] >= chances[0]).all()
    assert chances[0].mean() == pytest.approx(rows.fraud.mean(), rel=0.25)


@pytest.mark.slow
def test_recall_at_a_least_precision_reports_its_precision_on_test(example):
    test = example("rare_events", 2, goal={"min_precision": 0.3}).history.finished.test
    assert test.classes[1].precision == pytest.approx(0.3, abs=0.12)
    assert test.value == pytest.approx(test.classes[1].recall)


def test_the_nightly_refit_scores_publishes_and_notices_a_stale_feed(runner, example):
    example("nightly_forecast", 3)
    refit = ngauto.refit(runner.output, "tonight.toml", "live")
    assert (refit.new_rows, refit.rows, refit.meets_requirement) == (140, 8140, True)
    assert refit.previous_on_new_rows.value < 8
    assert (ngauto.load("live").predict(table("nightly_forecast/data.py:new_region")) > 0).all()
    with pytest.raises(InputError, match="stale"):
        ngauto.refit(runner.output, "tonight.toml", "live")


def test_a_new_region_with_no_labels_is_unclear(runner, example):
    audit = example(
        "nightly_forecast", 0, **tomllib.loads((ROOT / "studies/nightly_forecast/new_region.toml").read_text())
    )
    shift = audit.history.start.shift
    assert audit.diagnosis.gaps["mismatch"].verdict == "unclear"
    assert [column.name for column in shift.columns] == ["price"]
    assert audit.history.finished.need.rows == shift.rows_to_label >= 100


class Network(ClassifierMixin, BaseEstimator):
    """Stands in for a network: more epochs and some noise make it surer of the right answer."""

    def __init__(self, epochs=10, noise=0.0, device="cuda"):
        self.epochs, self.noise, self.device = epochs, noise, device

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, x):
        return self.predict_proba(x).argmax(axis=1)

    def predict_proba(self, x):
        sure = 0.5 + 0.2 * np.tanh(self.epochs / 15) + 0.2 * np.sin(3 * self.noise)
        return np.where(x.path.str.contains("cat").to_numpy()[:, None], [1 - sure, sure], [sure, 1 - sure])


class SlowPool:
    """Two workers until told otherwise, on a clock where a fit on 1,400 rows takes 20 minutes."""

    size = per_machine = 2

    def __init__(self, real):
        self.real, self.now, self.fits = real, 0.0, []
        self.share, self.abandon, self.release = real.share, real.abandon, real.release

    def one_at_a_time(self):
        self.size = self.per_machine = 1

    def submit(self, task, limits):
        result, future = self.real.submit(task, limits).result(), Future()
        if isinstance(task, FitTask) and isinstance(result, FitResult):
            rows = (len(task.fold.train) + len(task.fold.stop)) * task.recipe.get("rows.share")
            result = replace(result, fit_seconds=1200 * rows / 1400 * task.recipe.get("epochs") / 10)
            self.now += result.fit_seconds
            self.fits.append(result.fit_seconds)
        future.set_result(result)
        return future


def test_a_night_is_planned_around_twenty_minute_fits(runner):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import a test module
    runner.pool = pool = SlowPool(runner.pool)
    rows = classes(2000)[["y"]].assign(path=lambda t: [f"{'cat' if y else 'dog'}/{n}.png" for n, y in enumerate(t.y)])
    knobs = {
        "epochs": {"role": "length", "low": 3, "high": 30},
        "noise": {"role": "augmentation", "low": 0.0, "high": 0.5},
    }
    model = {"estimator": Network, "preprocess": False, "knobs": knobs}
    with runner.state(rows, model=model, trials=None, run={"budget": "8h"}, clock=lambda: pool.now) as state:
        history = run_to_the_end(state).history
    planned = history.planned
    assert (planned.plan.folds, planned.one_at_a_time) == (1, True)
    assert planned.fit_seconds == pytest.approx(1200, rel=0.1)
    assert sum(trial.round == 0 for trial in history.trials.values()) <= 5  # the start; halves of it and of the last
    assert (history.rounds[0].remedy, history.rounds[0].accepted) == ("train_longer", True)
    assert history.champion.lead.get("epochs") > 20
    assert history.finished.members[0].refitted
    assert 0.75 * 8 * 3600 < pool.now <= 8 * 3600
