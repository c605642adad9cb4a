"""Models that users bring: some too plain, some too free, and some at their library's defaults."""

from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, tree

QUIET = {"verbose": -1}
# A name, its classifier and regressor, and their parameters.
STARTS = {
    "deep tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, {}),
    "stump": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, {"max_depth": 2}),
    "short boosting": (
        LGBMClassifier,
        LGBMRegressor,
        QUIET | {"n_estimators": 15, "num_leaves": 4, "learning_rate": 0.05},
    ),
    "hot boosting": (LGBMClassifier, LGBMRegressor, QUIET | {"learning_rate": 0.5, "min_child_samples": 2}),
    "default boosting": (LGBMClassifier, LGBMRegressor, QUIET),
    "shallow forest": (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        {"max_depth": 3, "n_estimators": 20},
    ),
    "linear": (linear_model.LogisticRegression, linear_model.Ridge, {}),
    "one neighbour": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, {"n_neighbors": 1}),
    "small network": (
        neural_network.MLPClassifier,
        neural_network.MLPRegressor,
        {"hidden_layer_sizes": [8], "max_iter": 20},
    ),
}


def model_for(name, task):
    classifier, regressor, params = STARTS[name]
    return {"estimator": regressor if task.kind == "regression" else classifier, "params": params}
