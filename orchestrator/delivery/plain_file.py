"""estimator.pkl: the user's own fitted model, in a file that loads without ngauto."""

import copy
import logging
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ngauto.data.rows import Rows, random_rows
from ngauto.delivery.model import Model
from ngauto.metrics.scores import probabilities, threshold_probability
from ngauto.models.user import tree_columns
from ngauto.models.user.fitted_estimator import FittedEstimator
from ngauto.models.user.inputs import ScaledMatrix, TreeTable
from ngauto.record.folder import replace_file
from ngauto.utils.arrays import Scores
from ngauto.utils.usercode import describe

log = logging.getLogger(__name__)

PLAIN_FILE = "estimator.pkl"
ROWS_TO_VERIFY = 2000
TOLERANCE = 1e-4  # of a probability, or of the predictions' size; float32 models differ a little between batches


def write_plain_file(folder: Path, model: Model, rows: Rows) -> str | None:
    """Writes the file if `model` is the user's own, reads the table, and predicts the same once loaded from it.

    Otherwise any earlier file is removed, since it would hold another model.
    """
    (folder / PLAIN_FILE).unlink(missing_ok=True)
    if len(model.fitted) != 1 or model.attachments.student is not None:  # a blend, or a model distilled for speed
        return None
    fitted = model.fitted[0][0].last.predictor
    if not isinstance(fitted, FittedEstimator) or isinstance(fitted.inputs, ScaledMatrix):
        return None
    rows = rows.take(random_rows(len(rows), ROWS_TO_VERIFY))
    expected, fault = model.scores(rows), None
    cloudpickle.register_pickle_by_value(tree_columns)
    for candidate in _candidates(fitted):
        try:
            # The default configuration, since whoever loads the file may not have called set_config.
            with warnings.catch_warnings(action="ignore"), sklearn.config_context(transform_output="default"):
                content = cloudpickle.dumps(_with_threshold(candidate, fitted, model.manifest.threshold, rows))
                found = fitted.scores_of(pickle.loads(content), rows.frame.copy() if rows.frame is not None else None)
        except Exception as error:  # noqa: BLE001 - the user's code may raise anything, and the run's model stands
            fault = f"fails with {describe(error)}"
            continue
        # The delivered model keeps to a bound that the target plainly has, such as 0. The user's own is left as it is.
        if _agree(model.manifest.clipped(found), expected, classes=bool(fitted.labels)):
            replace_file(folder / PLAIN_FILE, content)
            return PLAIN_FILE
        fault = "does not predict what the delivered model does"
    log.warning("%s is not written: by itself your model %s. Use ngauto.load.", PLAIN_FILE, fault)
    return None


def _candidates(fitted: FittedEstimator) -> Iterator[Any]:
    """The bare estimator first, and then that estimator behind the conversions that its columns needed."""
    estimator, output = fitted.estimator, fitted.sklearn_config["transform_output"]
    if output != "default" and hasattr(estimator, "set_output"):
        estimator = copy.deepcopy(estimator).set_output(transform=output)
    yield estimator
    if isinstance(fitted.inputs, TreeTable):
        convert = FunctionTransformer(tree_columns.convert_columns, kw_args=fitted.inputs.fields())
        yield Pipeline([("columns", convert), ("model", estimator)])


def _with_threshold(estimator: Any, fitted: FittedEstimator, threshold: float, rows: Rows) -> Any:
    """So that `predict` applies a tuned threshold too."""
    if not threshold or len(fitted.labels) != 2:
        return estimator
    on_probability = hasattr(estimator, "predict_proba")
    return FixedThresholdClassifier(
        FrozenEstimator(estimator),
        threshold=threshold_probability(threshold) if on_probability else threshold,
        pos_label=fitted.labels[1],
        response_method="predict_proba" if on_probability else "decision_function",
    ).fit(rows.frame, np.resize(fitted.labels, len(rows)))  # frozen, so nothing is learnt from these labels


def _agree(found: Scores, expected: Scores, *, classes: bool) -> bool:
    if found.shape != expected.shape:
        return False
    if classes:
        return bool(np.allclose(probabilities(found), probabilities(expected), rtol=0, atol=TOLERANCE))
    return bool(np.allclose(found, expected, rtol=0, atol=TOLERANCE * (np.ptp(expected) or abs(expected).max())))
