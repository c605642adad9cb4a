"""held_out.parquet: the champion's prediction for each dev and test row, for the user's own error analysis."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ngauto.data.dataset import RESERVE, Dataset
from ngauto.delivery.manifest import Manifest
from ngauto.delivery.samples import Predicted
from ngauto.metrics.scores import labels, probabilities
from ngauto.record.folder import replacing

NAME = "held_out.parquet"
SOURCES = ("data.train", "data.dev", "data.test")  # in the order of `Dataset.origin`


def write_held_out(folder: Path, manifest: Manifest, dataset: Dataset, dev: Predicted, test: Predicted | None) -> None:
    parts = {"dev": dev} if test is None else {"dev": dev, "test": test}
    table = pa.concat_tables([_table(manifest, dataset, name, part.scored_only()) for name, part in parts.items()])
    with replacing(folder / NAME) as partial:
        parquet.write_table(table, partial, use_dictionary=False)


def _table(manifest: Manifest, dataset: Dataset, part: str, predicted: Predicted) -> pa.Table:
    order = np.argsort(predicted.rows)
    rows, scores = predicted.rows[order], predicted.scores[order].astype(np.float64)
    origin, y, target = dataset.origin[rows], dataset.sample.y[rows], manifest.target
    batches = (f"data.reserve {number}" for number in range(1, int(dataset.origin.max()) - RESERVE + 2))
    columns = {
        "part": pa.repeat(part, len(rows)),
        "source": pa.array([*SOURCES, *batches]).take(origin),
        "row": dataset.file_rows[rows],
    }
    if target.classes:
        names = pa.array(target.labels())
        truth = names.take(pa.array(y, mask=y < 0))  # empty for a class that only the test file has
        outputs = {"prediction": names.take(labels(scores, manifest.threshold))}
        outputs |= {f"proba_{name}": of for name, of in zip(target.classes, probabilities(scores).T, strict=True)}
    else:
        truth, outputs = y, {"prediction": manifest.clipped(scores)[:, 0]}
    target_name = f"true_{target.name}" if target.name in columns | outputs else target.name
    return pa.table(columns | {target_name: truth} | outputs)
