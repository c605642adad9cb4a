from dataclasses import replace

import numpy as np
import pytest
from models.samples import fit, rows_of, sample_of

from ngauto.features.large_categories import LargeCategories
from ngauto.features.target_encoding import best_crosses, fit_target_encoder


def noise_with_codes(rows, *levels, seed=0):
    random = np.random.default_rng(seed)
    return sample_of(random.integers(0, levels, (rows, len(levels))), random.normal(size=rows), levels=levels)


def correlation(rows, y):
    return np.corrcoef(rows.x[:, -1], y)[0, 1]


def test_a_training_row_is_not_told_its_own_target():
    sample = noise_with_codes(2000, 500)
    encoder, out_of_fold = fit_target_encoder(sample, [(0,)])
    assert correlation(encoder(sample.rows), sample.y) > 0.3
    assert abs(correlation(out_of_fold, sample.y)) < 0.08


def test_a_training_row_is_not_told_the_target_of_its_copy():
    sample = noise_with_codes(1000, 500).take(np.tile(np.arange(1000), 2))
    assert abs(correlation(fit_target_encoder(sample, [(0,)])[1], sample.y)) < 0.1


def test_a_panel_sorted_by_day_is_encoded_as_well_as_its_shuffled_copy():
    store = np.tile(np.arange(200), 30)
    effect = np.random.default_rng(0).normal(size=200)[store]
    _, out_of_fold = fit_target_encoder(sample_of(store[:, None], effect, levels=[200]), [(0,)])
    assert correlation(out_of_fold, effect) > 0.99


def test_the_folds_do_not_depend_on_the_rows_numbers_in_their_file():
    sample = noise_with_codes(500, 50)
    renumbered = replace(sample, unit=np.random.default_rng(1).permutation(500))
    np.testing.assert_array_equal(*(fit_target_encoder(it, [(0,)])[1].x for it in (sample, renumbered)))


def test_a_missing_value_is_not_taken_for_the_code_minus_one():
    x = np.tile([-1, np.nan], 50)[:, None]
    encoder, _ = fit_target_encoder(sample_of(x, np.tile([0.0, 1.0], 50)), [(0,)])
    below, above = encoder(rows_of(x[:2])).x[:, -1]
    assert below < 0 < above


def test_a_pair_that_matters_only_together_is_crossed():
    sample = noise_with_codes(6000, 12, 12, 12, 12)
    assert best_crosses(sample, 4) == []
    first, second = sample.rows.x[:, [1, 3]].T.astype(int)
    sample = replace(sample, y=sample.y + np.random.default_rng(1).normal(size=(12, 12))[first, second])
    assert [set(pair) for pair in best_crosses(sample, 4)] == [{1, 3}]


def test_a_level_that_the_fold_lacks_gets_the_overall_mean():
    sample = noise_with_codes(1000, 200)
    large, _ = LargeCategories.fit_transform(sample.take(np.flatnonzero(sample.rows.x[:, 0] != 7)), 100)
    unseen = large(rows_of([[7], [np.nan]], [200]))
    assert not unseen.x.any()
    assert not unseen.levels.any()


def test_boosting_is_not_led_astray_by_an_idle_category_of_many_levels():
    def error(columns):
        train, new = (noise_with_codes(3000, 1000, 600, seed=seed) for seed in (0, 1))
        truth = [np.sin(it.rows.x[:, 0].astype(float) / 40) for it in (train, new)]
        levels = [0, 600][:columns]
        model = fit("lightgbm", sample_of(train.rows.x[:, :columns], truth[0] + train.y / 2, levels=levels))
        return np.std(model.scores(rows_of(new.rows.x[:, :columns], levels))[:, 0] - truth[1] - new.y / 2)

    assert error(columns=2) == pytest.approx(error(columns=1), rel=0.1)
