"""The user's own estimators, as people really write them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import classes, setup_for, values

import ngauto
from ngauto.errors import InputError


def quarters(rows):
    return values(rows, noise=0.05).assign(y=lambda table: pd.cut(table.y, [-9, -1, 0, 1, 9], labels=False))


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (MultinomialNB(), classes(600).assign(x2=lambda table: 9 * table.y, x3=lambda table: 9 - 9 * table.y)),
        (LGBMClassifier(early_stopping_round=5, verbose=-1), classes(600)),
        (SVC(decision_function_shape="ovo"), quarters(600)),
        (make_pipeline(StandardScaler(), make_pipeline(LGBMClassifier(verbose=-1))), classes(600)),
        (
            make_pipeline(make_column_transformer(("passthrough", ["day", "x0", "x1"])), LogisticRegression()),
            classes(600).assign(day=range(600)),
        ),
    ],
    ids=["needs counts", "stops early", "votes by pairs", "nested", "names a row number"],
)
def test_it_fits_and_scores_well(one_fit, estimator, rows):
    assert one_fit(rows, estimator=estimator).accuracy > 0.8


@pytest.mark.parametrize("dtypes", [object, "category", ["object", "category"]])
def test_a_selector_by_dtype_finds_a_files_categories(one_fit, tmp_path, dtypes):
    rows = classes(300)[["x2", "y"]].assign(plan=lambda table: np.where(table.y, "p", "q"))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    columns = make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include=dtypes)))
    assert one_fit(tmp_path / "rows.csv", estimator=make_pipeline(columns, LogisticRegression())).accuracy == 1


def test_a_pipeline_that_picks_by_position_keeps_a_column_that_numbers_the_rows(one_fit):
    rows = classes(300).reset_index()
    pipeline = make_pipeline(make_column_transformer(("passthrough", [1, 2])), LogisticRegression())
    assert one_fit(rows, estimator=pipeline).accuracy > 0.85


def test_the_plain_file_reads_the_users_own_words_and_categories(runner):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"member": random.choice(["yes", "no"], 400), "grade": pd.Categorical(random.choice([2, 10], 400))}
    )
    rows["y"] = ((rows.member == "yes") & (rows.grade == 10)).astype(int)
    coder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((coder, ["member"]), (coder, make_column_selector(dtype_include="category")))
    runner.run(rows, model={"estimator": make_pipeline(columns, DecisionTreeClassifier())}, trials=0)
    assert (pickle.loads((runner.output / "estimator.pkl").read_bytes()).predict(rows) == rows.y).all()
    assert runner.error_on(rows) == 0


def test_weights_reach_the_last_step_of_a_nested_pipeline(one_fit):
    rows = classes(600, flipped=0.4).assign(w=lambda table: 1 + 50 * table.y)
    nested = make_pipeline(make_pipeline(LogisticRegression()))
    assert (one_fit(rows, data={"weight": "w", "positive": 1}, estimator=nested).scores > 0).mean() > 0.95


def test_a_regressor_makes_whole_numbers_a_regression_and_a_conflict_is_refused():
    assert setup_for(quarters(200), model={"estimator": Ridge}).dataset.target.task == "regression"
    with pytest.raises(InputError, match=r"is a classifier.*data\.task"):
        setup_for(values(200), model={"estimator": LogisticRegression})


def test_an_infinite_parameter_survives_the_log(runner):
    options = {"model": {"estimator": LogisticRegression(C=np.inf)}}
    runner.run(classes(300), trials=0, **options)
    assert ngauto.audit(runner.output).params["member1.C"] == "Infinity"
    assert runner.run(classes(300), trials=3, **options).history.trials_used == 3


def test_knobs_take_numpy_numbers_none_and_tuples(runner):
    words = ["good film indeed", "bad film indeed"]
    rows = classes(200)[["y"]].assign(said=lambda table: [f"{words[y]} number {n}" for n, y in enumerate(table.y)])
    pipeline = make_pipeline(make_column_transformer((TfidfVectorizer(), "said")), DecisionTreeClassifier())
    knobs = {
        "columntransformer__tfidfvectorizer__ngram_range": {"role": "capacity", "values": [(1, 1), (1, 2)]},
        "decisiontreeclassifier__max_depth": {"role": "length", "values": [*np.arange(1, 3), None]},
    }
    audit = runner.run(rows.assign(y=classes(200, flipped=0.2).y), model={"estimator": pipeline, "knobs": knobs})
    tried = [trial.recipe.settings for trial in audit.history.trials.values()]
    assert {str(value) for settings in tried for value in settings.values()} >= {"[1, 2]", "1", "None"}
    assert not audit.failures


def test_a_redefined_builder_is_a_changed_model(runner):
    def build():
        return kind()

    kind = DecisionTreeClassifier
    runner.run(classes(200), model={"estimator": build}, trials=0)
    kind = LogisticRegression
    with pytest.raises(InputError, match=r"model\.estimator"):
        runner.run(classes(200), model={"estimator": build}, trials=0)


def test_a_scorer_meets_a_class_that_only_the_test_file_has(runner):
    rows, options = quarters(400), {"goal": {"metric": get_scorer("f1_macro")}, "model": {"family": "linear"}}
    audit = runner.run(rows[rows.y < 3].head(250), data={"test": rows.tail(60)}, trials=0, **options)
    assert 0.4 < audit.history.finished.test.value < 0.75
