"""Learning curves: what the last doubling of the rows gained, and what the next may."""

import math
from collections.abc import Sequence
from itertools import pairwise

from ngauto.diagnosis.findings import CurvePoint, Forecast, Interval, LearningCurve
from ngauto.diagnosis.gaps import GapName
from ngauto.metrics.base import Metric
from ngauto.metrics.estimate import Estimate

# Each doubling gains this share of the one before: 0.5 if error falls as 1/n, and 0.71 as 1/√n.
DECAY, MIN_DECAY, MAX_DECAY = 0.62, 0.1, 1.25


def learning_curve(
    family: str, rungs: Sequence[tuple[int, Estimate, Estimate]], metric: Metric, human: float | None
) -> LearningCurve:
    """From (rows, train loss, held-out loss) at two or more sizes, each twice the one before."""
    gains = [fewer[2] - more[2] for fewer, more in pairwise(rungs)]
    rows, train, held = rungs[-1]
    last = gains[-1]
    likely = last.value if len(gains) == 1 else 0.6 * last.value + 0.4 * DECAY * gains[-2].value
    low, high = last.for_the_recipe.interval()
    forecasts = []
    for doublings in (1, 2):

        def ahead(gain: float, decay: float, doublings: int = doublings) -> float:
            return max(gain, 0) * sum(decay**step for step in range(1, doublings + 1))

        worst, best = held.for_the_recipe.interval()[::-1]
        middle = held.value - ahead(likely, DECAY)
        above = math.hypot(worst - held.value, ahead(likely, DECAY) - ahead(min(low, likely), MIN_DECAY))
        below = math.hypot(held.value - best, ahead(max(high, likely), MAX_DECAY) - ahead(likely, DECAY))
        floor = min(human, held.value) if human is not None else 0.0 if metric.is_bounded else -math.inf
        ends = sorted(metric.shown(max(loss, floor)) for loss in (middle - below, middle, middle + above))
        forecasts.append(
            Forecast(rows=rows * 2**doublings, held_out=Interval(low=ends[0], value=ends[1], high=ends[2]))
        )
    return LearningCurve(
        family=family,
        points=tuple(
            CurvePoint(
                rows=size,
                train=None if math.isnan(fit.value) else metric.shown(fit.value),
                held_out=metric.shown(out.value),
            )
            for size, fit, out in rungs
        ),
        last_doubling=Interval(value=last.value, low=low, high=high),
        forecasts=tuple(forecasts),
        above_human=human is not None and train.interval()[0] > human,
    )


def gap_from_probes(curve: LearningCurve, capacity_gain: float | None) -> tuple[GapName, str]:
    """With no human level: does held-out error answer more to rows, or to capacity?"""
    loses = f"half the rows cost {curve.last_doubling.value:.2g}"
    if capacity_gain is None:
        return "variance" if curve.last_doubling.low > 0 else "bias", f"a probe found that {loses}"
    gap: GapName = "bias" if capacity_gain > DECAY * curve.last_doubling.value else "variance"
    return gap, f"probes point to {gap}: {loses}, and more capacity gained {capacity_gain:.2g}"
