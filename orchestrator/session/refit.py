"""`refit`: a run's recipe on new data, with no search."""

import math
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngauto.budget.clock import Clock
from ngauto.budget.costs import CostModel
from ngauto.budget.ending import LATENCY_SHARE, MAX_SEEDS
from ngauto.budget.final_fits import FinalFit, with_more_rows
from ngauto.config import Config, GoalConfig
from ngauto.data import leaks
from ngauto.data.reserve import like_deployment, read_reserve, reserve_sources, with_reserve
from ngauto.data.split import Split, truth_of
from ngauto.data.split_plan import SplitPlan
from ngauto.delivery.distil import distilled
from ngauto.delivery.final_fit import FinalFitting
from ngauto.delivery.manifest import MODELS, NAME, Manifest, Part
from ngauto.delivery.model import Model
from ngauto.delivery.plain_file import write_plain_file
from ngauto.delivery.samples import with_intervals_of, with_samples
from ngauto.diagnosis.findings import Interval
from ngauto.errors import InputError, RunError
from ngauto.evaluation.test_score import shown_interval
from ngauto.metrics.estimate import BLOCKS
from ngauto.record.events import Refitted
from ngauto.record.folder import RunFolder, replace_file, replacing
from ngauto.session.finish import delivered_members
from ngauto.session.publish import check_constraints, manifest_for, predicting
from ngauto.session.setup import Setup, Stored, prepare
from ngauto.strategies import REMEDIES
from ngauto.utils.usercode import is_reference
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import Job


def refit_model(run: Path, config: Config, output: Path, pool: Pool, clock: Clock) -> Refitted:
    recipe, source, folder = Manifest.read(run), RunFolder(run), RunFolder(output)
    if folder.log.exists() and folder.read().refitted is None:
        raise InputError(f"--output: {output} holds a run. Publish the refitted model to a folder of its own.")
    setup = _with_reserve(prepare(_as_in_the_run(config, recipe), REMEDIES, like=recipe.layout))
    _check_fits(recipe, setup)
    with folder.locked("--output"):
        replaced = output if (output / NAME).exists() else run
        new_rows, score = _score_on_new_rows(replaced, setup)
        if new_rows == 0 and not any(part.settled.get("rows.share") < 1 for part in Manifest.read(replaced).parts):
            raise InputError(f"data.train holds no row that the model in {replaced} has not seen. Is the feed stale?")
        manifest = _fitted(recipe, run, setup, folder, pool, clock)
        manifest.publish(output)
        with predicting(setup):
            write_plain_file(output, Model.of(manifest, output), setup.dataset.sample.rows)
        for path in (output / MODELS).iterdir():
            if path.name not in manifest.files:
                path.unlink()
        metric, required = setup.metric, config.goal.require
        result = Refitted(
            when=time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            metric=metric.name,
            rows=max(part.rows or 0 for part in manifest.parts),
            labelled_rows=len(setup.dataset.sample) - (0 if setup.parts.test_is_carved else len(setup.parts.test)),
            new_rows=new_rows or 0,
            previous_on_new_rows=score,
            meets_requirement=required is None or score is None or metric.shown(score.value) <= metric.shown(required),
            members=delivered_members(manifest, [True] * len(manifest.parts)),
        )
        replace_file(output / "refit.json", result.model_dump_json(indent=1, exclude={"event", "at"}).encode())
        _write_log(source, folder, result)
        return result


def _write_log(source: RunFolder, folder: RunFolder, result: Refitted) -> None:
    """The log of the run that found the recipe, and then this refit, so that `audit` and `report` work here too."""
    if source.log.exists():
        log = source.log.read_bytes()
        line = result.but(at=source.read().spent).model_dump_json().encode()
        replace_file(folder.log, log[: log.rfind(b"\n") + 1] + line + b"\n")
    if source.chosen_by.exists():
        with replacing(folder.chosen_by) as partial:
            shutil.copyfile(source.chosen_by, partial)


def _as_in_the_run(config: Config, recipe: Manifest) -> Config:
    """What the config leaves unsaid is taken from the run, and not guessed anew."""
    old, goal = recipe.target, config.goal
    data = config.data.but(
        task=config.data.task or old.task,
        positive=old.classes[1] if old.task == "binary" else None,
        image_shape=recipe.image_shape,
    )
    if goal.metric is None and not goal.metric_keys() and not is_reference(recipe.goal.get("metric")):
        goal = GoalConfig(**recipe.goal, require=goal.require)
    model, run = config.model.but(monotone=recipe.monotone), config.run.but(start_from=None)
    return config.but(data=data, goal=goal, model=model, run=run)


