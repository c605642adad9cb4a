"""A regression target in standard units, so that no result depends on the unit that it was written in."""

from dataclasses import dataclass

import numpy as np

from ngauto.features.storable import Storable
from ngauto.metrics.objective import Objective
from ngauto.utils.arrays import Array, Scores

MAX_LOG = 30.0  # under a log link, a prediction stays within e^30 of the unit


@dataclass(frozen=True)
class TargetScale(Storable, kind="target_scale"):
    """Penalties, tolerances and float32 arithmetic all assume a target of about unit size. Classes pass unchanged."""

    origin: float = 0.0
    unit: float = 1.0
    log_link: bool = False  # the model's raw output is the logarithm of the scaled target

    @classmethod
    def of(cls, y: Array, objective: Objective) -> TargetScale:
        if objective.kind == "log_loss":
            return cls()
        if objective.kind == "tweedie":
            return cls(unit=float(y.mean()) or 1.0, log_link=True)
        if objective.kind == "squared":
            return cls(float(y.mean()), float(y.std()) or 1.0)
        median = float(np.median(y))  # these losses are chosen to ignore outliers, and so must the scale
        distances = np.abs(y - median)
        return cls(median, float(np.median(distances[distances > 0])) if distances.any() else 1.0)

    def scaled(self, y: Array) -> Array:
        return (y - self.origin) / self.unit if y.dtype.kind == "f" else y

    def linked(self, raw: Array) -> Array:
        """A model's raw output as a prediction of the scaled target."""
        return np.exp(raw.clip(-MAX_LOG, MAX_LOG)) if self.log_link else raw

    def restored(self, raw: Array) -> Scores:
        """A model's raw output in the target's own units."""
        restored: Scores = self.linked(raw.astype(np.float64)) * self.unit + self.origin
        return restored


@dataclass(frozen=True)
class LogTarget(Storable, kind="log_target"):
    """target.log: the model learns `log1p(y / unit)`."""

    unit: float
    ceiling: float  # on the log scale; the exponential would turn a small extrapolation into a huge one
    correction: float = 1.0  # since the mean of logarithms falls short of the logarithm of the mean

    @classmethod
    def of(cls, y: Array) -> LogTarget | None:
        """None for a target that is negative anywhere, or never positive."""
        if y.min() < 0 or not y.any():
            return None
        unit = float(np.median(y[y > 0])) / 10  # small enough that most values are on the logarithmic part
        return cls(unit, ceiling=float(np.log1p(y.max() / unit)) + 1)

    def logged(self, y: Array) -> Array:
        logged: Array = np.log1p(np.maximum(y, 0) / self.unit)
        return logged

    def restored(self, scores: Scores) -> Scores:
        restored: Scores = np.expm1(scores.clip(0, self.ceiling)) * self.unit * self.correction
        return restored
