"""A dense, complete, evenly scaled matrix, for the families that need one."""

from typing import Literal

import numpy as np
from scipy.special import ndtri

from ngauto.data.rows import Rows
from ngauto.utils.arrays import Array

Scaling = Literal["standard", "soft", "rank"]
MAX_LEVELS = 48  # of one category that get a column each
SAMPLE_CELLS = 1_000_000
RANK_POINTS = 48


class Scaler:
    """Fills gaps and flags them, scales numbers, and gives each common category a column.

    `soft` pulls long tails in, and `rank` makes each column normal. Flags stay 0 or 1, so that rare ones stay small.
    """

    def __init__(self, rows: Rows, scaling: Scaling = "standard") -> None:
        self.joint, self.scaling = rows.joint, scaling
        self.numeric = rows.numeric[rows.numeric >= rows.joint]
        sample = rows.x[:: max(rows.x.size // SAMPLE_CELLS, 1)] if len(rows) > 2000 else rows.x
        pixels = np.nan_to_num(sample[:, : self.joint])
        self.joint_centre = pixels.mean(axis=0)
        self.joint_scale = float(np.sqrt(pixels.var(axis=0).mean())) or 1.0 if self.joint else 1.0
        self._fit_numbers(sample[:, self.numeric])
        self.levels = {int(column): _common_levels(rows.x[:, column]) for column in np.flatnonzero(rows.levels)}
        coded = [np.full(len(levels), column) for column, levels in self.levels.items()]
        self.sources = np.concatenate([np.arange(self.joint), self.numeric, self.numeric[self.gappy], *coded])

    def _fit_numbers(self, values: Array) -> None:
        ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)

        def quantile(share: float) -> Array:
            places = np.round(np.maximum(known - 1, 0) * share).astype(np.int64)
            found: Array = np.nan_to_num(ordered[places, np.arange(values.shape[1])])
            return found

        self.gappy = np.flatnonzero((known > 0) & (known < 0.995 * len(values)))
        self.median = quantile(0.5)
        whole_range, bulk = quantile(1) - quantile(0), quantile(0.98) - quantile(0.02)
        self.reach = 25 * np.where(bulk > 0, bulk, whole_range)
        flag = (np.diff(ordered, axis=0) > 0).sum(axis=0) <= 1
        self.bent = np.flatnonzero(~flag) if self.scaling != "standard" else np.empty(0, dtype=np.int64)
        middle = quantile(0.85) - quantile(0.15)
        self.bend = np.where(middle > 0, middle, self.reach / 100)[self.bent]
        if self.scaling == "rank":
            shares = (np.arange(RANK_POINTS) + 0.5) / RANK_POINTS
            points = (np.array([quantile(share) for share in shares]) - self.median)[:, self.bent]
            self.ranks = [_rank_curve(column, ndtri(shares)) for column in points.T]
        shaped = self._shaped(values)
        self.centre = shaped.mean(axis=0)
        spread = np.where(flag, whole_range / 1.4, shaped.astype(np.float64).std(axis=0))
        self.scale = np.where(spread > 0, spread, 1).astype(np.float32)

    def _shaped(self, values: Array) -> Array:
        shaped: Array = values - self.median
        shaped[np.isnan(shaped)] = 0
        shaped.clip(-self.reach, self.reach, out=shaped)
        if self.scaling == "soft":
            shaped[:, self.bent] = np.arcsinh(shaped[:, self.bent] / self.bend)
        elif self.scaling == "rank":
            for column, curve in zip(self.bent, self.ranks, strict=True):
                shaped[:, column] = np.interp(shaped[:, column], *curve)
        return shaped

    def __call__(self, rows: Rows) -> Array:
        dense = np.empty((len(rows), max(len(self.sources), 1)), dtype=np.float32)
        dense[:, -1] = 0
        step = max(SAMPLE_CELLS // dense.shape[1], 1)
        for start in range(0, len(rows), step):
            x = rows.x[start : start + step]
            numbers = x[:, self.numeric]
            parts = [
                (np.nan_to_num(x[:, : self.joint]) - self.joint_centre) / self.joint_scale,
                (self._shaped(numbers) - self.centre) / self.scale,
                np.isnan(numbers[:, self.gappy]),
                *(x[:, [column]] == levels for column, levels in self.levels.items()),
            ]
            np.concatenate(parts, axis=1, out=dense[start : start + step, : len(self.sources)])
        return dense


def _common_levels(codes: Array) -> Array:
    levels, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    common: Array = levels[order[counts[order] > 1]]
    return common


def _rank_curve(points: Array, normal: Array) -> tuple[Array, Array]:
    distinct, code = np.unique(points, return_inverse=True)
    return distinct, np.bincount(code, normal) / np.bincount(code)
