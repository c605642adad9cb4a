"""Converters from the attributes of each class that format 1 pickled to the storable that predicts the same.

An object's parts have been converted by the time that it is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ngauto.features.augment import Resemble
from ngauto.features.clusters import ClusterDistances
from ngauto.features.components import Projection, WhitenedComponents
from ngauto.features.derived import DerivedColumns
from ngauto.features.images import Gradients
from ngauto.features.large_categories import LargeCategories
from ngauto.features.piecewise_linear import PiecewiseLinear
from ngauto.features.polynomial import Polynomial
from ngauto.features.scaling import Scaler
from ngauto.features.selection import SelectedColumns
from ngauto.features.sparse_design import SparseDesign
from ngauto.features.target_encoding import TargetEncoder
from ngauto.features.target_scaling import LogTarget, TargetScale
from ngauto.features.text import Words
from ngauto.features.value_keys import ValueTable
from ngauto.models.anomaly import Density
from ngauto.models.booster import Booster
from ngauto.models.distance import Distance
from ngauto.models.extra_trees import Forest
from ngauto.models.fitted import FittedRecipe
from ngauto.models.kernel_model import Embedding, KernelModel
from ngauto.models.linear import LinearModel
from ngauto.models.low_rank import Factors
from ngauto.models.network import Network
from ngauto.models.pipeline import FittedPipeline
from ngauto.models.svm import KernelMachine
from ngauto.models.trees import TreeNodes, Trees
from ngauto.models.user.fitted_estimator import FittedEstimator
from ngauto.utils.arrays import NO_ROWS


def _scaler(old: Any) -> Scaler:
    levels = [(column, code) for column, codes in old.levels.items() for code in codes]
    return Scaler.from_fields(
        scaling=old.scaling,
        joint_centre=old.joint_centre,
        joint_scale=old.joint_scale,
        joint_range=(-np.inf, np.inf),
        numeric=old.numeric,
        median=old.median,
        low=-old.reach,
        high=old.reach,
        centre=old.centre,
        scale=old.scale,
        with_gaps=old.gappy,
        curved=old.bent,
        knees=old.bend,
        rank_curves=getattr(old, "ranks", []),
        level_columns=np.array([column for column, _ in levels], dtype=np.int64),
        level_codes=np.array([code for _, code in levels], dtype=np.float32),
    )


def _derived(old: Any) -> DerivedColumns:
    formulas = [(operation.__name__, int(a), int(b)) for operation, a, b in old.pairs]
    return DerivedColumns(formulas, units=np.ones(len(formulas)))


def _polynomial(old: Any) -> Polynomial:
    (low, high), (_, degree) = old.range, old.powers.degree
    return Polynomial.from_fields(numeric=old.numeric, scaler=old.scaler, low=low, high=high, degree=degree)


def _target_encoder(old: Any) -> TargetEncoder:
    tables = [
        ValueTable(tuple(map(int, columns)), (1.0,) * len(columns), keys, np.pad(means, ((0, 1), (0, 0))))
        for columns, (keys, means) in old.tables.items()
    ]
    return TargetEncoder(tables)


def _design(old: Any) -> SparseDesign:
    small, large = NO_ROWS, []
    if getattr(old, "coder", None):
        codes = [np.where(np.isnan(categories), np.inf, categories) for categories in old.coder.categories_]
        small, large = old.small, list(zip(old.large.tolist(), codes, strict=True))
    strengths = np.full(max(len(old.scaler.sources), 1), 0.25 if old.words.kept else 1, dtype=np.float32)
    return SparseDesign.from_fields(small=small, scaler=old.scaler, strengths=strengths, words=old.words, large=large)


def _linear(old: Any) -> LinearModel:
    target = TargetScale(float(old.origin), log_link=hasattr(old.model, "link"))
    return LinearModel.of(old.model, _design(old), target, old.polynomial)


def _svm(old: Any) -> LinearModel | KernelMachine:
    design, target = _design(old), TargetScale(old.origin, old.unit)
    if hasattr(old.model, "kernel"):
        return KernelMachine.of(old.model, old.model._n_support, design, target)
    return LinearModel.of(old.model, design, target)


def _booster(old: Any) -> Booster:
    target = TargetScale(old.origin, log_link=old.exponential)
    return Booster.from_fields(large_categories=old.large, words=old.words, model_text=old._text, target=target)


def _forest(old: Any) -> Forest:
    def nodes(tree: Any, first: int) -> TreeNodes:
        columns = (tree.nodes[name] for name in ("left_child", "right_child", "feature", "threshold"))
        return TreeNodes._make([*columns, old.values[first : first + len(tree.nodes)]])

    trees = Trees.of(map(nodes, old.trees, old.first_nodes, strict=False))
    target = None if old.classes else TargetScale(float(old.origin))
    return Forest.from_fields(scaler=old.scaler, words=old.words, trees=trees, target=target)


def _distance(old: Any) -> Distance:
    heights = old.ramps.widths * np.expm1(old.bends.value)
    scales = old.first_scale * np.exp(old.scales.value + old.zoom.value)
    return Distance(old.ramps, heights, scales, old.mix.value if old.mix else None)


def _kernel_model(old: Any) -> KernelModel:
    return KernelModel.from_fields(
        embedding=old.placement,
        kernel=old.kernel,
        points=old.x,
        tf_idf=old.text if sparse.issparse(old.text) else None,
        centres=old.centres,
        cells=old.cells,
        target=TargetScale(),
    )


def _network(old: Any) -> Network:
    target = TargetScale(old.origin, old.unit, log_link=old.exponential)
    return Network.from_fields(
        scaler=old.scaler, words=old.words, bins=old.ramps, sizes=old.sizes, weights=old.weights, target=target
    )


def _factors(old: Any) -> Factors:
    target = TargetScale(float(old.mean), float(old.unit))
    return Factors.from_fields(columns=old.columns, values=old.values, tables=old.tables, target=target)


def _pipeline(old: Any) -> FittedPipeline:
    return FittedPipeline.from_fields(
        reads_characters=old.characters,
        transforms=old.steps,
        predictor=old.predictor,
        classes=old.classes,
        seen_classes=old.seen,
        offset=old.offset,
        relative_objective=None,
        log_target=LogTarget(old.log_unit, old.ceiling, old.rescale) if old.log_unit else None,
        bounds=None,
    )


def _recipe(old: Any) -> FittedRecipe:
    return FittedRecipe.from_fields(
        way=old.way,
        resemble=old.resemble,
        source=old.source,
        source_scale=TargetScale(),
        recalibration=old.base if old.way == "residual" else None,
        last=old.last,
    )


# By the name that each class had.
CONVERTERS: dict[str, Callable[[Any], object]] = {
    "Scaler": _scaler,
    "Words": lambda old: Words.from_fields(kept=old.kept),
    "Ramps": lambda old: PiecewiseLinear.from_fields(columns=old.columns, middles=old.middles, widths=old.lengths),
    "Gradients": lambda old: Gradients(old.shape),
    "Keep": lambda old: SelectedColumns(old.columns),
    "Derived": _derived,
    "Clusters": lambda old: ClusterDistances.from_fields(scaler=old.scaler, centres=old.means.cluster_centers_),
    "Polynomial": _polynomial,
    "Components": lambda old: Projection.from_fields(**vars(old)),
    "Rotated": lambda old: WhitenedComponents.from_fields(**vars(old)),
    "TargetMeans": _target_encoder,
    "LargeCategories": lambda old: LargeCategories(_target_encoder(old), list(old.counts.items())),
    "Resemble": lambda old: Resemble.from_fields(**vars(old)),
    "Density": lambda old: Density.from_fields(**vars(old)),
    "LinearModel": _linear,
    "Machine": _svm,
    "Booster": _booster,
    "Forest": _forest,
    "Distance": _distance,
    "Placement": lambda old: Embedding(**vars(old)),
    "KernelModel": _kernel_model,
    "Network": _network,
    "Factors": _factors,
    "FittedEstimator": lambda old: FittedEstimator.from_format_1(vars(old)),
    "Stage": _pipeline,
    "Fitted": _recipe,
}
