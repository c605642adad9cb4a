"""model.json: what the delivered model is made of. Replacing this one file publishes a new model."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ngauto.data.layout import Layout
from ngauto.data.target import Target
from ngauto.errors import InputError
from ngauto.io.schema import Schema
from ngauto.metrics.objective import Objective
from ngauto.recipe import Recipe
from ngauto.record.events import FORMAT, Calibration
from ngauto.record.folder import replace_file
from ngauto.utils.frozen import Frozen

NAME = "model.json"
# A pickle is not promised to load, or to predict alike, under another minor version of these.
PICKLED_WITH = ("python", "scikit-learn", "lightgbm")


class Part(Frozen):
    """One member of the blend. Its score is the mean over its files."""

    recipe: Recipe
    settled: Recipe  # with the length of training that the search found
    weight: float
    calibration: Calibration | None
    files: tuple[str, ...]  # under models/


class Manifest(Frozen):
    format: int = FORMAT
    versions: dict[str, str]
    columns: Schema
    layout: Layout
    target: Target
    threshold: float
    parts: tuple[Part, ...]
    goal: dict[str, Any]  # the keys of [goal] that name a built-in metric
    objective: Objective
    monotone: dict[str, int]
    image_shape: tuple[int, ...] | None
    rows_file: str  # under models/: a hash of each row that the model has seen

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            fields = json.loads((folder / NAME).read_bytes())
            if fields["format"] == 1:
                fields["threshold"] = fields.pop("cut")
            return cls.model_validate(fields)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{folder} holds no ngauto model. A run stores one as soon as its first fit ends."
            ) from None
        except (ValidationError, json.JSONDecodeError):
            raise InputError(f"{folder / NAME} is damaged, or comes from a newer ngauto.") from None

    @property
    def files(self) -> set[str]:
        return {self.rows_file, *(name for part in self.parts for name in part.files)}

    def publish(self, folder: Path) -> None:
        for name in self.files:
            with (folder / "models" / name).open("rb+") as written:
                os.fsync(written.fileno())
        replace_file(folder / NAME, self.model_dump_json(indent=1).encode())


def library_versions(
    names: Sequence[str] = ("ngauto", "numpy", "pandas", "optuna", "scipy", *PICKLED_WITH),
) -> dict[str, str]:
    return {name: "{}.{}.{}".format(*sys.version_info) if name == "python" else version(name) for name in names}


def version_clash(stored: dict[str, str]) -> str | None:
    for name, present in library_versions(PICKLED_WITH).items():
        if stored[name].split(".")[:2] != present.split(".")[:2]:
            return f"{name} {stored[name]}, and this is {present}"
    return None
