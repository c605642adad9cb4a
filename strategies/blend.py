"""blend: a weighted average of models already fitted."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from ngauto.remedy import (
    Array,
    Champion,
    Combine,
    Decline,
    Member,
    Predictions,
    Proposal,
    Recipe,
    Remedy,
    Situation,
    Trial,
)

PER_FAMILY, PER_FAMILY_IF_LONG = 2, 4  # more would let one family win by luck
MAX_MEMBERS, MAX_MEMBERS_IF_LONG = 6, 16
MAX_CANDIDATES = 36
MIN_SHARE = 0.02
SPREAD = 12.0  # a prior, worth this many rows, that weight is best spread over many models
MAX_CELLS = 100_000  # of out-of-fold scores, that the weights are fitted on
MAX_WEIGHT = 4  # of log-odds: a member that is this much too timid is as good as useless
PARTIAL_STEPS = (1, 0.65, 0.4, 0.2)  # of the way from the champion's weights to the fitted ones

# A member must lower the loss by a share that pays for its final fit and its predictions.
PRICE, BASE_COST = 0.001, 0.1  # for each usual cost; and what any member costs, in usual costs
USUAL_ROW_SECONDS = 1e-5  # to predict one row
PREDICTING_IF_LONG = 0.1  # of its price
MAX_FIT_COST, MAX_PREDICT_COST = 2, 5


class Blend(Remedy):
    name = "blend"
    gaps = ("variance",)
    per_member = False
    follows_studies = True

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.may_replace:
            return Decline("you named the model, and model.replace is off")
        if not situation.may_blend:
            return Decline("model.single is on")
        trials = _candidates(situation)
        if len(situation.champion.members) > 1:
            if not any(trial in situation.latest for trial in trials):
                return Decline("the blend's weights are fitted again with each study's best models")
        elif (
            situation.latest or min(len(trials), len(situation.tried)) < 2 or situation.trials_since.get(self.name) == 0
        ):
            return Decline("no model was fitted since the last blend")
        prices = np.array([_price(trial, situation) for trial in trials])
        loads = np.array([situation.refit_load(trial) for trial in trials])
        most = MAX_MEMBERS_IF_LONG if situation.is_long else MAX_MEMBERS
        combine = partial(_blend, [trial.recipe for trial in trials], prices, loads, situation.champion, most)
        return Combine("models that err differently average to less error", situation.prior, combine)


def _candidates(situation: Situation) -> list[Trial]:
    """The champion's members, then the best of each family, then the next best. A study's own trials all compete."""
    seen, ranks = Counter[str](), {}
    for trial in situation.leaders:
        seen[trial.recipe.family] += 1
        ranks[trial.key] = 0 if trial.recipe in situation.champion.recipes else seen[trial.recipe.family]
    most = PER_FAMILY_IF_LONG if situation.is_long else PER_FAMILY
    leading = (trial for trial in situation.leaders if ranks[trial.key] <= most or trial in situation.latest)
    return sorted(leading, key=lambda trial: ranks[trial.key])[:MAX_CANDIDATES]


def _price(trial: Trial, situation: Situation) -> float:
    fitting = min(trial.fit_cost / situation.fit_seconds, MAX_FIT_COST)
    predicting = min(trial.score_cost / USUAL_ROW_SECONDS, MAX_PREDICT_COST)
    return PRICE * (fitting + (BASE_COST + predicting) * (PREDICTING_IF_LONG if situation.is_long else 1))


@dataclass(frozen=True)
class _Mixture:
    """Weights of values sum to 1. Weights of log-odds are free to sum to more or less, which calibrates the blend."""

    scores: Array  # for each model
    dev: Predictions
    rows: Array  # those of dev that the scores are for
    unit: float = 1.0  # brings the loss to the scale of a log-likelihood

    @property
    def averaged(self) -> bool:
        return self.dev.metric.objective.kind != "log_loss"

    def of(self, models: Array) -> _Mixture:
        return replace(self, scores=self.scores[models])

    def loss(self, weights: Array) -> tuple[float, Array]:
        """With the prior, and with its slope by each weight."""
        y, row_weight = self.dev.truth.y[self.rows], self.dev.truth.weight[self.rows]
        flat, share = self.scores.reshape(len(weights), -1), row_weight / row_weight.sum() / self.unit
        blended = (weights.astype(flat.dtype) @ flat).reshape(self.scores.shape[1:])
        losses, slopes = self.dev.metric.objective.with_slopes(y, blended)
        uneven, prior = weights - weights.mean(), SPREAD / len(y)
        slope = flat @ (slopes * share[:, None]).astype(flat.dtype).ravel() + 2 * prior * uneven
        return float(losses @ share + prior * uneven @ uneven), slope

    def best_weights(self, start: Array) -> Array:
        def loss(raw: Array) -> tuple[float, Array]:
            total = raw.sum() + 1e-12 if self.averaged else 1.0
            value, slope = self.loss(raw / total)
            by_total = slope @ raw / total if self.averaged else 0.0
            # In percent, as the optimiser's tolerance is absolute for a loss under 1.
            return 100 * value, 100 * (slope - by_total) / total

        bounds, options = [(0, MAX_WEIGHT)] * len(start), {"maxiter": 40, "ftol": 1e-5}
        found: Array = minimize(loss, start + 0.01, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return found / found.sum() if self.averaged else found


def _blend(
    candidates: list[Recipe], prices: Array, loads: Array, champion: Champion, most: int, dev: Predictions
) -> Champion:
    count, outputs = dev.scores_of(candidates[0]).shape
    rows = np.sort(np.random.default_rng(0).permutation(count)[: MAX_CELLS // outputs])
    mixture = _Mixture(np.stack([dev.scores_of(recipe)[rows] for recipe in candidates]), dev, rows)
    held = {member.recipe.key: member.weight for member in champion.members}
    standing = np.array([held.get(recipe.key, 0.0) for recipe in candidates])
    if mixture.averaged:
        lead = mixture.of(np.array([standing.argmax()]))
        mixture = replace(mixture, unit=2 * lead.loss(np.ones(1))[0] or 1.0)
    weights, fitted = mixture.best_weights(standing), np.zeros(len(candidates))
    kept = _worth_keeping(mixture, weights, prices, loads, most)
    fitted[kept] = mixture.of(kept).best_weights(weights[kept])

    # Weights that suit log loss may not suit a stepped metric. Then the champion goes only part of the way.
    options = [_champion(candidates, step * fitted + (1 - step) * standing, most) or champion for step in PARTIAL_STEPS]
    if not dev.metric.is_stepped or champion.threshold is not None:
        return options[0]
    bar = dev.metric.loss(dev.truth, dev.scores(champion))
    return next((one for one in options if dev.metric.loss(dev.truth, dev.scores(one)) < bar), options[0])


def _worth_keeping(mixture: _Mixture, weights: Array, prices: Array, loads: Array, most: int) -> Array:
    """Drops the member that pays least, until all pay their price and all can be refitted in time."""
    heavy = np.flatnonzero(weights >= min(MIN_SHARE * weights.sum(), weights.max()))
    mixture, weights, kept = mixture.of(heavy), weights[heavy] * weights.sum() / (weights[heavy].sum() or 1), heavy

    def loss(members: Array) -> float:
        own = weights * np.isin(heavy, members)
        return mixture.loss(own * weights.sum() / (own.sum() + 1e-12))[0]

    while len(kept) > 1:
        without_each = np.array([loss(np.delete(kept, place)) for place in range(len(kept))])
        worth, too_slow = without_each / max(loss(kept), 1e-300) - 1 - prices[kept], loads[kept].sum() > 1
        if worth.min() > 0 and len(kept) <= most and not too_slow:
            break
        kept = np.delete(kept, (worth / (loads[kept] + 1e-3) if too_slow else worth).argmin())
    return kept


def _champion(candidates: list[Recipe], weights: Array, most: int) -> Champion | None:
    heaviest = np.argsort(-weights, kind="stable")[:most]
    heaviest = heaviest[weights[heaviest] > MIN_SHARE * weights.sum()]
    scale = weights.sum() / (weights[heaviest].sum() or 1)
    members = tuple(Member(recipe=candidates[place], weight=float(scale * weights[place])) for place in heaviest)
    return Champion(members=members) if members else None
