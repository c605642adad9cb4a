"""Before any trial: which model to start from, what a fit costs, and how many folds the budget can bear."""

import math

import numpy as np

from ngauto.arrays import NO_ROWS
from ngauto.errors import InputError
from ngauto.models.estimator import Estimator
from ngauto.plan import SplitPlan, SplitSizes
from ngauto.recipe import Recipe
from ngauto.record.events import Planned
from ngauto.report.words import duration
from ngauto.search.costs import on_fewer_rows, work
from ngauto.search.lab import Lab, fit_allowance
from ngauto.search.room import FEW_FITS
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.tasks import Fit

FOLDS = 5
MOST_DEV_ROWS = 50_000
SHARE_FOR_A_TRIAL = 0.035  # of all the workers' time
FIRST_PILOT_ROWS = 32


def plan_run(lab: Lab) -> Planned:
    setup, budget = lab.setup, lab.budget
    family = setup.named or setup.families["lightgbm" if setup.shape.rarest else "anomaly"]
    shape = setup.shape.with_rows(0.85 * setup.shape.rows)

    def start_for(seconds: float) -> Recipe:
        given = {} if isinstance(family, Estimator) else setup.config.model.params
        fixed_length = {"stop": False} if family.length_knob in given else {}
        return Recipe(family=family.name).changed(family.starts(shape, seconds)[0] | fixed_length | given)

    fit_seconds, on_gpu = work(start_for(shape.rows * 1e-4), family, shape), False
    if isinstance(family, Estimator):
        measured, on_gpu = _pilot(lab, start_for(1.0))
        on_gpu = (on_gpu or family.on_gpu) and setup.config.run.workers is None
        if measured and (not budget.counted or measured > budget.seconds / 200):
            fit_seconds = measured
    if on_gpu:
        lab.pool.one_at_a_time()
    plan = _split_plan(lab, fit_seconds)
    bench = lab.bench_for(plan)
    _check_dev(lab, bench.split.truth("dev").y)
    allowance = fit_allowance(budget.seconds, lab.workers, plan.folds)
    start = start_for(allowance if setup.named else min(allowance / 3, 1.5 + 1.5e-5 * shape.rows))
    if setup.named is None:
        start = on_fewer_rows(start, family, shape, 1.5 * allowance)
    if not isinstance(family, Estimator):
        fit_seconds = work(start, family, shape)
    description = _describe(lab, plan, bench.split.sizes, fit_seconds, on_gpu)
    return Planned(
        plan=plan,
        sizes=bench.split.sizes,
        start=start,
        fit_seconds=fit_seconds,
        one_at_a_time=on_gpu,
        description=description,
    )


def _split_plan(lab: Lab, fit_seconds: float) -> SplitPlan:
    parts, shares = lab.setup.parts, lab.setup.config.data.split
    cpu = lab.budget.seconds * lab.workers
    affordable = int(SHARE_FOR_A_TRIAL * cpu / fit_seconds)
    if len(parts.dev):
        return SplitPlan(pooled=False, folds=int(np.clip(2 * affordable, 3, FOLDS)) if parts.two_distributions else 1)
    if shares:
        return SplitPlan(share=shares[1] / (shares[0] + shares[1]))
    rows = len(parts.source)
    share = 1 / FOLDS if rows < MOST_DEV_ROWS else min(0.1, MOST_DEV_ROWS / rows)
    # A longer search needs more dev rows to stay honest.
    wanted = 20_000 if lab.budget.counted else min(3000 * math.sqrt(cpu / 30), MOST_DEV_ROWS)
    wanted = max(wanted, 300 / max(lab.setup.shape.rarest, 0.01) * (lab.setup.shape.problem.classes == 2))
    least = min(math.ceil(500 / (share * rows)), int(cpu / fit_seconds / FEW_FITS * 3))
    folds = max(min(round(wanted / (share * rows)), affordable), least)
    return SplitPlan(share=share, folds=int(np.clip(folds, 1, FOLDS)))


def _pilot(lab: Lab, start: Recipe) -> tuple[float | None, bool]:
    """The time of a whole fit, from a few on growing samples, and whether any used a GPU."""
    fold = lab.bench_for(_split_plan(lab, math.inf)).split.folds()[0]
    rows = len(fold.train) + len(fold.stop)
    patience = lab.budget.seconds / 100
    limits = Limits(min(max(8 * patience, 3), lab.setup.config.run.trial_timeout or math.inf), lab.worker_memory)
    timings: list[tuple[int, float]] = []
    size, on_gpu = FIRST_PILOT_ROWS, False
    # The first fit may be slow only because a library is warming up, so it gets more patience.
    while size <= rows / 2 and not (
        timings and timings[-1][1] > (5 * patience if len(timings) < 2 else min(patience / 4, 5))
    ):
        task = Fit(start.changed({"rows.share": size / rows}), fold, NO_ROWS, NO_ROWS, keep_model=False)
        result = lab.pool.submit(task, limits).result()
        if isinstance(result, Failure) and result.timed_out:
            return limits.seconds * rows / size, on_gpu
        if not isinstance(result, Failure):  # many estimators cannot be fitted on so few rows
            timings.append((size, result.fit_seconds))
            on_gpu |= result.used_gpu
        size *= 4
    if not timings:
        return None, on_gpu
    (fewer, quicker), (size, seconds) = ([(0, 0.0), *timings])[-2:]
    per_row = (seconds - quicker) / (size - fewer) if seconds > quicker / 2 else seconds / size
    return seconds + max(per_row, 0) * (rows - size), on_gpu


def _check_dev(lab: Lab, y: np.typing.NDArray[np.generic]) -> None:
    target = lab.dataset.target
    if lab.setup.metric.name in ("roc_auc", "average_precision", "f1", "recall", "r2") and len(np.unique(y)) < 2:
        raise InputError(
            f"The dev rows hold one value of {target.name!r}, so {lab.setup.metric.name} cannot be measured. "
            "Check data.split and data.dev."
        )


def _describe(lab: Lab, plan: SplitPlan, sizes: SplitSizes, fit_seconds: float, on_gpu: bool) -> str:
    folds = plan.folds if plan.pooled else 1
    how = f"{folds} folds of {round(1 / plan.share)}" if folds > 1 else "one holdout"
    rungs = {"train": sizes.train, "train-dev": sizes.train_dev, "dev": sizes.dev, "test (sealed)": sizes.test}
    rows = ", ".join(f"{name} {count:,}" for name, count in rungs.items() if count)
    fits = int(lab.budget.seconds * lab.workers / fit_seconds)
    takes = f"{fit_seconds:.2g} s" if fit_seconds < 10 else duration(fit_seconds)
    workers = "one at a time on the GPU" if on_gpu else f"{lab.workers} at a time"
    slow = " That is few, so rounds are short and there is one probe at most." if fits < FEW_FITS else ""
    cost = f"A first fit takes about {takes}, so the budget buys about {fits:,}, {workers}.{slow}"
    return f"Split: {how}; rows: {rows}. {cost}"
