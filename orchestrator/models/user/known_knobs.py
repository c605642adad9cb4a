"""The hyperparameters to tune in well-known estimators and training functions, so that they need no `model.knobs`."""

from collections.abc import Mapping
from typing import Any

from ngauto.knobs import Knob, Settings, one_of, span
from ngauto.models.user.parts import lineage, params_of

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
DEPRECATED = "deprecated"  # what scikit-learn reports for an unset parameter that it is replacing
# What these libraries use for a parameter that they report as unset.
UNSET: dict[str, Settings] = {
    "LogisticRegression": {"C": 1.0},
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
# Values that work well on most tables, by a class that the estimator is or inherits from.
TYPICAL: dict[str, Settings] = {
    "BaseDecisionTree": {"max_depth": 10, "min_samples_leaf": 15},
    "BaseForest": {"max_depth": 30, "min_samples_leaf": 2, "max_features": 0.5, "n_estimators": 150},
    "KNeighborsMixin": {"n_neighbors": 15},
    "BaseMultilayerPerceptron": {"hidden_layer_sizes": [128, 64], "alpha": 0.1, "max_iter": 150},
    "BaseGradientBoosting": {"learning_rate": 0.07, "n_estimators": 300, "max_depth": 4, "subsample": 0.8},
    "BaseHistGradientBoosting": {"learning_rate": 0.07, "max_iter": 300, "max_leaf_nodes": 20, "min_samples_leaf": 20},
    "LGBMModel": {
        "learning_rate": 0.07,
        "n_estimators": 300,
        "num_leaves": 16,
        "min_child_samples": 15,
        "reg_lambda": 3.0,
        "colsample_bytree": 0.6,
    },
    "XGBModel": {
        "learning_rate": 0.07,
        "n_estimators": 300,
        "max_depth": 5,
        "reg_lambda": 5.0,
        "subsample": 0.8,
        "colsample_bytree": 0.6,
    },
    "CatBoost": {"learning_rate": 0.05, "iterations": 1000, "depth": 6, "l2_leaf_reg": 3.0},
}
# Other names for a knob. Where the user has set one, the knob goes by it, since the library would ignore or refuse
# the usual name beside it. LightGBM has more aliases, but prefers the usual name to each of those.
ALIASES: dict[str, dict[str, tuple[str, ...]]] = {
    "LGBMModel": {
        "n_estimators": (
            *("num_iterations", "n_iter", "nrounds", "max_iter", "num_tree", "num_round", "num_trees"),
            *("num_rounds", "num_iteration", "num_boost_round"),
        ),
        "min_child_samples": ("min_data_in_leaf", "min_data", "min_samples_leaf"),
        "reg_lambda": ("lambda_l2", "lambda"),
        "colsample_bytree": ("feature_fraction", "sub_feature"),
    },
    "XGBModel": {"learning_rate": ("learning_rate", "eta"), "reg_lambda": ("reg_lambda", "lambda")},
    "CatBoost": {
        "iterations": ("n_estimators", "num_boost_round", "num_trees"),
        "depth": ("max_depth",),
        "l2_leaf_reg": ("reg_lambda",),
        "learning_rate": ("eta",),
    },
}
# The usual names of a training function's arguments, each with its range and its typical value.
ARGUMENTS: dict[tuple[str, ...], tuple[Knob, float | None]] = {
    ("epochs", "n_epochs", "num_epochs", "max_epochs"): (span("length", 2, 300), 40),
    ("lr", "learning_rate"): (span("length", 1e-4, 0.1, inverse=True), 0.005),
    ("weight_decay", "l2"): (span("lambda", 1e-6, 1.0), None),  # its scale depends on the optimiser
    ("dropout", "dropout_rate"): (span("lambda", 0.0, 0.6, log=False), 0.1),
    ("width", "hidden", "hidden_size", "hidden_dim", "hidden_units", "units"): (span("capacity", 4, 512), 128),
    ("layers", "n_layers", "num_layers", "hidden_layers"): (span("capacity", 1, 4, log=False), 2),
    ("batch_size",): (span("other", 16, 1024), None),
}
TYPICAL_ARGUMENTS: Settings = {name: value for names, (_, value) in ARGUMENTS.items() for name in names if value}


def known_knobs(estimator: Any) -> dict[str, Knob]:
    """The knobs of the estimator and of all its parts."""
    knobs = by_part(estimator, {kind: table for kinds, table in KNOWN.items() for kind in kinds})
    for prefix, part in _parts(estimator).items():
        if "LGBMModel" in lineage(part) and (part.max_depth or 0) > 0:  # that limit, not num_leaves, may be what binds
            knobs[f"{prefix}max_depth"] = _DEPTH["max_depth"]
        # From scikit-learn 1.10 the penalty is alpha, unless the user has set C. The two cannot be set together.
        if "LogisticRegression" in lineage(part) and params_of(part).get("C") == DEPRECATED:
            del knobs[f"{prefix}C"]
            knobs[f"{prefix}alpha"] = span("lambda", 1e-3, 1e4)
    return knobs


def by_part(estimator: Any, tables: Mapping[str, Settings]) -> Settings:
    """What these tables hold for the estimator and its parts, under the names that its `set_params` takes."""
    return {
        prefix + spelling(part, name): value
        for prefix, part in _parts(estimator).items()
        for kind, table in tables.items()
        if kind in lineage(part)
        for name, value in table.items()
    }


def _parts(estimator: Any) -> dict[str, Any]:
    nested = {f"{name}__": part for name, part in params_of(estimator).items() if hasattr(part, "get_params")}
    return {prefix: part for prefix, part in ({"": estimator} | nested).items() if not isinstance(part, type)}


def spelling(estimator: Any, name: str) -> str:
    """The name under which this hyperparameter takes effect in the estimator."""
    aliases = [alias for kind in lineage(estimator).intersection(ALIASES) for alias in ALIASES[kind].get(name, ())]
    params = params_of(estimator) if aliases else {}
    return next((alias for alias in aliases if params.get(alias) is not None), name)


def argument_knobs(arguments: Settings) -> dict[str, Knob]:
    """The knobs among a training function's arguments, each with a range wide enough to hold the user's own value."""
    knobs = {}
    for names, (knob, _) in ARGUMENTS.items():
        for name in names:
            own = arguments.get(name)
            if type(own) is int or (type(own) is float and not knob.is_integer):
                low, high = knob.bounds
                knobs[name] = knob.but(low=min(low, own or low), high=max(high, own))
    return knobs
