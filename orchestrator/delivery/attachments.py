"""What a loaded model holds beside its members. Each piece is decoded, or derived from a sample, at its first use."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ngauto.data.layout import Layout
from ngauto.delivery.archive import to_rows, unpack
from ngauto.delivery.explain import Explainer, Predict
from ngauto.delivery.feed_profile import FeedProfile
from ngauto.delivery.intervals import Conformal
from ngauto.delivery.manifest import MODELS, Attachment, Manifest
from ngauto.errors import InputError
from ngauto.utils.arrays import Array

if TYPE_CHECKING:
    from ngauto.delivery.student import Student

FOR_ONNX_ONLY = ("train", "test")


class Attachments:
    def __init__(self, stored: Mapping[Attachment, bytes]) -> None:
        self.stored = dict(stored)
        self._conformal: Conformal | None = None
        self._explainer: Explainer | None = None

    @classmethod
    def read(cls, manifest: Manifest, folder: Path) -> "Attachments":
        wanted = {kind: name for kind, name in manifest.attachments.items() if kind not in FOR_ONNX_ONLY}
        return cls({kind: (folder / MODELS / name).read_bytes() for kind, name in wanted.items()})

    @cached_property
    def student(self) -> "Student | None":
        if "student" not in self.stored:
            return None
        from ngauto.delivery.student import Student  # it imports LightGBM

        return Student.from_arrays(unpack(self.stored["student"]))

    @cached_property
    def feed_profile(self) -> FeedProfile:
        return FeedProfile.from_arrays(self._arrays("feed", "the feed check needs"))

    def conformal(self, manifest: Manifest) -> Conformal:
        if self._conformal is None and "intervals" in self.stored:
            self._conformal = Conformal.from_arrays(unpack(self.stored["intervals"]))
        elif self._conformal is None:
            if "dev" not in self.stored:
                raise InputError(
                    "Intervals need out-of-fold predictions, and this model holds none: an earlier ngauto stored it, "
                    "or it was refitted on other classes. Make a new run, with run.start_from naming the old one."
                )
            self._conformal = Conformal.calibrate(unpack(self.stored["dev"]), for_classes=bool(manifest.target.classes))
        return self._conformal

    def explainer(self, predict: Predict, layout: Layout) -> Explainer:
        if self._explainer is None and "baseline" in self.stored:
            self._explainer = Explainer.from_arrays(unpack(self.stored["baseline"]))
        elif self._explainer is None:
            self._explainer = Explainer.fit(predict, layout, to_rows(self._arrays("reference", "explanations need")))
        return self._explainer

    def _arrays(self, kind: Attachment, purpose: str) -> dict[str, Array]:
        if kind not in self.stored:
            raise InputError(
                f"An earlier ngauto stored this model, without the summary of its training rows that {purpose}. "
                "Make a new run, with run.start_from naming the old one, or use `ngauto refit`."
            )
        return unpack(self.stored[kind])
