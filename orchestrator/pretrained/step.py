"""The feature step that makes columns of a pretrained encoder's vectors."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ngauto.data.rows import Rows, Sample
from ngauto.features.base import Step, Transform
from ngauto.features.problem import Fitting, Shape
from ngauto.features.storable import Storable
from ngauto.io.images import SUMMARY_NAMES
from ngauto.pretrained import hub
from ngauto.pretrained.settings import (
    ALTERED_PHOTOS,
    ENCODER_SETTINGS,
    WORDS,
    Embedding,
    altered,
    embeddings_of,
)
from ngauto.pretrained.vectors import columns_of, vectors_of
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array

READ_SECONDS_PER_CELL = 2e-8  # of a vector, from the cache
MIN_SPREAD = 1e-3  # of vectors of length 1; under it they differ only by rounding


class PretrainedVectors(Step):
    name, options = ENCODER_SETTINGS[0], ENCODER_SETTINGS[1:]

    def fit(self, recipe: Recipe, train: Sample, fitting: Fitting) -> VectorColumns:
        return VectorColumns(embeddings_of(recipe), recipe.get(WORDS), train.rows)

    def fit_transform(self, recipe: Recipe, train: Sample, fitting: Fitting) -> tuple[Transform, Sample]:
        transform = self.fit(recipe, train, fitting)
        rows = transform(train.rows)
        if not recipe.get(ALTERED_PHOTOS):
            return transform, replace(train, rows=rows)
        # A photo and its altered copy share the row's weight, so that the same regularisation still suits.
        twice = replace(train, rows=rows, weight=train.weight / 2).take(np.tile(np.arange(len(train)), 2))
        twice.rows.x[len(train) :] = transform(train.rows, recipe.get(ALTERED_PHOTOS)).x
        return transform, twice

    def shape_after(self, recipe: Recipe, shape: Shape) -> Shape:
        embeddings, columns = embeddings_of(recipe), {"text": shape.texts, "image": shape.images}
        vectors = sum(hub.describe(it.encoder).width * columns[it.reads] for it in embeddings)
        summaries = len(SUMMARY_NAMES) * shape.images if any(it.reads == "image" for it in embeddings) else 0
        shape = replace(shape, numeric=shape.numeric + vectors - summaries, vectors=vectors)
        if not recipe.get(WORDS):
            shape = replace(shape, words=0, characters=0)
        return shape.with_rows(2 * shape.rows) if recipe.get(ALTERED_PHOTOS) else shape

    def seconds(self, recipe: Recipe, shape: Shape) -> float:
        """Of reading the cache. The encoding itself is paid once, before any fit: see encoding.py."""
        after = self.shape_after(recipe, shape)
        return READ_SECONDS_PER_CELL * after.rows * after.vectors


class VectorColumns(Storable, kind="pretrained_vectors"):
    """Puts a block of columns first for each encoder and each column that it reads.

    Each block is centred and scaled as a whole. That keeps the distances that the encoder was trained to give, and
    makes blocks count alike, though some encoders spread their vectors far less than others.
    """

    blocks: list[dict[str, Any]]  # each with its embedding's fields, its column, its centre and its spread
    keeps_words: bool

    def __init__(self, embeddings: Sequence[Embedding], keeps_words: bool, train: Rows) -> None:
        self.blocks, self.keeps_words = [], keeps_words
        for embedding in embeddings:
            for column, cells in columns_of(train, embedding.reads).items():
                vectors = vectors_of(cells, embedding, hub.describe(embedding.encoder).width, train.cache)
                spread = max(float(np.sqrt(vectors.var(axis=0).sum())), MIN_SPREAD)
                centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
                self.blocks.append(
                    {"embedding": asdict(embedding), "column": column, "centre": centre, "spread": spread}
                )

    def __call__(self, rows: Rows, alterations: str = "") -> Rows:
        blocks = self.vectors(rows, alterations)
        if any(block["embedding"]["reads"] == "image" for block in self.blocks):
            rows = rows.only(np.setdiff1d(np.arange(rows.x.shape[1]), rows.image_summaries))
            rows = replace(rows, image_summaries=range(0))
        if not self.keeps_words:
            rows = replace(rows, words=None, characters=None)
        if not blocks:
            return rows
        if rows.joint:  # the table's pixels have that place
            return rows.plus(np.hstack(blocks))
        width = sum(block.shape[1] for block in blocks)
        levels = np.concatenate([np.zeros(width, dtype=np.int64), rows.levels])
        return replace(rows, x=np.hstack([*blocks, rows.x]), levels=levels, joint=width)

    def vectors(self, rows: Rows, alterations: str = "") -> list[Array]:
        """Each block's centred and scaled vectors."""
        embeddings = altered((Embedding(**block["embedding"]) for block in self.blocks), alterations)
        return [self._block(rows, *pair) for pair in zip(embeddings, self.blocks, strict=True)]

    @staticmethod
    def _block(rows: Rows, embedding: Embedding, block: dict[str, Any]) -> Array:
        cells = columns_of(rows, embedding.reads)[block["column"]]
        vectors = vectors_of(cells, embedding, len(block["centre"]), rows.cache)
        vectors -= block["centre"]
        vectors /= block["spread"]
        return vectors
