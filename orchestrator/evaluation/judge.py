"""Whether a round's result replaces the champion, and what it can be credited with.

It is accepted when its expected gain on fresh rows is positive, and credited only when its interval excludes zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.selection import corrected_gain
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Effect, Trial
from ngauto.remedy import Combine, Predictions
from ngauto.utils.arrays import Scores

PARTS = 4  # of dev, for cross-fitting a combination
FINALISTS = 3
LIKE_LOG_LOSS = 0.05  # how closely, as a share of the loss, a gain in a stepped metric follows that in log loss
NEGLIGIBLE = 1e-5  # a share of the loss


@dataclass(frozen=True)
class Verdict:
    candidate: Champion
    accepted: bool = False
    gain: Interval | None = None
    expected: float | None = None
    recipe: Recipe | None = None  # of the best trial


def judge_trials(
    oof: OutOfFoldPredictions,
    champion: Champion,
    subject: Recipe,
    trials: Sequence[Trial],
    *,
    blends: bool = False,
) -> Verdict:
    """Each trial competes alone, and in the place of the blend's member that it descends from."""
    stored, standing, entries = oof.stored(), oof.estimate(champion), []
    in_champion = {recipe.key for recipe in champion.recipes}
    for trial in filter(oof.store.has_scores, trials):
        kin = [recipe for recipe in (subject, *champion.recipes) if recipe.family == trial.recipe.family]
        candidates = [Champion.of(trial.recipe)]
        if kin and champion != Champion.of(champion.lead).but(threshold=champion.threshold, optimism=champion.optimism):
            candidates += [] if trial.recipe.key in in_champion else [champion.swapped(kin[0], trial.recipe)]
        for candidate in candidates:
            retuned = _retuned(candidate, champion, stored)
            entries.append((trial, retuned, standing - oof.estimate(retuned)))
    deliverable = [place for place, entry in enumerate(entries) if oof.store.has_models(entry[0])]
    if not deliverable:
        return Verdict(champion)
    gains, verdicts = [entry[2] for entry in entries], []
    smooth = _smooth_loss(stored, stored.scores(champion))
    for place in sorted(deliverable, key=lambda place: -gains[place].value)[:FINALISTS]:
        trial, candidate, measured = entries[place]
        expected, gain = corrected_gain(gains, place)
        if smooth and measured.value > 0:
            relative = 1 - _smooth_loss(stored, stored.scores(candidate)) / smooth
            expected = _steadied(expected, measured.error, relative, standing.value)
        accepted = min(expected, measured.value) > NEGLIGIBLE * abs(standing.value)
        is_retuning = [recipe.family for recipe in champion.recipes] == [trial.recipe.family]
        if blends and smooth and len(candidate.members) == 1 and not is_retuning:
            # Crowned by luck, it would bar every later blend. So it needs proof, or waits for the next of them.
            accepted = accepted and gain.low > 0
        verdicts.append(Verdict(candidate, accepted, gain, expected, trial.recipe))
    return max(verdicts, key=lambda verdict: (verdict.accepted, verdict.expected))


def judge_combination(oof: OutOfFoldPredictions, champion: Champion, proposal: Combine, flattered: float) -> Verdict:
    """What fitting on dev adds to the score is measured by fitting on three quarters of dev and scoring the fourth.

    `flattered` is what earlier choices have added to the champion's.
    """
    metric, whole = oof.metric, oof.stored()

    def combined(stored: Predictions) -> Champion:
        return _retuned(proposal.combine(stored), champion, stored)

    candidate = combined(whole)
    standing, apparent = oof.estimate(champion), oof.estimate(candidate)
    gain = standing - apparent
    expected, extra, part = gain.value, 0.0, whole.truth.block % PARTS
    if gain.value > 0 and np.ptp(part):
        crossed, thresholds = np.zeros_like(whole.scores(candidate)), np.zeros((len(part), 1))
        for number in np.unique(part):
            other = combined(oof.stored(rows=part != number))
            crossed[part == number] = whole.scores(other)[part == number]
            thresholds[part == number] = metric.threshold_in_use(other.threshold)
        # Three quarters of the rows overfit more than all of them do.
        flattery = max(metric.loss(whole.truth, crossed - thresholds, 0.0) - apparent.value, 0.0) * 6 / 7
        extra = flattery if candidate.members == champion.members else max(flattery - flattered, 0.0)
        candidate, expected = candidate.but(optimism=candidate.optimism + flattery), gain.value - extra
        if smooth := _smooth_loss(whole, whole.scores(champion)):
            both = _smooth_loss(whole, crossed) + _smooth_loss(whole, whole.scores(candidate))
            expected = _steadied(expected, gain.error, 1 - both / 2 / smooth, standing.value)
    low, high = gain.interval()
    accepted = min(expected, gain.value) > 10 * NEGLIGIBLE * abs(standing.value)
    return Verdict(candidate, accepted, Interval(value=gain.value, low=low - extra, high=high), expected)


def _smooth_loss(stored: Predictions, scores: Scores) -> float:
    """Log loss once calibrated, for a metric that moves in steps; 0 for any other."""
    if not stored.metric.is_stepped:
        return 0.0
    losses = stored.metric.objective.losses(stored.truth.y, calibrated(scores, fit_calibration(stored.truth, scores)))
    return float(np.average(losses, weights=stored.truth.weight))


def _steadied(gain: float, error: float, relative_smooth_gain: float, loss: float) -> float:
    """A count of misses or misordered pairs rests on a few rows. Log loss hears from all, so it serves as a prior."""
    prior = float(np.clip(relative_smooth_gain, -0.5, 0.5))
    doubt = ((LIKE_LOG_LOSS + abs(prior) / 2) * loss) ** 2
    trust = doubt / (doubt + error**2 + 1e-300)
    return trust * gain + (1 - trust) * prior * loss


def _retuned(candidate: Champion, champion: Champion, stored: Predictions) -> Champion:
    return candidate if champion.threshold is None else stored.with_best_threshold(candidate)


def effect_of(
    gap: GapName, accepted: bool, proven: bool, before: Diagnosis, after: Diagnosis, higher_is_better: bool
) -> Effect:
    if not accepted:
        return "none"
    if not proven:
        return "not_proven"
    held_out = "dev" if before.errors.train_dev is None else "train_dev"
    harder = {"bias": "train", "variance": held_out}.get(gap, "dev")
    was, now = getattr(before.errors, harder), getattr(after.errors, harder)
    # A gap that shrank only because its easier rung got worse is not mended.
    improved = gap == "dev_overfit" or (None not in (was, now) and now != was and (now > was) == higher_is_better)
    old, new = before.gaps[gap], after.gaps[gap]
    if not improved or old.verdict == "closed" or old.value is None or new.value is None or new.value >= old.value:
        return "helped_elsewhere"
    return "fixed" if new.verdict == "closed" else "narrowed"
