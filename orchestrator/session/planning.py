"""Before any trial: which model to start from, what a fit costs, and how many folds the budget can bear."""

import math

import numpy as np

from ngauto.budget.rounds import FEW_FITS
from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.errors import InputError
from ngauto.models.base import Family, Shape
from ngauto.models.cost import fit_seconds, sampled_for_time
from ngauto.models.user.family import UserModel
from ngauto.recipe import Recipe
from ngauto.record.events import Planned
from ngauto.report.words import duration
from ngauto.session.setup import Setup
from ngauto.session.state import RunState
from ngauto.workers.pilot import time_first_fits
from ngauto.workers.pool import Limits

FOLDS, MIN_ADAPT_FOLDS = 5, 3
FOLD_SHARE = 0.85  # of the rows that a fit learns from, before the split is known
MAX_DEV_ROWS, LARGE_DEV_SHARE = 50_000, 0.1
MIN_DEV_ROWS = 500  # for which folds are added even to a slow model, while its budget buys a few dozen trials
MIN_TRIALS = FEW_FITS / 3
RARE_ROWS_IN_DEV, MIN_RARE_SHARE = 300, 0.01  # the rarer of two classes decides how noisy dev is
SHARE_FOR_A_TRIAL = 0.035  # of all the workers' time

SECONDS_PER_ROW_TO_PRICE = 1e-4  # the pace of the fit by which the number of folds is chosen
# ngauto's own starting model is quick, so that there is a first diagnosis soon.
START_ALLOWANCES, START_SECONDS, START_SECONDS_PER_ROW = 1 / 3, 1.5, 1.5e-5
MAX_START_ALLOWANCES = 1.5  # past this, it learns from a sample
SLOW_SHARE = 1 / 200  # of the budget: even a reproducible run must plan by the measured time of a fit that takes this
MANY_CLASSES = 10  # boosting grows a tree for each, which on words or photos is slow and no better than a linear model
NEEDS_TWO_VALUES = ("roc_auc", "average_precision", "f1", "recall", "r2")


def plan_run(state: RunState) -> Planned:
    setup, family = state.setup, _starting_family(state.setup)
    shape = setup.shape.with_rows(FOLD_SHARE * setup.shape.rows)
    seconds = fit_seconds(_start(setup, family, shape, SECONDS_PER_ROW_TO_PRICE * shape.rows), family, shape)
    on_gpu = False
    if isinstance(family, UserModel):
        seconds, on_gpu = _timed(state, family, _start(setup, family, shape, 1.0), seconds)
    plan = _split_plan(state, seconds).but(train_rows_scored=None)
    split = state.cv_for(plan).split
    if setup.metric.name in NEEDS_TWO_VALUES and len(np.unique(split.truth("dev").y)) < 2:
        raise InputError(
            f"The dev rows hold one value of {state.dataset.target.name!r}, so {setup.metric.name} cannot be "
            "measured. Check data.split and data.dev."
        )
    start = _sized_start(setup, family, shape, state.clock.fit_allowance(state.workers, plan.folds))
    seconds = seconds if isinstance(family, UserModel) else fit_seconds(start, family, shape)
    return Planned(
        plan=plan,
        version=plan.version,
        sizes=split.sizes,
        start=start,
        inherited=setup.inherited,
        fit_seconds=seconds,
        one_at_a_time=on_gpu,
        description=f"{_split_in_words(plan, split.sizes)} {_cost_in_words(state, seconds, on_gpu)}",
    )


def _starting_family(setup: Setup) -> Family:
    """The first that suits the problem, in the registry's order."""
    suitable = [family for family in setup.candidate_families.values() if not family.unsuitable(setup.shape)]
    able = [family for family in suitable if setup.shape.rarest or family.learns_from_one_class]
    if (setup.shape.texts or setup.shape.images) and setup.shape.problem.outputs > MANY_CLASSES:
        able.sort(key=lambda family: family.name != "linear")
    return setup.named or (able or suitable)[0]


def _start(setup: Setup, family: Family, shape: Shape, seconds: float) -> Recipe:
    given = {} if isinstance(family, UserModel) else setup.config.model.params
    fixed_length = {"stop": False} if family.length_knob in given else {}
    return Recipe(family=family.name).changed(family.starts(shape, seconds)[0] | fixed_length | given)


