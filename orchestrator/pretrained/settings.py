"""How a recipe names its encoders, and the embeddings that it therefore needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ngauto.recipe import Recipe

TEXT_ENCODER = "features.text_encoder"  # "name@revision", or several of those joined by JOINER
TEXT_TOKENS = "features.text_tokens"
IMAGE_ENCODER = "features.image_encoder"
IMAGE_SIZE = "features.image_size"
WORDS = "features.words"  # false: the word counts are left out
ALTERED_PHOTOS = "augment.photos"  # see alterations.py
ENCODER_SETTINGS = (TEXT_ENCODER, TEXT_TOKENS, IMAGE_ENCODER, IMAGE_SIZE, WORDS, ALTERED_PHOTOS)
JOINER = " + "
FINE_TUNED = "fine_tuned"  # the family whose hyperparameters `encoder`, `reads` and `size` name its embedding

DEFAULT_TOKENS = 256  # the built-in text encoders were trained on texts of at most about this length
DEFAULT_PIXELS = 224  # and nearly all image encoders on photos of this side

Reads = Literal["text", "image"]


@dataclass(frozen=True)
class Embedding:
    """All that decides which vector a cell becomes."""

    encoder: str  # "name@revision"
    reads: Reads
    size: int  # the tokens at which a text is cut, or the pixels along a photo's side
    alterations: str = ""  # made to a photo before it is encoded


def embeddings_of(recipe: Recipe) -> list[Embedding]:
    """The embeddings of unaltered cells that a recipe predicts from."""
    if recipe.family == FINE_TUNED:
        return [Embedding(recipe.get("encoder"), recipe.get("reads"), recipe.get("size"))]
    tokens, pixels = recipe.get(TEXT_TOKENS) or DEFAULT_TOKENS, recipe.get(IMAGE_SIZE) or DEFAULT_PIXELS
    texts = [Embedding(encoder, "text", tokens) for encoder in recipe.get(TEXT_ENCODER).split(JOINER) if encoder]
    images = [Embedding(encoder, "image", pixels) for encoder in recipe.get(IMAGE_ENCODER).split(JOINER) if encoder]
    return [*texts, *images]


def altered(embeddings: Iterable[Embedding], alterations: str) -> list[Embedding]:
    return [replace(it, alterations=alterations) if it.reads == "image" else it for it in embeddings]


def name_and_revision(encoder: str) -> tuple[str, str]:
    """
    >>> name_and_revision("facebook/dinov2-small@ed25f3a")
    ('facebook/dinov2-small', 'ed25f3a')
    """
    name, _, revision = encoder.rpartition("@")
    return name, revision


def encoders_needed(recipes: Iterable[Recipe]) -> list[dict[str, str]]:
    """The encoders without which these recipes' models cannot predict, each with its name, revision and input."""
    distinct = {it.encoder: it.reads for recipe in recipes for it in embeddings_of(recipe)}
    return [
        dict(zip(("name", "revision", "reads"), (*name_and_revision(encoder), reads), strict=True))
        for encoder, reads in distinct.items()
    ]
