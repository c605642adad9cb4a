"""Cheap trials that inform the diagnosis and compete for nothing: fewer rows, more capacity, another model."""

import math

from ngauto.diagnosis.curve import gap_from_probes, learning_curve
from ngauto.diagnosis.findings import LearningCurve
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Probed
from ngauto.search.diagnose import diagnose_champion, held_out_rung
from ngauto.search.lab import Lab
from ngauto.search.room import Room

SHARE_OF_WORK = 0.06  # that probes may take, once the first have run
FEWEST_ROWS = 15


def probe_if_due(lab: Lab, *, closing: bool = False) -> None:
    """With no human level the first probes are needed at once. Later ones wait until they are cheap."""
    history, room = lab.history, Room(lab)
    lead, last = history.champion.lead, history.probes[-1] if history.probes else None
    fresh = (
        last
        and last.version == history.plan.version
        and (last.recipe == lead if closing else last.recipe.family == lead.family)
    )
    if history.unfinished or (fresh and not (closing and last and last.curve and len(last.curve.points) < 3)):
        return
    needed = lab.setup.human is None and not last
    halvings = 1 if (needed and not closing) or room.slow else 3
    fewer = on_halves(lab, lead, halvings)
    larger = one_step_larger(lab, lead) if lab.setup.human is None and not room.slow else []
    larger = [recipe for recipe in larger if not room.objection(recipe, lead)]
    others = _other_model(lab) if needed else []
    cost = sum(map(lab.bench.costs.trial, [*fewer, *larger, *others]))
    worked = sum(
        history.trials[key].fit_cost * history.trials[key].fits
        for past in history.rounds
        if not last or past.at > last.at
        for key in past.tried
    )
    if (
        not (needed or closing or cost < SHARE_OF_WORK * worked)
        or lab.budget.spent + cost / lab.workers > room.deadline
    ):
        return
    lab.measure(
        lab.bench,
        [*larger, *others, *fewer],
        0,
        room.deadline,
        keep=[*larger, *others * lab.setup.may_replace].__contains__,
    )
    curve = _curve(lab, [*reversed(fewer), lead])
    gains = [_held_out(lab, lead) - _held_out(lab, recipe) for recipe in larger if _measured(lab, recipe)]
    points_to = gap_from_probes(curve, max(gains, default=None)) if curve else None
    diagnosis = diagnose_champion(lab, points_to=points_to)
    lab.record(Probed(recipe=lead, version=history.plan.version, curve=curve, points_to=points_to, diagnosis=diagnosis))


def on_halves(lab: Lab, lead: Recipe, halvings: int) -> list[Recipe]:
    shares = [lead.get("rows.share") / 2**times for times in range(1, halvings + 1)]
    return [lead.changed({"rows.share": share}) for share in shares if share * lab.history.sizes.train >= FEWEST_ROWS]


def one_step_larger(lab: Lab, lead: Recipe) -> list[Recipe]:
    knobs = lab.setup.families[lead.family].knobs(lab.bench.costs.shape)
    sizes = [(name, knob) for name, knob in knobs.items() if knob.role in ("capacity", "degree")][:1]
    larger = lead.changed(
        {name: knob.turned(lead.get(name), 0.1 if knob.role == "degree" else 0.2) for name, knob in sizes}
    )
    return [larger] if larger != lead else []


def _other_model(lab: Lab) -> list[Recipe]:
    """A stock model's held-out error can prove that the user's has bias or variance."""
    family, shape = lab.setup.families["lightgbm"], lab.bench.costs.shape
    if lab.setup.named in (None, family) or family.unsuitable(shape) or not shape.columns or not shape.rarest:
        return []
    return [Recipe(family=family.name, settings=family.starts(shape, min(lab.fit_seconds / 2, 2.0))[0])]


def _measured(lab: Lab, recipe: Recipe) -> bool:
    trial = lab.bench.evidence.find(recipe)
    return bool(trial and lab.store.has_scores(trial))


def _held_out(lab: Lab, recipe: Recipe) -> float:
    return lab.bench.evidence.estimate(Champion.of(recipe), held_out_rung(lab)).value


def _curve(lab: Lab, recipes: list[Recipe]) -> LearningCurve | None:
    evidence, rungs = lab.bench.evidence, list[tuple[int, Estimate, Estimate]]()
    for recipe in recipes:
        if not _measured(lab, recipe):
            rungs = []
            continue
        alone = Champion.of(recipe).but(cut=evidence.own_cut(evidence.stored().scores_of(recipe)))
        rows = round(lab.history.sizes.train * recipe.get("rows.share"))
        rungs.append((rows, evidence.estimate(alone, "train"), evidence.estimate(alone, held_out_rung(lab))))
    if len(rungs) < 2 or any(math.isnan(held.value) for _, _, held in rungs):
        return None
    return learning_curve(recipes[-1].family, rungs, lab.setup.metric, lab.setup.human)
