"""What the diagnosis finds, as it is stored in the record."""

from ngauto.utils.frozen import Frozen


class Interval(Frozen):
    value: float
    low: float
    high: float


class CurvePoint(Frozen):
    """Errors are in the metric's own units. `held_out` is train-dev where there is such a rung, and else dev."""

    rows: int
    train: float | None
    held_out: float


class Forecast(Frozen):
    rows: int
    held_out: Interval


class LearningCurve(Frozen):
    family: str
    points: tuple[CurvePoint, ...]  # by rising rows
    last_doubling: Interval  # what it gained
    forecasts: tuple[Forecast, ...]  # at 2 and 4 times the rows
    above_human: bool  # train error is over the human level already, so rows alone cannot reach it