def _with_reserve(setup: Setup) -> Setup:
    dataset, data, base = setup.dataset, setup.config.data, setup.config.base
    for source in reserve_sources(data, base):
        dataset = with_reserve(dataset, read_reserve(source, dataset, data, base), data)
    return replace(setup, dataset=dataset)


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


def _score_on_new_rows(folder: Path, setup: Setup) -> tuple[int | None, Interval | None]:
    """How many rows the model in this folder has not seen, and its score on them.

    None where it no longer loads, as after an upgrade under a pickled model. That alone is a reason to refit.
    """
    try:
        model = Model.load(folder)
    except InputError:
        return None, None
    manifest = model.manifest
    # Read again as that model reads, since its categories and origins are not those of the new rows.
    stored = Stored(manifest, format_1=False, unsealable=None)
    old = _with_reserve(prepare(setup.config, REMEDIES, stored=stored)).dataset
    seen = np.load(folder / MODELS / manifest.rows_file)
    y = old.sample.y
    if manifest.target.classes:
        known = {label: number for number, label in enumerate(manifest.target.classes)}
        y = np.array([known.get(label, -1) for label in old.target.classes])[y]
    is_new = leaks.beyond(leaks.with_labels(old.contents, y), seen)
    if not setup.parts.test_is_carved:
        is_new[setup.parts.test] = False
    scored = np.flatnonzero(is_new & (y >= 0) if manifest.target.classes else is_new)
    if not len(scored):
        return int(is_new.sum()), None
    stretches = np.arange(len(scored)) * min(BLOCKS, len(scored)) // len(scored)  # new rows may drift within a feed
    truth = replace(truth_of(old, scored, 0), y=y[scored], block=stretches)
    with predicting(setup):
        loss = setup.metric.estimate(truth, model.scores(old.sample.rows.take(scored)), manifest.threshold)
    return int(is_new.sum()), shown_interval(setup.metric, loss) if math.isfinite(loss.value) else None


def _fitted(recipe: Manifest, run: Path, setup: Setup, folder: RunFolder, pool: Pool, clock: Clock) -> Manifest:
    dataset, config = setup.dataset, setup.config
    batches = tuple(range(len(reserve_sources(config.data, config.base))))
    like_dev = {batch for batch in batches if like_deployment(dataset, setup.parts, batch)}
    plan = SplitPlan(pooled=not len(setup.parts.dev), train_batches=batches)
    split = Split(dataset, setup.parts, plan, config.run.seed, like_dev)
    costs = CostModel(setup.families, setup.shape, split, max(pool.size, 1), ())
    fits = with_more_rows([_final_fit(part, costs) for part in recipe.parts], costs, clock.left, setup.memory, 1)
    job = folder.path / "job.partial"
    sample = replace(dataset.sample, rows=replace(dataset.sample.rows, cache=str(folder.vectors)))
    Job(sample, setup.shape.problem, setup.families, config.run.seed).save(job)
    pool.share(job)
    try:
        fitting = FinalFitting(fits, split.final_fold, pool, Limits(clock.budget, setup.memory))
        fitting.collect(folder.path, clock.left)
    finally:
        pool.release()
        job.unlink()
    if not all(fitting.has(part.recipe) for part in recipe.parts):
        raise RunError(f"The refit failed, and nothing was published: {fitting.failures[0]}")
    parts = [fitting.fitted(part).but(tested_files=()) for part in recipe.parts]
    manifest = manifest_for(setup, folder.path, parts, recipe.threshold).but(importance=recipe.importance)
    rows = np.concatenate([split.final_fold.train, split.final_fold.stop])
    if recipe.student:
        teacher, seconds = Model.of(manifest, folder.path), LATENCY_SHARE * clock.budget
        student = distilled(teacher, dataset.sample.rows.take(rows), seconds, max_rounds=recipe.student_rounds)
        manifest = student.stored_in(folder.path)
    check_constraints(setup, manifest, folder.path)
    return with_intervals_of(with_samples(manifest, folder.path, dataset, train=rows), folder.path, recipe, run)


def _final_fit(part: Part, costs: CostModel) -> FinalFit:
    seeds = min(len(part.files), MAX_SEEDS) if costs.families[part.recipe.family].varies_by_seed else 1
    return FinalFit(part.recipe, part.settled, seeds, costs.work(part.settled) * costs.refit_scale(part.settled))
