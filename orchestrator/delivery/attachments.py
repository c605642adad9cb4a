"""What a loaded model holds beside its members. Each piece is decoded, or derived from a sample, at its first use."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ngauto.data.layout import Layout
from ngauto.delivery.explain import Explainer, Predict
from ngauto.delivery.feed_profile import FeedProfile
from ngauto.delivery.intervals import Conformal
from ngauto.delivery.manifest import MODELS, Attachment, Manifest
from ngauto.delivery.student import Student
from ngauto.errors import InputError
from ngauto.models import storage

FOR_ONNX_ONLY = ("train", "test")
NEW_RUN = "Make a new run, whose run.start_from may name the old one"


class Attachments:
    def __init__(self, stored: Mapping[Attachment, bytes]) -> None:
        self.stored = dict(stored)
        self._conformal: Conformal | None = None
        self._explainer: Explainer | None = None

    @classmethod
    def read(cls, manifest: Manifest, folder: Path) -> Attachments:
        wanted = {kind: name for kind, name in manifest.attachments.items() if kind not in FOR_ONNX_ONLY}
        return cls({kind: (folder / MODELS / name).read_bytes() for kind, name in wanted.items()})

    @cached_property
    def student(self) -> Student | None:
        student: Student | None = self._decoded("student")
        return student

    @cached_property
    def feed_profile(self) -> FeedProfile:
        profile: FeedProfile | None = self._decoded("feed")
        if profile is None:
            raise InputError(_stored_too_early("the feed check needs"))
        return profile

    def conformal(self, manifest: Manifest) -> Conformal:
        conformal: Conformal | None = self._conformal or self._decoded("intervals")
        if conformal is None:
            if (dev := self._decoded("dev")) is None:
                raise InputError(
                    "Intervals need out-of-fold predictions, and this model holds none: an earlier ngauto stored its "
                    f"run, or it was refitted on other classes. {NEW_RUN}."
                )
            conformal = Conformal.calibrate(dev, for_classes=bool(manifest.target.classes))
        self._conformal = conformal
        return conformal

    def explainer(self, predict: Predict, layout: Layout) -> Explainer:
        explainer: Explainer | None = self._explainer or self._decoded("baseline")
        if explainer is None:
            if (reference := self._decoded("reference")) is None:
                raise InputError(_stored_too_early("explanations need"))
            rows = reference.rows()
            rows = rows if layout.characters else replace(rows, characters=None)
            rows = rows if layout.as_read else replace(rows, frame=None)
            explainer = Explainer.fit(predict, layout, rows)
        self._explainer = explainer
        return explainer

    def _decoded(self, kind: Attachment) -> Any:
        return storage.loads_tree(self.stored[kind]) if kind in self.stored else None


def _stored_too_early(purpose: str) -> str:
    return (
        f"An earlier ngauto stored this model, without the summary of its training rows that {purpose}. "
        f"{NEW_RUN}, or use `ngauto refit`."
    )
