from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as draw
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import classes, noise, setup_for, values

from ngauto.config import DataConfig
from ngauto.data.holdout import hold_out
from ngauto.data.leaks import with_labels
from ngauto.data.reserve import read_reserve, with_reserve
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan
from ngauto.errors import InputError


def split_of(rows, data=(), folds=5, seed=0):
    setup = setup_for(rows, data, run={"seed": seed})
    return Split(setup.dataset, setup.parts, SplitPlan(folds=folds, pooled=not len(setup.parts.dev)), seed, set())


def sides(split, adapted=False):
    """For each fold: the rows that it learns from, and the held-out rows that it is scored on."""
    for fold in split.folds(adapted=adapted):
        yield np.concatenate([fold.train, fold.stop]), split.scored[fold.slots[fold.slots >= split.slots["train"].stop]]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(rows=draw.integers(30, 600), groups=draw.integers(8, 200), folds=draw.integers(1, 5), seed=draw.integers(0, 99))
def test_splits_are_disjoint_and_complete_and_keep_groups_whole(rows, groups, folds, seed):
    group = np.random.default_rng(seed).integers(0, groups, rows)
    split = split_of(classes(rows, seed=seed).assign(who=group), {"group": "who"}, folds, seed)
    test = split.parts.test
    for (train, dev), fold in zip(sides(split), split.folds(), strict=True):
        assert sorted([*train, *dev, *test]) == list(range(rows))
        parts = [set(group[part]) for part in (fold.train, fold.stop, dev, test)]
        assert sum(map(len, parts)) == len(set(group))
        assert len(dev) > 0
    assert len(set(split.rows("dev"))) == len(split.rows("dev"))


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(rows=draw.integers(200, 900), days=draw.integers(100, 2000), wait=draw.integers(1, 3), seed=draw.integers(0, 99))
def test_later_rows_validate_earlier_ones_after_the_wait(rows, days, wait, seed):
    day = np.random.default_rng(seed).integers(0, days, rows)
    table = classes(rows).assign(on=pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"))
    split = split_of(table, {"time": "on", "wait": f"{wait}d"}, 3, seed)
    assert day[split.rows("dev")].max() + wait <= day[split.parts.test].min()
    for adapted in (False, True):
        for train, held in sides(split, adapted):
            assert day[train].max() + wait <= day[np.intersect1d(held, split.rows("dev"))].min()
            assert not np.isin(held, train).any()
    assert sorted([*split.final_fold.train, *split.final_fold.stop]) == list(range(rows))


def test_deployment_rows_are_halved_and_cross_fitted():
    split = split_of(classes(1000), {"dev": classes(400, seed=1)})
    assert (split.sizes.dev, split.sizes.test) == (200, 200)
    assert not any(np.isin(held, train).any() for train, held in sides(split, adapted=True))
    assert sorted(np.concatenate([fold.slots for fold in split.folds(adapted=True)])) == list(range(len(split.scored)))


def test_the_users_test_rows_are_in_no_fit_and_shared_ones_in_no_score():
    train = classes(300)
    split = split_of(train, {"test": pd.concat([classes(80, seed=1), train.head(20)])})
    assert split.sizes.test == 80
    assert "20 rows of data.test" in split.parts.notes[0]
    assert max(*split.final_fold.train, *split.final_fold.stop) == 299


def test_copies_stay_on_one_side():
    split = split_of(pd.concat([noise(200)] * 4))
    for train, dev in sides(split):
        assert not set(train % 200) & {*(dev % 200), *(split.parts.test % 200)}


def test_natural_repeats_of_coarse_rows_are_split_freely():
    coarse = (classes(2000) > 0).astype(int)
    assert len(np.unique(setup_for(coarse).dataset.sample.unit)) == 2000


@pytest.mark.parametrize(
    "column",
    [
        np.arange(500),
        np.arange(500) * 10 + 7,
        np.random.default_rng(0).permutation(700)[:500],
        [f"A-{n:05x}" for n in range(500)],
    ],
    ids=["row number", "stepped", "shuffled with gaps", "code"],
)
def test_identifiers_are_not_learnt_unless_typed(column):
    assert "which" not in setup_for(noise(500).assign(which=column)).dataset.layout.inputs
    assert "which" in setup_for(noise(500).assign(which=column), {"types": {"which": "category"}}).dataset.layout.inputs


def test_distinct_whole_measurements_are_no_identifier():
    income = np.sort(np.random.default_rng(0).choice(10**6, 500, replace=False))
    assert "income" in setup_for(noise(500).assign(income=income)).dataset.layout.inputs


def test_a_column_that_gives_the_target_away_is_kept_and_named():
    setup = setup_for(classes(1000).assign(refund=lambda table: table.y * (5 + table.x3**2)))
    assert setup.leaky_columns() == ("refund",)
    assert "refund" in setup.dataset.layout.inputs


def test_large_values_keep_their_differences():
    rows = classes(200).assign(stamp=1.7e9 + np.arange(200) * 0.5)
    assert len(np.unique(setup_for(rows).dataset.sample.rows.x[:, -1])) == 200


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match=r"data\.group"):
        setup_for(classes(100).assign(who=np.arange(100) % 2), {"group": "who"})


def test_a_blank_cell_or_a_restart_in_dev_does_not_hide_a_row_number():
    rows = noise(300).assign(which=np.where(np.arange(300) == 7, np.nan, np.arange(300)))
    dev = noise(200, seed=1).assign(which=range(200))
    assert "which" not in setup_for(rows, {"dev": dev}).dataset.layout.inputs


