"""Predicts a batch of rows with a LightGBM model's trees, several times sooner than LightGBM does.

LightGBM walks one row down one tree at a time, and the processor mispredicts many of its branches. Here a set of rows
is a bit set, so that one AND sends 64 rows down a split. Boosted trees are small and share few distinct conditions,
which is what makes this pay. The tests hold it to LightGBM's own predictions.
"""

import math
import re

import numpy as np
import pyarrow
import pyarrow.compute
from scipy import sparse

from ngauto.features.arrays import chunks
from ngauto.models.trees import rounded_down
from ngauto.utils.arrays import Array, Index

# These keep the arrays of each pass within the processor's cache.
CHUNK_ROWS, CONDITIONS_AT_ONCE, TREES_AT_ONCE, LEAVES_AT_ONCE = 2048, 128, 96, 4096
# The bits of LightGBM's `decision_type`. Its remaining one, for zero as missing, is never set by ngauto.
IS_CATEGORICAL, DEFAULT_LEFT, NAN_IS_MISSING = 1, 2, 8


class BitwiseTrees:
    """The trees in a LightGBM model's text."""

    def __init__(self, model_text: str) -> None:
        model = _ModelText(model_text)
        self.outputs = int(model.values("num_tree_per_iteration")[0])
        self.conditions = _Conditions(model)
        leaves, values = model.values("num_leaves"), model.values("leaf_value", np.float64)
        children = np.column_stack([model.values("left_child"), model.values("right_child")])
        first_leaf, first_split = _starts(leaves), _starts(leaves - 1)
        self.groups = []
        for trees in chunks(len(leaves), min(TREES_AT_ONCE, LEAVES_AT_ONCE // leaves.max())):
            start, stop = trees.start, min(trees.stop, len(leaves))
            splits = slice(int(first_split[start]), int(first_split[stop]))
            tree_outputs = np.arange(start, stop) % self.outputs == np.arange(self.outputs)[:, None]
            leaf_values = values[int(first_leaf[start]) : int(first_leaf[stop])]
            group = _TreeGroup(leaves[trees], children[splits], self.conditions.of_split[splits], leaf_values)
            self.groups.append((tree_outputs.astype(np.float64), group))

    def raw_scores(self, x: Array | sparse.csr_matrix) -> Array:
        """As `Booster.predict(x, raw_score=True)` gives them, with a column for each output."""
        scores = np.zeros((self.outputs, x.shape[0]))
        for rows in chunks(x.shape[0], CHUNK_ROWS):
            block = x[rows] if isinstance(x, np.ndarray) else x[rows].toarray()
            branches = self.conditions.branches(block)
            for tree_outputs, group in self.groups:
                scores[:, rows] += tree_outputs @ group.values_reached(branches, len(block))
        return scores.T


class _ModelText:
    """The `name=value value ...` lines of LightGBM's text format."""

    def __init__(self, text: str) -> None:
        self._text = text

    def lines(self, name: str) -> list[str]:
        return re.findall(f"\n{name}=(.*)", self._text)

    def values(self, name: str, dtype: type = np.int64) -> Array:
        """Those of every tree, joined. Arrow parses numbers ten times as fast as numpy."""
        lines = pyarrow.array([line for line in self.lines(name) if line], pyarrow.string())
        words = pyarrow.compute.split_pattern(lines, " ").flatten()
        return np.asarray(words.cast(pyarrow.from_numpy_dtype(dtype)))


class _Conditions:
    """The distinct tests that the splits make: the numeric ones, and then the categorical ones."""

    def __init__(self, model: _ModelText) -> None:
        feature, decision = model.values("split_feature"), model.values("decision_type")
        threshold = model.values("threshold", np.float64)
        is_numeric = (decision & IS_CATEGORICAL) == 0
        # Where training had no NaN, LightGBM reads one as 0.
        nan_goes_right = np.where(decision & NAN_IS_MISSING, (decision & DEFAULT_LEFT) == 0, threshold < 0)
        limit = rounded_down(threshold)
        key = _joined(2 * feature + nan_goes_right, limit.view(np.uint32))
        numeric = np.flatnonzero(is_numeric)
        _, first, distinct = np.unique(key[numeric], return_index=True, return_inverse=True)
        first = numeric[first]
        self.features, self.limits, self.nan_goes_right = feature[first], limit[first], nan_goes_right[first]
        self.of_split = np.empty(len(feature), dtype=np.int64)
        self.of_split[numeric] = distinct
        self.of_split[~is_numeric] = len(first) + np.arange(len(feature) - len(numeric))
        self._read_categorical(model, feature[~is_numeric])

    def _read_categorical(self, model: _ModelText, features: Index) -> None:
        """Each such split has a bit set, in 32-bit words, of the levels that go left."""
        boundaries = [np.array(line.split(), dtype=np.int64) for line in model.lines("cat_boundaries")]
        first_bit = 32 * _starts(np.concatenate([np.empty(0, np.int64), *map(np.diff, boundaries)]))
        words = model.values("cat_threshold").astype("<u4")
        set_bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        split = first_bit.searchsorted(set_bits, side="right") - 1
        levels, level = np.unique(_joined(features[split], set_bits - first_bit[split]), return_inverse=True)
        self.level_features, codes = np.divmod(levels, 2**32)
        self.level_codes = codes.astype(np.float32)
        self.left_levels = _unions(split, level, shape=(len(features), len(levels)))

    def branches(self, x: Array) -> Array:
        """The bit sets of the rows that go each way: row 2c is the left of condition c, and row 2c + 1 its right."""
        columns = np.zeros((x.shape[1], 64 * math.ceil(len(x) / 64)), dtype=np.float32)
        columns[:, : len(x)] = x.T
        numeric = len(self.features)
        branches = np.empty((numeric + self.left_levels.shape[0], 2, columns.shape[1] // 64), dtype=np.uint64)
        right = branches[:numeric, 1]
        for some in chunks(numeric, CONDITIONS_AT_ONCE):
            right[some] = _bit_sets(columns[self.features[some]] > self.limits[some, None])
        right[self.nan_goes_right] |= _bit_sets(np.isnan(columns))[self.features[self.nan_goes_right]]
        branches[numeric:, 1] = ~(
            self.left_levels @ _bit_sets(columns[self.level_features] == self.level_codes[:, None])
        )
        branches[:, 0] = ~branches[:, 1]
        return branches.reshape(-1, branches.shape[2])


class _TreeGroup:
    """Some trees, with their nodes numbered by depth, so that all the nodes of one depth are reached at once."""

    def __init__(self, leaves: Index, children: Index, conditions: Index, values: Array) -> None:
        """`children` is as LightGBM has it: a split's number within its tree, or the complement of a leaf's."""
        self.values, self.first_leaf, self.trees = values, _starts(leaves)[:-1, None], len(leaves)
        self.digits = max(int(leaves.max() - 1).bit_length(), 1)
        self.depths: list[tuple[Index, Index]] = []  # for each node of a depth, its parent and the branch to it
        first_split = _starts(leaves - 1)
        tree, code = np.arange(self.trees), np.where(leaves > 1, 0, ~0)
        trees, codes, numbered = [tree], [code], 0
        while len(parents := np.flatnonzero(code >= 0)):
            split = first_split[tree[parents]] + code[parents]
            branches: Array = 2 * conditions[split, None] + np.arange(2)
            self.depths.append((np.repeat(numbered + parents, 2), branches.ravel()))
            numbered += len(code)
            tree, code = np.repeat(tree[parents], 2), children[split].ravel()
            trees.append(tree)
            codes.append(code)
        tree, code = np.concatenate(trees), np.concatenate(codes)
        # For each binary digit and tree, the leaves whose number has that digit set.
        leaf = np.where(code < 0, ~code, 0)
        digit, node = np.nonzero(leaf & (1 << np.arange(self.digits)[:, None]))
        self.leaves_with_digit = _unions(digit * self.trees + tree[node], node, (self.digits * self.trees, len(code)))

    def values_reached(self, branches: Array, rows: int) -> Array:
        """The value of the leaf that each row reaches in each tree, as (trees, rows)."""
        reached = np.empty((self.leaves_with_digit.shape[1], branches.shape[1]), dtype=np.uint64)
        reached[: self.trees], start = ~np.uint64(0), self.trees
        for parents, branch in self.depths:
            nodes = reached[start : start + len(parents)]
            np.bitwise_and(reached.take(parents, axis=0), branches.take(branch, axis=0), out=nodes)
            start += len(parents)
        digits = np.unpackbits((self.leaves_with_digit @ reached).view(np.uint8), axis=1, count=rows)
        leaf = np.zeros((self.trees, rows), dtype=np.min_scalar_type(2**self.digits - 1))
        for digit in digits.reshape(self.digits, self.trees, rows)[::-1]:
            leaf += leaf
            leaf += digit
        values: Array = self.values.take(leaf + self.first_leaf)
        return values


def _joined(high: Array, low: Array) -> Array:
    """One integer for each pair of 32-bit ones."""
    joined: Array = high * 2**32 + low
    return joined


def _bit_sets(flags: Array) -> Array:
    return np.packbits(flags, axis=1).view(np.uint64)


def _unions(union: Index, member: Index, shape: tuple[int, int]) -> sparse.csr_matrix:
    """A matrix whose product with disjoint bit sets gives unions of them, since their sum has no carries."""
    return sparse.csr_matrix((np.ones(len(member), dtype=np.uint64), (union, member)), shape=shape)


def _starts(counts: Index) -> Index:
    """Where each of these runs starts when they are joined, and last where they end."""
    return np.concatenate([[0], np.cumsum(counts)])
