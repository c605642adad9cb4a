"""Knobs of well-known estimators, by class name, so that they need no table in the config."""

from typing import Any

from ngauto.knobs import Knob, Settings, one_of, span

_ALPHA = {"alpha": span("lambda", 1e-5, 1000.0)}
_C = {"C": span("lambda", 1e-4, 1000.0, inverse=True)}
_SVM = _C | {"gamma": span("capacity", 1e-4, 100.0), "kernel": one_of("other", "linear", "rbf", "poly")}
_LEAF = {"min_samples_leaf": span("lambda", 1, 200)}
_TREE = _LEAF | {"max_depth": span("capacity", 1, 40)}
_FOREST = _TREE | {"max_features": span("lambda", 0.05, 1.0, inverse=True), "n_estimators": span("length", 20, 1000)}
_RATE = {"learning_rate": span("length", 0.005, 0.5, inverse=True)}
_BOOSTING = _RATE | {"n_estimators": span("length", 10, 5000)}
_COLUMNS = {"reg_lambda": span("lambda", 0.001, 100.0), "colsample_bytree": span("lambda", 0.2, 1.0, inverse=True)}
_ROWS = {"subsample": span("lambda", 0.4, 1.0, inverse=True)}
_DEPTH = {"max_depth": span("capacity", 1, 12)}

KNOWN: dict[tuple[str, ...], dict[str, Knob]] = {
    ("Ridge", "RidgeClassifier", "ElasticNet", "HuberRegressor", "QuantileRegressor"): _ALPHA,
    ("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "MultinomialNB", "BernoulliNB", "ComplementNB"): _ALPHA,
    ("SGDClassifier", "SGDRegressor"): {"alpha": span("lambda", 1e-7, 1.0)},
    ("KernelRidge",): _ALPHA | {"gamma": span("capacity", 1e-4, 100.0)},
    ("LogisticRegression", "LinearSVC", "LinearSVR"): _C,
    ("SVC", "SVR"): _SVM,
    ("KNeighborsClassifier", "KNeighborsRegressor"): {"n_neighbors": span("lambda", 1, 100)},
    ("DecisionTreeClassifier", "DecisionTreeRegressor"): _TREE,
    ("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"): _FOREST,
    ("GradientBoostingClassifier", "GradientBoostingRegressor"): _BOOSTING | _LEAF | _ROWS | _DEPTH,
    ("AdaBoostClassifier", "AdaBoostRegressor"): _BOOSTING,
    ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"): {
        "max_leaf_nodes": span("capacity", 2, 512),
        "l2_regularization": span("lambda", 0.001, 100.0),
        "max_iter": span("length", 10, 5000),
        **_LEAF,
        **_RATE,
    },
    ("MLPClassifier", "MLPRegressor"): {
        "alpha": span("lambda", 1e-6, 30.0),
        "hidden_layer_sizes": one_of("capacity", [8], [32], [100], [128, 64], [256, 256]),
        "max_iter": span("length", 10, 2000),
    },
    ("PolynomialFeatures",): {"degree": span("degree", 1, 6)},
    ("LGBMModel",): {
        "num_leaves": span("capacity", 2, 512),
        "min_child_samples": span("lambda", 1, 300),
        **_BOOSTING,
        **_COLUMNS,
    },
    ("XGBModel",): _BOOSTING | _COLUMNS | _ROWS | _DEPTH | {"min_child_weight": span("lambda", 0.1, 100.0)},
    ("CatBoost",): {
        "depth": span("capacity", 2, 10),
        "l2_leaf_reg": span("lambda", 0.1, 100.0),
        "iterations": span("length", 20, 5000),
        **_RATE,
    },
}
# What these libraries use for a parameter that they report as unset.
UNSET: dict[str, Settings] = {
    "XGBModel": {
        "n_estimators": 100,
        "learning_rate": 0.3,
        "max_depth": 6,
        "min_child_weight": 1.0,
        "reg_lambda": 1.0,
        "subsample": 1.0,
        "colsample_bytree": 1.0,
    },
    "CatBoost": {"depth": 6, "l2_leaf_reg": 3.0, "iterations": 1000, "learning_rate": 0.03},
}
CATBOOST_SYNONYMS = {
    "n_estimators": "iterations",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "eta": "learning_rate",
}


def lineage(estimator: Any) -> set[str]:
    return {ancestor.__name__ for ancestor in type(estimator).__mro__}


def known_knobs(estimator: Any) -> tuple[dict[str, Knob], Settings]:
    """The knobs of the estimator and of all its parts, and the values of those that are unset."""
    nested = {f"{name}__": part for name, part in estimator.get_params().items() if hasattr(part, "get_params")}
    knobs: dict[str, Knob] = {}
    unset: Settings = {}
    for prefix, part in ({"": estimator} | nested).items():
        if isinstance(part, type):
            continue
        kinds = lineage(part)
        spelt = {
            usual: name
            for name, usual in CATBOOST_SYNONYMS.items()
            if "CatBoost" in kinds and name in part.get_params()
        }
        for table in (table for names, table in KNOWN.items() if kinds.intersection(names)):
            knobs |= {prefix + spelt.get(name, name): knob for name, knob in table.items()}
        for kind in kinds.intersection(UNSET):
            unset |= {prefix + spelt.get(name, name): value for name, value in UNSET[kind].items()}
    return knobs, unset
