"""Before any trial: which model to start from, what a fit costs, and how many folds the budget can bear."""

import math

import numpy as np

from ngauto.budget.costs import on_fewer_rows, work
from ngauto.budget.rounds import FEW_FITS
from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.errors import InputError
from ngauto.models.user.estimator import Estimator
from ngauto.recipe import Recipe
from ngauto.record.events import Planned
from ngauto.report.words import duration
from ngauto.session.state import RunState
from ngauto.workers.pilot import time_first_fits
from ngauto.workers.pool import Limits

FOLDS = 5
MAX_DEV_ROWS = 50_000
SHARE_FOR_A_TRIAL = 0.035  # of all the workers' time


def plan_run(state: RunState) -> Planned:
    setup, budget = state.setup, state.clock
    family = setup.named or setup.families["lightgbm" if setup.shape.rarest else "anomaly"]
    shape = setup.shape.with_rows(0.85 * setup.shape.rows)

    def start_for(seconds: float) -> Recipe:
        given = {} if isinstance(family, Estimator) else setup.config.model.params
        fixed_length = {"stop": False} if family.length_knob in given else {}
        return Recipe(family=family.name).changed(family.starts(shape, seconds)[0] | fixed_length | given)

    fit_seconds, on_gpu = work(start_for(shape.rows * 1e-4), family, shape), False
    if isinstance(family, Estimator):
        fold = state.cv_for(_split_plan(state, math.inf)).split.folds()[0]
        limits = Limits(setup.config.run.trial_timeout or math.inf, state.worker_memory)
        measured, on_gpu = time_first_fits(state.pool, start_for(1.0), fold, limits, budget.budget)
        on_gpu = (on_gpu or family.on_gpu) and setup.config.run.workers is None
        if measured and (not budget.reproducible or measured > budget.budget / 200):
            fit_seconds = measured
    if on_gpu:
        state.pool.one_at_a_time()
    plan = _split_plan(state, fit_seconds)
    cv = state.cv_for(plan)
    _check_dev(state, cv.split.truth("dev").y)
    allowance = state.clock.fit_allowance(state.workers, plan.folds)
    start = start_for(allowance if setup.named else min(allowance / 3, 1.5 + 1.5e-5 * shape.rows))
    if setup.named is None:
        start = on_fewer_rows(start, family, shape, 1.5 * allowance)
    if not isinstance(family, Estimator):
        fit_seconds = work(start, family, shape)
    description = _describe(state, plan, cv.split.sizes, fit_seconds, on_gpu)
    return Planned(
        plan=plan,
        sizes=cv.split.sizes,
        start=start,
        fit_seconds=fit_seconds,
        one_at_a_time=on_gpu,
        description=description,
    )


def _split_plan(state: RunState, fit_seconds: float) -> SplitPlan:
    parts, shares = state.setup.parts, state.setup.config.data.split
    cpu = state.clock.budget * state.workers
    affordable = int(SHARE_FOR_A_TRIAL * cpu / fit_seconds)
    if len(parts.dev):
        return SplitPlan(pooled=False, folds=int(np.clip(2 * affordable, 3, FOLDS)) if parts.two_distributions else 1)
    if shares:
        return SplitPlan(share=shares[1] / (shares[0] + shares[1]))
    rows = len(parts.source)
    share = 1 / FOLDS if rows < MAX_DEV_ROWS else min(0.1, MAX_DEV_ROWS / rows)
    # A longer search needs more dev rows to stay honest.
    wanted = min(state.clock.dev_rows_wanted(state.workers), MAX_DEV_ROWS)
    wanted = max(wanted, 300 / max(state.setup.shape.rarest, 0.01) * (state.setup.shape.problem.classes == 2))
    least = min(math.ceil(500 / (share * rows)), int(cpu / fit_seconds / FEW_FITS * 3))
    folds = max(min(round(wanted / (share * rows)), affordable), least)
    return SplitPlan(share=share, folds=int(np.clip(folds, 1, FOLDS)))


def _check_dev(state: RunState, y: np.typing.NDArray[np.generic]) -> None:
    target = state.dataset.target
    if state.setup.metric.name in ("roc_auc", "average_precision", "f1", "recall", "r2") and len(np.unique(y)) < 2:
        raise InputError(
            f"The dev rows hold one value of {target.name!r}, so {state.setup.metric.name} cannot be measured. "
            "Check data.split and data.dev."
        )


def _describe(state: RunState, plan: SplitPlan, sizes: SplitSizes, fit_seconds: float, on_gpu: bool) -> str:
    folds = plan.folds if plan.pooled else 1
    how = f"{folds} folds of {round(1 / plan.share)}" if folds > 1 else "one holdout"
    rungs = {"train": sizes.train, "train-dev": sizes.train_dev, "dev": sizes.dev, "test (sealed)": sizes.test}
    rows = ", ".join(f"{name} {count:,}" for name, count in rungs.items() if count)
    fits = int(state.clock.budget * state.workers / fit_seconds)
    takes = f"{fit_seconds:.2g} s" if fit_seconds < 10 else duration(fit_seconds)
    workers = "one at a time on the GPU" if on_gpu else f"{state.workers} at a time"
    slow = " That is few, so rounds are short and there is one probe at most." if fits < FEW_FITS else ""
    cost = f"A first fit takes about {takes}, so the budget buys about {fits:,}, {workers}.{slow}"
    return f"Split: {how}; rows: {rows}. {cost}"
