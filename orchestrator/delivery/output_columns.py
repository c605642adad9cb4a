"""The columns of a table of predictions."""

import json

import numpy as np

from ngauto.delivery.intervals import Conformal
from ngauto.delivery.manifest import Manifest
from ngauto.metrics.scores import labels, probabilities
from ngauto.utils.arrays import Array, Scores

LABEL_SEPARATOR = "|"


def prediction_columns(manifest: Manifest, scores: Scores, names: Array | None) -> dict[str, Array]:
    """`prediction`, and `proba_<class>` in sorted order. Classes are `names`, or else text as training spelt them."""
    target = manifest.target
    if not target.classes:
        return {"prediction": scores[:, 0]}
    names = np.array(target.classes, dtype=object) if names is None else names
    chances, order = probabilities(scores), np.argsort(target.labels(), kind="stable")
    predicted = {"prediction": names[labels(scores, manifest.threshold)]}
    return predicted | {f"proba_{target.classes[number]}": chances[:, number] for number in order}


def interval_columns(
    manifest: Manifest, conformal: Conformal, x: Array, scores: Scores, level: float, names: Array | None
) -> dict[str, Array]:
    """`low` and `high`, or `labels`: a tuple of `names` for each row, or without them one text."""
    target = manifest.target
    if not target.classes:
        low, high = manifest.clipped(conformal.interval(x, scores, level)).T
        return {"low": low, "high": high}
    included = conformal.label_sets(scores, manifest.threshold, level)
    # Rows share a few distinct sets, so each set is worded once.
    packed = np.ascontiguousarray(np.packbits(included, axis=1))
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    order, sets = np.argsort(target.labels(), kind="stable"), np.empty(len(first), dtype=object)
    for place, row in enumerate(first):
        members = order[included[row, order]]
        sets[place] = _as_text(target.classes, members) if names is None else tuple(names[members].tolist())
    return {"labels": sets[which]}


def explanation_columns(manifest: Manifest, explained: list[str], baseline: Array, parts: Array) -> dict[str, Array]:
    """In the order of the user's table. A column that was not `explained` is one that a student does not read."""
    by_name, nothing = dict(zip(explained, parts.T, strict=True)), np.zeros(len(parts))
    because = {f"because_{it.name}": by_name.get(it.name, nothing) for it in manifest.columns.columns}
    return {"baseline": baseline} | because


def _as_text(classes: tuple[str, ...], members: Array) -> str:
    chosen = [classes[number] for number in members]
    ambiguous = any(LABEL_SEPARATOR in name for name in classes)
    return json.dumps(chosen, ensure_ascii=False) if ambiguous else LABEL_SEPARATOR.join(chosen)
