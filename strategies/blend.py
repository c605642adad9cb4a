"""blend: a weighted average of models already fitted."""

from collections import Counter
from functools import partial

import numpy as np
from scipy.optimize import minimize

from ngauto.remedy import Array, Champion, Combine, Decline, Member, Proposal, Recipe, Remedy, Situation, Stored

PER_FAMILY = 4
MOST_CANDIDATES = 20
MOST_MEMBERS = 6
LEAST_SHARE = 0.05  # a lighter member does not pay for its refit and its predictions
MOST_CELLS = 100_000
SPREAD = 6.0  # a prior, worth this many rows, that like models deserve like weights


class Blend(Remedy):
    name = "blend"
    gaps = ("variance",)
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.may_blend:
            return Decline(
                "model.single is on" if situation.may_replace else "you named the model, and model.replace is off"
            )
        if len(situation.leaders) < 2 or not situation.fits_since[self.name]:
            return Decline("no model was fitted since the last blend")
        ranks: Counter[str] = Counter()
        ranked = []
        for trial in situation.leaders:
            ranks[trial.recipe.family] += 1
            if ranks[trial.recipe.family] <= PER_FAMILY:
                ranked.append((ranks[trial.recipe.family], trial.recipe))
        recipes = [*situation.champion.recipes, *(recipe for _, recipe in sorted(ranked, key=lambda pair: pair[0]))]
        candidates = list({recipe.key: recipe for recipe in recipes}.values())[:MOST_CANDIDATES]
        return Combine(
            "models that err differently average to less error", 0.05, partial(_blend, candidates, situation.champion)
        )


def _blend(candidates: list[Recipe], champion: Champion, stored: Stored) -> Champion:
    rows = slice(None, None, -(-stored.scores_of(candidates[0]).size // MOST_CELLS))
    scores = np.stack([stored.scores_of(recipe)[rows] for recipe in candidates])
    y, weight = stored.truth.y[rows], stored.truth.weight[rows]
    weights = _best_weights(scores, y, weight, stored, np.array([champion.share(recipe) for recipe in candidates]))
    kept = np.argsort(-weights, kind="stable")[:MOST_MEMBERS]
    kept = kept[weights[kept] >= min(LEAST_SHARE * weights.sum(), weights.max())]
    weights = _best_weights(scores[kept], y, weight, stored, weights[kept])
    members = [
        Member(recipe=candidates[place], weight=round(float(share), 4))
        for place, share in zip(kept, weights, strict=True)
        if share > 0.005
    ]
    return Champion(members=tuple(members)) if members else champion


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
