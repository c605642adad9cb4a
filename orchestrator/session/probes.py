"""Trials that inform the diagnosis and compete for nothing: built-in baselines, and a model on halves of its rows."""

import math
from collections.abc import Sequence

from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.curve import Measured, learning_curve
from ngauto.diagnosis.findings import Interval, RowsEffect
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion, Member, Recipe
from ngauto.record.events import Probed
from ngauto.session.diagnose import best_known, diagnose_champion
from ngauto.session.state import RunState

SHARE_OF_WORK = 0.06  # of what the rounds since the last probe have cost, that the next may
CURVE_HALVINGS = 3  # for the learning curve that a run ends with
MIN_ROWS = 15
BASELINE_ALLOWANCES, BASELINE_SECONDS = (
    0.25,
    1.0,
)  # for one fit, at most: a baseline need only show that better is possible
QUICK_BASELINES = ("lightgbm", "linear")
THOROUGH_BASELINES = (*QUICK_BASELINES, "kernel", "extra_trees")  # for `diagnose`, which has no search to follow


def baselines(state: RunState, names: Sequence[str], lead: Recipe) -> list[Recipe]:
    """Untuned built-in models, as a yardstick. They are delivered only where the starting model may be replaced."""
    shape, allowance = state.cv.costs.shape, state.clock.fit_allowance(state.workers, state.history.plan.folds)
    families = [state.setup.families[name] for name in names if state.setup.named or name != lead.family]
    seconds = min(BASELINE_ALLOWANCES * allowance, BASELINE_SECONDS)
    recipes = [
        state.cv.costs.sampled(Recipe(family=family.name, settings=family.starts(shape, seconds)[0]), allowance)
        for family in families
        if shape.columns and shape.rarest and not family.unsuitable(shape)
    ]
    return [recipe for recipe in recipes if state.cv.costs.memory(recipe) <= state.setup.memory]


def on_fewer_rows(recipe: Recipe, rows: int, halvings: int) -> list[Recipe]:
    """The recipe on each half of its rows, and then on a quarter, an eighth and so on."""
    shares = [recipe.get("rows.share") / 2**times for times in range(1, halvings + 1)]
    fewer = [recipe.changed({"rows.share": share}) for share in shares if share * rows >= MIN_ROWS]
    return [fewer[0].changed({"rows.from_end": True}), *fewer] if fewer else []


def probe(state: RunState, recipe: Recipe, halvings: int, deadline: float) -> Probed:
    """Fits the recipe on fewer rows, and measures what that costs it."""
    oof, rows = state.cv.oof, state.history.sizes.train
    fewer = on_fewer_rows(recipe, rows, halvings)
    state.cv.run(fewer, 0, deadline, discard=fewer)
    if len(fewer) < 2 or not (effect := _rows_effect(oof, recipe, fewer[:2])):
        return Probed(recipe=recipe, version=oof.version, curve=None)
    sizes = [_measured(oof, it, rows) for it in (*reversed(fewer[1:]), recipe) if oof.has(it)]
    sizes = [size for size in sizes if math.isfinite(size.held_out.value)]
    curve = learning_curve(recipe.family, sizes, effect, oof.metric, state.setup.human)
    return Probed(recipe=recipe, version=oof.version, curve=curve, effect=effect)


def probe_if_due(state: RunState, *, closing: bool = False) -> None:
    """Probes again once the champion is another kind of model and that is cheap, or at the end if time allows."""
    history, budget = state.history, state.round_budget()
    if history.unfinished:
        return
    if state.uses_baselines and not state.untuned_trials(history.version):  # the rows were split anew
        state.cv.run(baselines(state, QUICK_BASELINES, history.champion.lead), 0, budget.deadline)
    halvings = CURVE_HALVINGS if closing and not budget.is_slow else 1
    best = best_known(state.cv.oof, history.champion, state.untuned_trials(history.version))
    is_yardstick = state.setup.human is None and best.lead != history.champion.lead
    for lead in (best.lead, history.champion.lead) if is_yardstick else (history.champion.lead,):
        if _is_due(state, budget, lead, halvings, closing):
            probed = probe(state, lead, halvings if lead == history.champion.lead else 1, budget.deadline)
            state.record(probed.but(diagnosis=diagnose_champion(state, probe=probed)))


def _is_due(state: RunState, budget: RoundBudget, lead: Recipe, halvings: int, closing: bool) -> bool:
    history = state.history
    earlier = [it for it in history.probes if it.version == history.version and it.recipe.family == lead.family]
    fewer = on_fewer_rows(lead, history.sizes.train, halvings)
    if closing:
        wanted = not earlier or (lead == history.champion.lead and not all(map(state.cv.oof.find, fewer)))
    else:
        wanted = not earlier
    cost = sum(map(state.cv.costs.trial, fewer))
    since = history.probes[-1].at if history.probes else 0.0
    trials = (history.trials[key] for past in history.rounds if past.at > since for key in past.tried)
    is_cheap = cost < SHARE_OF_WORK * sum(trial.fit_cost * trial.fits for trial in trials)
    return wanted and (closing or is_cheap) and state.clock.spent + cost / state.workers < budget.deadline


def _rows_effect(oof: OutOfFoldPredictions, recipe: Recipe, halves: Sequence[Recipe]) -> RowsEffect | None:
    if not all(map(oof.has, halves)):
        return None
    rung, whole = oof.held_out_rung, _measured(oof, recipe, 0)
    first, second = (oof.estimate(oof.alone(half), rung) for half in halves)
    either = Estimate((first.value + second.value) / 2, (first.influence + second.influence) / 2, first.blocks)
    mean = Champion(members=tuple(Member(recipe=half, weight=0.5) for half in halves))
    mean = mean.but(threshold=oof.own_threshold(oof.predictions().scores(mean)))
    averaging, doubling = either - oof.estimate(mean, rung), either - whole.held_out
    if math.isnan(averaging.value + doubling.value):
        return None
    train_gap = whole.held_out.value - whole.train.value
    return RowsEffect(
        loss=whole.held_out.value,
        train_gap=0.0 if math.isnan(train_gap) else train_gap,
        averaging=_interval(averaging),
        doubling=_interval(doubling),
    )


def _measured(oof: OutOfFoldPredictions, recipe: Recipe, fold_rows: int) -> Measured:
    alone = oof.alone(recipe)
    rows = round(fold_rows * recipe.get("rows.share"))
    return Measured(rows, oof.estimate(alone, "train"), oof.estimate(alone, oof.held_out_rung))


def _interval(gain: Estimate) -> Interval:
    low, high = gain.for_the_recipe.interval()
    return Interval(value=gain.value, low=low, high=high)
