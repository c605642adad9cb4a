"""Tree models get the table with every column in its place, and their knobs take effect."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from support import classes, setup_for
from xgboost import XGBClassifier

from ngauto.config import ModelConfig
from ngauto.errors import InputError
from ngauto.models.user.estimator import Estimator

RANDOM = np.random.default_rng(0)


def catboost(**params):
    return pytest.importorskip("catboost").CatBoostClassifier(**params)


def lightgbm(**params):
    return LGBMClassifier(verbose=-1, **params)


@pytest.mark.parametrize(
    "build",
    [
        lambda signs: XGBClassifier(n_estimators=20, monotone_constraints=signs),
        lambda signs: XGBClassifier(n_estimators=20, monotone_constraints=signs, tree_method="exact"),
        lambda signs: lightgbm(n_estimators=20, monotone_constraints=list(signs)),
        lambda signs: HistGradientBoostingClassifier(max_iter=20, monotonic_cst=signs),
        lambda signs: RandomForestClassifier(20, monotonic_cst=signs),
        lambda signs: CalibratedClassifierCV(XGBClassifier(n_estimators=20, monotone_constraints=signs), cv=2),
    ],
    ids=["xgboost", "xgboost exact", "lightgbm", "histogram", "forest", "nested"],
)
def test_positional_settings_fall_on_the_users_own_columns(one_fit, build):
    rows = classes(600, lambda x: x[:, 0] > x[:, 1], columns=2, flipped=0)
    rows.insert(0, "plan", pd.Categorical(RANDOM.choice(["p", "q"], 600)))
    rows.insert(0, "row", range(600))  # a model that takes columns by name is not given this one
    assert one_fit(rows, estimator=build((0, 0, 1, -1))).accuracy > 0.85


def test_preprocessing_is_refused_where_it_would_move_columns_under_a_setting():
    with pytest.raises(InputError, match="monotone_constraints would fall on the wrong"):
        setup_for(
            classes(50), model={"estimator": XGBClassifier(monotone_constraints=(1, 0, 0, 0)), "preprocess": True}
        )


@pytest.mark.parametrize(
    "build",
    [XGBClassifier, lightgbm, HistGradientBoostingClassifier, lambda: catboost(iterations=40)],
    ids=["xgboost", "lightgbm", "histogram", "catboost"],
)
def test_a_booster_learns_from_columns_that_it_would_refuse(one_fit, build):
    x = RANDOM.random((900, 4))
    rows = pd.DataFrame(
        {
            "band [cm]": pd.cut(x[:, 0], [0, 0.5, 1]),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta((x[:, 1] * 100).round(), "D"),
            "town": np.where(x[:, 2] > 0.5, "Ulm", RANDOM.choice(["Bonn", None], 900)),
            "ratio": np.where(x[:, 3] > 0.5, np.inf, x[:, 3]),
            "member": pd.array(RANDOM.choice([True, False, None], 900), "boolean"),
            "y": np.where((x > 0.5).sum(axis=1) >= 3, "yes", "no"),
        }
    )
    assert one_fit(rows, estimator=build()).accuracy > 0.96


def test_a_category_that_a_booster_never_met_counts_as_missing(one_fit):
    rows = classes(300).assign(plan=lambda table: pd.Categorical(np.where(table.y, "p", "q")))
    fitted = one_fit(rows, estimator=XGBClassifier(n_estimators=5))

    def scores(plan):
        frame = fitted.held.rows.frame.assign(plan=pd.Categorical([plan] * len(fitted.held), ["p", "q", "new"]))
        return fitted.predictor.scores(replace(fitted.held.rows, frame=frame))

    np.testing.assert_array_equal(scores("new"), scores(None))


def test_a_booster_gets_word_counts_where_there_is_free_text(one_fit):
    rows = classes(600, flipped=0)[["y"]]
    rows["said"] = [f"the film number {n} was really {['bad', 'good'][y]} today" for n, y in enumerate(rows.y)]
    assert one_fit(rows, estimator=XGBClassifier(n_estimators=5)).accuracy == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: lightgbm(min_data_in_leaf=2, feature_fraction=1.0, lambda_l2=0.0, num_iterations=20),
        lambda: lightgbm(min_data=2, sub_feature=1.0, l2_regularization=1.0, eta=0.2, n_estimators=20, max_depth=6),
        lambda: XGBClassifier(n_estimators=20, eta=0.05, **{"lambda": 3}),
        lambda: catboost(num_boost_round=20, max_depth=3, reg_lambda=2),
    ],
    ids=["lightgbm's primary names", "lightgbm's aliases", "xgboost", "catboost"],
)
def test_every_knob_changes_the_predictions_under_the_users_spelling(one_fit, build):
    rows = classes(400)
    start = one_fit(rows, estimator=build())
    for name, knob in start.family.table.items():
        turned = knob.at(0.1 if knob.position(start.params[name]) > 0.5 or knob.role == "length" else 0.8)
        assert not np.array_equal(one_fit(rows, {name: turned}, estimator=build()).scores, start.scores), name
    assert {name: start.params[name] for name in start.params if name in ("eta", "lambda")}.items() <= (
        build().get_params().items()
    )


def test_catboosts_own_learning_rate_stays_when_another_knob_turns(one_fit):
    rows = classes(400).assign(plan=RANDOM.choice(["p", "q"], 400))
    booster = catboost(iterations=30, cat_features=["plan"], verbose=False, allow_writing_files=False)
    turned = one_fit(rows, {"l2_leaf_reg": 9, "iterations": 10}, estimator=booster)
    own = booster.fit(rows.drop(columns="y")[: turned.setup.shape.rows], rows.y[: turned.setup.shape.rows])
    assert turned.predictor.estimator.learning_rate_ == pytest.approx(own.learning_rate_, rel=0.01)


@pytest.mark.parametrize(
    "build",
    [
        lambda: lightgbm(n_estimators=500, early_stopping_round=5),
        lambda: XGBClassifier(n_estimators=500, early_stopping_rounds=5),
        lambda: catboost(iterations=500, learning_rate=0.3, od_type="Iter", od_wait=5, use_best_model=True),
        lambda: catboost(iterations=500, learning_rate=0.3, early_stopping_rounds=5),
    ],
    ids=["lightgbm", "xgboost", "catboost's detector", "catboost"],
)
def test_the_users_early_stopping_works_with_rows_for_it_and_without(one_fit, build):
    stopped = one_fit(classes(600), estimator=build())
    assert 0 < stopped.predictor.length < 200
    fixed = {"stop": False, stopped.family.length_knob: stopped.predictor.length}
    assert one_fit(classes(600), fixed, estimator=build()).accuracy > 0.85


def test_a_run_begun_in_format_1_goes_on_with_the_matrix_and_the_same_signature():
    now, then = (Estimator(XGBClassifier(), ModelConfig(estimator="x"), format_1=old) for old in (False, True))
    assert (now.reads_table, then.reads_table, now.title) == (True, False, "XGBClassifier")
    assert repr(now.signature) == repr(then.signature)
