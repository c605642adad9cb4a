import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

import ngauto
from ngauto.delivery.manifest import Manifest

onnxruntime = pytest.importorskip("onnxruntime")
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException  # noqa: E402

from ngauto.delivery.onnx import export  # noqa: E402

DTYPES = {"tensor(double)": np.float64, "tensor(string)": object}


def run_file(path, rows, output="prediction"):
    session = onnxruntime.InferenceSession(path)
    inputs = {it.name: rows[[it.name]].to_numpy(DTYPES[it.type]) for it in session.get_inputs()}
    return session.run([output], inputs)[0]


def orders(count, seed):
    """A column of each kind that the file carries, as a CSV file would give them, and each of them matters."""
    random = np.random.default_rng(seed)
    when = pd.Series(pd.Timestamp("1968-06-01") + pd.to_timedelta(random.integers(0, 3 * 365 * 24, count), "h"))
    rows = pd.DataFrame(
        {
            "serial": 1e12 + random.integers(0, 1000, count),
            "tiny": 1e-42 * random.normal(size=count),
            "shop": random.choice([f"shop {number}" for number in range(20)], count),
            "member": random.choice(["no", "yes"], count),
            "when": when.dt.strftime("%Y-%m-%d %H:%M:%S"),
        }
    )
    cycles = when.dt.hour / 12 + (when.dt.day_of_week > 4) + when.dt.month / 6 + when.dt.day / 15 + when.dt.year - 1968
    y = (
        (rows.serial - 1e12) / 500
        + 1e42 * rows.tiny
        + rows.shop.str[-1].astype(int) / 5
        + (rows.member == "yes")
        + cycles
    )
    return rows.mask(random.random(rows.shape) < 0.03).assign(y=y)


@pytest.fixture(scope="module")
def converted(deliver, tmp_path_factory):
    run, path = deliver(orders(3000, 0), "lightgbm", "lightgbm"), tmp_path_factory.mktemp("onnx") / "model.onnx"
    return run.republish(bounds=(3.0, 9.0)), ngauto.export(run.folder, path)


def test_boosted_trees_convert_exactly_from_raw_columns(converted):
    (run, result), new = converted, orders(500, 1)
    new.loc[:9, "shop"], new.loc[10:19, "tiny"], new.loc[20:29, "when"] = "new shop", np.inf, "9999-12-31"
    assert not result.distilled
    assert run_file(result.path, new)[:, 0] == pytest.approx(run.model.predict(new), abs=1e-3)
    assert result.scores.file.value == pytest.approx(result.scores.champion.value, rel=1e-3)


def test_each_iso_form_of_a_date_is_read_and_any_other_fails(converted):
    (run, result), new = converted, orders(4, 1)
    new["when"] = ["1969-02-28", "1970-03-01T17:30", "1968-12-31T23:59:59.5", "1971-01-01 05:00:00"]
    expected = [run.model.predict(row)[0] for row in new.to_dict("records")]
    assert run_file(result.path, new)[:, 0] == pytest.approx(expected, abs=1e-3)
    with pytest.raises((Fail, RuntimeException)):
        run_file(result.path, new.assign(when="03-04-1969"))


def test_a_blend_that_does_not_convert_is_distilled(blend, sales, tmp_path):
    result, new = ngauto.export(blend.folder, tmp_path / "model.onnx", seconds=0.4), sales(3000, 1)
    losses = [root_mean_squared_error(new.y, it) for it in (run_file(result.path, new), blend.model.predict(new))]
    assert result.distilled
    assert losses[0] < 1.02 * losses[1]
    assert result.scores.file.value == pytest.approx(result.scores.champion.value, rel=0.02)
    assert result.scores.file.value != result.scores.champion.value


@pytest.mark.parametrize(
    ("fixture", "labels"), [("two_classes", ("stay", "leave")), ("three_classes", ("10", "9", "top"))]
)
def test_labels_and_probabilities_are_the_models(request, graded, tmp_path, fixture, labels):
    run, new = request.getfixturevalue(fixture), graded(300, 1, labels)
    path = ngauto.export(run.folder, tmp_path / "model.onnx", seconds=0.4).path
    assert np.mean(run_file(path, new) == run.model.predict(new)) > 0.98
    assert np.abs(run_file(path, new, "probabilities") - run.model.predict_proba(new)).mean() < 0.01
    metadata = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == sorted(labels)


def test_a_text_column_is_named_and_the_score_shows_what_it_was_worth(deliver, sales, tmp_path):
    rows = sales(600).assign(note=lambda table: [f"sold in the {it} on day {n}" for n, it in enumerate(table.region)])
    run = deliver(rows.drop(columns="region"), "linear", data={"types": {"note": "text"}})
    result = ngauto.export(run.folder, tmp_path / "model.onnx", seconds=0.4)
    assert result.left_out == {"note": "text"}
    assert [it.name for it in onnxruntime.InferenceSession(result.path).get_inputs()] == ["a", "b", "c"]
    assert result.scores.file.value > 1.1 * result.scores.champion.value


def test_the_score_is_not_that_of_a_model_which_has_learnt_the_test_rows(deliver, sales, tmp_path):
    rows = sales(600)
    run = deliver(rows, "lightgbm")
    memorised = deliver(pd.concat([rows] * 6), "lightgbm", settings={"min_leaf_rows": 1}, data={"test": sales(20, 5)})
    (run.folder / "models/all.npz").write_bytes((memorised.folder / "models/0.npz").read_bytes())
    (part,) = Manifest.read(run.folder).parts
    run.republish(parts=(part.but(files=("all.npz",), tested_files=part.files),))
    result = ngauto.export(run.folder, tmp_path / "model.onnx")
    assert result.scores.of_a_twin
    assert result.scores.file.value == pytest.approx(result.scores.champion.value, rel=1e-3)
    assert run_file(result.path, rows)[:, 0] == pytest.approx(run.model.predict(rows), abs=1e-3)


def test_a_file_that_predicts_otherwise_is_not_written(converted, tmp_path, monkeypatch):
    add_scores = export.add_scores
    monkeypatch.setattr(export, "add_scores", lambda graph, *rest: graph.apply("Add", add_scores(graph, *rest), 0.1))
    with pytest.raises(ngauto.RunError, match="was not written"):
        ngauto.export(converted[0].folder, tmp_path / "model.onnx", seconds=0.1)
    assert list(tmp_path.iterdir()) == []
