"""Cheap trials that inform the diagnosis and compete for nothing: fewer rows, more capacity, another model."""

import math

from ngauto.diagnosis.curve import gap_from_probes, learning_curve
from ngauto.diagnosis.findings import LearningCurve
from ngauto.evaluation.ladder import diagnose_champion, held_out_rung
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Probed
from ngauto.session.state import RunState

SHARE_OF_WORK = 0.06  # that probes may take, once the first have run
MIN_ROWS = 15


def probe_if_due(state: RunState, *, closing: bool = False) -> None:
    """With no human level the first probes are needed at once. Later ones wait until they are cheap."""
    history, room = state.history, state.round_budget()
    lead, last = history.champion.lead, history.probes[-1] if history.probes else None
    fresh = (
        last
        and last.version == history.plan.version
        and (last.recipe == lead if closing else last.recipe.family == lead.family)
    )
    if history.unfinished or (fresh and not (closing and last and last.curve and len(last.curve.points) < 3)):
        return
    needed = state.setup.human is None and not last
    halvings = 1 if (needed and not closing) or room.is_slow else 3
    fewer = on_halves(state, lead, halvings)
    larger = one_step_larger(state, lead) if state.setup.human is None and not room.is_slow else []
    larger = [recipe for recipe in larger if not room.objection(recipe, lead)]
    others = _other_model(state) if needed else []
    cost = sum(map(state.cv.costs.trial, [*fewer, *larger, *others]))
    worked = sum(
        history.trials[key].fit_cost * history.trials[key].fits
        for past in history.rounds
        if not last or past.at > last.at
        for key in past.tried
    )
    if (
        not (needed or closing or cost < SHARE_OF_WORK * worked)
        or state.clock.spent + cost / state.workers > room.deadline
    ):
        return
    discard = fewer if state.setup.may_replace else [*fewer, *others]
    state.cv.run([*larger, *others, *fewer], 0, room.deadline, discard=discard)
    curve = _curve(state, [*reversed(fewer), lead])
    gains = [_held_out(state, lead) - _held_out(state, recipe) for recipe in larger if _measured(state, recipe)]
    points_to = gap_from_probes(curve, max(gains, default=None)) if curve else None
    diagnosis = diagnose_champion(state, points_to=points_to)
    state.record(
        Probed(recipe=lead, version=history.plan.version, curve=curve, points_to=points_to, diagnosis=diagnosis)
    )


def on_halves(state: RunState, lead: Recipe, halvings: int) -> list[Recipe]:
    shares = [lead.get("rows.share") / 2**times for times in range(1, halvings + 1)]
    return [lead.changed({"rows.share": share}) for share in shares if share * state.history.sizes.train >= MIN_ROWS]


def one_step_larger(state: RunState, lead: Recipe) -> list[Recipe]:
    knobs = state.setup.families[lead.family].knobs(state.cv.costs.shape)
    sizes = [(name, knob) for name, knob in knobs.items() if knob.role in ("capacity", "degree")][:1]
    larger = lead.changed(
        {name: knob.turned(lead.get(name), 0.1 if knob.role == "degree" else 0.2) for name, knob in sizes}
    )
    return [larger] if larger != lead else []


def _other_model(state: RunState) -> list[Recipe]:
    """A stock model's held-out error can prove that the user's has bias or variance."""
    family, shape = state.setup.families["lightgbm"], state.cv.costs.shape
    if state.setup.named in (None, family) or family.unsuitable(shape) or not shape.columns or not shape.rarest:
        return []
    return [
        Recipe(
            family=family.name,
            settings=family.starts(
                shape, min(state.clock.fit_allowance(state.workers, state.history.plan.folds) / 2, 2.0)
            )[0],
        )
    ]


def _measured(state: RunState, recipe: Recipe) -> bool:
    trial = state.cv.oof.find(recipe)
    return bool(trial and state.store.has_scores(trial))


def _held_out(state: RunState, recipe: Recipe) -> float:
    return state.cv.oof.estimate(Champion.of(recipe), held_out_rung(state)).value


def _curve(state: RunState, recipes: list[Recipe]) -> LearningCurve | None:
    oof, rungs = state.cv.oof, list[tuple[int, Estimate, Estimate]]()
    for recipe in recipes:
        if not _measured(state, recipe):
            rungs = []
            continue
        alone = Champion.of(recipe).but(threshold=oof.own_threshold(oof.stored().scores_of(recipe)))
        rows = round(state.history.sizes.train * recipe.get("rows.share"))
        rungs.append((rows, oof.estimate(alone, "train"), oof.estimate(alone, held_out_rung(state))))
    if len(rungs) < 2 or any(math.isnan(held.value) for _, _, held in rungs):
        return None
    return learning_curve(recipes[-1].family, rungs, state.setup.metric, state.setup.human)
