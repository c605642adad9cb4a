"""The samples of its rows that a run stores with each model it publishes.

Storing them takes milliseconds. Intervals, explanations and ONNX files are worked out from them when first asked for.
"""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from ngauto.data.dataset import DEV, Dataset
from ngauto.data.rows import random_rows
from ngauto.data.split import truth_of
from ngauto.delivery.feed_profile import FeedProfile
from ngauto.delivery.manifest import MODELS, Attachment, Manifest
from ngauto.delivery.stored_rows import PredictedSample, StoredRows, TrainingSample
from ngauto.models import storage
from ngauto.record.folder import replace_file
from ngauto.utils.arrays import Index, Scores

MAX_ROWS = 20_000  # a 90% interval that is calibrated on this many is within half a point
MAX_BYTES = 6_000_000  # for each sample, so that writing it stays near 10 ms
MIN_ROWS = 200  # however wide the table is
REFERENCE_ROWS = 256  # their mean prediction is the baseline of an explanation
MAX_PROFILED_CELLS = 400_000  # about 20 ms of work
BYTES_PER_COUNT = 8  # a value and a column number, in a sparse matrix


@dataclass(frozen=True)
class Predicted:
    """The champion's scores for rows that it did not learn from."""

    rows: Index  # positions in the dataset
    scores: Scores  # NaN for a row that was not scored

    def scored_only(self) -> Predicted:
        scored = ~np.isnan(self.scores[:, 0])
        return Predicted(self.rows[scored], self.scores[scored])


def with_samples(
    manifest: Manifest,
    folder: Path,
    dataset: Dataset,
    *,
    train: Index,
    dev: Predicted | None = None,
    test: Predicted | None = None,
    error_ratio: float = 1.0,
) -> Manifest:
    """Write the samples under `folder`, and return the manifest that names them.

    `error_ratio` is the expected size of the delivered model's errors over that of the out-of-fold ones. It is under 1
    where the delivered model has learnt from more rows than a fold's, and narrows its intervals to match.
    """
    roles = (manifest.weight, manifest.group, manifest.time)
    manifest = manifest.but(role_columns=tuple(column for column in dataset.schema.columns if column.name in roles))
    manifest = _with_training_rows(manifest, folder, dataset, train)
    if dev is not None:
        manifest = manifest.attached(folder, "dev", storage.dumps(_sample_of(dataset, dev, error_ratio)))
    if test is not None:
        manifest = manifest.attached(folder, "test", storage.dumps(_sample_of(dataset, test, 1.0)))
    return manifest


def with_intervals_of(manifest: Manifest, folder: Path, source: Manifest, source_folder: Path) -> Manifest:
    """Give a refitted model the intervals of the run that found its recipe, since a refit holds no rows out."""
    if manifest.target.classes != source.target.classes:
        return manifest
    kinds: tuple[Attachment, ...] = ("dev", "intervals")
    for kind in kinds:
        if name := source.attachments.get(kind):
            manifest = manifest.attached(folder, kind, (source_folder / MODELS / name).read_bytes())
    layout = source.interval_layout or source.layout
    return manifest.but(interval_layout=None if layout == manifest.layout else layout)


def _random_part(positions: Index, count: int) -> Index:
    """At most `count` of the positions, in a random order that is the same each time."""
    return np.random.default_rng(0).choice(positions, min(count, len(positions)), replace=False)


def _with_training_rows(manifest: Manifest, folder: Path, dataset: Dataset, train: Index) -> Manifest:
    """These files depend on the rows alone, so all the champions of a run share them."""
    count = _rows_that_fit(_bytes_per_row(dataset))
    # A small dev file shows what deployment looks like, and must not be crowded out by a large training file.
    from_dev = _random_part(train[dataset.origin[train] == DEV], count // 4)
    chosen = _random_part(np.union1d(_random_part(train, count), from_dev), count)
    key = sha256(dataset.contents[chosen].tobytes() + dataset.layout.model_dump_json().encode()).hexdigest()[:12]
    kinds: tuple[Attachment, ...] = ("train", "reference", "feed")
    names = {kind: f"{kind}-{key}{storage.SUFFIX}" for kind in kinds}
    if not all((folder / MODELS / name).exists() for name in names.values()):
        rows = dataset.sample.rows
        profiled = chosen[: max(MAX_PROFILED_CELLS // max(rows.x.shape[1], 1), MIN_ROWS)]
        contents = {
            "train": TrainingSample(StoredRows.of(rows.take(chosen)), chosen),
            "reference": StoredRows.of(rows.take(chosen[:REFERENCE_ROWS])),
            "feed": FeedProfile.of(dataset, profiled),
        }
        for kind, name in names.items():
            replace_file(folder / MODELS / name, storage.dumps(contents[kind]))
    return manifest.but(attachments=manifest.attachments | names)


def _sample_of(dataset: Dataset, predicted: Predicted, error_ratio: float) -> PredictedSample:
    predicted, x = predicted.scored_only(), dataset.sample.rows.x
    count = _rows_that_fit(x[0].nbytes + predicted.scores.itemsize * predicted.scores.shape[1])
    chosen = random_rows(len(predicted.rows), count)
    rows = predicted.rows[chosen]
    truth = truth_of(dataset, rows, 0)
    levels, scores = dataset.sample.rows.levels, predicted.scores[chosen]
    return PredictedSample(x[rows], levels, rows, scores, truth.y, truth.weight, truth.block, error_ratio)


def _rows_that_fit(bytes_per_row: float) -> int:
    return int(np.clip(MAX_BYTES / max(bytes_per_row, 1), MIN_ROWS, MAX_ROWS))


def _bytes_per_row(dataset: Dataset) -> float:
    rows = dataset.sample.rows
    counts = sum(matrix.nnz for matrix in (rows.words, rows.characters) if matrix is not None)
    as_read = 0 if rows.frame is None else rows.frame.memory_usage().sum()
    return float(rows.x.nbytes + BYTES_PER_COUNT * counts + as_read) / len(rows)
