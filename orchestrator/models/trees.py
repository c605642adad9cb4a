"""Decision trees as plain arrays, which no version of scikit-learn can fail to load."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ngauto.features.arrays import chunks
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array, Index

PATHS_AT_ONCE = 64_000  # pairs of a row and a tree: enough to hide numpy's overhead, and few enough to stay in cache
ROWS_AT_ONCE = 4000
LEVELS_BETWEEN_CHECKS = 4  # setting the finished paths aside costs as much as going down a level


class TreeNodes(NamedTuple):
    """One tree as scikit-learn lays it out, with -1 for the children of a leaf."""

    left: Index
    right: Index
    feature: Index
    threshold: Array
    values: Any  # a row for each node, dense or sparse


@dataclass
class Trees(Storable, kind="trees"):
    """All the nodes of a forest, numbered with the splits first and then the leaves."""

    roots: Index
    features: Index  # of each split
    thresholds: Array  # a larger value goes to the second child
    children: Index  # (splits, 2)
    values: Any  # a row for each leaf; sparse where there are many classes, since nearly all are then 0

    @classmethod
    def of(cls, trees: Iterable[TreeNodes]) -> Trees:
        roots, features, thresholds, children, values = [], [], [], [], []
        splits = leaves = 0
        for tree in trees:
            is_split = tree.left >= 0
            # Leaves count down from -1 until the number of splits is known.
            number = np.where(is_split, splits + np.cumsum(is_split) - 1, -leaves - np.cumsum(~is_split))
            roots.append(number[0])
            features.append(tree.feature[is_split])
            thresholds.append(rounded_down(tree.threshold[is_split]))
            children.append(np.column_stack([number[tree.left[is_split]], number[tree.right[is_split]]]))
            values.append(sparse.csr_matrix(tree.values[np.flatnonzero(~is_split)], dtype=np.float32))
            splits, leaves = splits + len(features[-1]), leaves + values[-1].shape[0]

        def renumbered(nodes: Index) -> Index:
            return np.where(nodes < 0, splits - 1 - nodes, nodes).astype(np.int32)

        feature, by_leaf = np.concatenate(features), sparse.vstack(values, format="csr")
        return cls(
            roots=renumbered(np.array(roots)),
            features=feature.astype(np.min_scalar_type(feature.max(initial=0))),
            thresholds=np.concatenate(thresholds),
            children=renumbered(np.concatenate(children)),
            values=by_leaf if by_leaf.shape[1] > 2 else by_leaf.toarray(),
        )

    def mean(self, x: Array) -> Array:
        """For each row, the mean over the trees of the values in its leaf."""
        total = np.zeros((len(x), self.values.shape[1]))
        for rows in chunks(len(x), ROWS_AT_ONCE):
            block = np.ascontiguousarray(x[rows])
            groups = chunks(len(self.roots), PATHS_AT_ONCE // len(block))
            total[rows] = self._sum(np.vstack([self._leaves(block, self.roots[trees]) for trees in groups]))
        return total / len(self.roots)

    def _leaves(self, x: Array, roots: Index) -> Index:
        """The leaf that each row reaches in each tree, as (trees, rows). All paths go down a level at a time."""
        features, thresholds, children = self._tables
        cells, splits = x.ravel(), len(self.features)
        node: Index = np.repeat(roots.astype(np.intp), len(x))
        row_start = np.tile(np.arange(len(x)) * x.shape[1], len(roots))
        reached, unfinished = np.empty_like(node), np.arange(len(node))
        while len(node):
            for _ in range(LEVELS_BETWEEN_CHECKS):
                goes_right = cells.take(features.take(node) + row_start) > thresholds.take(node)
                node += node
                node += goes_right
                node = children.take(node)
            reached[unfinished] = node
            going = (node < splits).nonzero()[0]
            node, row_start, unfinished = node.take(going), row_start.take(going), unfinished.take(going)
        return (reached - splits).reshape(len(roots), len(x))

    @cached_property
    def _tables(self) -> tuple[Index, Array, Index]:
        """The features, thresholds and flattened children of all nodes. A leaf is its own child, so paths end."""
        splits, leaves = len(self.features), self.values.shape[0]
        children = np.concatenate([self.children.ravel(), np.repeat(np.arange(splits, splits + leaves), 2)])
        return np.pad(self.features, (0, leaves)).astype(np.intp), np.pad(self.thresholds, (0, leaves)), children

    def _sum(self, leaves: Index) -> Array:
        trees, rows = leaves.shape
        if not sparse.issparse(self.values):
            total: Array = self.values.take(leaves, axis=0).sum(axis=0, dtype=np.float64)
            return total
        layout = np.ones(leaves.size, dtype=np.float32), leaves.T.ravel(), np.arange(rows + 1) * trees
        reached = sparse.csr_matrix(layout, shape=(rows, self.values.shape[0]))
        return np.asarray((reached @ self.values).toarray())


def rounded_down(thresholds: Array) -> Array:
    """The float32 thresholds that send every float32 value the same way as these float64 ones do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
