"""New rows whose cells come from different existing rows. Explanations and distillation are both built on them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngauto.data.layout import Layout
from ngauto.data.rows import Rows
from ngauto.utils.arrays import Index


def recombined(rows: Rows, layout: Layout, donors: Index) -> Rows:
    """Row i of the result takes the user's column j, in the order of `layout.inputs`, from row `donors[i, j]`."""
    place = {name: position for position, name in enumerate(layout.inputs)}
    changes: dict[str, Any] = {"x": np.take_along_axis(rows.x, donors[:, feature_sources(layout)], axis=0)}
    for field in ("words", "characters"):
        if (counts := getattr(rows, field)) is not None:
            changes[field] = _recombined_counts(counts, [donors[:, place[name]] for name in layout.texts])
    for field in ("texts", "images"):
        if columns := getattr(rows, field):
            changes[field] = {name: cells[donors[:, place[name]]] for name, cells in columns.items()}
    if rows.frame is not None:
        taken = (rows.frame.iloc[:, at].array.take(donors[:, place[name]]) for at, name in enumerate(layout.as_read))
        changes["frame"] = pd.DataFrame(dict(enumerate(taken))).set_axis(rows.frame.columns, axis=1)
    return replace(rows, **changes)


def feature_sources(layout: Layout) -> list[int]:
    """For each column of `Rows.x`, the position in `layout.inputs` of the column that it comes from."""
    place = {name: position for position, name in enumerate(layout.inputs)}
    return [place[name] for name in layout.sources]


def _recombined_counts(counts: Any, donors: list[Index]) -> Any:
    """Each text column has an equal block of the matrix's columns."""
    width = counts.shape[1] // len(donors)
    blocks = [counts[:, block * width : (block + 1) * width][taken] for block, taken in enumerate(donors)]
    return sparse.hstack(blocks, format="csr")
