"""The pipeline as its owner wrote it: too many rounds, too fast. An XGBClassifier works alike."""

from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def build():
    columns = ColumnTransformer(
        [
            ("numbers", StandardScaler(), ["months", "bill", "calls"]),
            ("categories", OneHotEncoder(handle_unknown="ignore"), ["plan", "region"]),
        ]
    )
    return Pipeline([("columns", columns), ("trees", LGBMClassifier(n_estimators=300, learning_rate=0.3, verbose=-1))])
