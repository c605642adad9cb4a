import lightgbm
import numpy as np
import pytest
from scipy import sparse

from ngauto.models.bitwise_trees import BitwiseTrees


def table(rows, seed, gaps):
    """Two numbers, a mostly zero one, and categories of 5 and 90 levels."""
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(size=(rows, 3)), random.integers(0, (5, 90), (rows, 2))]).astype(np.float32)
    x[:, 2] *= random.random(rows) < 0.2
    y = x[:, 0] * x[:, 1] + x[:, 2] + (x[:, 3] == 2) + np.sin(x[:, 4])
    missing = random.random(x.shape) < gaps
    return np.where(missing, np.nan, x), y + 2 * missing[:, 0] - missing[:, 3]


@pytest.mark.parametrize(
    ("options", "rounds", "gaps"),
    [
        pytest.param({"num_leaves": 20}, 120, 0.1, id="missing values"),
        pytest.param({"num_leaves": 20}, 20, 0.0, id="missing values that training lacked"),
        pytest.param({"num_leaves": 300, "min_data_in_leaf": 1}, 16, 0.1, id="over 256 leaves"),
        pytest.param({"objective": "multiclass", "num_class": 7, "num_leaves": 4}, 20, 0.1, id="many classes"),
        pytest.param({"min_data_in_leaf": 5000}, 3, 0.1, id="no split"),
        pytest.param({"min_gain_to_split": 300, "feature_fraction": 0.3}, 20, 0.1, id="stumps"),
    ],
)
def test_it_predicts_what_lightgbm_does(options, rounds, gaps):
    x, y = table(2000, 0, gaps)
    y = np.clip(y + 3, 0, 6).astype(int) if "num_class" in options else y
    data = lightgbm.Dataset(x, y, categorical_feature=[3, 4])
    booster = lightgbm.train({"verbosity": -1, "num_threads": 1, "min_data_per_group": 5} | options, data, rounds)
    new = np.vstack([table(2101, 1, 0.1)[0], x[:300], [[np.inf, -np.inf, 1e30, 7, 500]]], dtype=np.float32)
    expected = booster.predict(new, raw_score=True, num_threads=1).reshape(len(new), -1)
    trees = BitwiseTrees(booster.model_to_string())
    np.testing.assert_allclose(trees.raw_scores(new), expected, atol=1e-9)
    np.testing.assert_allclose(trees.raw_scores(sparse.csr_matrix(new[:70])), expected[:70], atol=1e-9)
