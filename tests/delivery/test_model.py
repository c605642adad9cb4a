"""The loaded model, as scikit-learn and a web service use it."""

import json
import pickle
import shutil

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import check_is_fitted

import ngauto
from ngauto.delivery.model import Model


def test_scikit_learn_inspects_a_regressor(blend, sales):
    model, new = blend.model, sales(300, 1)
    x = new.drop(columns="y")
    check_is_fitted(clone(model))
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    assert model.score(x, new.y) > 0.9
    assert permutation_importance(model, x, new.y, n_repeats=1).importances_mean.argmax() == 0
    curve = partial_dependence(model, x, ["a"], grid_resolution=5)
    assert np.polyfit(curve.grid_values[0], curve.average[0], 1)[0] == pytest.approx(3, abs=0.2)


def test_scorers_find_the_positive_column_of_a_classifier(two_classes, graded):
    model, new = two_classes.model, graded(400, 1, ("stay", "leave"))
    assert is_classifier(model)
    assert list(model.classes_) == ["leave", "stay"]
    by_hand = roc_auc_score(new.y == "leave", model.predict_proba(new)[:, 0])
    assert get_scorer("roc_auc")(model, new, new.y) == pytest.approx(by_hand)
    assert by_hand > 0.9
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(new, new.y)
    assert np.mean(calibrated.predict(new) == new.y) > 0.85


def test_cross_validation_is_refused_as_it_would_score_training_rows(blend, sales):
    new = sales(50, 1)
    with pytest.raises(ngauto.InputError, match="fitted already"):
        cross_val_score(blend.model, new, new.y, error_score="raise")


def test_records_and_arrays_predict_as_a_table_does(blend, sales):
    model, new = blend.model, sales(80, 1).drop(columns="y")
    expected, records = model.predict(new), new.to_dict("records")
    assert model.predict(records) == pytest.approx(expected)
    assert model.predict(records[0]) == pytest.approx(expected[:1])
    assert model.predict(new[model.feature_names_in_].to_numpy()) == pytest.approx(expected)
    assert model.predict([]).shape == (0,)
    with pytest.raises(ngauto.InputError, match="4 columns"):
        model.predict(np.zeros((2, 3)))


def test_predictions_and_intervals_stay_within_the_bounds(blend, sales):
    free, new = blend.model, sales(200, 1)
    bounded = Model(free.manifest.but(bounds=(0.0, None)), free.fitted, free.attachments)
    assert free.predict(new).min() < 0
    assert bounded.predict(new) == pytest.approx(np.maximum(free.predict(new), 0))
    assert bounded.predict_interval(new).low.min() == 0


def test_a_loaded_model_outlives_its_folder_and_pickles(blend, sales, tmp_path):
    new, copy = sales(20, 1), shutil.copytree(blend.folder, tmp_path / "copy")
    model = ngauto.load(copy)
    shutil.rmtree(copy)
    table = model.predict_table(new, interval=0.9, explain=True)
    assert pickle.loads(pickle.dumps(model)).predict_table(new, interval=0.9, explain=True).equals(table)


def test_only_the_users_own_pickle_is_tied_to_library_versions(deliver, sales):
    new, named = sales(20, 1), {"estimator": "sklearn.linear_model:Ridge"}
    built_in, own = deliver(sales(200), "linear"), deliver(sales(200), "estimator", model=named)
    expected, versions = built_in.model.predict(new), built_in.model.manifest.versions | {"scikit-learn": "1.0.0"}
    assert built_in.republish(versions=versions).model.predict(new) == pytest.approx(expected)
    with pytest.raises(ngauto.InputError, match=r"pickled under scikit-learn 1\.0\.0.*ngauto refit"):
        ngauto.load(own.republish(versions=versions).folder)


def test_only_the_users_own_code_is_tied_to_the_version_of_python(deliver, sales):
    plain = deliver(sales(200), "estimator", model={"estimator": "sklearn.linear_model:Ridge"})
    with_code = deliver(sales(200), "estimator", model={"train": lambda x, y: lambda rows: np.zeros(len(rows))})
    expected, versions = plain.model.predict(sales(20, 1)), plain.model.manifest.versions | {"python": "3.11.7"}
    assert plain.republish(versions=versions).model.predict(sales(20, 1)) == pytest.approx(expected)
    with pytest.raises(ngauto.InputError, match=r"pickled under python 3\.11\.7.*ngauto refit"):
        ngauto.load(with_code.republish(versions=versions).folder)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "is damaged"), ("[]", "is damaged"), (json.dumps({"format": 99}), "Upgrade")]
)
def test_a_manifest_that_cannot_be_read_says_why(tmp_path, content, message):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(ngauto.InputError, match=message):
        ngauto.load(tmp_path)


def test_a_model_without_samples_predicts_and_says_what_it_lacks(blend, sales):
    stored, new = blend.model, sales(50, 1)
    model = Model(stored.manifest, stored.fitted)
    assert model.predict(new) == pytest.approx(stored.predict(new))
    for feature in (model.predict_interval, model.explain, model.check):
        with pytest.raises(ngauto.InputError, match="earlier ngauto"):
            feature(new)