@pytest.mark.parametrize(
    "rows",
    [pd.concat([noise(30)] * 25), pd.concat([values(200), values(200).assign(y=lambda table: table.y + 1e-3)])],
    ids=["many times", "target rounded otherwise"],
)
def test_other_copies_share_a_unit(rows):
    assert len(np.unique(setup_for(rows).dataset.sample.unit)) == rows.x0.nunique()


def test_copies_under_new_identifiers_are_found_for_a_pipeline_too():
    rows = pd.concat([noise(100)] * 3).assign(which=[f"r{number}" for number in range(300)])
    setup = setup_for(rows, model={"estimator": make_pipeline(DecisionTreeClassifier())})
    assert len(np.unique(setup.dataset.sample.unit)) == 100


def test_a_single_date_in_dev_still_gives_an_interval():
    split = split_of(classes(1200).assign(month=np.arange(1200) // 200), {"time": "month"})
    assert len(np.unique(split.truth("dev").block)) > 50
    assert "too few dates (1)" in split.parts.notes[-1]


def test_the_wait_holds_before_a_given_dev_file():
    dev = classes(200, seed=1).assign(t=range(400, 600))
    split = split_of(classes(400).assign(t=range(400)), {"dev": dev, "time": "t", "wait": 50})
    assert split.parts.source.max() == 350


@pytest.mark.parametrize("dev_times", [(300, 500), (0, 400)], ids=["overlapping", "the same period"])
def test_no_fit_learns_from_rows_later_than_those_it_is_scored_on(dev_times):
    dev = classes(200, seed=1).assign(t=np.linspace(*dev_times, 200))
    split = split_of(classes(400).assign(t=range(400)), {"dev": dev, "time": "t"})
    time, (fold,), tested = split.dataset.time, split.folds(), split.final_fold_without_test
    assert time[[*fold.train, *fold.stop]].max() <= time[split.rows("dev")].min()
    assert time[[*tested.train, *tested.stop]].max() < time[split.parts.test].min()
    assert len(split.final_fold.train) + len(split.final_fold.stop) == 600
    assert sorted(split.final_fold.deployment) == list(range(400, 600))


def test_a_dev_file_from_before_the_training_period_is_refused():
    with pytest.raises(InputError, match=r"data\.dev is earlier than most of data\.train"):
        setup_for(classes(400).assign(t=range(400)), {"dev": classes(99, seed=1).assign(t=range(99)), "time": "t"})


def test_reserve_rows_of_a_trained_group_stay_out_of_dev():
    data = {"dev": classes(100, seed=1).assign(who=range(100, 200)), "group": "who"}
    setup = setup_for(classes(300).assign(who=np.arange(300) % 100), data)
    rows, config = classes(80, seed=2).assign(who=np.r_[0.0:40, 300:340]), setup.config
    dataset = with_reserve(setup.dataset, read_reserve(rows, setup.dataset, config.data, config.base), config.data)
    grown = Split(dataset, setup.parts, SplitPlan(pooled=False, folds=2, dev_batches=(0,)), 0, {0})
    assert grown.sizes.dev == 50 + 40


def test_the_users_folds_are_the_folds_and_are_not_learnt():
    fold = np.random.default_rng(0).integers(-1, 4, 400)
    split = split_of(classes(400).assign(k=fold), {"folds": "k"}, folds=3)
    assert "k" not in split.dataset.layout.inputs
    assert (split.parts.user_folds, split.parts.test.tolist()) == (3, np.flatnonzero(fold == 3).tolist())
    for number, (train, dev) in enumerate(sides(split)):
        assert sorted(dev) == np.flatnonzero(fold == number).tolist()
        assert sorted(train) == np.flatnonzero((fold != number) & (fold != 3)).tolist()


def test_a_copy_in_another_of_the_users_folds_is_not_trained_on():
    rows = pd.concat([noise(90)] * 2).assign(k=np.r_[np.arange(90) % 3, np.arange(1, 91) % 3])
    split = split_of(rows, {"folds": "k", "test": noise(50, seed=1)}, folds=3)
    assert split.parts.user_folds == 3
    assert not any(set(train % 90) & set(dev % 90) for train, dev in sides(split))


@pytest.mark.parametrize("keys", [{}, {"time": "t"}, {"group": "who"}])
def test_rows_that_an_earlier_run_chose_by_are_not_sealed_as_test(load, keys):
    dataset = load(classes(1000).assign(t=np.arange(1000) / 7, who=np.arange(1000) // 8), **keys)
    chosen_by = with_labels(dataset.contents, dataset.sample.y)[:900]
    parts = hold_out(dataset, DataConfig(train="", target="y", **keys), 0, chosen_by)
    assert sorted(parts.test) == list(range(904 if "group" in keys else 900, 1000))


@pytest.mark.parametrize("folds", [2, 3, 5])
def test_the_train_rung_scores_the_dev_rows_where_they_were_trained_on(folds):
    setup = setup_for(values(12_000))
    split = Split(setup.dataset, setup.parts, SplitPlan(folds=folds, train_rows_scored=None), 0, set())
    assert sorted(split.rows("train")) == sorted(split.rows("dev"))
    for fold in split.folds():
        scored = split.scored[fold.slots[fold.slots < split.slots["train"].stop]]
        assert scored.tolist() == fold.train[: len(scored)].tolist()


def test_the_fit_that_is_scored_on_test_sees_nothing_from_the_wait_on():
    split = split_of(classes(1000).assign(t=range(1000)), {"time": "t", "wait": 30})
    fold = split.final_fold_without_test
    assert sorted([*fold.train, *fold.stop]) == list(range(split.parts.test.min() - 29))


def test_a_splits_version_depends_on_its_fields_alone():
    checksum = crc32(b'{"folds": 5, "train_batches": [0]}')
    assert SplitPlan(train_batches=(0,), folds=5).version == f"{checksum:08x}"
