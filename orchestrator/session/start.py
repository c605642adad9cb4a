"""Measures the starting model, and makes the first diagnosis."""

import math
from collections.abc import Sequence

from ngauto.budget.rounds import FEW_FITS
from ngauto.delivery.model import Model
from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.ladder import diagnose
from ngauto.errors import RunError
from ngauto.metrics.labels import Recall
from ngauto.models.user.family import UserModel
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Began, Planned
from ngauto.session.analyses import labelled_shift, unlabelled_shift
from ngauto.session.diagnose import best_known, ladder_of
from ngauto.session.probes import QUICK_BASELINES, THOROUGH_BASELINES, baselines, on_fewer_rows, probe
from ngauto.session.publish import predicting, publish_champion
from ngauto.session.state import RunState

FALLBACKS = 2  # other families that are tried, should the default one fail on this table
MAX_PROBING_SHARE = 0.3  # of the time left, for the fits that estimate the reference level
PROBING_SHARE_BEFORE_TRANSFER = 0.02
BUDGET_TO_SUGGEST = 3  # trials' worth, where the budget was too small for one


def begin(state: RunState, planned: Planned, *, thorough: bool = False) -> Began:
    """`thorough` spends more on the reference level, as no search will follow to improve it."""
    setup, oof = state.setup, state.cv.oof
    champion = _starting_model(state, planned)
    if isinstance(setup.metric, Recall) or champion.threshold is not None:  # recall has no meaning at any other
        champion = oof.predictions().with_best_threshold(champion)
    manifest = publish_champion(state, champion)
    if isinstance(
        setup.named, UserModel
    ):  # the end of the run needs its libraries here, and has no time to import them
        with predicting(setup):
            Model.of(manifest, state.folder.path)

    deadline = state.clock.spent + MAX_PROBING_SHARE * state.clock.left
    if state.uses_baselines or (thorough and setup.human is None):
        state.cv.run(baselines(state, THOROUGH_BASELINES if thorough else QUICK_BASELINES, champion.lead), 0, deadline)
    best = best_known(oof, champion, state.untuned_trials(oof.version))
    if not thorough and state.will_transfer:  # this model is about to be replaced, and so is hardly worth studying
        deadline = state.clock.spent + PROBING_SHARE_BEFORE_TRANSFER * state.clock.left
    if setup.human is None and state.clock.spent + state.cv.costs.wall(best.lead) < deadline:
        state.record(probe(state, best.lead, 1, deadline))

    ladder, truth = ladder_of(state, oof, champion, [], 0.0), state.cv.split.truth("dev")
    constant = setup.metric.loss(truth, oof.constant(truth))
    constant = constant if math.isfinite(constant) else ladder.dev.value
    best_loss = min(ladder.dev.value, oof.estimate(best).value)
    thresholds = setup.thresholds(best_loss, constant)
    return Began(
        champion=champion,
        diagnosis=diagnose(ladder, setup.metric, thresholds, planned.sizes),
        constant=constant,
        best=best_loss,
        shift=_shift(state, champion, thresholds["mismatch"]),
    )


def _starting_model(state: RunState, planned: Planned) -> Champion:
    setup, cv, start = state.setup, state.cv, planned.start
    deadline, startup = state.clock.budget - state.ending.closing_seconds, state.clock.spent
    if (needed := cv.costs.memory(start)) > setup.memory:
        raise RunError(
            f"The starting model would need {needed / 1e9:,.1f} GB, and run.memory allows {setup.memory / 1e9:,.1f} GB."
        )
    if planned.inherited and (champion := _measured_again(state, planned.inherited.champion, deadline)):
        return champion
    causes = []
    for recipe in (start, *_fallbacks(state, start)):
        beside = _for_idle_workers(state, recipe)
        cv.run([recipe, *beside], 0, deadline, discard=() if state.uses_baselines else beside)
        if cv.oof.has(recipe):
            return Champion.of(recipe)
        if (trial := cv.oof.find(recipe)) is None:
            trials = BUDGET_TO_SUGGEST * planned.fit_seconds * planned.plan.folds
            raise RunError(
                f"run.budget ({state.clock.budget:g} s) is too small for one fit. Starting up took {startup:.1f} s, "
                f"and a fit takes {max(planned.fit_seconds, deadline - startup):.2g} s or more: "
                f"allow at least {max(2 * startup + trials, 2 * state.clock.budget):.0f} s."
            )
        causes.append(trial.cause)
    raise RunError(f"The starting model could not be fitted: {causes[0]}")


def _measured_again(state: RunState, champion: Champion, deadline: float) -> Champion | None:
    """An earlier run's champion on the present rows, without any member that fails on them or does not end in time."""
    state.cv.run(sorted(champion.recipes, key=champion.share, reverse=True), 0, deadline)
    members = [member for member in champion.members if state.cv.oof.has(member.recipe)]
    scale = 1 / (sum(champion.share(member.recipe) for member in members) or 1)
    members = [member.but(weight=member.weight * scale) for member in members]
    return champion.but(members=tuple(members), optimism=0.0) if members else None


def _fallbacks(state: RunState, start: Recipe) -> list[Recipe]:
    if state.setup.named:
        return []
    shape, seconds = state.cv.costs.shape, state.clock.fit_allowance(state.workers, state.history.plan.folds)
    others = [it for it in state.setup.candidate_families.values() if it.name != start.family]
    suitable = [family for family in others if not family.unsuitable(shape)][:FALLBACKS]
    return [Recipe(family=family.name, settings=family.starts(shape, seconds)[0]) for family in suitable]


def _for_idle_workers(state: RunState, start: Recipe) -> Sequence[Recipe]:
    """Where a trial has fewer folds than there are workers, the others can begin on the reference level."""
    if len(state.cv.split.folds()) >= state.workers:
        return []
    if state.uses_baselines:
        return baselines(state, QUICK_BASELINES, start)
    is_slow = state.clock.budget * state.workers < FEW_FITS / 4 * state.cv.costs.fit(start)
    return on_fewer_rows(start, state.history.sizes.train, 1) if state.setup.human is None and not is_slow else []


def _shift(state: RunState, champion: Champion, threshold: float) -> Shift | None:
    dataset, parts = state.dataset, state.setup.parts
    if not parts.two_distributions:
        error = state.cv.oof.estimate(champion).error
        return unlabelled_shift(dataset, parts.source, error, state.history.sizes.dev, threshold)
    # Time itself always moves, and that is no news.
    train_dev, dev = state.held_out(champion, "train_dev"), state.held_out(champion, "dev")
    return labelled_shift(dataset, parts.source, train_dev, dev, state.setup.config.data.time)
