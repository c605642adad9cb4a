"""`ngauto export` to ONNX: converts the model or distils it, and verifies the file in onnxruntime."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from ngauto.data.rows import Rows
from ngauto.delivery.destinations import check_destination, writing
from ngauto.delivery.distil import fit_student, with_student
from ngauto.delivery.evaluate import Measured, MetricMaker, shown_score
from ngauto.delivery.manifest import MODELS, Manifest
from ngauto.delivery.model import Model
from ngauto.delivery.onnx.graph import Graph
from ngauto.delivery.onnx.inputs import Inputs
from ngauto.delivery.onnx.scores import PREDICTION, PROBABILITIES, add_outputs, add_scores, converts
from ngauto.delivery.stored_rows import PredictedSample, TrainingSample
from ngauto.errors import InputError, RunError
from ngauto.evaluation.test_score import TestRows
from ngauto.metrics.scores import from_probabilities, labels, probabilities
from ngauto.models import storage
from ngauto.pretrained.settings import encoders_needed
from ngauto.utils.arrays import Array, Scores

CHECKED_SHARE = 0.1  # of the training sample, where there are no test rows
TOLERANCE = 1e-3  # of the predictions' size: ONNX sums its trees in float32
MAX_MISMATCHED_SHARE = 0.001  # a date's last bit may differ, and send a rare row down the other branch


@dataclass(frozen=True)
class ScoresOnTest:
    metric: str
    file: Measured
    champion: Measured
    of_a_twin: bool  # the delivered model has learnt the test rows, so a file made the same way without them is scored


@dataclass(frozen=True)
class OnnxExport:
    path: Path
    size: int  # in bytes
    distilled: bool
    left_out: dict[str, str]  # the columns that the file cannot carry, each with its kind
    renamed: dict[str, str]  # the columns whose input has another name
    verified_rows: int
    scores: ScoresOnTest | None
    agreement: str | None  # of a distilled file with the model, where there are no test rows


@dataclass(frozen=True)
class _File:
    content: bytes
    distilled: bool
    scores: Scores  # from onnxruntime, for the rows that it was verified on


def export_onnx(source: Path, output: Path, seconds: float, make_metric: MetricMaker) -> OnnxExport:
    check_destination(output)
    model = Model.load(source)
    manifest, inputs = model.manifest, Inputs(model.manifest)
    _check_exportable(source, manifest, inputs)
    sample: TrainingSample = storage.loads_tree((source / MODELS / manifest.attachments["train"]).read_bytes())
    train, test = sample.stored.rows(), _test_sample(source, manifest)
    is_test_row = np.isin(sample.positions, [] if test is None else test.positions)
    twin = _before_refit(source, manifest)
    scores = agreement = None
    if test is None or (twin is None and is_test_row.any()):
        checked, train = (train.take(part) for part in np.split(np.arange(len(train)), [_checked_count(train)]))
        file = _build(model, inputs, train, checked.x, seconds)
        agreement = _agreement(manifest, file.scores, model.scores(checked)) if file.distilled else None
    elif twin is None:
        file = _build(model, inputs, train, test.x, seconds)
        scores = _test_scores(manifest, test, file.scores, make_metric, of_a_twin=False)
    else:
        scored = _build(twin, inputs, train.take(np.flatnonzero(~is_test_row)), test.x, seconds / 2)
        file = _build(model, inputs, train, test.x, seconds / 2)
        scores = _test_scores(manifest, test, scored.scores, make_metric, of_a_twin=True)
    with writing(output) as partial:
        partial.write_bytes(file.content)
    size, verified = len(file.content), len(file.scores)
    return OnnxExport(output, size, file.distilled, inputs.left_out, inputs.renamed, verified, scores, agreement)


def _check_exportable(source: Path, manifest: Manifest, inputs: Inputs) -> None:
    instead = "Export the model to a folder instead."
    if encoders := encoders_needed(part.recipe for part in manifest.parts if part.files):
        raise InputError(
            f"The model needs the encoder {encoders[0]['name']}, which ONNX export cannot carry. {instead}"
        )
    if not inputs.names or "image" in inputs.left_out.values():
        columns = ", ".join(f"{name!r} ({kind})" for name, kind in inputs.left_out.items())
        raise InputError(f"An ONNX file cannot carry {columns}, and the model cannot do without. {instead}")
    if "train" not in manifest.attachments:
        raise InputError(
            f"{source} holds no sample of rows to verify an ONNX file on: it is an export, or an earlier ngauto stored "
            "it. Export from the run itself, or from the output of `ngauto refit`."
        )


def _checked_count(train: Rows) -> int:
    return max(int(CHECKED_SHARE * len(train)), 1)


def _test_sample(source: Path, manifest: Manifest) -> PredictedSample | None:
    name = manifest.attachments.get("test")
    return None if name is None else storage.loads_tree((source / MODELS / name).read_bytes())


def _before_refit(source: Path, manifest: Manifest) -> Model | None:
    """The model that the test rows scored, if the delivered one has learnt from them since."""
    if not any(part.tested_files for part in manifest.parts):
        return None
    parts = tuple(part.but(files=part.tested_files or part.files) for part in manifest.parts)
    return Model.of(manifest.but(parts=parts), source)


def _build(model: Model, inputs: Inputs, train: Rows, checked: Array, seconds: float) -> _File:
    """A file that onnxruntime runs to the same predictions as the Python model that it was converted from."""
    if not inputs.left_out and converts(model) and (file := _converted(model, inputs, checked, distilled=False)):
        return file
    student = with_student(model, fit_student(model, train, seconds, without=list(inputs.left_out)))
    if file := _converted(student, inputs, checked, distilled=True):
        return file
    raise RunError(
        "The ONNX file does not predict as the model does, so it was not written. Export to a folder instead."
    )


def _converted(model: Model, inputs: Inputs, checked: Array, *, distilled: bool) -> _File | None:
    """None if the file's predictions differ. Both sides start from raw columns, so the encoding is verified too."""
    graph, target = Graph(), model.manifest.target
    add_outputs(graph, add_scores(graph, inputs.add_features(graph), model), model.manifest)
    metadata = {"target": target.name} | ({"classes": json.dumps(model.classes_.tolist())} if target.classes else {})
    content = graph.to_model(metadata).SerializeToString()

    table = inputs.raw_table(checked)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (given,) = session.run([PROBABILITIES if target.classes else PREDICTION], inputs.feed(table))
    expected = model.scores(model.encoder.encode(table))
    if target.classes:
        given, expected = given[:, np.argsort(np.argsort(target.labels(), kind="stable"))], probabilities(expected)
    allowed = TOLERANCE * (1.0 if target.classes else expected.std() + TOLERANCE * np.abs(expected).max())
    if np.mean(~(np.abs(given - expected) <= allowed).all(axis=1)) > MAX_MISMATCHED_SHARE:
        return None
    return _File(content, distilled, from_probabilities(given) if target.classes else given)


def _test_scores(
    manifest: Manifest, test: PredictedSample, scores: Scores, make_metric: MetricMaker, *, of_a_twin: bool
) -> ScoresOnTest:
    is_unknown = (test.y < 0) & bool(manifest.target.classes)
    metric = make_metric(manifest, test.truth.take(~is_unknown))
    rows = TestRows.of(test.truth, metric, manifest.target.classes)
    losses = (rows.loss(manifest.clipped(each), manifest.threshold) for each in (scores, test.scores))
    file, champion = (shown_score(metric, loss, len(scores)) for loss in losses)
    return ScoresOnTest(metric.name, file, champion, of_a_twin)


def _agreement(manifest: Manifest, given: Scores, expected: Scores) -> str:
    if manifest.target.classes:
        same = np.mean(labels(given, manifest.threshold) == labels(expected, manifest.threshold))
        return f"it predicts the same class as the model in {same:.1%}"
    difference = float(np.sqrt(np.mean((given - expected) ** 2)))
    return f"it differs from the model by an RMS of {difference:.3g}; the predictions' spread is {expected.std():.3g}"
