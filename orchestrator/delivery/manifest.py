"""model.json: what the delivered model is made of. Replacing this one file publishes a new model."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from ngauto.data.layout import Layout
from ngauto.data.target import Target
from ngauto.errors import InputError
from ngauto.io.schema import Column, Schema
from ngauto.metrics.objective import Objective
from ngauto.models import storage
from ngauto.recipe import Recipe
from ngauto.record.folder import replace_file
from ngauto.utils.arrays import Array
from ngauto.utils.frozen import Frozen

NAME = "model.json"
MODELS = "models"  # the subfolder that holds every file the manifest names
FORMAT = 2
# A pickle is not promised to load, or to predict alike, under another minor version of these.
PICKLED_WITH = ("python", "scikit-learn", "lightgbm")

# What is stored beside the members. A run holds samples of its rows; an export holds only what is derived from them.
Attachment = Literal[
    "student",  # a distilled model, which predicts in place of the members
    "feed",  # each column's distribution in training
    "train",  # a sample of the training rows, to distil on
    "test",  # a sample of the test rows with the champion's scores, to verify an ONNX file on
    "dev",  # a sample of the out-of-fold predictions...
    "intervals",  # ...and the conformal predictor that is calibrated on them
    "reference",  # a few training rows...
    "baseline",  # ...and the background for explanations that is drawn from them
]


class Part(Frozen):
    """One member of the blend. Its score is the mean over its files."""

    recipe: Recipe
    settled: Recipe  # with the number of rounds or epochs that early stopping chose
    weight: float
    calibration: tuple[float, float] | None  # a scale and a shift that turn its scores into log-odds
    files: tuple[str, ...]
    rows: int | None = None  # how many it learnt from
    tested_files: tuple[str, ...] = ()  # the fits that gave the test score, if `files` also learnt the test rows


class Manifest(Frozen):
    format: int = FORMAT
    versions: dict[str, str]
    columns: Schema
    layout: Layout
    target: Target
    threshold: float  # the log-odds above which a row is positive
    bounds: tuple[float | None, float | None] = (None, None)  # a regression prediction is clipped to these
    parts: tuple[Part, ...]
    goal: dict[str, Any]  # the keys of [goal] that name the metric
    objective: Objective
    monotone: dict[str, int]
    image_shape: tuple[int, ...] | None
    weight: str | None = None  # the columns that data.weight, data.group and data.time name
    group: str | None = None
    time: str | None = None
    role_columns: tuple[Column, ...] = ()  # how to read those three
    importance: dict[str, float] = Field(default_factory=dict)  # each leading column's share
    encoders: tuple[dict[str, str], ...] = ()  # in an export: the pretrained encoders that it needs, which stay outside
    rows_file: str  # a hash of each row that the model has seen
    attachments: dict[Attachment, str] = Field(default_factory=dict)
    student_rounds: int | None = None  # of boosting; a refit's student gets no more, so that it is as fast
    interval_layout: Layout | None = None  # after a refit: the layout of the run whose intervals it keeps

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / NAME
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise InputError(f"{path} has format {fields['format']}, and this ngauto reads {FORMAT}. Upgrade it.")
            return cls.model_validate(_from_format_1(fields) if fields["format"] == 1 else fields)
        except FileNotFoundError, NotADirectoryError:
            raise InputError(
                f"{folder} holds no ngauto model. A run stores one as soon as its first fit ends."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except ValidationError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
            raise InputError(f"{path} is damaged.") from None

    @property
    def student(self) -> str | None:
        return self.attachments.get("student")

    @property
    def files(self) -> set[str]:
        members = (name for part in self.parts for name in (*part.files, *part.tested_files))
        return {self.rows_file, *self.attachments.values(), *members}

    def pickle_clash(self, folder: Path) -> str | None:
        """As `version_clash`, but only where a member holds the user's pickled code. Built-in members are data."""
        files = [folder / MODELS / name for part in self.parts for name in part.files]
        if clash := version_clash(self.versions, files):
            return clash if any(storage.holds_pickle(file.read_bytes()) for file in files) else None
        return None

    def clipped(self, values: Array) -> Array:
        lowest, highest = self.bounds
        values = values if lowest is None else np.maximum(values, lowest)
        return values if highest is None else np.minimum(values, highest)

    def attached(self, folder: Path, kind: Attachment, content: bytes) -> Manifest:
        """Write an attachment. It is named by its content, so it never replaces a file of the published model."""
        name = f"{kind}-{sha256(content).hexdigest()[:12]}{storage.SUFFIX}"
        if not (folder / MODELS / name).exists():
            replace_file(folder / MODELS / name, content)
        return self.but(attachments=self.attachments | {kind: name})

    def publish(self, folder: Path) -> None:
        for name in self.files:
            with (folder / MODELS / name).open("rb+") as written:
                os.fsync(written.fileno())
        replace_file(folder / NAME, self.model_dump_json(indent=1).encode())


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Migrate in memory. The members' files are migrated as they are loaded."""
    threshold = fields.pop("cut")
    return fields | {"format": FORMAT, "threshold": threshold}


def library_versions(
    names: Sequence[str] = ("ngauto", "numpy", "pandas", "optuna", "scipy", *PICKLED_WITH),
) -> dict[str, str]:
    return {name: "{}.{}.{}".format(*sys.version_info) if name == "python" else version(name) for name in names}


def version_clash(stored: dict[str, str], files: Iterable[Path]) -> str | None:
    """Name a library whose version may not load these files, which were pickled under the `stored` versions."""
    for name, present in library_versions(PICKLED_WITH).items():
        if stored[name].split(".")[:2] == present.split(".")[:2]:
            continue
        if name != "python" or any(storage.holds_bytecode(file.read_bytes()) for file in files):
            return f"{name} {stored[name]}, and this is {present}"
    return None
