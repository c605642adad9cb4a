"""Reads labelled rows as a stored model takes them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data import leaks
from ngauto.data.rows import Rows
from ngauto.delivery.model import Model
from ngauto.io.tables import read_like, stream_like
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.utils.arrays import Array, Index

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledRows:
    rows: Rows
    truth: Truth
    hashes: Array
    kept: pd.DataFrame

    def blocks(self, rows: Index) -> Index:
        return np.arange(len(rows)) % BLOCKS


def read_labelled(model: Model, source: Any, keep: Sequence[str], like: LabelledRows | None = None) -> LabelledRows:
    manifest = model.manifest
    table = read_like(source, manifest.columns, Path(), "the labelled rows")
    y = manifest.target.encode(table)
    kept = pd.concat([kept for _, kept in stream_like(source, manifest.columns, keep)], ignore_index=True)
    hashes = leaks.with_labels(manifest.layout.contents(table.frame), y)
    return LabelledRows(
        model.encoder.layout.rows(table.frame), Truth(y, np.ones(len(y)), np.arange(len(y)) % BLOCKS), hashes, kept
    )
