from dataclasses import replace

import numpy as np
import pandas as pd
from support import Bench, setup_for

from ngauto.features.target_encoding import LargeCategories, TargetEncoder, best_crosses


def codes(rows, **levels):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(0, count, rows) for name, count in levels.items()})
    return table.assign(y=random.normal(size=rows))


def test_a_training_row_is_not_told_its_own_target():
    sample = setup_for(codes(2000, shop=500)).dataset.sample
    means = TargetEncoder(sample, [(0,)])
    assert np.corrcoef(means(sample.rows).x[:, -1], sample.y)[0, 1] > 0.3
    assert abs(np.corrcoef(means.cross_fitted(sample).x[:, -1], sample.y)[0, 1]) < 0.08


def test_a_pair_that_matters_only_together_is_crossed():
    table = codes(6000, a=12, b=12, c=12, d=12)
    assert best_crosses(setup_for(table).dataset.sample, 4) == []
    table.y += np.random.default_rng(1).normal(size=(12, 12))[table.b, table.d]
    assert [set(pair) for pair in best_crosses(setup_for(table).dataset.sample, 4)] == [{1, 3}]


def test_a_level_that_the_fold_lacks_gets_the_overall_mean():
    sample = setup_for(codes(1000, shop=200).astype({"shop": "category"})).dataset.sample
    large = LargeCategories(sample.take(np.flatnonzero(sample.rows.x[:, 0] != 7)), 100)
    unseen = large(replace(sample.rows, x=np.array([[7], [np.nan]], dtype=np.float32)))
    assert not unseen.x.any()
    assert not unseen.levels.any()


def test_boosting_is_not_led_astray_by_an_idle_category_of_many_levels():
    table = codes(6000, shop=1200, x=1000).assign(y=lambda table: np.sin(table.x / 40) + table.y / 2)
    bench, without = Bench(table.astype({"shop": "category"})), Bench(table.drop(columns="shop"))
    assert bench.error(bench.start("lightgbm")) < 1.1 * without.error(without.start("lightgbm"))
