"""Puts a run's champion where `predict` finds it."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from hashlib import sha256
from pathlib import Path

import numpy as np

from ngauto.data.dataset import TEST, narrowed
from ngauto.data.leaks import with_labels
from ngauto.delivery.final_fit import rows_learnt
from ngauto.delivery.manifest import MODELS, NAME, Manifest, Part, library_versions
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.delivery.samples import Predicted, with_samples
from ngauto.diagnosis.reference import gain_from_rows
from ngauto.errors import NgautoError, RunError
from ngauto.metrics.means import RootMeanLoss
from ngauto.recipe import Champion
from ngauto.record.folder import save_array
from ngauto.session.diagnose import rows_effect
from ngauto.session.setup import Setup
from ngauto.session.state import RunState
from ngauto.utils.usercode import describe


def manifest_for(setup: Setup, folder: Path, parts: Sequence[Part], threshold: float) -> Manifest:
    dataset, config = setup.dataset, setup.config
    seen = with_labels(dataset.contents, dataset.sample.y)[dataset.origin != TEST]
    rows_file = f"rows-{sha256(seen.tobytes()).hexdigest()[:12]}.npy"
    if not (folder / MODELS / rows_file).exists():
        save_array(folder / MODELS / rows_file, seen)
    metric = setup.metric.name if config.goal.metric is None else config.goal.metric
    return Manifest(
        versions=library_versions(),
        columns=narrowed(dataset.schema, dataset.layout),
        layout=dataset.layout,
        target=dataset.target,
        threshold=threshold,
        bounds=setup.bounds,
        parts=tuple(parts),
        goal={"metric": metric} | config.goal.metric_keys() if isinstance(metric, str) else {},
        objective=setup.metric.objective,
        monotone=dict(config.model.monotone),
        image_shape=config.data.image_shape,
        weight=config.data.weight,
        group=config.data.group,
        time=config.data.time,
        rows_file=rows_file,
    )


def fold_manifest(state: RunState, champion: Champion) -> Manifest:
    """The champion with each member as the mean of its fold models."""
    parts = []
    for member in champion.members:
        trial = state.cv.oof.trial(member.recipe)
        part = Part(
            recipe=member.recipe,
            settled=state.cv.costs.settled(trial),
            weight=member.weight,
            calibration=trial.calibration,
            files=tuple(path.name for path in state.store.model_files(trial)),
            rows=rows_learnt(member.recipe, state.cv.split.folds(adapted=member.recipe.adapted)[-1]),
        )
        parts.append(part)
    threshold = state.setup.metric.threshold_in_use(champion.threshold)
    return manifest_for(state.setup, state.folder.path, parts, threshold)


def check_constraints(setup: Setup, manifest: Manifest, folder: Path) -> None:
    """Raises RunError if the model breaks model.monotone. No model is published before it has passed this."""
    if manifest.monotone:
        verify_monotone(Model.of(manifest, folder), setup.dataset.sample, manifest.monotone)


def publish(state: RunState, manifest: Manifest, champion: Champion, test: Predicted | None = None) -> Manifest:
    parts, folder = state.setup.parts, state.folder.path
    learnt_test = any(part.tested_files for part in manifest.parts)
    train = np.concatenate([parts.source, parts.dev, *([parts.test] if learnt_test else [])])
    dev, ratio = out_of_fold(state, champion), _error_ratio(state, manifest, champion)
    manifest = with_samples(manifest, folder, state.dataset, train=train, dev=dev, test=test, error_ratio=ratio)
    manifest.publish(folder)
    return manifest


def _error_ratio(state: RunState, manifest: Manifest, champion: Champion) -> float:
    """The size of the model's errors over that of the out-of-fold ones, which came from fits on fewer rows."""
    oof, lead = state.cv.oof, max(manifest.parts, key=lambda part: part.weight)
    times = (lead.rows or 0) / (state.history.sizes.train * lead.recipe.get("rows.share"))
    if times <= 1 or manifest.target.classes or state.setup.parts.two_distributions or not oof.metric.is_bounded:
        return 1.0
    effect = rows_effect(oof, champion, state.history.probes)
    if effect.doubling is None:
        return 1.0
    ratio = 1 - gain_from_rows(effect, 1.0, times, bounded=True).value
    is_squared = oof.metric.objective.kind in ("squared", "tweedie") and not isinstance(oof.metric, RootMeanLoss)
    return float(ratio**0.5 if is_squared else ratio)


def out_of_fold(state: RunState, champion: Champion) -> Predicted:
    return Predicted(state.cv.split.rows("dev"), state.cv.oof.predictions().scores(champion))


def publish_champion(state: RunState, champion: Champion) -> Manifest:
    manifest = fold_manifest(state, champion)
    check_constraints(state.setup, manifest, state.folder.path)
    return publish(state, manifest, champion)


def checkpoint(state: RunState) -> None:
    """Publishes the champion unless that is done, has it predict the sealed test rows, and frees the disk."""
    champion, folder = state.history.champion, state.folder.path
    published = Manifest.read(folder) if (folder / NAME).exists() else None
    if published is None or not _is_published(champion, published):
        published = publish_champion(state, champion)
    state.predict_sealed_rows()
    state.free_disk(published.files)


def _is_published(champion: Champion, published: Manifest) -> bool:
    members = [(member.recipe, member.weight) for member in champion.members]
    same_members = [(part.recipe, part.weight) for part in published.parts] == members
    return same_members and champion.threshold in (None, published.threshold)


@contextmanager
def predicting(setup: Setup) -> Iterator[None]:
    """For predicting in this process as a worker would. A model that reads the table may open relative paths."""
    try:
        with chdir(setup.config.base if setup.dataset.layout.as_read else "."):
            yield
    except NgautoError, OSError:
        raise
    except Exception as error:
        raise RunError(f"The model is stored, but it fails to predict held-out rows: {describe(error)}") from error
