"""Measures a champion's ladder from stored predictions, and has it diagnosed."""

from ngauto.data.split import Rung
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.ladder import Ladder, diagnose
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion
from ngauto.record.events import Trial
from ngauto.session.state import RunState


def current_diagnosis(state: RunState) -> Diagnosis:
    """The recorded one, unless the user has since changed the goal."""
    recorded, thresholds = state.history.diagnosis, _thresholds(state)
    same = all(gap.threshold == thresholds[name] for name, gap in recorded.gaps.items())
    return (
        recorded if same and recorded.errors.human == state.setup.config.goal.human_level else diagnose_champion(state)
    )


def diagnose_champion(
    state: RunState, *, test: Estimate | None = None, points_to: tuple[GapName, str] | None = None
) -> Diagnosis:
    history = state.history
    return diagnose_candidate(
        state, state.cv, history.champion, state.history.searched(), history.inherited_optimism, test, points_to
    )


def diagnose_candidate(
    state: RunState,
    cv: CrossValidation,
    champion: Champion,
    searched: list[Trial],
    inherited: float,
    test: Estimate | None = None,
    points_to: tuple[GapName, str] | None = None,
) -> Diagnosis:
    chosen = searched if champion != state.history.start.champion else []
    ladder = ladder_of(state, cv, champion, chosen, inherited, test)
    points_to = points_to or next(
        (probe.points_to for probe in reversed(state.history.probes) if probe.points_to), None
    )
    return diagnose(ladder, state.setup.metric, _thresholds(state), cv.split.sizes, points_to)


def held_out_rung(state: RunState) -> Rung:
    return "train_dev" if state.setup.parts.two_distributions else "dev"


def ladder_of(
    state: RunState,
    cv: CrossValidation,
    champion: Champion,
    chosen_from: list[Trial],
    inherited: float,
    test: Estimate | None = None,
) -> Ladder:
    oof = cv.oof
    probes = [
        t
        for t in state.history.trials.values()
        if t.round == 0 and t.version == oof.version and state.store.has_scores(t)
    ]
    best = (
        min(probes, key=lambda trial: (trial.loss, trial.key), default=None)
        if state.setup.human is None and state.history.began
        else None
    )
    return Ladder(
        human=state.setup.human,
        train=oof.estimate(champion, "train"),
        train_dev=oof.estimate(champion, "train_dev") if state.setup.parts.two_distributions else None,
        dev=oof.estimate(champion),
        optimism=oof.optimism(champion, chosen_from, inherited),
        test=test,
        best_known=oof.estimate(Champion.of(best.recipe), held_out_rung(state)) if best else None,
        unlabelled=state.dataset.unlabelled is not None,
    )


def _thresholds(state: RunState) -> dict[GapName, float]:
    start = state.history.start
    return state.setup.thresholds(state.setup.metric.shown(start.diagnosis.errors.dev or 0.0), start.constant)
