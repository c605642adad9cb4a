from types import SimpleNamespace

import numpy as np
import pytest

import ngauto
from ngauto.delivery.monotone import verify_monotone


def verify(blend, rule):
    model = SimpleNamespace(
        manifest=blend.model.manifest, scores=lambda rows: rule(*rows.x.T.astype(np.float64))[:, None]
    )
    return verify_monotone(model, blend.setup.dataset.sample, {"a": 1})


def test_a_rising_or_flat_model_passes(blend):
    assert verify(blend, lambda a, b, c, region: np.floor(a) * np.exp(b) + c) == ("a",)


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(lambda a, b, c, region: a - 0.1 * (np.abs(a - 0.4) < 0.005), id="a narrow dip"),
        pytest.param(lambda a, b, c, region: np.where((b > 2) & (region == 0), -a, a), id="in 1% of rows"),
        pytest.param(lambda a, b, c, region: -((a - 6) ** 2), id="beyond training's range"),
        pytest.param(lambda a, b, c, region: 100 - a / 1000, id="a slow fall"),
    ],
)
def test_a_hidden_violation_is_found(blend, rule):
    with pytest.raises(ngauto.RunError, match=r"falls by up to .* as 'a' rises"):
        verify(blend, rule)
