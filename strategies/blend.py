"""blend: a weighted average of models already fitted."""

from collections import Counter
from functools import partial

import numpy as np
from scipy.optimize import minimize

from ngauto.remedy import Array, Champion, Combine, Decline, Member, Proposal, Recipe, Remedy, Situation, Stored, Trial

PER_FAMILY = 2  # more would let one family win by luck
MOST_CANDIDATES = 20
MOST_MEMBERS = 6
LEAST_SHARE = 0.03
FARE = 0.001  # the share of the loss that a member of usual cost must save, to pay for its refit and its predictions
USUAL_ROW_SECONDS = 2e-5  # to predict one
MOST_CELLS = 100_000
SPREAD = 20.0  # a prior, worth this many rows, that like models deserve like weights


class Blend(Remedy):
    name = "blend"
    gaps = ("variance",)
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.may_blend:
            return Decline(
                "model.single is on" if situation.may_replace else "you named the model, and model.replace is off"
            )
        if min(len(situation.leaders), len(situation.tried)) < 2 or situation.fits_since.get(self.name) == 0:
            return Decline("no model was fitted since the last blend")
        ranks: Counter[str] = Counter()
        ranked = []
        for trial in situation.leaders:
            ranks[trial.recipe.family] += 1
            if ranks[trial.recipe.family] <= PER_FAMILY:
                ranked.append((ranks[trial.recipe.family], trial))
        members = [trial for trial in situation.leaders if trial.recipe in situation.champion.recipes]
        trials = {
            trial.key: trial for trial in (*members, *(trial for _, trial in sorted(ranked, key=lambda pair: pair[0])))
        }
        candidates = list(trials.values())[:MOST_CANDIDATES]
        fares = np.array([_fare(trial, situation) for trial in candidates])
        loads = np.array([situation.refit_load(trial) for trial in candidates])
        combine = partial(_blend, [trial.recipe for trial in candidates], fares, loads, situation.champion)
        return Combine("models that err differently average to less error", 0.05, combine)


def _fare(trial: Trial, situation: Situation) -> float:
    cost = min(trial.fit_cost / situation.fit_seconds, 2) + min(trial.score_cost / USUAL_ROW_SECONDS, 2)
    return FARE * (0.1 + cost)


def _blend(candidates: list[Recipe], fares: Array, loads: Array, champion: Champion, stored: Stored) -> Champion:
    rows = slice(None, None, -(-stored.scores_of(candidates[0]).size // MOST_CELLS))
    scores = np.stack([stored.scores_of(recipe)[rows] for recipe in candidates])
    y, row_weight = stored.truth.y[rows], stored.truth.weight[rows]
    standing = np.array(
        [sum(one.weight for one in champion.members if one.recipe == recipe) for recipe in candidates], float
    )
    weights = _best_weights(scores, y, row_weight, stored, standing)
    kept = np.flatnonzero(weights >= min(LEAST_SHARE * weights.sum(), weights.max()))

    def loss(places: Array) -> float:
        blended = np.tensordot(weights[places] * weights.sum() / (weights[places].sum() + 1e-12), scores[places], 1)
        return float(stored.metric.objective.losses(y, blended) @ row_weight)

    while len(kept) > 1:
        worth = (
            np.array([loss(np.delete(kept, place)) for place in range(len(kept))]) / max(loss(kept), 1e-300)
            - 1
            - fares[kept]
        )
        too_slow = loads[kept].sum() > 1
        if worth.min() > 0 and len(kept) <= MOST_MEMBERS and not too_slow:
            break
        kept = np.delete(kept, (worth / (loads[kept] + 1e-3) if too_slow else worth).argmin())
    fitted = np.zeros(len(candidates))
    fitted[kept] = _best_weights(scores[kept], y, row_weight, stored, weights[kept])

    # Weights that suit log loss may not suit a stepped metric. Then the champion goes only part of the way.
    options = [_champion(candidates, step * fitted + (1 - step) * standing) or champion for step in (1, 0.65, 0.4, 0.2)]
    if not stored.metric.is_stepped or champion.cut is not None:
        return options[0]
    bar = stored.metric.loss(stored.truth, stored.scores(champion))
    return next((one for one in options if stored.metric.loss(stored.truth, stored.scores(one)) < bar), options[0])


def _champion(candidates: list[Recipe], weights: Array) -> Champion | None:
    heaviest = [
        place
        for place in np.argsort(-weights, kind="stable")[:MOST_MEMBERS]
        if weights[place] > LEAST_SHARE * weights.sum()
    ]
    scale = weights.sum() / (weights[heaviest].sum() or 1)
    members = tuple(Member(recipe=candidates[place], weight=float(scale * weights[place])) for place in heaviest)
    return Champion(members=members) if members else None


def _best_weights(scores: Array, y: Array, row_weight: Array, stored: Stored, start: Array) -> Array:
    """Weights of values sum to 1. Weights of log-odds are free to sum to more or less, which calibrates the blend."""
    objective, flat, row_weight = (
        stored.metric.objective,
        scores.reshape(len(scores), -1),
        row_weight / row_weight.sum(),
    )
    averaged = objective.kind != "log_loss"
    unit = 1.0
    if averaged:  # brings the loss to the scale of a log-likelihood
        unit = 2 * float(objective.losses(y, scores[start.argmax()]) @ row_weight) or 1.0

    def penalised_loss(raw: Array) -> tuple[float, Array]:
        total = raw.sum() + 1e-12 if averaged else 1.0
        weights = raw / total
        losses, slopes = objective.with_slopes(y, (weights.astype(flat.dtype) @ flat).reshape(scores.shape[1:]))
        uneven = weights - weights.mean()
        gradient = flat @ (slopes * row_weight[:, None]).astype(flat.dtype).ravel() / unit + 2 * SPREAD * uneven / len(
            y
        )
        gradient = (gradient - gradient @ weights) / total if averaged else gradient
        return 100 * (float(losses @ row_weight) / unit + SPREAD * uneven @ uneven / len(y)), 100 * gradient

    options = {"maxiter": 40, "ftol": 1e-5}
    found = minimize(
        penalised_loss, start + 0.01, jac=True, method="L-BFGS-B", bounds=[(0, 4)] * len(start), options=options
    ).x
    weights: Array = found / found.sum() if averaged else found
    return weights
