"""Whether a round's result replaces the champion, and what it can be credited with.

It is accepted when its expected gain on fresh rows is positive, and credited only when its interval excludes zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.selection import corrected_gain
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Effect, Trial
from ngauto.remedy import Combine, Stored
from ngauto.search.evidence import Evidence

PARTS = 4  # of dev, for cross-fitting a combination
NEGLIGIBLE = 1e-5  # a share of the loss


@dataclass(frozen=True)
class Verdict:
    candidate: Champion
    accepted: bool = False
    gain: Interval | None = None
    expected: float | None = None
    recipe: Recipe | None = None  # of the best trial


def judge_trials(evidence: Evidence, champion: Champion, subject: Recipe, trials: Sequence[Trial]) -> Verdict:
    """Each trial competes alone, and in the place of the blend's member that it descends from."""
    stored, standing, entries = evidence.stored(), evidence.estimate(champion), []
    in_champion = {recipe.key for recipe in champion.recipes}
    for trial in filter(evidence.store.has_scores, trials):
        kin = [recipe for recipe in (subject, *champion.recipes) if recipe.family == trial.recipe.family]
        candidates = [Champion.of(trial.recipe)]
        if kin and champion != Champion.of(champion.lead).but(cut=champion.cut, optimism=champion.optimism):
            candidates += [] if trial.recipe.key in in_champion else [champion.swapped(kin[0], trial.recipe)]
        for candidate in candidates:
            retuned = _retuned(candidate, champion, stored)
            entries.append((trial, retuned, standing - evidence.estimate(retuned)))
    deliverable = [place for place, entry in enumerate(entries) if evidence.store.has_models(entry[0])]
    if not deliverable:
        return Verdict(champion)
    winner = max(deliverable, key=lambda place: entries[place][2].value)
    trial, candidate, _ = entries[winner]
    expected, gain = corrected_gain([entry[2] for entry in entries], winner)
    return Verdict(candidate, expected > NEGLIGIBLE * abs(standing.value), gain, expected, trial.recipe)


def judge_combination(evidence: Evidence, champion: Champion, proposal: Combine) -> Verdict:
    """What fitting on dev adds to the score is measured by fitting on three quarters of dev and scoring the fourth."""
    metric, whole = evidence.metric, evidence.stored()

    def combined(stored: Stored) -> Champion:
        return _retuned(proposal.combine(stored), champion, stored)

    candidate = combined(whole)
    standing, apparent = evidence.estimate(champion), evidence.estimate(candidate)
    gain, extra = standing - apparent, 0.0
    part = whole.truth.block % PARTS
    if gain.value > 0 and np.ptp(part):
        scores, crossed = whole.scores(candidate), np.zeros_like(whole.scores(candidate))
        for number in np.unique(part):
            other = combined(evidence.stored(rows=part != number))
            offset = (metric.default_cut if other.cut is None else other.cut) * (
                metric.reads_labels and scores.shape[1] == 1
            )
            crossed[part == number] = whole.scores(other)[part == number] - offset
        # Three quarters of the rows overfit more than all of them do.
        flattery = max(metric.loss(whole.truth, crossed, 0.0) - apparent.value, 0.0) * 6 / 7
        candidate = candidate.but(optimism=candidate.optimism + flattery)
        extra = max(candidate.optimism - champion.optimism, 0.0)
    low, high = gain.interval()
    expected = gain.value - extra
    return Verdict(
        candidate,
        expected > 10 * NEGLIGIBLE * abs(standing.value),
        Interval(value=gain.value, low=low - extra, high=high),
        expected,
    )


def _retuned(candidate: Champion, champion: Champion, stored: Stored) -> Champion:
    return candidate if champion.cut is None else stored.with_best_cut(candidate)


def effect_of(
    gap: GapName, accepted: bool, proven: bool, before: Diagnosis, after: Diagnosis, higher_is_better: bool
) -> Effect:
    if not accepted:
        return "none"
    if not proven:
        return "not_proven"
    harder = {"bias": "train", "variance": "train_dev" if before.errors.train_dev is not None else "dev"}.get(
        gap, "dev"
    )
    was, now = getattr(before.errors, harder), getattr(after.errors, harder)
    # A gap that shrank only because its easier rung got worse is not mended.
    improved = gap == "dev_overfit" or (
        was is not None and now is not None and now != was and (now > was) == higher_is_better
    )
    old, new = before.gaps[gap], after.gaps[gap]
    if not improved or old.verdict == "closed" or old.value is None or new.value is None or new.value >= old.value:
        return "helped_elsewhere"
    return "fixed" if new.verdict == "closed" else "narrowed"
