"""A run's recipe on new data, with no search."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from ngauto.arrays import NO_ROWS
from ngauto.data import leaks
from ngauto.data.split import Split
from ngauto.data.tables import read_like
from ngauto.delivery.manifest import NAME, Manifest, version_clash
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.publish import manifest_for, store_model
from ngauto.delivery.testing import shown_interval
from ngauto.diagnosis.findings import Interval
from ngauto.errors import InputError, RunError
from ngauto.frozen import Frozen
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.plan import SplitPlan
from ngauto.record.folder import RunFolder, replace_file
from ngauto.search.setup import Setup
from ngauto.workers.pool import Failure, Limits, Pool
from ngauto.workers.tasks import Fit, Job


class Refit(Frozen):
    metric: str
    rows: int  # that the new model learnt from
    new_rows: int  # that the model it replaces had not seen
    previous_on_new_rows: Interval | None
    meets_requirement: bool  # goal.require, against that score


def refit_model(run: Path, setup: Setup, output: Path, pool: Pool) -> Refit:
    recipe, folder = Manifest.read(run), RunFolder(output)
    if folder.log.exists():
        raise InputError(f"--output: {output} holds a run. Publish the refitted model to a folder of its own.")
    _check_fits(recipe, setup)
    with folder.locked("--output"):
        replaced = output if (output / NAME).exists() else run
        previous = Manifest.read(replaced)
        usable = not version_clash(previous.versions)
        new_rows, score = _score_on_new_rows(Model.load(replaced), replaced, setup) if usable else (0, None)
        if usable and previous.hashes == setup.dataset.hashes:
            raise InputError(f"data.train is the same as when the model in {replaced} was fitted. Is the feed stale?")
        manifest, rows = _fit_parts(recipe, setup, folder, pool)
        manifest.publish(output)
        for path in (output / "models").iterdir():
            if path.name not in manifest.files:
                path.unlink()
        metric, required = setup.metric, setup.config.goal.require
        met = required is None or score is None or metric.shown(score.value) <= metric.shown(required)
        result = Refit(
            metric=metric.name, rows=rows, new_rows=new_rows, previous_on_new_rows=score, meets_requirement=met
        )
        replace_file(output / "refit.json", result.model_dump_json(indent=1).encode())
        return result


def _check_fits(recipe: Manifest, setup: Setup) -> None:
    if (task := setup.dataset.target.task) != recipe.target.task:
        raise InputError(f"data.task: the run's model is {recipe.target.task}, but the new data is {task}.")
    for part in recipe.parts:
        if part.recipe.family not in setup.families:
            raise InputError(
                f"model: the run's recipe needs your own {part.recipe.family}. Name it in the config, as for the run."
            )
    for name in set(recipe.layout.inputs) - {column.name for column in setup.dataset.schema.columns}:
        raise InputError(f"data.train lacks the column {name!r}, which the run's model uses.")


def _score_on_new_rows(model: Model, folder: Path, setup: Setup) -> tuple[int, Interval | None]:
    manifest, data = model.manifest, setup.config.data
    weights = tuple(column for column in setup.dataset.schema.columns if column.name == data.weight)
    schema = manifest.columns.but(columns=manifest.columns.columns + weights)
    sources = {"data.train": data.train} | ({} if data.dev is None else {"data.dev": data.dev})
    tables = [read_like(source, schema, setup.config.base, key) for key, source in sources.items()]
    frame, y = (
        pd.concat([table.frame for table in tables], ignore_index=True),
        np.concatenate([manifest.target.encode(table) for table in tables]),
    )
    new = leaks.beyond(
        leaks.fingerprints(frame[manifest.layout.inputs]), np.load(folder / "models" / manifest.rows_file)
    )
    new &= (y >= 0) if manifest.target.classes else ~np.isnan(y)
    if not new.any():
        return 0, None
    count = int(new.sum())
    weight = frame[data.weight].to_numpy()[new] if data.weight else np.ones(count)
    truth = Truth(y[new], weight, np.arange(count) * min(BLOCKS, count) // count)
    loss = setup.metric.estimate(truth, model.scores(manifest.layout.rows(frame[new])), manifest.cut)
    return count, shown_interval(setup.metric, loss) if math.isfinite(loss.value) else None


def _fit_parts(recipe: Manifest, setup: Setup, folder: RunFolder, pool: Pool) -> tuple[Manifest, int]:
    dataset, run = setup.dataset, setup.config.run
    fold = Split(dataset, setup.parts, SplitPlan(pooled=not len(setup.parts.dev)), run.seed, set()).final_fold
    job = folder.path / "job.partial"
    Job(dataset.sample, setup.shape.problem, setup.families, run.seed).save(job)
    pool.share(job)
    limits = Limits(run.budget, setup.memory / pool.per_machine)
    try:
        futures = [pool.submit(Fit(part.recipe, fold, NO_ROWS, NO_ROWS, part.settled), limits) for part in recipe.parts]
        results = [future.result() for future in futures]
    finally:
        job.unlink()
    if failure := next((result for result in results if isinstance(result, Failure)), None):
        raise RunError(f"The refit failed, and nothing was published: {failure.cause}")
    parts = [
        part.but(files=(store_model(folder.path, result.model),))
        for part, result in zip(recipe.parts, results, strict=True)
    ]
    manifest = manifest_for(dataset, folder.path, parts, recipe.cut)
    if directions := setup.config.model.monotone:
        verify_monotone(Model.of(manifest, folder.path), dataset.sample, directions)
    return manifest, len(fold.train) + len(fold.stop)
