"""A run's recipe on new data, with no search."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ngauto.config import Config, GoalConfig
from ngauto.data import leaks
from ngauto.data.reserve import like_deployment, read_reserve, reserve_sources, with_reserve
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan
from ngauto.delivery.manifest import NAME, Manifest, version_clash
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.publish import manifest_for, store_model
from ngauto.delivery.testing import shown_interval
from ngauto.diagnosis.findings import Interval
from ngauto.errors import InputError, RunError
from ngauto.io.tables import read_like
from ngauto.metrics.estimate import BLOCKS, Truth
from ngauto.record.folder import RunFolder, replace_file
from ngauto.session.setup import Setup, prepare
from ngauto.utils.arrays import NO_ROWS
from ngauto.utils.frozen import Frozen
from ngauto.workers.pool import Failure, Limits, Pool
from ngauto.workers.tasks import FitTask, Job


class Refit(Frozen):
    metric: str
    rows: int  # that the new model learnt from
    new_rows: int  # that the model it replaces had not seen
    previous_on_new_rows: Interval | None
    meets_requirement: bool  # goal.require, against that score


def refit_model(run: Path, config: Config, output: Path, pool: Pool) -> Refit:
    recipe, folder = Manifest.read(run), RunFolder(output)
    if folder.log.exists():
        raise InputError(f"--output: {output} holds a run. Publish the refitted model to a folder of its own.")
    setup = prepare(_as_in_the_run(config, recipe), {}, like=recipe.layout)
    _check_fits(recipe, setup)
    with folder.locked("--output"):
        replaced = output if (output / NAME).exists() else run
        loads = not version_clash(Manifest.read(replaced).versions)  # otherwise that alone is reason to refit
        new_rows, score = _score_on_new_rows(Model.load(replaced), replaced, setup) if loads else (0, None)
        if loads and not new_rows:
            raise InputError(f"data.train holds no row that the model in {replaced} has not seen. Is the feed stale?")
        manifest, rows = _fit_parts(recipe, setup, folder, pool)
        manifest.publish(output)
        for path in (output / "models").iterdir():
            if path.name not in manifest.files:
                path.unlink()
        metric, required = setup.metric, config.goal.require
        met = required is None or score is None or metric.shown(score.value) <= metric.shown(required)
        result = Refit(
            metric=metric.name, rows=rows, new_rows=new_rows, previous_on_new_rows=score, meets_requirement=met
        )
        replace_file(output / "refit.json", result.model_dump_json(indent=1).encode())
        return result


def _as_in_the_run(config: Config, recipe: Manifest) -> Config:
    """What the config leaves unsaid is taken from the run, and not guessed anew."""
    old, goal = recipe.target, config.goal
    data = config.data.but(
        task=config.data.task or old.task,
        positive=old.classes[1] if old.task == "binary" else None,
        image_shape=recipe.image_shape,
    )
    if goal.metric is None and not goal.metric_keys():
        goal = GoalConfig(**recipe.goal, require=goal.require)
    return config.but(
        data=data,
        goal=goal,
        model=config.model.but(monotone=recipe.monotone),
        remedies=config.remedies.but(only=(), skip=()),
    )


def _check_fits(recipe: Manifest, setup: Setup) -> None:
    if (task := setup.dataset.target.task) != recipe.target.task:
        raise InputError(f"data.task: the run's model is {recipe.target.task}, but the new data is {task}.")
    if setup.metric.objective != recipe.objective:
        raise InputError(f"goal.metric: {setup.metric.name} needs another loss than the run's model trains on.")
    for part in recipe.parts:
        if part.recipe.family not in setup.families:
            raise InputError(f"model: the recipe needs your own {part.recipe.family}. Name it, as for the run.")
        if part.recipe.adapted and not setup.parts.two_distributions:
            raise InputError("The run's model adapts to deployment rows. Give data.dev or data.time, as for the run.")
    kinds = {column.name: column.kind for column in setup.dataset.schema.columns}
    for old in (column for column in recipe.columns.columns if kinds[column.name] != column.kind):
        raise InputError(
            f"data.train: {old.name!r} reads as {kinds[old.name]}, but was {old.kind} in the run. See data.types."
        )


def _score_on_new_rows(model: Model, folder: Path, setup: Setup) -> tuple[int, Interval | None]:
    manifest, data, base = model.manifest, setup.config.data, setup.config.base
    weights = tuple(column for column in setup.dataset.schema.columns if column.name == data.weight)
    schema = manifest.columns.but(columns=manifest.columns.columns + weights)
    sources = [data.train, *([] if data.dev is None else [data.dev]), *reserve_sources(data, base)]
    tables = [read_like(source, schema, base, "data.train") for source in sources]
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    y = np.concatenate([manifest.target.encode(table) for table in tables])
    weight = frame[data.weight].to_numpy() if data.weight else np.ones(len(y))
    seen = np.load(folder / "models" / manifest.rows_file)
    new = leaks.beyond(leaks.with_labels(manifest.layout.contents(frame), y), seen) & ~np.isnan(y) & (weight > 0)
    scored = np.flatnonzero(new & (y >= 0) if manifest.target.classes else new)
    if not len(scored):
        return int(new.sum()), None
    truth = Truth(y[scored], weight[scored], np.arange(len(scored)) * min(BLOCKS, len(scored)) // len(scored))
    loss = setup.metric.estimate(truth, model.scores(manifest.layout.rows(frame.iloc[scored])), manifest.threshold)
    return int(new.sum()), shown_interval(setup.metric, loss) if math.isfinite(loss.value) else None


def _fit_parts(recipe: Manifest, setup: Setup, folder: RunFolder, pool: Pool) -> tuple[Manifest, int]:
    dataset, config = setup.dataset, setup.config
    sources = reserve_sources(config.data, config.base)
    for source in sources:
        dataset = with_reserve(dataset, read_reserve(source, dataset, config.data, config.base)[1], config.data)
    plan = SplitPlan(pooled=not len(setup.parts.dev), train_batches=tuple(range(len(sources))))
    deployment_batches = {batch for batch in plan.train_batches if like_deployment(dataset, setup.parts, batch)}
    fold = Split(dataset, setup.parts, plan, config.run.seed, deployment_batches).final_fold
    job = folder.path / "job.partial"
    Job(dataset.sample, setup.shape.problem, setup.families, config.run.seed).save(job)
    pool.share(job)
    limits = Limits(config.run.budget, setup.memory / pool.per_machine)
    try:
        futures = [
            pool.submit(FitTask(part.recipe, fold, NO_ROWS, NO_ROWS, part.settled), limits) for part in recipe.parts
        ]
        results = [future.result() for future in futures]
    finally:
        job.unlink()
    if failure := next((result for result in results if isinstance(result, Failure)), None):
        raise RunError(f"The refit failed, and nothing was published: {failure.cause}")
    files = [store_model(folder.path, result.model) for result in results]
    parts = [part.but(files=(file,)) for part, file in zip(recipe.parts, files, strict=True)]
    manifest = manifest_for(replace(setup, dataset=dataset), folder.path, parts, recipe.threshold)
    if recipe.monotone:
        verify_monotone(Model.of(manifest, folder.path), dataset.sample, recipe.monotone)
    return manifest, len(fold.train) + len(fold.stop)
