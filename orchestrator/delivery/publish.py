"""Puts a run's champion where `predict` finds it."""

import io
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import numpy as np

from ngauto.data.dataset import TEST, narrowed
from ngauto.data.leaks import with_labels
from ngauto.delivery.manifest import NAME, Manifest, Part, library_versions
from ngauto.metrics.scorer import Scorer
from ngauto.models import storage
from ngauto.record.folder import replace_file
from ngauto.session.setup import Setup
from ngauto.session.state import RunState


def manifest_for(setup: Setup, folder: Path, parts: list[Part], threshold: float) -> Manifest:
    dataset, config = setup.dataset, setup.config
    seen = with_labels(dataset.contents, dataset.sample.y)[dataset.origin != TEST]
    rows_file = f"rows-{sha256(seen.tobytes()).hexdigest()[:12]}.npy"
    if not (folder / "models" / rows_file).exists():
        content = io.BytesIO()
        np.save(content, seen)
        replace_file(folder / "models" / rows_file, content.getvalue())
    return Manifest(
        versions=library_versions(),
        columns=narrowed(dataset.schema, dataset.layout),
        layout=dataset.layout,
        target=dataset.target,
        threshold=threshold,
        parts=tuple(parts),
        goal={} if isinstance(setup.metric, Scorer) else {"metric": setup.metric.name} | config.goal.metric_keys(),
        objective=setup.metric.objective,
        monotone=dict(config.model.monotone),
        image_shape=config.data.image_shape,
        rows_file=rows_file,
    )


def store_model(folder: Path, model: bytes) -> str:
    """Named by content, so that it never overwrites a file that the published model needs."""
    name = f"final-{sha256(model).hexdigest()[:12]}{storage.SUFFIX}"
    replace_file(folder / "models" / name, model)
    return name


def publish_champion(state: RunState, refitted: Mapping[str, list[bytes]] | None = None) -> Manifest:
    """Each member is its refitted models where there are any, and else its fold models."""
    champion, parts, folder = state.history.champion, [], state.folder.path
    for member in champion.members:
        trial, final = state.cv.oof.trial(member.recipe), (refitted or {}).get(member.recipe.key)
        files = [store_model(folder, model) for model in final or ()]
        part = Part(
            recipe=member.recipe,
            settled=state.cv.costs.settled(trial),
            weight=member.weight,
            calibration=trial.calibration,
            files=tuple(files or (path.name for path in state.store.model_files(trial))),
        )
        parts.append(part)
    setup = state.setup
    manifest = manifest_for(setup, folder, parts, setup.metric.threshold_in_use(champion.threshold))
    manifest.publish(folder)
    state.free_disk(manifest.files)
    return manifest


def keep_tidy(state: RunState) -> None:
    """Publishes the champion unless that is done, and deletes the trials' files that are no longer needed."""
    published = Manifest.read(state.folder.path) if (state.folder.path / NAME).exists() else None
    champion = state.history.champion
    members = [(one.recipe, one.weight) for one in champion.members]
    same = published and [(part.recipe, part.weight) for part in published.parts] == members
    if published and same and champion.threshold in (None, published.threshold):
        state.free_disk(published.files)
    else:
        publish_champion(state)
