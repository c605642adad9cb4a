"""The delivered model."""

import logging
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngauto.data.rows import Rows
from ngauto.delivery.manifest import Manifest, version_clash
from ngauto.errors import InputError
from ngauto.io.tables import stream_like
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.scores import labels, probabilities
from ngauto.models import storage
from ngauto.models.fitted import FittedRecipe
from ngauto.utils.arrays import Array, Scores
from ngauto.utils.usercode import describe

log = logging.getLogger(__name__)


class Model:
    """Predicts for a DataFrame or a file. Columns are matched by name, and others are ignored."""

    def __init__(self, manifest: Manifest, fitted: list[list[FittedRecipe]]) -> None:
        self.manifest, self.fitted = manifest, fitted

    @classmethod
    def of(cls, manifest: Manifest, folder: Path) -> "Model":
        stored = [[(folder / "models" / name).read_bytes() for name in part.files] for part in manifest.parts]
        return cls(manifest, [list(map(storage.loads, files)) for files in stored])

    @classmethod
    def load(cls, folder: Path) -> "Model":
        manifest = Manifest.read(folder)
        again = f"Fit its recipe again with: ngauto refit {folder} CONFIG -o DIR"
        if clash := version_clash(manifest.versions):
            raise InputError(f"The model in {folder} was stored under {clash}. {again}")
        try:
            return cls.of(manifest, folder)
        except (OSError, pickle.UnpicklingError, EOFError, ImportError, AttributeError) as error:
            if Manifest.read(folder) != manifest:  # a running run has published a better one meanwhile
                return cls.load(folder)
            raise InputError(f"The model in {folder} does not load: {describe(error)}. {again}") from None

    @property
    def classes_(self) -> Array:
        """In the order of `predict_proba`'s columns."""
        return self.manifest.target.labels()[self._order]

    @property
    def _order(self) -> Array:
        return np.argsort(self.manifest.target.labels(), kind="stable")

    def predict(self, rows: Any) -> Array:
        scores, target = self._all_scores(rows), self.manifest.target
        return target.labels()[labels(scores, self.manifest.threshold)] if target.classes else scores[:, 0]

    def predict_proba(self, rows: Any) -> Array:
        if not self.manifest.target.classes:
            raise InputError(f"{self.manifest.target.name!r} is a regression target, so there are no probabilities.")
        return probabilities(self._all_scores(rows))[:, self._order]

    def tables(self, rows: Any, keep: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """In batches: the `keep` columns, `prediction` as written in training, and `proba_<class>` for each class."""
        classes = np.array(self.manifest.target.classes, dtype=object)
        for scores, kept in self._batches(rows, keep):
            columns = {"prediction": classes[labels(scores, self.manifest.threshold)] if len(classes) else scores[:, 0]}
            if len(classes):
                columns |= {
                    f"proba_{name}": chance
                    for name, chance in zip(classes[self._order], probabilities(scores).T[self._order], strict=True)
                }
            yield pd.concat([kept, pd.DataFrame(columns, index=kept.index)], axis=1)

    def scores(self, rows: Rows) -> Scores:
        total = np.zeros(
            (len(rows), len(self.manifest.target.classes) if self.manifest.target.task == "multiclass" else 1)
        )
        for part, folds in zip(self.manifest.parts, self.fitted, strict=True) if len(rows) else ():
            total += part.weight * calibrated(
                np.mean([fitted.scores(rows) for fitted in folds], axis=0), part.calibration
            )
        return total

    def _all_scores(self, rows: Any) -> Scores:
        return np.vstack([scores for scores, _ in self._batches(rows, ())])

    def _batches(self, rows: Any, keep: Sequence[str]) -> Iterator[tuple[Scores, pd.DataFrame]]:
        reads_characters = any(part.recipe.get("features.characters") for part in self.manifest.parts)
        layout, unseen = self.manifest.layout, Counter[str]()
        layout = layout if reads_characters else layout.but(characters=False)  # they are slow to count
        for frame, kept in stream_like(rows, self.manifest.columns, keep):
            encoded = layout.rows(frame)
            unseen.update(layout.unseen(frame, encoded))
            yield self.scores(encoded), kept
        for name, count in unseen.most_common(10):
            log.warning(
                "%s cells of %r hold a category that training never met; they count as missing.", f"{count:,}", name
            )
