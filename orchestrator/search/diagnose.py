"""Measures a champion's ladder from stored predictions, and has it diagnosed."""

from ngauto.data.split import Rung
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.ladder import Ladder, diagnose
from ngauto.metrics.estimate import Estimate
from ngauto.recipe import Champion
from ngauto.record.events import Trial
from ngauto.search.lab import Bench, Lab


def current_diagnosis(lab: Lab) -> Diagnosis:
    """The recorded one, unless the user has since changed the goal."""
    recorded, thresholds = lab.history.diagnosis, _thresholds(lab)
    same = all(gap.threshold == thresholds[name] for name, gap in recorded.gaps.items())
    return recorded if same and recorded.errors.human == lab.setup.config.goal.human_level else diagnose_champion(lab)


def diagnose_champion(
    lab: Lab, *, test: Estimate | None = None, points_to: tuple[GapName, str] | None = None
) -> Diagnosis:
    history = lab.history
    return diagnose_candidate(
        lab, lab.bench, history.champion, lab.searched(), history.inherited_optimism, test, points_to
    )


def diagnose_candidate(
    lab: Lab,
    bench: Bench,
    champion: Champion,
    searched: list[Trial],
    inherited: float,
    test: Estimate | None = None,
    points_to: tuple[GapName, str] | None = None,
) -> Diagnosis:
    chosen = searched if champion != lab.history.start.champion else []
    ladder = ladder_of(lab, bench, champion, chosen, inherited, test)
    points_to = points_to or next((probe.points_to for probe in reversed(lab.history.probes) if probe.points_to), None)
    return diagnose(ladder, lab.setup.metric, _thresholds(lab), bench.split.sizes, points_to)


def held_out_rung(lab: Lab) -> Rung:
    return "train_dev" if lab.setup.parts.two_distributions else "dev"


def ladder_of(
    lab: Lab, bench: Bench, champion: Champion, chosen_from: list[Trial], inherited: float, test: Estimate | None = None
) -> Ladder:
    evidence = bench.evidence
    probes = [
        t
        for t in lab.history.trials.values()
        if t.round == 0 and t.version == evidence.version and lab.store.has_scores(t)
    ]
    best = (
        min(probes, key=lambda trial: (trial.loss, trial.key), default=None)
        if lab.setup.human is None and lab.history.began
        else None
    )
    return Ladder(
        human=lab.setup.human,
        train=evidence.estimate(champion, "train"),
        train_dev=evidence.estimate(champion, "train_dev") if lab.setup.parts.two_distributions else None,
        dev=evidence.estimate(champion),
        optimism=evidence.optimism(champion, chosen_from, inherited),
        test=test,
        best_known=evidence.estimate(Champion.of(best.recipe), held_out_rung(lab)) if best else None,
        unlabelled=lab.dataset.unlabelled is not None,
    )


def _thresholds(lab: Lab) -> dict[GapName, float]:
    start = lab.history.start
    return lab.setup.thresholds(lab.setup.metric.shown(start.diagnosis.errors.dev or 0.0), start.constant)
