"""Predicts a batch with several fitted models, on several cores."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from ngauto.data.rows import Rows
from ngauto.models.fitted import FittedRecipe
from ngauto.utils.arrays import Index, Scores

MIN_ROWS_PER_THREAD = 300  # on fewer, a thread costs more than it saves
MAX_THREADS = 8  # they take turns at the interpreter's lock between numpy's calls, so more would only wait


def scores_of_each(models: Sequence[FittedRecipe], rows: Rows) -> list[Scores]:
    """Each model's scores for the rows.

    Most of the time goes to numpy's element-wise functions, which use one core. So each thread takes a share of the
    rows, and BLAS's own threads, which would compete with them, are turned off meanwhile.
    """
    shares = min(len(rows) // MIN_ROWS_PER_THREAD, MAX_THREADS)
    if shares <= 1 or (threads := min(shares, _cores())) == 1 or not all(map(_suits_threads, models)):
        return [model.scores(rows) for model in models]

    def score_share(positions: Index) -> list[Scores]:
        share = rows.take(positions)
        return [model.scores(share) for model in models]

    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        by_share = list(pool.map(score_share, np.array_split(np.arange(len(rows)), threads)))
    return [np.vstack(parts) for parts in zip(*by_share, strict=True)]


def _suits_threads(model: FittedRecipe) -> bool:
    """The user's own code may not be thread-safe, and a pretrained network runs threads of its own."""
    pipelines = [pipeline for pipeline in (model.source, model.last) if pipeline is not None]
    parts = [part for pipeline in pipelines for part in (pipeline.predictor, *pipeline.transforms)]
    return all(type(part).__module__.rpartition(".")[0] in ("ngauto.features", "ngauto.models") for part in parts)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    return int(joblib.cpu_count())
