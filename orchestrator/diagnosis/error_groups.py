"""Groups the worst texts or photos by likeness, so that a person can see what the model gets wrong."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from ngauto.diagnosis.analyses import ErrorGroup
from ngauto.diagnosis.column_labels import word_counts
from ngauto.diagnosis.errors import DevPredictions
from ngauto.utils.arrays import Array, Index

MAX_ROWS_GROUPED = 500  # clustering takes time by the square of this
WORST_SHARE = 0.1  # of the rows of a regression, which has no plain right and wrong
ROWS_PER_GROUP = 8  # on average: groups much larger than this have little in common
MIN_GROUPS, MAX_GROUPS = 3, 30
MAX_GROUPS_SHOWN = 6
MAX_EXAMPLES = 6
MAX_WORDS = 4
MIN_MISTAKE_SHARE = 0.25
MIN_WORD_SHARE = 0.3  # by which a word is in more of a group's texts than of all texts


def worst_rows(dev: DevPredictions) -> Index:
    """The positions of the misclassified rows, or of a regression's largest misses, by falling loss."""
    by_loss: Index = np.argsort(-dev.losses * dev.truth.weight, kind="stable")
    if dev.classes:
        wrong: Index = by_loss[dev.chosen[by_loss] != dev.truth.y[by_loss]]
        return wrong[:MAX_ROWS_GROUPED]
    return by_loss[: min(round(WORST_SHARE * len(by_loss)), MAX_ROWS_GROUPED)]


def error_groups(
    dev: DevPredictions, worst: Index, vectors: Array, texts: Sequence[str], usual_texts: Sequence[str]
) -> tuple[ErrorGroup, ...]:
    """Clusters the `worst` rows by their vectors, and gives the groups that hold most loss.

    `texts` are those rows' own, and `usual_texts` a sample of all dev rows'. Both are empty for photos.
    """
    numbers = _cluster(vectors)
    loss = np.bincount(numbers, (dev.losses * dev.truth.weight)[worst])
    shown = [np.flatnonzero(numbers == number) for number in np.argsort(-loss, kind="stable")[:MAX_GROUPS_SHOWN]]
    usual = {word: count / len(usual_texts) for word, count in word_counts(usual_texts).items()}
    groups = (
        ErrorGroup(
            rows=len(members),
            most_gain=dev.gain_if_perfect(worst[members]),
            words=_typical_words([texts[member] for member in members.tolist()], usual) if texts else (),
            mistake=_commonest_mistake(dev, worst[members]),
            examples=tuple(dev.example(position) for position in worst[members[:MAX_EXAMPLES]]),
        )
        for members in shown
    )
    return tuple(sorted(groups, key=lambda group: -group.most_gain))


def _cluster(vectors: Array) -> Index:
    """A group number from 0 for each vector."""
    count = min(max(len(vectors) // ROWS_PER_GROUP, MIN_GROUPS), MAX_GROUPS, len(vectors) // 2)
    if count < 2:
        return np.zeros(len(vectors), dtype=np.int64)
    numbers: Index = fcluster(linkage(vectors, "average"), count, "maxclust") - 1
    return numbers


def _typical_words(texts: Sequence[str], usual: dict[str, float]) -> tuple[str, ...]:
    repeated = {word: count for word, count in word_counts(texts).items() if count > 1}
    excess = {word: count / len(texts) - usual.get(word, 0.0) for word, count in repeated.items()}
    ranked = sorted(excess, key=lambda word: (-excess[word], word))
    return tuple(word for word in ranked[:MAX_WORDS] if excess[word] >= MIN_WORD_SHARE)


def _commonest_mistake(dev: DevPredictions, rows: Index) -> str:
    if dev.classes:
        pairs = zip(dev.truth.y[rows], dev.chosen[rows], strict=True)
        mistakes = [f"{dev.classes[true]!r} taken for {dev.classes[chosen]!r}" for true, chosen in pairs]
    else:
        too_high = dev.scores[rows, 0] > dev.truth.y[rows]
        mistakes = ["predicted too high" if high else "predicted too low" for high in too_high]
    mistake, count = Counter(mistakes).most_common(1)[0]
    is_typical = count > 1 and count >= MIN_MISTAKE_SHARE * len(rows)
    return f"{mistake}, in {count} of {len(rows)}" if is_typical else ""