def _sized_start(setup: Setup, family: Family, shape: Shape, allowance: float) -> Recipe:
    if setup.named:
        return _start(setup, family, shape, allowance)
    seconds = min(START_ALLOWANCES * allowance, START_SECONDS + START_SECONDS_PER_ROW * shape.rows)
    return sampled_for_time(_start(setup, family, shape, seconds), family, shape, MAX_START_ALLOWANCES * allowance)


def _timed(state: RunState, family: UserModel, start: Recipe, estimate: float) -> tuple[float, bool]:
    """The seconds for a fit of the user's model, and whether fits must run one at a time on a GPU."""
    run, clock = state.setup.config.run, state.clock
    fold = state.cv_for(_split_plan(state, math.inf)).split.folds()[0]
    limits = Limits(run.trial_timeout or math.inf, state.setup.memory)
    measured, used_gpu = time_first_fits(state.pool, start, fold, limits, clock.budget)
    if on_gpu := (used_gpu or family.on_gpu) and run.workers is None:
        state.pool.one_at_a_time()
    if not measured or measured > SLOW_SHARE * clock.budget:
        return measured or estimate, on_gpu
    return clock.cost(measured=measured, estimated=estimate), on_gpu


def _split_plan(state: RunState, seconds: float) -> SplitPlan:
    setup, data = state.setup, state.setup.config.data
    fits = state.clock.budget * state.workers / seconds
    affordable = int(SHARE_FOR_A_TRIAL * fits)
    if folds := setup.parts.user_folds or (data.folds if isinstance(data.folds, int) else 0):
        return SplitPlan(folds=folds, share=1 / folds)
    if len(setup.parts.dev):  # only recipes that learn from the deployment rows need folds, and those are cheaper
        folds = int(np.clip(2 * affordable, MIN_ADAPT_FOLDS, FOLDS)) if setup.parts.two_distributions else 1
        return SplitPlan(pooled=False, folds=folds)
    if data.split:
        return SplitPlan(share=data.split[1] / (data.split[0] + data.split[1]))
    rows = len(setup.parts.source)
    share = 1 / FOLDS if rows < MAX_DEV_ROWS else min(LARGE_DEV_SHARE, MAX_DEV_ROWS / rows)
    wanted = min(state.clock.dev_rows_wanted(state.workers), MAX_DEV_ROWS)
    if setup.shape.problem.classes == 2:
        wanted = max(wanted, RARE_ROWS_IN_DEV / max(setup.shape.rarest, MIN_RARE_SHARE))
    at_least = min(math.ceil(MIN_DEV_ROWS / (share * rows)), int(fits / MIN_TRIALS))
    folds = max(min(round(wanted / (share * rows)), affordable), at_least)
    return SplitPlan(share=share, folds=int(np.clip(folds, 1, FOLDS)))


def _split_in_words(plan: SplitPlan, sizes: SplitSizes) -> str:
    test = f"{sizes.test:,} sealed test rows" if sizes.test else "no test rows"
    if plan.pooled and plan.folds > 1:
        drawn = round(1 / plan.share)
        used = "" if plan.folds == drawn else f", of which the budget allows {plan.folds}"
        return f"Split: {sizes.pool:,} rows in {drawn}-fold cross-validation{used}, and {test}."
    train_dev = f"{sizes.train_dev:,} train-dev rows, " if sizes.train_dev else ""
    return f"Split: {sizes.train:,} training rows, {train_dev}{sizes.dev:,} dev rows and {test}."


def _cost_in_words(state: RunState, seconds: float, on_gpu: bool) -> str:
    fits = int(state.clock.budget * state.workers / seconds)
    takes = f"{seconds:.2g} s" if seconds < 10 else duration(seconds)
    where = "one at a time on the GPU" if on_gpu else f"on {state.workers} worker{'' if state.workers == 1 else 's'}"
    few = " That is few, so rounds will be short." if fits < FEW_FITS else ""
    return f"A first fit takes about {takes}: time for about {fits:,} fits, {where}.{few}"
