"""Model families, in the order that `architecture` tries them."""

from ngauto.models.anomaly import Anomaly
from ngauto.models.base import Family
from ngauto.models.catboost import CatBoost
from ngauto.models.extra_trees import ExtraTrees
from ngauto.models.gaussian_process import GaussianProcess
from ngauto.models.kernel import KernelRidge
from ngauto.models.lightgbm import LightGBM
from ngauto.models.linear import Linear
from ngauto.models.low_rank import LowRank
from ngauto.models.mlp import MLP
from ngauto.models.nca import NCA
from ngauto.models.svm import SVM
from ngauto.pretrained.fine_tuning import FineTuned

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        LightGBM(),
        Linear(),
        LowRank(),
        GaussianProcess(),
        KernelRidge(),
        MLP(),
        ExtraTrees(),
        NCA(),
        Anomaly(),
        SVM(),
        CatBoost(),
        FineTuned(),
    )
}
DEFAULT_FAMILY = FAMILIES["lightgbm"]
