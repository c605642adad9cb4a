"""The delivered model: a fitted scikit-learn estimator that takes the user's own columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from ngauto.data.encoder import Encoded, RowEncoder
from ngauto.data.rows import Rows
from ngauto.delivery.attachments import Attachments
from ngauto.delivery.estimator_protocol import FrozenPredictor
from ngauto.delivery.feed import Alarm, FeedCheck
from ngauto.delivery.feed_warnings import AlarmLog, note_unseen_categories
from ngauto.delivery.manifest import MODELS, Manifest
from ngauto.delivery.output_columns import explanation_columns, interval_columns, prediction_columns
from ngauto.errors import InputError
from ngauto.metrics.calibration import calibrated
from ngauto.metrics.scores import labels, probabilities
from ngauto.models import storage
from ngauto.models.fitted import FittedRecipe
from ngauto.models.parallel import scores_of_each
from ngauto.utils.arrays import Array, Scores

MIN_ROWS_TO_CHECK = 10  # fewer prove little, and the check would cost a web service more than the prediction


class Model(FrozenPredictor):
    """Predicts for a DataFrame, a file, a dict, a list of dicts or an array.

    Columns are matched by name, and others are ignored. An array has the columns of `feature_names_in_`.
    """

    def __init__(
        self, manifest: Manifest, fitted: list[list[FittedRecipe]], attachments: Attachments | None = None
    ) -> None:
        self.manifest, self.fitted = manifest, fitted
        self.attachments = attachments or Attachments({})
        self._alarms = AlarmLog()

    @classmethod
    def of(cls, manifest: Manifest, folder: Path) -> Model:
        """Read all that prediction needs, so that the folder may change or go afterwards."""
        stored = [[(folder / MODELS / name).read_bytes() for name in part.files] for part in manifest.parts]
        fitted = [[storage.loads(content) for content in files] for files in stored]
        return cls(manifest, fitted, Attachments.read(manifest, folder))

    @classmethod
    def load(cls, folder: Path) -> Model:
        manifest = Manifest.read(folder)
        advice = f"Fit its recipe again with: ngauto refit {folder} CONFIG -o DIR"
        try:
            if clash := manifest.pickle_clash(folder):
                raise InputError(f"it holds your own model, which was pickled under {clash}")
            return cls.of(manifest, folder)
        except (OSError, InputError) as error:
            if Manifest.read(folder) != manifest:  # a running run has published a better one meanwhile
                return cls.load(folder)
            raise InputError(f"The model in {folder} does not load: {str(error).rstrip('.')}. {advice}") from None

    def stored_in(self, folder: Path) -> Manifest:
        """Write the student, if there is one, and return the manifest to publish."""
        student = self.attachments.student
        if student is None:
            return self.manifest
        parts = tuple(part.but(files=(), tested_files=()) for part in self.manifest.parts)
        manifest = self.manifest.but(parts=parts, student_rounds=student.rounds)
        return manifest.attached(folder, "student", self.attachments.stored["student"])

    def predict(self, rows: Any) -> Array:
        scores = self._all_scores(rows)
        return self._labels[labels(scores, self.manifest.threshold)] if self.manifest.target.classes else scores[:, 0]

    @available_if(FrozenPredictor.has_classes)  # type: ignore[untyped-decorator]
    def predict_proba(self, rows: Any) -> Array:
        """Each row's probabilities, with a column for each of `classes_`."""
        return probabilities(self._all_scores(rows))[:, self._sorting]

    def predict_table(self, rows: Any, *, interval: float | None = None, explain: bool = False) -> pd.DataFrame:
        """The columns that `ngauto predict` writes, with the index of `rows` if it is a DataFrame."""
        table = pd.concat(
            self.tables(rows, interval=interval, explain=explain, class_names=self._labels), ignore_index=True
        )
        return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table

    def predict_interval(self, rows: Any, level: float = 0.9) -> pd.DataFrame:
        """`low` and `high`, or for classes the set of `labels`, that hold the truth in this share of rows."""
        return self.predict_table(rows, interval=level).filter(["low", "high", "labels"])

    def explain(self, rows: Any) -> pd.DataFrame:
        """`baseline` and `because_<column>`, which add up to the prediction, or for classes to its log-odds."""
        return self.predict_table(rows, explain=True).filter(regex="^(baseline$|because_)")

    def check(self, rows: Any) -> list[Alarm]:
        """The columns whose values are unlike training's, starting with the one that the model relies on most."""
        check = FeedCheck(self.attachments.feed_profile, self.manifest)
        for batch in self.encoder.batches(self._as_table(rows)):
            check.add(batch)
        return check.alarms()

    def tables(
        self,
        rows: Any,
        keep: Sequence[str] = (),
        *,
        interval: float | None = None,
        explain: bool = False,
        class_names: Array | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`predict_table` in batches, after the `keep` columns. Classes are `class_names`, or training's text."""
        manifest, rows = self.manifest, self._as_table(rows)
        if interval is not None and not 0 < interval < 1:
            raise InputError(f"An interval's level lies between 0 and 1, such as 0.9, but {interval:g} was given.")
        conformal = None if interval is None else self.attachments.conformal(manifest)
        explainer = self.attachments.explainer(self.scores, self.encoder.layout) if explain else None
        as_in_the_run = None
        if conformal is not None and conformal.spread_model and manifest.interval_layout is not None:
            as_in_the_run = RowEncoder(manifest.columns, manifest.interval_layout.but(characters=False)).batches(rows)
        for batch in self._checked_batches(rows, keep, min_rows=1):
            scores = self.scores(batch.rows)
            columns = prediction_columns(manifest, scores, class_names)
            if conformal is not None and interval is not None:
                x = (batch if as_in_the_run is None else next(as_in_the_run)).rows.x
                columns |= interval_columns(manifest, conformal, x, scores, interval, class_names)
            if explainer is not None:
                baseline, parts = explainer.explain(self.scores, self.encoder.layout, batch.rows, scores)
                columns |= explanation_columns(manifest, self.encoder.layout.inputs, baseline, parts)
            if taken := [name for name in keep if name in columns]:
                raise InputError(f"--keep: the output has a column {taken[0]!r} of its own. Rename yours.")
            table = pd.DataFrame(columns, copy=False)
            yield pd.concat([batch.kept, table], axis=1) if keep else table

    def scores(self, rows: Rows) -> Scores:
        """Values, or log-odds, for rows that are encoded already."""
        if not len(rows):
            target = self.manifest.target
            return np.empty((0, len(target.classes) if target.task == "multiclass" else 1))
        if self.attachments.student is not None:
            return self.manifest.clipped(self.attachments.student.scores(rows.x))
        each_fit = iter(scores_of_each([fit for fits in self.fitted for fit in fits], rows))
        total: Any = 0.0
        for part, fits in zip(self.manifest.parts, self.fitted, strict=True):
            mean = sum(islice(each_fit, len(fits)), np.zeros(1)) / len(fits)
            total = total + part.weight * calibrated(mean, part.calibration)
        return self.manifest.clipped(total)

    def _all_scores(self, rows: Any) -> Scores:
        batches = self._checked_batches(self._as_table(rows), (), MIN_ROWS_TO_CHECK)
        scores = [self.scores(batch.rows) for batch in batches]
        return scores[0] if len(scores) == 1 else np.vstack(scores)

    def _checked_batches(self, rows: Any, keep: Sequence[str], min_rows: int) -> Iterator[Encoded]:
        """Encode the rows, and after the last batch warn of whatever is unlike training."""
        unseen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        check = None
        for batch in self.encoder.batches(rows, keep):
            if check is None and len(batch.rows) >= min_rows and "feed" in self.attachments.stored:
                check = FeedCheck(self.attachments.feed_profile, self.manifest)
            if check is not None:
                check.add(batch)
            for name, values in batch.unseen.items():
                unseen[name].update(values)
            yield batch
        if check is not None:
            self._alarms.warn(check.alarms())
        note_unseen_categories(unseen)

    def _as_table(self, rows: Any) -> Any:
        """Give an array its column names. The encoder takes everything else as it is."""
        if not isinstance(rows, np.ndarray | list | tuple):
            return rows
        if not isinstance(rows, np.ndarray) and all(isinstance(row, Mapping) for row in rows):
            return rows
        cells = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
        if cells.ndim != 2 or cells.shape[-1] != self.n_features_in_:
            raise InputError(
                f"An array needs a row for each prediction and the model's {self.n_features_in_} columns, in the order "
                f"of feature_names_in_, but its shape is {cells.shape}. A DataFrame is matched by name."
            )
        return pd.DataFrame(cells, columns=self.feature_names_in_).infer_objects()

    @cached_property
    def encoder(self) -> RowEncoder:
        """Character n-grams and a DataFrame are slow to build, so they are left out unless a member reads them."""
        members = [part for part, fits in zip(self.manifest.parts, self.fitted, strict=True) if fits]
        layout = self.manifest.layout
        if not any(part.recipe.get("features.characters") for part in members):
            layout = layout.but(characters=False)
        if not members:  # a student
            layout = layout.but(as_read=(), dtypes={})
        return RowEncoder(self.manifest.columns, layout)

    def __getstate__(self) -> dict[str, Any]:
        """Without what was derived at first use. The model's own state does not depend on scikit-learn's version."""
        return {"manifest": self.manifest, "fitted": self.fitted, "attachments": self.attachments.stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, state["manifest"], state["fitted"], Attachments(state["attachments"]))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        target, families = self.manifest.target, " + ".join(part.recipe.family for part in self.manifest.parts)
        distilled = "distilled from " if "student" in self.attachments.stored else ""
        return f"<ngauto {target.task} model of {target.name!r}: {distilled}{families}>"
