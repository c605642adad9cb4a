"""Which encoders suit a table and can be had, for the `transfer` remedy to choose from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ngauto.data.rows import Rows, random_rows
from ngauto.io.image_summary import APPEARANCE
from ngauto.pretrained import hub
from ngauto.pretrained.catalogue import ENGLISH, MULTILINGUAL, PHOTOS, Encoder
from ngauto.utils.arrays import Array, Index

SAMPLED_TEXTS = 2000
# Frequent in English, and no words in its neighbours. They are a sixth to a quarter of English prose.
ENGLISH_WORDS = frozenset(
    "the and it you my your with this that not have has for are be can how what why from they at but would".split()  # noqa: SIM905
)
MIN_ENGLISH_WORDS = 0.08  # as a share of all words; so text that is half English or less counts as multilingual
MAX_OTHER_LETTERS = 0.05  # outside ASCII, as a share of all letters, in text that an English encoder can still read

MIN_PHOTOS_TO_COMPARE = 20
MIN_DIFFERENCE = 0.5  # in standard deviations of a property among the photos, for it to be worth imitating
MIN_STANDARD_ERRORS = 3.0  # by which it must differ too, where photos are few
MAX_FACTOR = 2.5  # by which a property is scaled, up or down


@dataclass(frozen=True)
class EncoderOptions:
    text: tuple[Encoder, ...] = ()  # the one to try first comes first
    image: tuple[Encoder, ...] = ()
    unavailable: str | None = "the table has no column of text or images"  # why there are none, if so
    resembling: str = ""  # the value of `augment.photos` that makes training photos look like deployment's
    other_columns: bool = False  # whether the table has columns beside its text and images
    speed: float = 1.0  # at which this machine encodes, over the speed that was first assumed


def find_encoders(rows: Rows, names: Sequence[str] | None, base: Path) -> tuple[list[Encoder], str | None]:
    """The encoders that can be used for these rows, and a note for the user on any that cannot."""
    if not (rows.texts or rows.images) or (names is not None and not names):
        return [], None
    if not hub.extra_is_installed():
        columns = ", ".join(map(repr, [*rows.texts, *rows.images]))
        plain = "coarse colours and edges" if rows.images else "word counts"
        return [], (
            f"The model sees only {plain} of {columns}. With {hub.INSTALL}, the transfer remedy would add "
            "a pretrained encoder's vectors, which usually lowers the error."
        )
    encoders, fault = _built_in(rows) if names is None else _named(names, base)
    encoders = [it for it in encoders if (rows.texts if it.reads == "text" else rows.images)]
    if not encoders:
        fault = fault or "No encoder in model.encoders reads the kind of column that this table has."
        return [], f"{fault} The run goes on without the transfer remedy."
    return encoders, fault and f"{fault} The transfer remedy uses only the encoders that are here."


def _built_in(rows: Rows) -> tuple[list[Encoder], str | None]:
    suitable = [*(_for_language(list(rows.texts.values())) if rows.texts else ()), *(PHOTOS if rows.images else ())]
    absent = [it for it in suitable if not hub.is_on_disk(it)]
    try:
        if absent:
            hub.check_reachable(absent[0].name, absent[0].revision)
    except hub.EncoderUnavailable as error:
        return [it for it in suitable if it not in absent], str(error)
    return suitable, None


def _named(names: Sequence[str], base: Path) -> tuple[list[Encoder], str | None]:
    encoders, fault = [], None
    for name in names:
        try:
            encoder = hub.pin(name, base)
            if not hub.is_on_disk(encoder):
                hub.check_reachable(encoder.name, encoder.revision)
            encoders.append(encoder)
        except hub.EncoderUnavailable as error:
            fault = str(error)
    return encoders, fault


def _for_language(columns: Sequence[Array]) -> tuple[Encoder, ...]:
    """English encoders are smaller and better, but only for English. Product names and the like get both kinds."""
    # Sorted, so that the sample does not depend on the order of the rows.
    samples = [np.sort(cells)[random_rows(len(cells), SAMPLED_TEXTS)] for cells in columns]
    words = [word for sample in samples for text in sample for word in re.findall(r"[^\W\d_]+", text[:1000].lower())]
    letters = "".join(words)
    if sum(not letter.isascii() for letter in letters) > MAX_OTHER_LETTERS * len(letters):
        return MULTILINGUAL
    if sum(word in ENGLISH_WORDS for word in words) >= MIN_ENGLISH_WORDS * len(words):
        return (*ENGLISH, MULTILINGUAL[0]) if _has_foreign_rows(samples) else ENGLISH
    return (*MULTILINGUAL, *ENGLISH[:2])


def _has_foreign_rows(samples: Sequence[Array]) -> bool:
    """Whether mostly English text has a noticeable share of rows with letters that English lacks."""
    is_foreign = [bool(re.search(r"[^\W\d_a-zA-Z]", text[:1000])) for sample in samples for text in sample]
    return bool(np.mean(is_foreign) > MAX_OTHER_LETTERS)


def resembling_alterations(rows: Rows, deployment: Index) -> str:
    """The alterations that would make training photos look like deployment's, or "" where they already do.

    It compares a few properties of the first image column, and reads no labels.
    """
    if not rows.images:
        return ""
    appearance = rows.x[:, rows.image_summaries[: len(APPEARANCE)]]
    has_photo, is_deployment = ~np.isnan(appearance[:, 0]), np.isin(np.arange(len(rows)), deployment)
    training, deployed = appearance[has_photo & ~is_deployment], appearance[has_photo & is_deployment]
    if min(len(training), len(deployed)) < MIN_PHOTOS_TO_COMPARE:
        return ""
    spread = np.sqrt((training.var(axis=0) + deployed.var(axis=0)) / 2)
    by_chance = MIN_STANDARD_ERRORS * np.sqrt(1 / len(training) + 1 / len(deployed))
    differs = np.abs(deployed.mean(axis=0) - training.mean(axis=0)) > max(MIN_DIFFERENCE, by_chance) * spread
    ratios = (deployed.mean(axis=0) / np.maximum(training.mean(axis=0), 1e-6)).clip(1 / MAX_FACTOR, MAX_FACTOR)
    factors = {name: float(ratio) for name, ratio, found in zip(APPEARANCE, ratios, differs, strict=True) if found}
    if factors.pop("plain border", 1) < 1:  # the background then accounts for most of the other differences
        return "background"
    if "contrast" in factors:  # scaling the brightness scales the contrast too
        factors["contrast"] /= factors.get("brightness", 1)
    return " ".join(f"{name}={factor:.1f}" for name, factor in factors.items() if round(factor, 1) != 1)
