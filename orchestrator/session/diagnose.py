"""The loop's first step: measures a champion's ladder from out-of-fold predictions, and has it diagnosed."""

import math
from collections.abc import Sequence

from ngauto.diagnosis.findings import RowsEffect
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.ladder import Ladder, Level, TestRung, diagnose
from ngauto.diagnosis.reference import REFERENCE_TIMES, carried_over, gain_from_rows
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion
from ngauto.record.events import Probed, Trial
from ngauto.session.state import RunState


def current_diagnosis(state: RunState) -> Diagnosis:
    """The recorded one, unless the user has since changed the goal."""
    recorded, thresholds = state.history.diagnosis, thresholds_of(state)
    same_thresholds = all(gap.threshold == thresholds[name] for name, gap in recorded.gaps.items())
    same_level = recorded.reference is not None and recorded.errors.human == state.setup.config.goal.human_level
    return recorded if same_thresholds and same_level else diagnose_champion(state)


def thresholds_of(state: RunState) -> dict[GapName, float]:
    start, metric = state.history.start, state.setup.metric
    first_loss = metric.shown(start.diagnosis.errors.dev or 0.0) if start.best is None else start.best
    return state.setup.thresholds(first_loss, start.constant)


def diagnose_champion(state: RunState, *, test: TestRung | None = None, probe: Probed | None = None) -> Diagnosis:
    """`probe` is one that is not recorded yet."""
    history = state.history
    searched = history.searched() if history.champion != history.start.champion else []
    ladder = ladder_of(state, state.cv.oof, history.champion, searched, history.inherited_optimism, test, probe)
    return diagnose(ladder, state.setup.metric, thresholds_of(state), history.sizes)


def ladder_of(
    state: RunState,
    oof: OutOfFoldPredictions,
    champion: Champion,
    chosen_from: list[Trial],
    inherited_optimism: float,
    test: TestRung | None = None,
    probe: Probed | None = None,
) -> Ladder:
    if state.setup.human is None:
        best = best_known(oof, champion, state.untuned_trials(oof.version))
        loss = oof.estimate(best, oof.held_out_rung)
        effect = rows_effect(oof, best, [*state.history.probes, *filter(None, [probe])])
        level = Level(loss, gain_from_rows(effect, loss.value, REFERENCE_TIMES, bounded=oof.metric.is_bounded))
    else:
        level = Level(Estimate.exact(state.setup.human))
    return Ladder(
        level=level,
        train=oof.estimate(champion, "train"),
        train_dev=oof.estimate(champion, "train_dev") if state.setup.parts.two_distributions else None,
        dev=oof.estimate(champion),
        optimism=oof.optimism(champion, chosen_from, inherited_optimism),
        test=test,
        unlabelled=state.dataset.unlabelled is not None,
    )


def best_known(oof: OutOfFoldPredictions, champion: Champion, untuned: Sequence[Trial]) -> Champion:
    """The model that the reference level is forecast from: the champion, unless a baseline does better."""
    others = [Champion.of(trial.recipe) for trial in untuned if trial.recipe not in champion.recipes]
    if champion.threshold is not None:  # a baseline is held to the same rule as the champion
        others = [oof.predictions().with_best_threshold(other) for other in others]
    return min([champion, *others], key=lambda model: oof.estimate(model, oof.held_out_rung).value)


def rows_effect(oof: OutOfFoldPredictions, model: Champion, probes: Sequence[Probed]) -> RowsEffect:
    """From the latest probe of this model's family, or else of any. With none, from the model's own rungs."""
    measured = [(probe.recipe.family, probe.effect) for probe in reversed(probes) if probe.effect]
    own = [effect for family, effect in measured if family == model.lead.family]
    train, held_out = (oof.estimate(model, rung).value for rung in ("train", oof.held_out_rung))
    if measured:
        return carried_over(own[0] if own else measured[0][1], held_out, held_out - train)
    return RowsEffect(loss=held_out, train_gap=0.0 if math.isnan(held_out - train) else held_out - train)
