"""What the diagnosis finds beside the gaps, as it is stored in the record."""

from typing import Literal

from ngauto.utils.frozen import Frozen

Advice = Literal["done", "more_rows", "deployment_rows", "more_time", "fix_labels", "new_columns"]


class Interval(Frozen):
    value: float
    low: float
    high: float

    def times(self, factor: float) -> Interval:
        return Interval(value=self.value * factor, low=self.low * factor, high=self.high * factor)


ZERO = Interval(value=0.0, low=0.0, high=0.0)


class RowsEffect(Frozen):
    """How one model's held-out loss depends on its training rows. The gain from more rows is forecast from this."""

    loss: float  # held-out, when fitted on all of them
    train_gap: float  # that loss minus the loss on the training rows
    # These two need a model on each half of the rows. They are None where time allowed none.
    averaging: Interval | None = None  # what the mean of those two models gains over one: how far they disagree
    doubling: Interval | None = None  # what all the rows gain over half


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
    forecasts: tuple[Forecast, ...]  # at 2, 4 and 8 times the rows
    above_human: bool  # train error is over the human level already, so rows alone cannot reach it


class Prospect(Frozen):
    """What this many times the rows, or the budget, is forecast to gain. A gain is positive where it is better."""

    times: int
    gain: Interval


class Outlook(Frozen):
    advice: Advice
    reason: str
    threshold: float  # nothing is advised that is forecast to gain less
    labelled_rows: int  # what `rows` multiplies
    rows: tuple[Prospect, ...]
    time: tuple[Prospect, ...]
