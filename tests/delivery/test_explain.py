import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ngauto.data.rows import Rows
from ngauto.delivery.explain import Explainer


def total(table):
    return (table.baseline + table.filter(like="because_").sum(axis=1)).to_numpy()


def test_the_parts_of_a_blend_add_up_and_follow_the_true_effects(blend, sales):
    model, new = blend.model, sales(300, 1)
    table = model.explain(new)
    assert list(table) == ["baseline", "because_a", "because_b", "because_c", "because_region"]
    assert total(table) == pytest.approx(model.predict(new))
    assert table.baseline.to_numpy() == pytest.approx(new.y.mean(), abs=0.6)
    assert np.std(table.because_a - 3 * new.a) < 0.2
    assert table.because_c.abs().mean() < 0.05
    assert table.because_region.groupby(new.region).mean().to_numpy() == pytest.approx([1, -1], abs=0.2)


def test_a_rows_explanation_does_not_depend_on_its_batch(blend, sales):
    new = sales(60, 1)
    pd.testing.assert_frame_equal(blend.model.explain(new.iloc[[41]]), blend.model.explain(new).iloc[[41]], atol=1e-5)


def test_an_interaction_is_shared_equally(blend):
    layout, levels = blend.model.manifest.layout, np.zeros(4, dtype=np.int64)
    reference = Rows(np.random.default_rng(0).normal(size=(256, 4)).astype(np.float32), levels)

    def product(rows):
        return rows.x[:, :1] * rows.x[:, 1:2].astype(np.float64)

    row = Rows(np.array([[2, 3, 5, 5]], dtype=np.float32), levels)
    _, parts = Explainer.fit(product, layout, reference).explain(product, layout, row, product(row))
    assert parts[0] == pytest.approx([3, 3, 0, 0], abs=0.35)


def test_two_classes_add_up_to_the_positive_log_odds(two_classes, graded):
    table = two_classes.model.predict_table(graded(50, 1, ("stay", "leave")), explain=True)
    assert total(table) == pytest.approx(logit(table.proba_leave.to_numpy()), abs=1e-4)


def test_more_classes_add_up_to_the_predicted_ones_log_odds(three_classes, graded):
    table = three_classes.model.predict_table(graded(50, 1), explain=True)
    assert total(table) == pytest.approx(logit(table.filter(like="proba_").max(axis=1).to_numpy()), abs=1e-4)


def test_words_and_date_parts_are_credited_to_their_own_columns(deliver):
    random = np.random.default_rng(0)
    words = random.choice([f"word{number}" for number in range(40)], size=(2, 600, 6))
    day, praised = pd.Series(pd.date_range("2020-01-01", periods=600)), random.random(600) < 0.5
    review, title = ([" ".join(row) for row in column] for column in words)
    rows = pd.DataFrame(
        {"title": title, "review": review + np.where(praised, " good", " poor").astype(object), "day": day}
    )
    rows = rows.assign(y=4.0 * praised + 2.0 * (day.dt.day_of_week > 4) + random.normal(0, 0.1, 600))
    model = deliver(rows, "lightgbm", data={"types": {"title": "text", "review": "text"}}).model
    sizes = model.explain(rows.head(100)).abs().mean()
    assert sizes.because_review == pytest.approx(2, abs=0.3)
    assert sizes.because_day == pytest.approx(0.8, abs=0.2)
    assert sizes.because_title < 0.1


def test_a_pipeline_that_reads_the_table_is_explained(deliver, sales):
    columns = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["a", "c"]))
    model = deliver(sales(500), "estimator", model={"estimator": make_pipeline(columns, Ridge())}).model
    new = sales(40, 1)
    table = model.explain(new)
    assert total(table) == pytest.approx(model.predict(new))
    assert table.because_b.to_numpy() == pytest.approx(0, abs=1e-9)
    assert np.std(table.because_a - 3 * new.a) < 0.2
