"""Samples of rows, in the form that is stored with a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ngauto.data.rows import Rows
from ngauto.features.storable import Storable
from ngauto.metrics.estimate import Truth
from ngauto.utils.arrays import Array, Index, Scores


@dataclass(frozen=True)
class StoredRows(Storable, kind="rows"):
    """The fields of `Rows`. Tables and texts are the bytes of an Arrow stream."""

    x: Array
    levels: Array
    joint: int
    image_summaries: tuple[int, int]
    words: Any
    characters: Any
    frame: Array | None
    texts: Array | None
    images: Array | None

    @classmethod
    def of(cls, rows: Rows) -> StoredRows:
        texts, images = (_to_arrow(pd.DataFrame(cells)) if cells else None for cells in (rows.texts, rows.images))
        frame = None if rows.frame is None else _to_arrow(rows.frame)
        summaries = (rows.image_summaries.start, rows.image_summaries.stop)
        return cls(rows.x, rows.levels, rows.joint, summaries, rows.words, rows.characters, frame, texts, images)

    def rows(self) -> Rows:
        return Rows(
            self.x,
            self.levels,
            joint=self.joint,
            words=self.words,
            characters=self.characters,
            frame=None if self.frame is None else _from_arrow(self.frame),
            texts=_cells(self.texts),
            images=_cells(self.images),
            image_summaries=range(*self.image_summaries),
        )


@dataclass(frozen=True)
class TrainingSample(Storable, kind="training_sample"):
    stored: StoredRows
    positions: Index  # in the run's dataset


@dataclass(frozen=True)
class PredictedSample(Storable, kind="predicted_sample"):
    """Dev or test rows, with the scores of a champion that had not learnt from them."""

    x: Array
    levels: Array
    positions: Index
    scores: Scores
    y: Array
    weight: Array
    block: Index
    error_ratio: float  # the expected size of the delivered model's errors, over that of these

    @property
    def truth(self) -> Truth:
        return Truth(self.y, self.weight, self.block)


def _to_arrow(frame: pd.DataFrame) -> Array:
    return np.frombuffer(pa.ipc.serialize_pandas(frame, preserve_index=False), dtype=np.uint8)


def _from_arrow(content: Array) -> pd.DataFrame:
    return pa.ipc.deserialize_pandas(pa.py_buffer(content))


def _cells(content: Array | None) -> dict[str, Array]:
    return {} if content is None else {name: cells.to_numpy(object) for name, cells in _from_arrow(content).items()}
