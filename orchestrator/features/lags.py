"""features.lags: under data.time, the latest targets of each category, and their rolling means.

A new row will know no target later than training's end, however long ago that was. So the training rows are cut into
periods, and each row knows only the targets from before its period began.
"""

from dataclasses import dataclass

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.feature_ranking import rank_features, standardised_targets
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.features.target_encoding import MAX_CLASSES, MIN_ROWS_PER_VALUE, grouping_columns
from ngauto.features.value_keys import Columns, Grouping, ValueTable
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

WINDOWS = (1, 7, 28)  # of the latest times at which the category has rows
GROUPING_COLUMNS = 3  # the most important ones. The first two are also taken together, as a shop and an item would be.
MAX_VALUES = 100_000  # of a category or a pair, since each is stored with its lags for every period


class Lags(Step):
    """Its value is the number of periods."""

    name = "features.lags"
    ranks_features = True

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> Transform | None:
        time = fitting.problem.time_columns
        grouping = np.setdiff1d(grouping_columns(train.rows), time)
        if not time or not len(grouping):
            return None
        leading = rank_features(train).leading(grouping, GROUPING_COLUMNS)
        groupings: list[Columns] = [(column,) for column in leading]
        groupings += [(leading[0], leading[1])] if len(leading) > 1 else []
        # The early-stopping rows are the latest, so new rows' lags would be stale without them.
        parts, width = [train, *filter(None, [fitting.stop])], max(*leading, time[0]) + 1
        x, y = np.vstack([it.rows.x[:, :width] for it in parts]), np.concatenate([it.y for it in parts])
        weight = np.concatenate([it.weight for it in parts])
        weighted: Array = np.insert(standardised_targets(y, MAX_CLASSES), 0, 1, axis=1)  # the first sums the weights
        weighted *= weight[:, None]
        times, turn = np.unique(x[:, time[0]], return_inverse=True)
        firsts = np.unique(np.linspace(0, len(times), recipe.get(self.name) + 1).astype(np.int64))
        grouped = (Grouping.of(x, columns) for columns in groupings)
        most = min(len(x) / MIN_ROWS_PER_VALUE, MAX_VALUES)
        tables = [_rolling_means(groups, turn, weighted, firsts) for groups in grouped if len(groups.keys) <= most]
        return LagColumns(time[0], times[firsts[1:] - 1], tables) if tables else None

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        return shape.plus((GROUPING_COLUMNS + 1) * len(WINDOWS) * min(shape.problem.outputs, MAX_CLASSES))

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        return 0.08 + 1.6e-4 * shape.columns + 1e-6 * shape.rows


@dataclass
class LagColumns(Storable, kind="lag_columns"):
    time_column: int
    period_ends: Array  # the last time of each; a later row, or one with no time, is in one more period
    tables: list[ValueTable]  # their means are by key and then by period

    def __call__(self, rows: Rows) -> Rows:
        period = self.period_ends.searchsorted(rows.x[:, self.time_column])
        return rows.plus(np.hstack([table.means[table.places(rows.x), period] for table in self.tables]))


def _rolling_means(groups: Grouping, turn: Index, weighted: Array, firsts: Index) -> ValueTable:
    """`turn` ranks each row's time, and `firsts` are the turns with which periods begin."""
    turns = firsts[-1] + 1
    cells, cell = np.unique(groups.code * turns + turn, return_inverse=True)  # by key, and within it by time
    sums = np.column_stack([np.bincount(cell, column) for column in weighted.T])
    running = np.vstack([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])
    ends = cells.searchsorted(np.arange(len(groups.keys) + 1)[:, None] * turns + firsts)
    windows = [running[ends] - running[np.maximum(ends - size, ends[:, :1])] for size in WINDOWS]
    return groups.table(np.dstack([it[..., 1:] / np.where(it[..., :1] > 0, it[..., :1], np.nan) for it in windows]))
