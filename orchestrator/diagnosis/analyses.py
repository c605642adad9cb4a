"""What the error and shift analyses find, as it is stored in the record."""

from typing import Literal

from ngauto.utils.frozen import Frozen


class MovedColumn(Frozen):
    name: str
    distance: float  # from 0 for the same distribution to 1 for no overlap
    change: str


class Shift(Frozen):
    """How deployment rows differ from training rows."""

    kinds: tuple[Literal["inputs", "labels", "relation"], ...]
    columns: tuple[MovedColumn, ...]
    labels: str | None  # how the target's own distribution moved
    rows_to_label: int | None = None  # where there are only unlabelled deployment rows


class Slice(Frozen):
    where: str
    rows: int
    error: float  # mean row loss inside the slice
    error_elsewhere: float
    most_gain: float  # in the metric, were every row of the slice predicted perfectly


class Suspect(Frozen):
    """A row that may be mislabelled."""

    source: str  # such as "data.train"
    row: int  # counted from 1 among that source's labelled rows
    label: str
    predicted: str
    confidence: float | None


class ClassScore(Frozen):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


class ErrorAnalysis(Frozen):
    row_loss: str  # what the slices' errors measure
    slices: tuple[Slice, ...]
    suspects: tuple[Suspect, ...]
    classes: tuple[ClassScore, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()  # true class by predicted class; empty past 30 classes
