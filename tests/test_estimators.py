import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, make_scorer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import classes, values

import ngauto

LINEAR = {"max_trials": 0, "config": {"model": {"family": "linear"}}}


@pytest.fixture
def warm(monkeypatch, pool):
    monkeypatch.setattr("ngauto.api._pool", lambda config: pool)
    monkeypatch.setattr("ngauto.api.closing", nullcontext)


def cannot_pass(estimator):
    reason = "repeated rows and weighted rows fall into different folds"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [ngauto.AutoClassifier(human_level=0, **LINEAR), ngauto.AutoRegressor(human_level=0, **LINEAR)],
    expected_failed_checks=cannot_pass,
)
def test_scikit_learns_own_checks(warm, estimator, check):
    check(estimator)


def test_a_table_with_categories_and_the_result(warm):
    rows = classes(300).assign(colour=lambda table: table.y.map({0: "red", 1: "blue"}).astype("category"))
    fitted = ngauto.AutoClassifier(max_trials=3, config={"model": {"families": ["linear", "extra_trees"]}}).fit(
        rows[["x2", "colour"]], rows.y
    )
    assert fitted.score(rows[["x2", "colour"]], rows.y) == 1
    assert fitted.result_.metrics["test"] < 0.1
    assert fitted.result_.params["member1.family"]
    assert fitted.result_._repr_html_().startswith("<iframe")
    assert (fitted.result_.model.predict(rows) == rows.y).all()
    assert fitted.feature_importances_ == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize(("labels", "pos_label"), [((0, 1), 1), ((2, 1), 1), ((0.0, 1.0), 1), ((False, True), True)])
def test_f1_scores_label_1_even_where_it_is_the_common_class(warm, labels, pos_label):
    x = classes(400).drop(columns="y")
    y = np.array(labels)[(x.x0 + classes(400, seed=1).x0 * 2 > -2.5) * 1]
    fitted = ngauto.AutoClassifier(metric="f1", **LINEAR).fit(x, y)
    assert fitted.result_.test.value == pytest.approx(f1_score(y, fitted.predict(x), pos_label=pos_label), abs=0.06)


@pytest.mark.parametrize(
    "labels",
    [("TRUE", "True", "NA"), ("1", "1.0", "01"), (" a", "a", "None")],
    ids=str,
)
def test_labels_that_a_file_reader_would_merge_stay_apart_and_reach_the_scorer(warm, labels):
    x = classes(300).drop(columns="y")
    y = np.array(labels, dtype=object)[np.digitize(x.x0, [-0.5, 0.5])]
    first_class = make_scorer(f1_score, labels=labels[:1], average="macro")
    fitted = ngauto.AutoClassifier(metric=first_class, **LINEAR).fit(x, y)
    assert fitted.result_.test.value > 0.85
    assert fitted.score(x, y) > 0.9
    assert (fitted.classes_[fitted.predict_proba(x).argmax(axis=1)] == fitted.predict(x)).all()


def test_columns_whose_labels_are_not_text_are_matched_by_label(warm):
    rows = values(200, lambda x: x[:, 0], noise=0)
    x = rows.drop(columns="y").set_axis([3, 0, "size", 1], axis=1)
    fitted = ngauto.AutoRegressor(**LINEAR).fit(x, rows.y)
    assert fitted.score(x[[0, 1, 3, "size"]], rows.y) > 0.99
    with pytest.raises(ValueError, match="lacks the column 3"):
        fitted.predict(x.rename(columns={3: 4}))


def test_weights_count_and_a_class_without_any_keeps_its_column(warm):
    x = classes(300).drop(columns="y")
    y = np.arange(300) % 3
    fitted = ngauto.AutoClassifier(random_state=None, **LINEAR).fit(x, y, sample_weight=np.array([1, 0, 9])[y])
    assert fitted.predict_proba(x).mean(axis=0) == pytest.approx([0.1, 0, 0.9], abs=0.05)


def test_a_sparse_matrix_far_too_wide_to_densify_is_learnt_from_its_used_columns(warm):
    y = np.arange(200) % 2
    x = sparse.csr_array((np.arange(1.0, 201), (np.arange(200), 1000 + 500_000 * y)), shape=(200, 2**20))
    fitted = ngauto.AutoClassifier(**LINEAR).fit(x, y)
    assert fitted.score(x, y) > 0.95
    assert set(np.flatnonzero(fitted.feature_importances_)) <= {1000, 501_000}


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import ngauto, sklearn.datasets\n"
        "x, y = sklearn.datasets.load_iris(return_X_y=True)\n"
        "print(ngauto.AutoClassifier(max_trials=2).fit(x, y).score(x, y))\n"
    )
    assert (
        float(subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, check=True).stdout) > 0.9
    )
