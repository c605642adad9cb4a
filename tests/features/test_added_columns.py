"""Aggregates by category, local means of the target, and lags."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from models.samples import rows_of, sample_of, shape_of
from support import setup_for, values

from ngauto.errors import InputError
from ngauto.features.aggregates import Aggregates
from ngauto.features.lags import Lags
from ngauto.features.local_means import LocalMeans
from ngauto.models.base import Fitting
from ngauto.recipe import Recipe


def added(step, value, sample, stop=None, **problem):
    """The function that gives the new columns of any rows, and those of the training rows."""
    recipe, width = Recipe(family="linear", settings={step.name: value}), sample.rows.x.shape[1]
    transform, made = step.fit_transform(recipe, sample, Fitting(shape_of(sample, **problem).problem, stop=stop))
    return lambda x: transform(rows_of(x, sample.rows.levels)).x[:, width:], made.rows.x[:, width:]


def test_aggregates_find_the_distance_from_a_categorys_mean():
    random = np.random.default_rng(0)
    shop, within = random.integers(0, 150, 3000), random.normal(size=3000)
    price = random.normal(0, 20, 150)[shop] + within
    sample = sample_of(np.column_stack([shop, price, random.normal(size=3000)]), within, levels=[151, 0, 0])
    columns_of, columns = added(Aggregates(), 1, sample)
    np.testing.assert_allclose(columns[:, 0], price - pd.Series(price).groupby(shop).transform("mean"), atol=1e-4)
    assert np.isnan(columns_of([[150, 3.0, 0.0]])).all()


def test_local_means_find_the_pair_that_is_a_map():
    random = np.random.default_rng(0)
    x, new = random.random((2, 3000, 5))

    def hills(x):
        return np.sin(25 * x[:, 1]) * np.sin(25 * x[:, 3]) + 0.3 * x[:, 0]

    columns_of, _ = added(LocalMeans(), 1, sample_of(x, hills(x)))
    assert np.corrcoef(columns_of(new)[:, 0], hills(new))[0, 1] > 0.9


def test_a_local_mean_holds_no_target_of_the_row_or_its_copies():
    random = np.random.default_rng(0)
    x, y = random.random((500, 2)), random.normal(size=500)
    sample = replace(sample_of(np.tile(x, (3, 1)), np.tile(y, 3)), unit=np.tile(np.arange(500), 3))
    _, columns = added(LocalMeans(), 1, sample)
    assert abs(np.corrcoef(columns[:, 0], sample.y)[0, 1]) < 0.15


@pytest.mark.parametrize("step", [Aggregates(), LocalMeans(), Lags()], ids=lambda step: step.name)
def test_a_table_with_nothing_to_work_on_is_left_as_it_is(step):
    sample = sample_of(np.random.default_rng(0).normal(size=(50, 1)), np.arange(50.0))
    assert added(step, 3, sample, time_columns=(0,))[1].shape == (50, 0)


DAY, SHOP = np.repeat(np.arange(60), 4), np.tile(np.arange(4), 60)
SALES = np.random.default_rng(0).normal(size=240)


def panel(sales=SALES):
    return sample_of(np.column_stack([DAY, SHOP]), sales, levels=[0, 5])


def lags(sample, stop=None):
    return added(Lags(), 6, sample, stop, time_columns=(0,))


def standardised(sales):
    return (sales - SALES.mean()) / SALES.std()


@pytest.mark.parametrize(("day", "known_days"), [(10, 10), (19, 10), (45, 40), (60, 60), (500, 60), (np.nan, 60)])
def test_lags_are_the_latest_targets_from_before_the_rows_period(day, known_days):
    past = standardised(SALES[(SHOP == 2) & (known_days > DAY)])
    expected = [past[-1], past[-7:].mean(), past[-28:].mean()]
    np.testing.assert_allclose(lags(panel())[0]([[day, 2]])[0], expected, atol=1e-5)


def test_the_first_period_and_a_new_category_have_no_lags():
    assert np.isnan(lags(panel())[0]([[9, 2], [-5, 2], [30, 4]])).all()


def test_no_lag_depends_on_a_target_of_its_own_day_or_later():
    later_swapped = np.concatenate([SALES[DAY < 35], SALES[DAY >= 35][::-1]])
    before, after = (lags(panel(sales))[1] for sales in (SALES, later_swapped))
    np.testing.assert_allclose(before[DAY <= 35], after[DAY <= 35], atol=1e-6)
    assert not np.allclose(before[DAY >= 40], after[DAY >= 40])


def test_lags_include_the_early_stopping_rows_and_ignore_the_order_of_rows():
    shuffled = np.random.default_rng(1).permutation(200)
    in_two = lags(panel().take(shuffled), stop=panel().take(np.arange(200, 240)))[0]
    np.testing.assert_allclose(in_two([[70, 1], [33, 0]]), lags(panel())[0]([[70, 1], [33, 0]]), atol=1e-5)


def test_a_run_follows_drifting_shops_with_lags(runner):
    random = np.random.default_rng(0)
    days, shops = 80, 60
    level = random.normal(0, 0.25, (days, shops)).cumsum(axis=0)
    rows = pd.DataFrame(
        {
            "day": np.repeat(pd.date_range("2024-01-01", periods=days), shops),
            "shop": np.tile([f"shop {number}" for number in range(shops)], days),
            "y": (level + random.normal(0, 0.3, level.shape)).ravel(),
        }
    )
    audit = runner.only("more_features", rows, data={"time": "day"}, model={"family": "linear"}, trials=2)
    assert audit.history.champion.lead.get("features.lags")
    assert audit.history.finished.test.gain.low > 0


def test_values_that_hardly_recur_get_no_lags():
    sample = sample_of(np.column_stack([DAY, np.arange(240)]), SALES, levels=[0, 240])
    assert lags(sample)[1].shape == (240, 0)


def test_lags_without_a_time_are_refused():
    with pytest.raises(InputError, match=r"features\.lags needs data\.time"):
        setup_for(values(50), model={"family": "linear", "params": {"features.lags": 8}})
