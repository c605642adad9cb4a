"""A dense, complete, evenly scaled matrix, for the families that need one."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri

from ngauto.data.rows import Rows, random_rows
from ngauto.features.arrays import chunks, filled
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

Scaling = Literal["standard", "soft", "rank"]
MAX_LEVELS = 48  # of one category that get a column each; rarer ones are left to target encoding
CHUNK_CELLS = 1_000_000  # quantiles are taken on a sample of this size, and rows are scaled this many cells at a time
MIN_SAMPLE_ROWS = 2000
RANK_POINTS = 48  # the quantiles between which `rank` interpolates
EXTRAPOLATION = 0.5  # a value counts up to this share of the training range beyond it, which lets a trend go on
OUTLIER_REACH = 25  # times the range of the middle 96% of a column: a training value further out is a typing error
FLAG_GAP = 1.4  # between a flag's two values, once scaled: about how far apart two standardised values usually lie
# A column gets a flag for its missing values if they are this share of the rows, or this many.
MIN_MISSING_SHARE, MIN_MISSING_ROWS = 0.005, 10
_LARGEST = float(np.finfo(np.float32).max)


class Scaler(Storable, kind="scaler"):
    """Imputes and flags missing values, clips and standardises numbers, and one-hot encodes common categories.

    `soft` also pulls long tails in, and `rank` makes each column normal. Two-valued columns are not standardised,
    which would make rare ones huge. The leading `rows.joint` columns, such as pixels, share one scale.
    """

    scaling: Scaling
    joint_centre: Array
    joint_scale: float
    joint_range: tuple[float, float]
    numeric: Index  # the other numeric columns; `median` to `scale` have a value for each
    median: Array
    low: Array  # the clipping bounds, less the median
    high: Array
    centre: Array
    scale: Array
    with_gaps: Index  # which of them get a flag for missing values
    curved: Index  # which of them `soft` or `rank` reshapes
    knees: Array  # for `soft`: how far from the median each of those turns from linear to logarithmic
    rank_curves: list[tuple[Array, Array]]  # for `rank`: quantiles, and the normal scores that they map to
    level_columns: Index  # for each one-hot column, its category column and its code
    level_codes: Array

    def __init__(self, rows: Rows, scaling: Scaling = "standard", extrapolation: float = EXTRAPOLATION) -> None:
        self.scaling = scaling
        self.numeric = rows.numeric[rows.numeric >= rows.joint]
        sample = rows.x[random_rows(len(rows), max(CHUNK_CELLS // max(rows.x.shape[1], 1), MIN_SAMPLE_ROWS))]
        # Ranges and gaps come from all rows, since a sample would miss a rare flag.
        lowest, highest = (filled(end.reduce(rows.x, axis=0)).astype(np.float64) for end in (np.fmin, np.fmax))
        missing = np.count_nonzero(np.isnan(rows.x), axis=0)[self.numeric]
        enough = min(MIN_MISSING_SHARE * len(rows), MIN_MISSING_ROWS)
        self.with_gaps = np.flatnonzero((missing > enough) & (missing < len(rows)))
        self._fit_joint(sample[:, : rows.joint], lowest[: rows.joint], highest[: rows.joint], extrapolation)
        self._fit_numbers(sample[:, self.numeric], lowest[self.numeric], highest[self.numeric], extrapolation)
        levels = [(column, code) for column in np.flatnonzero(rows.levels) for code in _common(rows.x[:, column])]
        self.level_columns = np.array([column for column, _ in levels], dtype=np.int64)
        self.level_codes = np.array([code for _, code in levels], dtype=np.float32)

    def _fit_joint(self, sample: Array, lowest: Array, highest: Array, extrapolation: float) -> None:
        sample = filled(sample)
        self.joint_centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.joint_scale, self.joint_range = 1.0, (0.0, 0.0)
        if len(lowest):
            self.joint_scale = float(np.sqrt(sample.var(axis=0, dtype=np.float64).mean())) or 1.0
            low, high = float(lowest.min()), float(highest.max())
            margin = extrapolation * (high - low)
            self.joint_range = (max(low - margin, -_LARGEST), min(high + margin, _LARGEST))

    def _fit_numbers(self, sample: Array, lowest: Array, highest: Array, extrapolation: float) -> None:
        ordered = np.sort(sample, axis=0)
        last_known = np.maximum(np.count_nonzero(~np.isnan(sample), axis=0) - 1, 0)

        def quantile(share: float) -> Array:
            found = ordered[np.round(last_known * share).astype(np.int64), np.arange(sample.shape[1])]
            return np.where(np.isnan(found), lowest, found)

        median, whole_range = quantile(0.5), highest - lowest
        bulk, middle = quantile(0.98) - quantile(0.02), quantile(0.85) - quantile(0.15)
        bulk = np.where(bulk > 0, bulk, whole_range)
        reach, margin = np.minimum(OUTLIER_REACH * bulk, _LARGEST), extrapolation * whole_range
        self.median = median.astype(np.float32)
        self.low = np.maximum(lowest - margin - median, -reach).astype(np.float32)
        self.high = np.minimum(highest + margin - median, reach).astype(np.float32)

        is_flag = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) <= 1
        self.curved = np.flatnonzero(~is_flag & (self.scaling != "standard"))
        self.knees = np.where(middle > 0, middle, bulk / 4)[self.curved].astype(np.float32)
        self.rank_curves = []
        if self.scaling == "rank":
            shares = (np.arange(RANK_POINTS) + 0.5) / RANK_POINTS
            points = np.array([quantile(share) - median for share in shares])
            self.rank_curves = [
                _rank_curve(points[:, column], ndtri(shares), float(self.low[column]), float(self.high[column]))
                for column in self.curved
            ]

        shaped = self._shaped(sample)
        self.centre = shaped.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = np.where(is_flag, whole_range / FLAG_GAP, shaped.std(axis=0, dtype=np.float64))
        self.scale = np.where(spread > 0, spread, 1).astype(np.float32)

    def _shaped(self, numbers: Array) -> Array:
        """Centred on the median, imputed, clipped and reshaped, but not yet standardised."""
        shaped: Array = numbers - self.median
        shaped[np.isnan(shaped)] = 0
        np.minimum(np.maximum(shaped, self.low, out=shaped), self.high, out=shaped)
        if self.scaling == "soft":
            shaped[:, self.curved] = np.arcsinh(shaped[:, self.curved] / self.knees)
        elif self.scaling == "rank":
            for column, curve in zip(self.curved, self.rank_curves, strict=True):
                shaped[:, column] = np.interp(shaped[:, column], *curve)
        return shaped

    @property
    def joint(self) -> int:
        return len(self.joint_centre)

    @cached_property
    def sources(self) -> Index:
        """For each column of the result, the column of `rows.x` that it comes from."""
        return np.concatenate([np.arange(self.joint), self.numeric, self.numeric[self.with_gaps], self.level_columns])

    def __call__(self, rows: Rows) -> Array:
        """The scaled float32 matrix. Estimators refuse one with no columns, so that becomes a column of zeros."""
        width = len(self.sources)
        if not width:
            return np.zeros((len(rows), 1), dtype=np.float32)
        scaled = np.empty((len(rows), width), dtype=np.float32)
        for chunk in chunks(len(rows), CHUNK_CELLS // width):
            np.concatenate(self._blocks(rows.x[chunk]), axis=1, out=scaled[chunk])
        return scaled

    def _blocks(self, x: Array) -> list[Array]:
        blocks = []
        if self.joint:
            blocks.append((filled(x[:, : self.joint]).clip(*self.joint_range) - self.joint_centre) / self.joint_scale)
        numbers = x[:, self.numeric]
        blocks.append((self._shaped(numbers) - self.centre) / self.scale)
        if len(self.with_gaps):
            blocks.append(np.isnan(numbers[:, self.with_gaps]))
        if len(self.level_columns):
            blocks.append(x.take(self.level_columns, axis=1) == self.level_codes)
        return blocks


def _common(codes: Array) -> Array:
    """The commonest levels of a category that occur more than once."""
    levels, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    common: Array = levels[order[counts[order] > 1]]
    return common


def _rank_curve(points: Array, normal: Array, low: float, high: float) -> tuple[Array, Array]:
    """Tied quantiles share the mean of their normal scores."""
    distinct, code = np.unique(points, return_inverse=True)
    if len(distinct) == 1:  # nearly all values are equal, and a flat curve would erase the rest
        return np.array([low, high]), np.array([low, high]) / (high - low)
    return distinct, np.bincount(code, normal) / np.bincount(code)
