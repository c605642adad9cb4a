"""Where the extra is installed, the contract in test_families.py covers this family too."""

import numpy as np
import pytest
from models.samples import POISSON, SQUARED, fit, rows_of, sample_of, shape_of

from ngauto.errors import InputError
from ngauto.metrics.objective import Objective
from ngauto.models import FAMILIES, storage

X = np.random.default_rng(0).integers(0, (5, 30), (600, 2))
Y = 1.0 + X[:, 0] + 3 * (X[:, 1] % 2)


@pytest.mark.parametrize("objective", [SQUARED, POISSON, Objective(kind="quantile", level=0.5)], ids=lambda it: it.kind)
def test_it_learns_categories_in_any_unit_and_is_stored_as_data(objective):
    pytest.importorskip("catboost")
    sample = sample_of(X, 1e-9 * Y, levels=[0, 30])
    stored = storage.dumps(fit("catboost", sample, {"rounds": 60}, objective=objective))
    assert not storage.holds_pickle(stored)
    model = storage.loads(stored)
    assert np.std(1e9 * model.scores(sample.rows)[:, 0] - Y) < 0.3 * Y.std()
    assert np.isfinite(model.scores(rows_of([[np.nan, np.nan]], [0, 30]))).all()


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("ngauto.models.catboost._is_installed", lambda: False)
    assert "ngauto[catboost]" in FAMILIES["catboost"].unsuitable(shape_of(sample_of(X, Y)))
    with pytest.raises(InputError, match=r"ngauto\[catboost\]"):
        fit("catboost", sample_of(X, Y))
