"""Vectors by which the report groups texts or photos that are alike. Nothing is encoded for it."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize, scale

from ngauto.data.rows import Rows
from ngauto.pretrained import hub
from ngauto.pretrained.cache import VectorCache
from ngauto.pretrained.settings import Embedding, embeddings_of
from ngauto.pretrained.vectors import EMPTY, columns_of, keys_of, vectors_of
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array

MAX_CHARACTERS = 1000  # of a text, which show its subject
WORD_COMPONENTS = 50  # enough to tell the topics of a few hundred texts apart


def likeness_vectors(rows: Rows, recipes: Iterable[Recipe]) -> Array | None:
    """A vector of length 1 for each row, or None where there is no text or image column.

    They are the cached vectors of the first recipe that has an encoder, and else the image summaries or word counts.
    """
    if not len(rows) or not (rows.texts or rows.images):
        return None
    cached = (list(_cached_blocks(rows, embeddings_of(recipe))) for recipe in recipes)
    blocks = next(filter(None, cached), None) or list(_plain_blocks(rows))
    vectors: Array = normalize(np.hstack([normalize(block - block.mean(axis=0)) for block in blocks]))
    return vectors.astype(np.float32)


def _cached_blocks(rows: Rows, embeddings: Iterable[Embedding]) -> Iterator[Array]:
    for embedding in embeddings:
        for cells in columns_of(rows, embedding.reads).values():
            keys = np.setdiff1d(keys_of(cells, embedding.reads), np.uint64(EMPTY))
            if VectorCache(rows.cache, embedding).find(keys).all():
                yield vectors_of(cells, embedding, hub.describe(embedding.encoder).width, rows.cache)


def _plain_blocks(rows: Rows) -> Iterator[Array]:
    if rows.images:
        yield scale(np.nan_to_num(rows.x[:, rows.image_summaries]).astype(np.float64))
    if rows.texts:
        # The models' own counts keep stop words, which would group texts by how they begin and not by their subject.
        texts = [" ".join(cells)[:MAX_CHARACTERS] for cells in zip(*rows.texts.values(), strict=True)]
        counts = HashingVectorizer(stop_words="english", alternate_sign=False, norm=None).transform(texts)
        used = counts[:, np.union1d(counts.indices, [0])]  # never empty
        weighted = TfidfTransformer(sublinear_tf=True).fit_transform(used)
        if min(weighted.shape) <= WORD_COMPONENTS:
            yield weighted.toarray()
        else:
            yield TruncatedSVD(WORD_COMPONENTS, random_state=0).fit_transform(weighted)
