"""Models that are delivered as a run's are, from a few fits in this process."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import setup_for

from ngauto.data.dataset import narrowed
from ngauto.data.leaks import with_labels
from ngauto.data.split import Split
from ngauto.data.split_plan import SplitPlan
from ngauto.delivery.manifest import MODELS, Manifest, Part, library_versions
from ngauto.delivery.model import Model
from ngauto.delivery.samples import Predicted, with_samples
from ngauto.recipe import Recipe
from ngauto.workers.tasks import FitTask, Job


@dataclass
class Delivered:
    folder: Path
    setup: object
    train: np.ndarray
    dev: Predicted
    test: Predicted
    member_scores: list

    @property
    def model(self):
        return Model.load(self.folder)

    def republish(self, **changes):
        Manifest.read(self.folder).but(**changes).publish(self.folder)
        return self


@pytest.fixture(scope="session")
def deliver(tmp_path_factory):
    """Fits each family on one fold, blends them equally, and stores that with the fold's dev rows and the test rows."""

    def delivered(rows, *families, settings=(), **sections):
        folder, setup = tmp_path_factory.mktemp("model"), setup_for(rows, **sections)
        dataset, test, data = setup.dataset, setup.parts.test, setup.config.data
        plan = SplitPlan(folds=1, share=0.4, pooled=not len(setup.parts.dev))
        split = Split(dataset, setup.parts, plan, 0, set())
        fold, dev = split.folds()[0], split.rows("dev")
        job, scored = Job(dataset.sample, setup.shape.problem, setup.families, 0), np.append(dev, test)
        (folder / MODELS).mkdir()
        parts, scores = [], []
        for place, family in enumerate(families or setup.families):
            recipe = Recipe(family=family).changed(setup.families[family].starts(setup.shape, 0.1)[0] | dict(settings))
            result = FitTask(recipe, fold, scored, np.ones(len(scored), dtype=bool)).run(job, 1)
            (folder / MODELS / f"{place}.npz").write_bytes(result.model)
            weight = 1 / max(len(families), 1)
            parts.append(Part(recipe=recipe, settled=recipe, weight=weight, calibration=None, files=(f"{place}.npz",)))
            scores.append(result.scores)
        train = np.append(fold.train, fold.stop)
        np.save(folder / MODELS / "rows-0.npy", with_labels(dataset.contents, dataset.sample.y)[train])
        manifest = Manifest(
            versions=library_versions(),
            columns=narrowed(dataset.schema, dataset.layout),
            layout=dataset.layout,
            target=dataset.target,
            threshold=0.0,
            parts=tuple(parts),
            goal={"metric": setup.metric.name},
            objective=setup.metric.objective,
            monotone=dict(setup.config.model.monotone),
            image_shape=None,
            weight=data.weight,
            group=data.group,
            time=data.time,
            rows_file="rows-0.npy",
        )
        blend = np.mean(scores, axis=0)
        on_dev, on_test = Predicted(dev, blend[: len(dev)]), Predicted(test, blend[len(dev) :])
        with_samples(manifest, folder, dataset, train=np.append(train, dev), dev=on_dev, test=on_test).publish(folder)
        return Delivered(folder, setup, train, on_dev, on_test, [each[: len(dev)] for each in scores])

    return delivered


@pytest.fixture(scope="session")
def sales():
    """`c` does nothing, and the noise is four times as large in the north."""

    def rows(count, seed=0):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.normal(size=(count, 3)), columns=list("abc"))
        north = random.random(count) < 0.5
        noise = np.where(north, 1.0, 0.25) * random.normal(size=count)
        y = 3 * table.a + np.sin(2 * table.b) + 2 * north + noise
        return table.assign(region=np.where(north, "north", "south"), y=y)

    return rows


@pytest.fixture(scope="session")
def blend(deliver, sales):
    return deliver(sales(5000), "lightgbm", "linear")


@pytest.fixture(scope="session")
def graded(sales):
    """The same rows in two or three classes. The labels' sorted order is not their order in training."""

    def rows(count, seed=0, labels=("10", "9", "top")):
        table = sales(count, seed)
        return table.assign(y=np.array(labels)[np.digitize(table.y, [2, 4][: len(labels) - 1])])

    return rows


@pytest.fixture(scope="session")
def three_classes(deliver, graded):
    return deliver(graded(3000), "lightgbm")


@pytest.fixture(scope="session")
def two_classes(deliver, graded):
    """The positive class, which is the rarer, sorts first."""
    return deliver(graded(3000, labels=("stay", "leave")), "linear")
