import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error

import ngauto


def test_the_score_and_its_segments_are_those_of_scikit_learn(blend, sales):
    new = sales(1000, 1)
    result, predicted = ngauto.evaluate(blend.folder, new, by="region"), blend.model.predict(new)
    assert result.score.low < result.score.value < result.score.high
    assert result.score.value == pytest.approx(root_mean_squared_error(new.y, predicted))
    for name, rows in new.groupby("region"):
        assert result.segments[name].value == pytest.approx(root_mean_squared_error(rows.y, predicted[rows.index]))
        assert result.segments[name].rows == len(rows)
    assert len(result.to_frame()) == 3


def test_segments_of_a_file_by_a_quantity_and_by_a_column_that_the_model_ignores(blend, sales, tmp_path):
    new = sales(500, 1).assign(store=np.resize(["10", "9", ""], 500))
    new.assign(y=new.y.mask(new.index < 100)).to_csv(tmp_path / "new.csv", index=False)
    by_store = ngauto.evaluate(blend.folder, tmp_path / "new.csv", by="store")
    assert list(by_store.segments) == ["9", "10", "(empty)"]
    assert by_store.score.rows == 400
    by_a = ngauto.evaluate(blend.folder, tmp_path / "new.csv", by="a").segments
    assert [segment.rows for segment in by_a.values()] == [80] * 5
    with pytest.raises(ngauto.InputError, match="'stor'"):
        ngauto.evaluate(blend.folder, tmp_path / "new.csv", by="stor")


def test_a_paired_difference_is_clear_where_the_two_intervals_overlap(blend, deliver, sales):
    plain = deliver(sales(5000), "linear")
    result = ngauto.evaluate([plain.folder, blend.folder], sales(150, 1), by="region")
    (worse, better), (difference,) = result.runs, result.differences
    assert better.score.high > worse.score.low
    assert difference.low > 0
    assert difference.value == pytest.approx(worse.score.value - better.score.value)
    assert set(difference.segments) == {"north", "south"}


def test_models_with_opposite_positive_classes_compare(two_classes, deliver, graded):
    new = graded(500, 1, ("stay", "leave"))
    opposite = deliver(graded(500, 0, ("stay", "leave")), "linear", data={"positive": "stay"})
    result = ngauto.evaluate([two_classes.folder, opposite.folder], new)
    assert result.runs[1].score.value == pytest.approx(log_loss(new.y, opposite.model.predict_proba(new)))


def test_a_class_that_training_never_met_counts_as_missed(three_classes, graded):
    new = graded(400, 1).assign(y=lambda rows: rows.y.mask(rows.index < 40, "other"))
    result = ngauto.evaluate(three_classes.folder, new, metric="accuracy")
    assert result.score.value == pytest.approx(accuracy_score(new.y, three_classes.model.predict(new)))


def test_a_segment_of_one_class_has_no_auc(two_classes, graded):
    result = ngauto.evaluate(two_classes.folder, graded(200, 1, ("stay", "leave")), by="y", metric="roc_auc")
    assert result.score.value > 0.9
    assert [segment.value for segment in result.segments.values()] == [None, None]


def test_the_runs_weights_and_groups_apply(deliver, sales):
    def rows(count, seed):
        table = sales(count, seed).assign(w=np.resize([1, 5], count), shop=np.arange(count) // 40)
        return table.assign(y=table.y + 3 * np.random.default_rng(seed).normal(size=count)[table.shop])

    run, new = deliver(rows(1200, 0), "linear", data={"weight": "w", "group": "shop"}), rows(1200, 1)
    grouped, independent = (ngauto.evaluate(run.folder, table).score for table in (new, new.drop(columns="shop")))
    assert grouped.value == pytest.approx(root_mean_squared_error(new.y, run.model.predict(new), sample_weight=new.w))
    assert grouped.high - grouped.low > 2 * (independent.high - independent.low)


def test_a_metric_of_your_own_may_read_any_column(blend, sales, tmp_path):
    def cost(y, prediction, rows):
        return np.mean(np.abs(y - prediction) * rows["margin"])

    new = sales(200, 1).assign(margin=2.5)
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = 2.5 * np.mean(np.abs(new.y - blend.model.predict(new)))
    assert ngauto.evaluate(blend.folder, tmp_path / "new.csv", metric=cost).score.value == pytest.approx(expected)


def test_training_rows_are_recognised(blend, sales, caplog):
    assert ngauto.evaluate(blend.folder, sales(5000)).runs[0].seen_rows == len(blend.train)
    assert "was trained on" in caplog.text


def test_models_of_different_targets_are_not_compared(blend, two_classes, sales):
    with pytest.raises(ngauto.InputError, match="cannot be compared"):
        ngauto.evaluate([blend.folder, two_classes.folder], sales(10))
