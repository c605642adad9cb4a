"""estimator.pkl predicts what the run's model does, on the user's own table and without ngauto."""

import pickle

import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import classes, values
from xgboost import XGBClassifier

RANDOM = np.random.default_rng(0)


def plain_file(runner, rows, estimator, trials=0, **options):
    """The file's model, once its predictions are found to be the run's."""
    runner.run(rows, model={"estimator": estimator}, trials=trials, **options)
    table = rows.drop(columns="y")

    class WithoutNgauto(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("ngauto")
            return super().find_class(module, name)

    with (runner.output / "estimator.pkl").open("rb") as file:
        plain = WithoutNgauto(file).load()
    np.testing.assert_array_equal(plain.predict(table), runner.model.predict(table))
    return plain


def test_a_pipeline_sees_the_order_of_the_users_categories(runner):
    level = RANDOM.integers(4, size=300)
    risk = pd.Categorical.from_codes(level, ["low", "medium", "high", "extreme"], ordered=True)
    rows = classes(300).assign(risk=risk, y=(level >= 2) * 1)
    codes = FunctionTransformer(lambda frame: frame.apply(lambda column: column.cat.codes))
    pipeline = make_pipeline(make_column_transformer((codes, ["risk"])), LogisticRegression())
    assert plain_file(runner, rows, pipeline).score(rows, rows.y) == 1


def test_a_booster_comes_back_bare(runner):
    rows = classes(300).assign(plan=pd.Categorical(RANDOM.choice(["p", "q"], 300)))
    assert isinstance(plain_file(runner, rows, XGBClassifier(n_estimators=5)), XGBClassifier)


def test_a_booster_comes_back_behind_the_conversions_that_it_needed(runner):
    rows = classes(300).assign(when=lambda table: pd.to_datetime((table.x0 * 50).round(), unit="D")).drop(columns="x0")
    assert isinstance(plain_file(runner, rows, XGBClassifier(n_estimators=5))[-1], XGBClassifier)


def test_a_tuned_threshold_is_inside_the_file(runner):
    rows = classes(600, lambda x: x[:, 0] > 1.3, flipped=0.03)
    options = {"goal": {"metric": "f1"}, "remedies": {"only": ["threshold"]}, "trials": 5}
    assert plain_file(runner, rows, make_pipeline(LogisticRegression(C=0.003)), **options).threshold < 0.4


def test_scikit_learns_configuration_reaches_the_workers_and_stays_with_the_model(runner):
    by_name = make_column_transformer((StandardScaler(), ["x0", "x1"]))
    pipeline, rows = make_pipeline(SimpleImputer(), by_name, LogisticRegression()), classes(300)
    with sklearn.config_context(transform_output="pandas"):
        runner.run(rows, model={"estimator": pipeline}, trials=0)
    plain = pickle.loads((runner.output / "estimator.pkl").read_bytes())
    assert runner.error_on(rows) < 0.1
    np.testing.assert_array_equal(plain.predict(rows.drop(columns="y")), runner.model.predict(rows))


def test_a_file_that_would_predict_something_else_is_not_written(runner, caplog):
    noisy = FunctionTransformer(lambda table: table + np.random.default_rng().normal(size=table.shape))
    audit = runner.run(values(200), model={"estimator": make_pipeline(noisy, Ridge())}, trials=0)
    assert audit.history.finished.plain_file is None
    assert not (runner.output / "estimator.pkl").exists()
    assert "does not predict what the delivered model does" in caplog.text
