"""Between a model's scores and probabilities or labels."""

import numpy as np

from ngauto.utils.arrays import Array, Scores

MIN_PROBABILITY = 1e-12  # so that every log loss is finite
ABSENT_CLASS_PROBABILITY = 1e-6


def log_probabilities(scores: Scores) -> Array:
    """A column per class; for two classes, the negative and then the positive."""
    if scores.shape[1] == 1:
        return np.hstack([-np.logaddexp(0, scores), -np.logaddexp(0, -scores)])
    shifted = scores - scores.max(axis=1, keepdims=True)
    logged: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logged


def probabilities(scores: Scores) -> Array:
    """A column per class, in the order of `log_probabilities`."""
    chances: Array = np.exp(log_probabilities(scores))
    return chances


def from_probabilities(chances: Array, floor: float = MIN_PROBABILITY) -> Scores:
    """One column of log-odds for two classes, and else the log-probabilities."""
    logged: Array = np.log(np.maximum(chances, floor))
    return logged[:, 1:] - logged[:, :1] if chances.shape[1] == 2 else logged


def labels(scores: Scores, threshold: float) -> Array:
    """The predicted class numbers. The threshold is in log-odds, and holds only for two classes."""
    chosen: Array = (scores[:, 0] > threshold).astype(np.int64) if scores.shape[1] == 1 else scores.argmax(axis=1)
    return chosen


def for_all_classes(scores: Scores, seen: Array, classes: int) -> Scores:
    """Widens scores over the classes that a fold held to all classes. The others get next to no probability."""
    if len(seen) == classes:
        return scores
    chances = np.zeros((len(scores), classes))
    chances[:, seen] = probabilities(scores) if len(seen) > 1 else 1.0
    return from_probabilities(chances, floor=ABSENT_CLASS_PROBABILITY)


def threshold_probability(threshold: float) -> float:
    """A threshold in log-odds, as a probability."""
    return float(probabilities(np.array([[threshold]]))[0, 1])
