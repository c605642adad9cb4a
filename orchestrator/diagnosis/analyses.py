"""What the error and shift analyses find, as it is stored in the log. New fields need a default, for older logs."""

from typing import Literal

from ngauto.utils.frozen import Frozen

ShiftKind = Literal["inputs", "labels", "relation"]
Point = tuple[float, float]


class MovedColumn(Frozen):
    name: str
    distance: float  # total variation: from 0 for the same distribution to 1 for no overlap
    change: str


class Shift(Frozen):
    """How deployment rows differ from training rows."""

    kinds: tuple[ShiftKind, ...]
    columns: tuple[MovedColumn, ...]
    labels: str | None  # how the target's own distribution moved
    rows_to_label: int | None = None  # where there are only unlabelled deployment rows


class Slice(Frozen):
    """Dev rows that meet a condition on one column, and have more loss than the rest."""

    where: str
    rows: int
    error: float  # mean row loss inside the slice
    error_elsewhere: float
    most_gain: float  # in the metric, were every row of the slice predicted perfectly


class Example(Frozen):
    """A dev row that the model gets wrong, with what a person needs to find it and judge it."""

    source: str  # such as "data.train"
    row: int  # its place among the rows of that source, from 1
    label: str
    predicted: str
    confidence: float | None  # the probability of the predicted class
    identifier: str = ""
    text: str = ""
    thumbnail: str = ""  # a JPEG in base64, so that the report outlives the photo's file


class ErrorGroup(Frozen):
    """Badly predicted texts or photos that resemble each other."""

    rows: int
    most_gain: float  # in the metric, were every row of the group predicted perfectly
    words: tuple[str, ...]  # that are much more common in the group than in other dev rows
    mistake: str  # the one that the model makes most often here
    examples: tuple[Example, ...]  # the worst first


class ClassScore(Frozen):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class Bin(Frozen):
    """Rows with similar predictions, and what was observed for them."""

    rows: int
    predicted: float
    observed: float
    low: float
    high: float


class RankingCurves(Frozen):
    """How well the scores rank one class above the rest."""

    label: str
    share: float  # of the rows that have this label
    roc: tuple[Point, ...]  # (false positive rate, true positive rate)
    roc_auc: float
    precision_recall: tuple[Point, ...]  # (recall, precision)
    average_precision: float


class PredictionCurves(Frozen):
    """What the report plots of the dev predictions. Classification has the first two, and regression the others."""

    calibration: tuple[Bin, ...] = ()  # the share of positives, or of right answers, with its 95% interval
    ranking: tuple[RankingCurves, ...] = ()
    residuals: tuple[Bin, ...] = ()  # the median of actual minus predicted, with its 10th and 90th percentiles
    scatter: tuple[Point, ...] = ()  # (predicted, actual) for a random sample


class ErrorAnalysis(Frozen):
    row_loss: str  # what the slices' errors measure
    slices: tuple[Slice, ...]
    suspects: tuple[Example, ...]  # rows that may be mislabelled
    classes: tuple[ClassScore, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()  # true class by predicted class; empty where there are many
    curves: PredictionCurves = PredictionCurves()
    groups: tuple[ErrorGroup, ...] = ()
