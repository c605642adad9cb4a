"""The one-off work of encoding a run's rows: what it would cost, and the workers' tasks that do it.

It is done before a recipe's folds are fitted, so that it counts neither as a fit's cost nor against a fit's time limit.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ngauto.data.derived import TEXT_PARTS
from ngauto.data.rows import Rows
from ngauto.pretrained import hub
from ngauto.pretrained.cache import VectorCache
from ngauto.pretrained.catalogue import Encoder
from ngauto.pretrained.hardware import expects_gpu, flops_per_second
from ngauto.pretrained.options import EncoderOptions, find_encoders, resembling_alterations
from ngauto.pretrained.settings import ALTERED_PHOTOS, Embedding, altered, embeddings_of
from ngauto.pretrained.vectors import EMPTY, columns_of, keys_of, training_network, vectors_of
from ngauto.recipe import Recipe
from ngauto.utils.arrays import Array, Index

BYTES_PER_TOKEN = 4.0  # of UTF-8 text, which holds roughly across languages
SPECIAL_TOKENS = 3  # that a tokenizer adds to each text
DECODING_SECONDS_PER_BYTE = 1.5e-8
IMPORT_SECONDS = 8.0  # of torch and transformers, on two workers
DOWNLOAD_SECONDS_PER_MEGABYTE = 0.02
TASK_SECONDS = 2.0  # short enough for the workers to end together
MAX_TASKS = 256  # for one column. Each leaves a file that every fit opens
MAX_GPU_TASKS = 4  # each may start in another worker, and every worker takes GPU memory


@dataclass(frozen=True)
class Encoded:
    seconds: float  # times the threads, and without loading the encoder
    estimated_seconds: float


@dataclass(frozen=True)
class EncodeTask:
    embedding: Embedding
    column: str
    positions: Index  # of rows in the job's sample
    estimated_seconds: float

    def run(self, job: Any, threads: int) -> Encoded:
        rows = job.sample.rows
        cells = columns_of(rows, self.embedding.reads)[self.column][self.positions]
        training_network(self.embedding).use_threads(threads)
        started = time.monotonic()
        vectors_of(cells, self.embedding, hub.describe(self.embedding.encoder).width, rows.cache)
        return Encoded((time.monotonic() - started) * threads, self.estimated_seconds)


class Encoding:
    """One for each session. `rows` are all the run's rows, test rows too: encoding reads no labels and learns nothing.

    Where `counted`, the estimates depend on neither the machine nor its measured speed, so a seed fixes the result.
    """

    def __init__(
        self, rows: Rows, deployment: Index, names: Sequence[str] | None, counted: bool, base: Path = Path()
    ) -> None:
        self._rows, self._deployment, self._names, self._counted, self._base = rows, deployment, names, counted, base
        self._unpaid: dict[Embedding, list[EncodeTask]] = {}
        self._failed: dict[str, str] = {}  # the cause, by encoder
        self._timed: list[Encoded] = []

    @cached_property
    def _found(self) -> tuple[list[Encoder], str | None]:
        return find_encoders(self._rows, self._names, self._base)

    @property
    def note(self) -> str | None:
        """What the user should know about encoders that this table could use and that cannot be had."""
        return self._found[1]

    def options(self) -> EncoderOptions:
        if not (self._rows.texts or self._rows.images):
            return EncoderOptions()
        usable = [it for it in self._found[0] if it.pinned not in self._failed]
        why_none = next(iter(self._failed.values()), None) or self.note or "model.encoders is empty"
        derived_columns = len(self._rows.image_summaries) + len(TEXT_PARTS) * len(self._rows.texts)
        return EncoderOptions(
            text=tuple(it for it in usable if it.reads == "text"),
            image=tuple(it for it in usable if it.reads == "image"),
            unavailable=None if usable else why_none,
            resembling=self._resembling,
            other_columns=self._rows.x.shape[1] > derived_columns,
            speed=self._speed,
        )

    @cached_property
    def _resembling(self) -> str:
        return resembling_alterations(self._rows, self._deployment)

    def seconds(self, recipes: Iterable[Recipe]) -> float:
        """Seconds on one core to encode what these recipes need and the cache lacks."""
        needed = {it for recipe in recipes for it in _needed_by(recipe) if self._tasks_for(it)}
        if not needed:
            return 0.0
        work = sum(sorted(task.estimated_seconds for it in needed for task in self._tasks_for(it)))
        if self._counted:
            return work
        encoders = {hub.describe(it.encoder) for it in needed}
        downloads = DOWNLOAD_SECONDS_PER_MEGABYTE * sum(it.megabytes for it in encoders if not hub.is_on_disk(it))
        return work / self._speed + downloads + (0.0 if self._timed else IMPORT_SECONDS)

    @property
    def _speed(self) -> float:
        if self._counted or not self._timed:
            return 1.0
        return sum(it.estimated_seconds for it in self._timed) / sum(it.seconds for it in self._timed)

    def tasks(self, recipe: Recipe) -> list[EncodeTask]:
        """What the workers must do before the recipe's folds are fitted. Pass their results to `learn`."""
        return [task for embedding in _needed_by(recipe) for task in self._tasks_for(embedding)]

    def learn(self, recipe: Recipe, results: Sequence[Any]) -> str | None:
        """Takes the result or failure of each of the recipe's tasks, in order. Returns the first failure's cause."""
        tasks, cause = self.tasks(recipe), None
        for embedding in _needed_by(recipe):
            own = [result for task, result in zip(tasks, results, strict=False) if task.embedding == embedding]
            done = [result for result in own if isinstance(result, Encoded)]
            failures = [result for result in own if hasattr(result, "cause")]
            self._timed += done
            if len(done) == len(self._unpaid[embedding]):
                self._unpaid[embedding] = []
            else:
                del self._unpaid[embedding]  # to be read from the cache again, which holds what was finished
            if failures and not (failures[0].timed_out or embedding.alterations):
                self._failed[embedding.encoder] = failures[0].cause
            cause = cause or next((failure.cause for failure in failures), None)
        return cause

    def _tasks_for(self, embedding: Embedding) -> list[EncodeTask]:
        if embedding not in self._unpaid:
            columns = columns_of(self._rows, embedding.reads)
            self._unpaid[embedding] = [task for column in columns for task in self._plan(embedding, column)]
        return self._unpaid[embedding]

    def _plan(self, embedding: Embedding, column: str) -> list[EncodeTask]:
        """Splits a column's uncached cells into tasks of equal work, whatever the order of its rows."""
        keys, positions, sizes = self._distinct_cells[column]
        is_missing = ~VectorCache(self._rows.cache, embedding).find(keys) & (keys != EMPTY)
        if not is_missing.any():
            return []
        positions, seconds = positions[is_missing], _cell_seconds(embedding, sizes[is_missing])
        count = min(math.ceil(seconds.sum() / TASK_SECONDS), MAX_GPU_TASKS if expects_gpu() else MAX_TASKS)
        edges = np.searchsorted(seconds.cumsum(), seconds.sum() * np.arange(1, count) / count)
        parts = (part for part in np.split(np.arange(len(positions)), edges) if len(part))
        return [EncodeTask(embedding, column, positions[part], float(seconds[part].sum())) for part in parts]

    @cached_property
    def _distinct_cells(self) -> dict[str, tuple[Array, Index, Array]]:
        """For each column, the key, a row and the bytes of each distinct cell, from the smallest."""
        found: dict[str, tuple[Array, Index, Array]] = {}
        for column, cells in (*self._rows.texts.items(), *self._rows.images.items()):
            is_image = column in self._rows.images
            keys, positions = np.unique(keys_of(cells, "image" if is_image else "text"), return_index=True)
            sizes = np.array([_bytes_of(cell, is_image) for cell in cells[positions]])
            order = np.argsort(sizes, kind="stable")
            found[column] = keys[order], positions[order], sizes[order]
        return found


def _needed_by(recipe: Recipe) -> list[Embedding]:
    plain = embeddings_of(recipe)
    return list(dict.fromkeys([*plain, *altered(plain, recipe.get(ALTERED_PHOTOS))]))


def _bytes_of(cell: str, is_image: bool) -> int:
    return Path(cell).stat().st_size if is_image and cell else len(cell.encode(errors="replace"))


def _cell_seconds(embedding: Embedding, sizes: Array) -> Array:
    """The time to encode cells of these sizes in bytes, on a typical core or GPU."""
    encoder = hub.describe(embedding.encoder)
    if embedding.reads == "image":
        return encoder.image_flops(embedding.size) / flops_per_second() + DECODING_SECONDS_PER_BYTE * sizes
    tokens = np.minimum(sizes / BYTES_PER_TOKEN + SPECIAL_TOKENS, embedding.size)
    return np.asarray(encoder.text_flops(tokens) / flops_per_second())
