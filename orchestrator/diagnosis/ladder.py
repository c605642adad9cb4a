"""From measured rungs to a diagnosis."""

import math
from dataclasses import dataclass

from ngauto.config import Thresholds
from ngauto.data.split_plan import SplitSizes
from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import GAPS, ONE_POINT, UPPER_BOUND, Diagnosis, Errors, Gap, GapName, conclude
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate


@dataclass(frozen=True)
class Ladder:
    """Losses. A rung is None where it does not exist, and NaN where its rows cannot tell."""

    human: float | None
    train: Estimate
    train_dev: Estimate | None
    dev: Estimate
    optimism: Interval  # how much choosing on dev has flattered dev
    test: Estimate | None = None
    best_known: Estimate | None = None  # another model's held-out loss, which the Bayes error cannot exceed
    unlabelled: bool = False  # deployment rows exist, but none has a label

    @property
    def held_out(self) -> Estimate:
        return self.train_dev or self.dev


def default_thresholds(
    given: Thresholds, metric: Metric, human: float | None, first_dev: float, constant: float
) -> dict[GapName, float]:
    """Scaled by the human level where there is one, and else by the starting model's dev loss."""
    scale = abs(first_dev) if metric.is_bounded else abs(constant - first_dev) / 2
    usual = 0.05 * human if human and human > 0 else 0.02 * scale
    if metric.is_rate:
        usual = min(ONE_POINT, max((human or 0) / 2, 0.05 * scale))
    usual = float(f"{max(usual, 1e-4 * abs(constant)):.2g}") or 1e-12
    return {name: usual if getattr(given, name) is None else getattr(given, name) for name in GAPS}


def diagnose(
    ladder: Ladder,
    metric: Metric,
    thresholds: dict[GapName, float],
    sizes: SplitSizes,
    probed: tuple[GapName, str] | None,
) -> Diagnosis:
    def gap(name: GapName, difference: Estimate, rows: int) -> Gap:
        if math.isnan(difference.value):
            return Gap(threshold=thresholds[name], verdict="unclear", note="its rows lack a class")
        return Gap.measured(difference.value, *difference.for_the_recipe.interval(), thresholds[name], rows)

    def bounded(name: GapName, most: Estimate, least: Estimate | None) -> Gap:
        upper = gap(name, most, 0)
        if upper.value is None or upper.high is None:
            return upper
        low = min(max(least.interval()[0], 0.0) if least and math.isfinite(least.value) else 0.0, upper.value)
        if name == "bias" and not metric.is_bounded:
            return Gap(threshold=upper.threshold, verdict="unclear", note="the scorer's best value is unknown")
        return Gap.measured(upper.value, low, upper.high, upper.threshold, note=UPPER_BOUND)

    train, held, best = ladder.train, ladder.held_out, ladder.best_known
    held_rows = sizes.train_dev or sizes.dev
    gaps: dict[GapName, Gap] = {}
    if ladder.human is None:
        gaps["bias"] = bounded("bias", train, train - best if best else None)
        gaps["variance"] = bounded("variance", held - train, held - _worse(train, best) if best else None)
    else:
        human = Estimate.exact(ladder.human)
        gaps["bias"] = gap("bias", train - human, min(sizes.train, 5000))
        gaps["variance"] = gap("variance", held - _worse(train, human), held_rows)
    gaps["mismatch"] = Gap(threshold=thresholds["mismatch"])
    if ladder.train_dev:
        gaps["mismatch"] = gap("mismatch", ladder.dev - ladder.train_dev, sizes.dev)
    elif ladder.unlabelled:
        gaps["mismatch"] = gaps["mismatch"].but(verdict="unclear", note="no deployment row has a label")
    if ladder.test:
        gaps["dev_overfit"] = gap("dev_overfit", ladder.test - ladder.dev, sizes.test)
    else:
        value, low, high = ladder.optimism.value, ladder.optimism.low, ladder.optimism.high
        gaps["dev_overfit"] = Gap.measured(
            value, low, high, thresholds["dev_overfit"], sizes.dev, "estimated by resampling"
        )

    def shown(rung: Estimate | None) -> float | None:
        return metric.shown(rung.value) if rung and math.isfinite(rung.value) else None

    errors = Errors(
        human=None if ladder.human is None else round(metric.shown(ladder.human), 12),
        train=shown(train),
        train_dev=shown(ladder.train_dev),
        dev=shown(ladder.dev),
        test=shown(ladder.test),
    )
    return conclude(errors, gaps, probed if ladder.human is None else None)


def _worse(train: Estimate, floor: Estimate) -> Estimate:
    """Fitting below the floor is no variance."""
    return floor if floor.value > train.value else train
