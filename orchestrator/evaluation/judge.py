"""Whether a round's result replaces the champion.

It is accepted when its expected gain on fresh rows is positive, and proven only when its interval excludes zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.selection import corrected_gain
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Trial
from ngauto.remedy import Combine, Predictions
from ngauto.utils.arrays import Scores

FINALISTS = 3  # the best by measured gain, of which the best by expected gain wins
MIN_GAIN, MIN_COMBINED_GAIN = 1e-5, 1e-4  # shares of the loss: less is rounding, or an optimiser's tolerance

# A combination is cross-fitted over this many parts of dev. Fitted on 3 of 4 parts it overfits 4/3 as much as on all.
# The cross-fitted loss is then above the true one by as much, and the apparent loss below it by 1: hence 2 / (1 + 4/3).
PARTS = 4
OPTIMISM_SHARE = 2 / (1 + PARTS / (PARTS - 1))

# For a metric that counts misses, the relative gain in log loss is a prior on the relative gain.
PRIOR_DOUBT = 0.05  # its standard deviation as a share of the loss, beside half of the prior itself
MAX_PRIOR = 0.5


@dataclass(frozen=True)
class Verdict:
    candidate: Champion
    accepted: bool = False
    gain: Interval | None = None  # measured on dev
    expected: float | None = None  # on fresh rows
    recipe: Recipe | None = None  # of the best trial

    @property
    def proven(self) -> bool:
        return self.gain is not None and self.gain.low > 0


def judge_trials(
    oof: OutOfFoldPredictions, champion: Champion, subject: Recipe, trials: Sequence[Trial], *, blends: bool = False
) -> Verdict:
    """Each trial competes alone, and in the place of the blend's member that it descends from."""
    dev, standing = oof.predictions(), oof.estimate(champion)
    entries = [
        (trial, _retuned(candidate, champion, dev))
        for trial in filter(oof.store.has_scores, trials)
        for candidate in _candidates(trial.recipe, champion, subject)
    ]
    gains = [standing - oof.estimate(candidate) for _, candidate in entries]
    deliverable = [place for place, (trial, _) in enumerate(entries) if oof.store.has_models(trial)]
    log_loss, verdicts = _log_loss_if_stepped(dev, dev.scores(champion)), [Verdict(champion)]
    for place in sorted(deliverable, key=lambda place: -gains[place].value)[:FINALISTS]:
        (trial, candidate), measured = entries[place], gains[place]
        expected, gain = corrected_gain(gains, place)
        if log_loss and measured.value > 0:
            prior = 1 - _log_loss_if_stepped(dev, dev.scores(candidate)) / log_loss
            expected = _with_prior(expected, measured.error, prior, standing.value)
        accepted = min(expected, measured.value) > MIN_GAIN * abs(standing.value)
        is_retuning = [recipe.family for recipe in champion.recipes] == [trial.recipe.family]
        if blends and log_loss and len(candidate.members) == 1 and not is_retuning:
            # A lone model that wins by luck would bar every later blend. So it needs proof, or waits for the next.
            accepted = accepted and gain.low > 0
        verdicts.append(Verdict(candidate, accepted, gain, expected, trial.recipe))
    return best_of(*verdicts)


def best_of(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=lambda it: (it.accepted, -np.inf if it.expected is None else it.expected))


def _candidates(recipe: Recipe, champion: Champion, subject: Recipe) -> Iterator[Champion]:
    yield Champion.of(recipe)
    same_family = [member for member in (subject, *champion.recipes) if member.family == recipe.family]
    is_plain = champion.members == Champion.of(champion.lead).members
    if same_family and not is_plain and recipe not in champion.recipes:
        yield champion.swapped(same_family[0], recipe)


def judge_combination(oof: OutOfFoldPredictions, champion: Champion, proposal: Combine, optimism: float) -> Verdict:
    """What fitting on dev adds to the score is measured by fitting on three quarters of dev and scoring the fourth.

    `optimism` is what earlier choices have added to the champion's score.
    """
    metric, dev = oof.metric, oof.predictions()

    def combined(predictions: Predictions) -> Champion:
        return _retuned(proposal.combine(predictions), champion, predictions)

    candidate = combined(dev)
    standing, apparent = oof.estimate(champion), oof.estimate(candidate)
    gain, part = standing - apparent, dev.truth.block % PARTS
    expected, added = gain.value, 0.0
    if gain.value > 0 and np.ptp(part):
        cross_fitted, thresholds = np.zeros_like(dev.scores(candidate)), np.zeros((len(part), 1))
        for number in np.unique(part):
            other = combined(oof.predictions(rows=part != number))
            cross_fitted[part == number] = dev.scores(other)[part == number]
            thresholds[part == number] = metric.threshold_in_use(other.threshold)
        own = OPTIMISM_SHARE * max(metric.loss(dev.truth, cross_fitted - thresholds, 0.0) - apparent.value, 0.0)
        # New weights replace the old ones, and their optimism with them. A new threshold only adds to it.
        added = own if candidate.members == champion.members else max(own - optimism, 0.0)
        candidate, expected = candidate.but(optimism=candidate.optimism + own), gain.value - added
        if log_loss := _log_loss_if_stepped(dev, dev.scores(champion)):
            new = (_log_loss_if_stepped(dev, cross_fitted) + _log_loss_if_stepped(dev, dev.scores(candidate))) / 2
            expected = _with_prior(expected, gain.error, 1 - new / log_loss, standing.value)
    low, high = gain.interval()
    accepted = min(expected, gain.value) > MIN_COMBINED_GAIN * abs(standing.value)
    return Verdict(candidate, accepted, Interval(value=gain.value, low=low - added, high=high), expected)


def _log_loss_if_stepped(dev: Predictions, scores: Scores) -> float:
    """Log loss once calibrated, for a metric that moves in steps, such as error or AUC. It is 0 for any other."""
    if not dev.metric.is_stepped:
        return 0.0
    losses = dev.metric.objective.losses(dev.truth.y, calibrated(scores, fit_calibration(dev.truth, scores)))
    return float(np.average(losses, weights=dev.truth.weight))


def _with_prior(gain: float, error: float, relative_prior: float, loss: float) -> float:
    """A count of misses or misordered pairs rests on a few rows. Log loss hears from all, so it steadies the gain."""
    prior = float(np.clip(relative_prior, -MAX_PRIOR, MAX_PRIOR))
    prior_variance = ((PRIOR_DOUBT + abs(prior) / 2) * loss) ** 2
    trust = prior_variance / (prior_variance + error**2 + 1e-300)
    return trust * gain + (1 - trust) * prior * loss


def _retuned(candidate: Champion, champion: Champion, dev: Predictions) -> Champion:
    """Once the champion has a tuned decision threshold, every candidate gets its own."""
    return candidate if champion.threshold is None else dev.with_best_threshold(candidate)
