"""What a fit reports, and what the first small fits say of a whole one."""

import sys
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from support import setup_for, values

from ngauto.data.split import Fold
from ngauto.recipe import Recipe
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pilot import time_first_fits
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.tasks import FitResult, FitTask, Job


def fit(train, **options):
    setup = setup_for(values(100), model={"train": train})
    job, rows = Job(setup.dataset.sample, setup.shape.problem, setup.families, 0), np.arange(100)
    fold = Fold(rows[:70], rows[70:80], NO_ROWS, NO_ROWS)
    return FitTask(Recipe(family="estimator"), fold, rows[80:], np.ones(20, dtype=bool), **options).run(job, 1)


def reporting(*dev_losses):
    def train(x, y, report):
        for loss in dev_losses:
            try:
                report(train_loss=1, dev_loss=loss)
            except Exception:  # noqa: BLE001 - users do write this
                continue
        return DummyRegressor().fit(x, y)

    return train


@pytest.mark.parametrize(
    ("losses", "prune_above", "epochs", "pruned"),
    [
        ((5, 4, 3), (), 3, False),
        ((5, 4, 3), (np.inf, 3.5, 9), 2, True),
        ((3, 4, 5), (9, 3.5), 3, False),
        ((np.nan, 1), (9, 9), 1, True),
    ],
    ids=["no pruner", "behind", "its best epoch counts", "diverged"],
)
def test_a_fit_ends_at_the_epoch_where_it_is_pruned(losses, prune_above, epochs, pruned):
    result = fit(reporting(*losses), prune_above=prune_above)
    assert (result.pruned, result.scores is None, not result.model) == (pruned, pruned, pruned)
    assert result.epochs == tuple((1, None if np.isnan(loss) else loss) for loss in losses[:epochs])


def test_imports_do_not_count_as_the_cost_of_a_fit(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr("ngauto.workers.tasks.time", fake_time)
    monkeypatch.setattr("ngauto.workers.imports.time", fake_time)
    monkeypatch.setitem(sys.modules, "fake_clock", clock)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slow_library.py").write_text("import fake_clock\nfake_clock.now += 100")

    def train(x, y):
        import slow_library  # noqa: F401

        clock.now += 2
        return DummyRegressor().fit(x, y)

    assert (fit(train, keep_model=False).fit_seconds, clock.now) == (2, 102)


class TimedPool:
    """Its fits take the time that a function of their rows and their number gives."""

    size = 1

    def __init__(self, seconds):
        self.seconds, self.spent, self.fits = seconds, 0, 0

    def submit(self, task, limits):
        seconds, future = self.seconds(task.recipe.get("rows.share") * 10_000, self.fits), Future()
        self.spent, self.fits = self.spent + min(seconds, limits.seconds), self.fits + 1
        timed_out = Failure("it timed out", timed_out=True)
        future.set_result(timed_out if seconds > limits.seconds else FitResult(None, b"", None, seconds, 0, False))
        return future


@pytest.mark.parametrize(
    "seconds",
    [
        lambda rows, fits: 2e-5 * rows + 5 * (fits == 0),
        lambda rows, fits: 0.3 + 1e-5 * rows + 0.05 * (fits == 1),
        lambda rows, fits: 4e-3 * rows,
    ],
    ids=["warms up", "has a fixed cost", "is slow"],
)
def test_a_whole_fit_is_forecast_from_small_ones(seconds):
    pool, fold = TimedPool(seconds), Fold(np.arange(10_000), NO_ROWS, NO_ROWS, NO_ROWS)
    forecast, _ = time_first_fits(pool, Recipe(family="estimator"), fold, Limits(np.inf, np.inf), budget=60)
    assert forecast == pytest.approx(seconds(10_000, 9), rel=0.2)
    assert pool.spent < 6
