"""The choice under `goal.max_latency`, with a clock that each member moves by its own cost."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ngauto
from ngauto.delivery import latency
from ngauto.delivery.distil import fit_student, with_student
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.student import Student


@pytest.fixture
def choose(blend, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(latency, "time", SimpleNamespace(perf_counter=lambda: clock.now, monotonic=lambda: np.inf))

    def costing(scores, seconds):
        def slowly(*given):
            clock.now += seconds(*given)
            return scores(*given)

        return slowly

    monkeypatch.setattr(Student, "scores", costing(Student.scores, lambda student, x: 1e-5 * student.rounds))

    def chosen(costs, limit, seconds):
        stored = blend.model
        fitted = [
            [SimpleNamespace(scores=costing(fit.scores, lambda rows, cost=cost: cost), source=None, last=fit.last)]
            for (fit,), cost in zip(stored.fitted, costs, strict=True)
        ]
        model, dataset = Model(stored.manifest, fitted, stored.attachments), blend.setup.dataset
        options = {"train": blend.train, "dev": blend.dev.rows, "member_scores": blend.member_scores}
        result = latency.within_latency(
            model, dataset, **options, metric=blend.setup.metric, limit=limit, seconds=seconds
        )
        return result, latency.row_seconds(result, dataset)

    return chosen


def members(model):
    return {part.recipe.family: pytest.approx(part.weight) for part in model.manifest.parts}


def test_a_model_that_is_fast_enough_stays_as_it_is(choose):
    model, seconds = choose([0.004, 0.004], limit=0.01, seconds=1)
    assert members(model) == {"lightgbm": 0.5, "linear": 0.5}
    assert seconds == pytest.approx(0.008)


def test_the_better_member_that_fits_is_kept_with_all_the_weight(choose):
    assert members(choose([0.004, 0.003], limit=0.005, seconds=0)[0]) == {"lightgbm": 1.0}


def test_where_nothing_fits_and_distilling_is_ruled_out_the_fastest_is_given(choose):
    assert members(choose([0.004, 0.003], limit=0.001, seconds=0)[0]) == {"linear": 1.0}


def test_a_student_replaces_a_fast_member_that_is_much_worse(choose, blend, sales, tmp_path):
    (model, seconds), new = choose([0.004, 0.0001], limit=0.001, seconds=1), sales(3000, 1)
    assert seconds <= 0.001
    assert root_mean_squared_error(new.y, model.predict(new)) < 1.02 * root_mean_squared_error(
        new.y, blend.model.predict(new)
    )

    manifest = model.stored_in(tmp_path)
    stored = Model.of(manifest.but(attachments={"student": manifest.student}), tmp_path)
    assert stored.predict(new) == pytest.approx(model.predict(new))
    assert [part.recipe.family for part in manifest.parts] == ["lightgbm", "linear"]


def test_a_student_keeps_monotone_constraints_and_positive_counts(deliver, sales):
    rows = sales(1500).assign(y=lambda table: np.random.default_rng(0).poisson(np.exp(table.y / 4)))
    run = deliver(
        rows, "lightgbm", goal={"metric": "poisson"}, model={"monotone": {"a": 1, "c": -1}}, data={"task": "regression"}
    )
    student = with_student(run.model, fit_student(run.model, run.setup.dataset.sample.rows, seconds=0.3, max_rounds=30))
    assert verify_monotone(student, run.setup.dataset.sample, {"a": 1, "c": -1}) == ("a", "c")
    assert student.predict(rows).min() > 0
    assert np.corrcoef(student.predict(rows), run.model.predict(rows))[0, 1] > 0.98
    with pytest.raises(ngauto.RunError, match="'a'"):
        verify_monotone(student, run.setup.dataset.sample, {"a": -1})


def test_the_student_of_a_pipeline_builds_no_table_and_is_explained(deliver, sales):
    columns = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["a", "c"]))
    run, new = deliver(sales(500), "estimator", model={"estimator": make_pipeline(columns, Ridge())}), sales(20, 1)
    student = with_student(run.model, fit_student(run.model, run.setup.dataset.sample.rows, seconds=0.1))
    assert student.encoder.encode(new).frame is None
    assert student.predict(new) == pytest.approx(run.model.predict(new), abs=0.1)
    assert student.explain(new).sum(axis=1).to_numpy() == pytest.approx(student.predict(new))
