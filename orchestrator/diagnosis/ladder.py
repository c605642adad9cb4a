"""From measured rungs to a diagnosis."""

import math
from dataclasses import dataclass

from ngauto.config import Thresholds
from ngauto.data.split_plan import SplitSizes
from ngauto.diagnosis.findings import ZERO, Interval
from ngauto.diagnosis.gaps import GAPS, ONE_POINT, Diagnosis, Errors, Gap, GapName, Reference, conclude
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate

# Default thresholds. Two runs on one table differ by about 2% of the loss, so a smaller gap cannot be acted on.
SHARE_OF_LOSS, SHARE_OF_HUMAN_LOSS = 0.02, 0.05
SHARE_OF_RATE, SHARE_OF_HUMAN_RATE = 0.05, 0.5  # a count of misses is noisier than a smooth loss
MIN_SHARE_OF_CONSTANT = 1e-4  # where a model is all but perfect

# How a model extrapolates to deployment rows depends on the luck of its training rows, by about this share of the gap.
MISMATCH_LUCK = 0.2


@dataclass(frozen=True)
class Level:
    """The reference level as a loss: the human level, or the best model's held-out loss less a forecast gain."""

    known: Estimate
    forecast: Interval | None = None

    @property
    def value(self) -> float:
        return self.known.value - (self.forecast or ZERO).value


@dataclass(frozen=True)
class TestRung:
    loss: Estimate  # of the delivered model
    champion_drop: Estimate  # test loss minus dev loss, of the champion's fold models
    untuned_drop: Estimate  # the same for a model that no search has chosen

    @property
    def files_differ(self) -> bool:
        """Whether the test rows are harder than dev for any model."""
        return self.untuned_drop.for_the_recipe.interval()[0] > 0


@dataclass(frozen=True)
class Ladder:
    """Losses. A rung is None where it does not exist, and NaN where its rows cannot tell."""

    level: Level
    train: Estimate
    train_dev: Estimate | None
    dev: Estimate
    optimism: Interval  # how much choosing on dev has flattered dev, by resampling
    test: TestRung | None = None
    unlabelled: bool = False  # deployment rows exist, but none has a label


def default_thresholds(
    given: Thresholds, metric: Metric, human: float | None, first_loss: float, constant: float
) -> dict[GapName, float]:
    """Scaled by the human level where there is one, and else by the best dev loss before any remedy."""
    scale = loss_scale(metric, first_loss, constant)
    if metric.is_rate:
        usual = min(ONE_POINT, max(SHARE_OF_HUMAN_RATE * (human or 0), SHARE_OF_RATE * scale))
    else:
        usual = SHARE_OF_HUMAN_LOSS * human if human and human > 0 else SHARE_OF_LOSS * scale
    usual = float(f"{max(usual, MIN_SHARE_OF_CONSTANT * abs(constant)):.2g}") or 1e-12
    return {name: usual if getattr(given, name) is None else getattr(given, name) for name in GAPS}


def loss_scale(metric: Metric, loss: float, constant: float) -> float:
    """What gains are measured as shares of. A scorer's zero means nothing, so its lead over a constant serves."""
    return abs(loss) if metric.is_bounded else abs(constant - loss) / 2


def diagnose(ladder: Ladder, metric: Metric, thresholds: dict[GapName, float], sizes: SplitSizes) -> Diagnosis:
    level, train, held_out = ladder.level, ladder.train, ladder.train_dev or ladder.dev
    # An estimated level is most of the doubt in the two gaps under it, and more held-out rows would not settle that.
    held_rows = 0 if level.forecast else sizes.train_dev or sizes.dev
    gaps: dict[GapName, Gap] = {
        "bias": _gap(_above(train, level), thresholds["bias"], held_rows),
        "variance": _gap(_variance(train, held_out, level), thresholds["variance"], held_rows),
        "mismatch": _mismatch(ladder, thresholds["mismatch"], sizes.dev),
        "dev_overfit": _dev_overfit(ladder, thresholds["dev_overfit"], sizes),
    }

    def shown(rung: Estimate | None) -> float | None:
        return metric.shown(rung.value) if rung and math.isfinite(rung.value) else None

    reference = _reference(level, metric)
    errors = Errors(
        human=reference.value if reference and reference.source == "given" else None,
        train=shown(train),
        train_dev=shown(ladder.train_dev),
        dev=shown(ladder.dev),
        test=shown(ladder.test.loss if ladder.test else None),
    )
    return conclude(errors, gaps, reference)


def _gap(size: Interval, threshold: float, rows: int, note: str = "") -> Gap:
    if math.isnan(size.value):
        return Gap(threshold=threshold, verdict="unclear", note="its rows lack a class")
    return Gap.measured(size.value, size.low, size.high, threshold, rows, note)


def _measured(difference: Estimate, plus: Interval = ZERO) -> Interval:
    """A difference of paired losses, plus an amount whose doubt is independent of theirs."""
    low, high = difference.for_the_recipe.interval()
    value = difference.value + plus.value
    below = math.hypot(difference.value - low, plus.value - plus.low)
    above = math.hypot(high - difference.value, plus.high - plus.value)
    return Interval(value=value, low=value - below, high=value + above)


def _above(rung: Estimate, level: Level) -> Interval:
    return _measured(rung - level.known, level.forecast or ZERO)


def _variance(train: Estimate, held_out: Estimate, level: Level) -> Interval:
    """Held-out loss above both the train loss and the level: fitting below the level is no variance."""
    over_level = _above(held_out, level)
    if math.isnan(train.value):
        return over_level
    over_train = _measured(held_out - train)
    smaller = min(over_level, over_train, key=lambda size: size.value)
    return smaller.but(low=min(over_level.low, over_train.low)) if level.forecast else smaller


def _mismatch(ladder: Ladder, threshold: float, dev_rows: int) -> Gap:
    if ladder.train_dev:
        difference = ladder.dev - ladder.train_dev
        luck = MISMATCH_LUCK * abs(difference.value)
        return _gap(_measured(difference, Interval(value=0.0, low=-luck, high=luck)), threshold, dev_rows)
    if ladder.unlabelled:
        return Gap(threshold=threshold, verdict="unclear", note="no deployment row has a label")
    return Gap(threshold=threshold)


def _dev_overfit(ladder: Ladder, threshold: float, sizes: SplitSizes) -> Gap:
    """What an untuned model also loses from dev to test is not the search's doing."""
    test = ladder.test
    if test is None:
        return _gap(ladder.optimism, threshold, sizes.dev, "estimated by resampling")
    if test.files_differ:
        note = "estimated by resampling, as the test rows are harder than dev for an untuned model too"
        return _gap(ladder.optimism, threshold, sizes.dev, note)
    excess = test.champion_drop - test.untuned_drop if test.untuned_drop.value > 0 else test.champion_drop
    return _gap(_measured(excess), threshold, sizes.test)


def _reference(level: Level, metric: Metric) -> Reference | None:
    if level.forecast is None:
        return Reference.given(round(metric.shown(level.value), 12))
    if math.isnan(level.value):
        return None
    loss = _measured(
        level.known, Interval(value=-level.forecast.value, low=-level.forecast.high, high=-level.forecast.low)
    )
    low, high = sorted(map(metric.shown, (max(loss.low, 0.0) if metric.is_bounded else loss.low, loss.high)))
    return Reference(value=metric.shown(loss.value), low=low, high=high, source="estimated")
