"""What every family and every step owes the loop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import Bench, classes, shifted, values

from ngauto.data.rows import Sample
from ngauto.metrics.scores import probabilities
from ngauto.models import FAMILIES, storage
from ngauto.models.fitted import rows_used


def messy(rows):
    random, count = np.random.default_rng(1), len(rows)
    return rows.assign(
        x2=rows.x2.mask(random.random(count) < 0.2),
        x3=rows.x3.mask(random.random(count) < 0.01, np.inf),
        blank=np.nan,
        user=random.integers(0, 15, count),
        shop=random.choice([f"shop{number}" for number in range(60)], count),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 900, count), "D"),
        remark=[" ".join(random.choice(["good", "bad", "late", "cheap", "again", "never"], 6)) for _ in range(count)],
    )


TABLES = {
    "binary": messy(classes(400)),
    "multiclass": messy(values(400).assign(y=lambda table: pd.qcut(table.y, 3, labels=list("abc")).astype(str))),
    "regression": messy(values(400)),
}


def keeps_its_promises(bench, recipe):
    sample = bench.job.sample
    before = sample.rows.x.copy()
    first = bench.fit(recipe)
    np.testing.assert_array_equal(sample.rows.x, before)
    assert not storage.holds_pickle(first.model)
    assert first.scores.shape == (len(bench.rows), bench.job.problem.outputs)
    np.testing.assert_allclose(storage.loads(first.model).scores(sample.rows.take(bench.rows)), first.scores, atol=1e-4)

    # With every held-out row spoilt, the model is the same: it is seeded, and it never saw them.
    held = np.concatenate([bench.rows, bench.setup.parts.test])
    x, y = before.copy(), sample.y.copy()
    x[held], y[held] = 0, y[held][::-1]
    spoilt = replace(bench.job, sample=Sample(replace(sample.rows, x=x), y, sample.weight, sample.unit))
    again = storage.loads(bench.fit(recipe, spoilt).model)
    np.testing.assert_allclose(again.scores(sample.rows.take(bench.rows)), first.scores, atol=1e-4)


@pytest.mark.parametrize("task", TABLES)
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "fine_tuned"])  # see tests/pretrained
def test_a_family_is_seeded_is_stored_and_sees_no_held_out_row(family, task):
    bench = Bench(TABLES[task])
    if FAMILIES[family].unsuitable(bench.setup.shape):
        assert family in ("anomaly", "low_rank", "catboost")
    else:
        keeps_its_promises(bench, bench.start(family))


@pytest.mark.parametrize(
    "steps",
    [
        {"rows.share": 0.5},
        {"features.characters": True},
        {"features.keep": 0.5},
        {"features.derived": 6},
        {"features.target_encode": True},
        {"features.crosses": 2},
        {"features.aggregates": 3},
        {"features.local_means": 1},
        {"features.rotated": 3},
        {"features.clusters": 4},
        {"features.degree": 2},
        {"features.pca": 0.9},
        {"augment.copies": 2, "augment.noise": 0.2, "augment.mix": 0.3},
        {"augment.resemble": True},
        *(
            {"adapt.way": way}
            for way in ("pooled", "flagged", "field", "stacked", "residual", "recalibrated", "reweighted")
        ),
    ],
    ids=str,
)
def test_a_step_is_fitted_inside_the_training_fold(steps):
    bench = Bench(TABLES["regression"], data={"dev": messy(values(200, seed=1))})
    keeps_its_promises(bench, bench.start("linear", **steps))


@pytest.mark.parametrize("step", ["features.rotated", "features.derived", "features.degree", "features.clusters"])
def test_a_step_gives_the_same_in_chunks(step, monkeypatch):
    bench = Bench(TABLES["regression"])
    whole = bench.fit(bench.start("linear", **{step: 2})).scores
    monkeypatch.setattr("ngauto.data.rows.CHUNK_CELLS", 1000)
    np.testing.assert_allclose(bench.fit(bench.start("linear", **{step: 2})).scores, whole, atol=1e-3)


def test_oversampling_leaves_probabilities_true():
    bench = Bench(classes(6000, lambda x: x[:, 0] > 2, flipped=0.02))
    chances = probabilities(bench.fit(bench.start("linear", **{"augment.oversample": 10})).scores)[:, 1]
    assert chances.mean() == pytest.approx(bench.job.sample.y.mean(), abs=0.01)


@pytest.mark.parametrize("family", ["lightgbm", "linear", "mlp"])
def test_a_quantile_model_covers_its_share(family):
    bench = Bench(values(1500, noise=1), goal={"quantile": 0.9})
    scores = bench.fit(bench.start(family)).scores[:, 0]
    assert 0.8 < np.mean(scores > bench.job.sample.y[bench.rows]) < 0.96


def test_kernel_cells_predict_about_as_well_as_one_exact_model():
    bench = Bench(values(4000, lambda x: np.sin(2 * x[:, 0]) + x[:, 1]))
    exact, local = (bench.fit(bench.start("kernel", cell_rows=size)).scores[:, 0] for size in (4000, 700))
    assert np.std(local - exact) < 0.1


def test_low_rank_recovers_tastes_that_offsets_miss():
    random = np.random.default_rng(0)
    user, item, (tastes, traits) = *random.integers(0, 80, (2, 5000)), random.normal(size=(2, 80, 2))
    bench = Bench(pd.DataFrame({"user": user, "item": item, "y": (tastes[user] * traits[item]).sum(axis=1)}))
    scores = bench.fit(bench.start("low_rank", **{"lambda": 1.0})).scores[:, 0]
    assert np.std(scores - bench.job.sample.y[bench.rows]) < 0.3


def test_train_with_no_positives_gets_an_anomaly_model(runner):
    normal = classes(600).assign(y=0)
    dev = classes(400, seed=1).assign(y=(np.arange(400) % 10 == 0).astype(int))
    dev.loc[dev.y == 1, "x0"] += 6
    audit = runner.run(normal, data={"dev": dev, "same_distribution": True}, goal={"metric": "f1"}, trials=6)
    assert audit.history.start.champion.lead.family == "anomaly"
    assert audit.history.finished.test.value > 0.85


def test_an_unadapted_model_learns_nothing_from_deployment_rows():
    bench = Bench(classes(300), data={"dev": shifted(200)})
    fold = bench.split.folds()[0]
    assert not np.isin([*fold.train, *fold.stop], bench.setup.parts.dev).any()


def test_a_share_of_the_rows_keeps_every_deployment_row():
    bench = Bench(classes(1000), data={"dev": shifted(400)})
    fold = bench.split.folds(adapted=True)[0]
    train, _ = rows_used(bench.start("linear", **{"adapt.way": "pooled", "rows.share": 0.25}), fold)
    assert np.isin(train, fold.deployment).sum() == np.isin(fold.train, fold.deployment).sum() > 0
    assert np.isin(train, fold.deployment, invert=True).sum() == pytest.approx(
        np.isin(fold.train, fold.deployment, invert=True).sum() / 4, abs=1
    )


def test_the_two_ends_of_a_fold_share_no_row():
    bench = Bench(classes(301))
    fold = bench.split.folds()[0]
    halves = (bench.start("linear", **{"rows.share": 0.5, "rows.from_end": end}) for end in (False, True))
    assert sorted(np.concatenate([rows_used(half, fold)[0] for half in halves])) == sorted(fold.train)


def test_rotation_shows_trees_a_faint_direction():
    rows = values(1500, lambda x: x[:, 1], noise=0.1).assign(x1=lambda table: table.x0 + table.x1 / 50)
    bench = Bench(rows)
    assert bench.error(bench.start("lightgbm", **{"features.rotated": 4})) < bench.error(bench.start("lightgbm")) / 3


def test_a_linear_trend_survives_the_turn_of_the_year():
    rows = values(400).assign(day=pd.date_range("2024-01-01", periods=400))
    bench = Bench(rows, data={"time": "day"})
    model = storage.loads(bench.fit(bench.start("linear", **{"lambda": 1e-4, "degree": 2})).model)
    test = bench.job.sample.take(bench.setup.parts.test)
    assert np.sqrt(np.mean((model.scores(test.rows)[:, 0] - test.y) ** 2)) < 0.5
