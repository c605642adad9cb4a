"""The built-in remedies, a file each. This list is the one place that hands them to the loop."""

from ngauto.remedy import Remedy
from ngauto.strategies.adapt import Adapt
from ngauto.strategies.architecture import Architecture
from ngauto.strategies.augmentation import Augmentation
from ngauto.strategies.blend import Blend
from ngauto.strategies.capacity import Capacity
from ngauto.strategies.early_stopping import EarlyStopping
from ngauto.strategies.fewer_features import FewerFeatures
from ngauto.strategies.grow_dev import GrowDev
from ngauto.strategies.lambda_ import Lambda
from ngauto.strategies.more_data import MoreData
from ngauto.strategies.more_features import MoreFeatures
from ngauto.strategies.polynomial_degree import PolynomialDegree
from ngauto.strategies.threshold import Threshold
from ngauto.strategies.train_longer import TrainLonger
from ngauto.strategies.transfer import Transfer

REMEDIES: dict[str, Remedy] = {
    remedy.name: remedy
    for remedy in (
        Lambda(),
        Capacity(),
        PolynomialDegree(),
        TrainLonger(),
        MoreFeatures(),
        Architecture(),
        EarlyStopping(),
        FewerFeatures(),
        Augmentation(),
        Transfer(),
        MoreData(),
        Blend(),
        Adapt(),
        GrowDev(),
        Threshold(),
    )
}
