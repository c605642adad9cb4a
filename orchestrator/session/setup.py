"""A config made ready to run: its data read, its names resolved, and all of it checked before any training."""

import json
import os
import re
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import psutil
import pyarrow

from ngauto.config import METRIC_KEYS, Config
from ngauto.data import leaks
from ngauto.data.dataset import Dataset, load_dataset
from ngauto.data.holdout import Holdout, hold_out
from ngauto.data.layout import Layout
from ngauto.data.split import truth_of
from ngauto.data.usable import Wants
from ngauto.diagnosis.gaps import GapName
from ngauto.diagnosis.ladder import default_thresholds
from ngauto.errors import InputError, did_you_mean
from ngauto.features.target_encoding import repeated_columns
from ngauto.metrics import metric_for, scorer_metric
from ngauto.metrics.base import Metric
from ngauto.models import FAMILIES
from ngauto.models.base import Family, Problem, Shape
from ngauto.models.user.estimator import Estimator
from ngauto.remedy import Remedy
from ngauto.session.plug_ins import check_params, chosen_remedies, named_family, with_own_knobs
from ngauto.utils import usercode


@dataclass(frozen=True)
class Setup:
    config: Config
    dataset: Dataset
    parts: Holdout
    metric: Metric
    shape: Shape
    families: dict[str, Family]
    named: Family | None  # the user's choice of starting model
    remedies: list[Remedy]
    memory: float

    @property
    def human(self) -> float | None:
        level = self.config.goal.human_level
        return None if level is None else self.metric.shown(level)

    @property
    def may_replace(self) -> bool:
        return self.named is None or self.config.model.replace

    @property
    def may_blend(self) -> bool:
        return self.may_replace and not self.config.model.single

    def thresholds(self, first_dev: float, constant: float) -> dict[GapName, float]:
        return default_thresholds(self.config.goal.thresholds, self.metric, self.human, first_dev, constant)

    def leaky_columns(self) -> tuple[str, ...]:
        sample, source = self.dataset.sample, np.random.default_rng(0).permutation(self.parts.source)[:2000]
        distinct = source[np.sort(np.unique(sample.unit[source], return_index=True)[1])]
        found = leaks.leaky_columns(
            sample.take(distinct[: max(600_000 // max(self.shape.columns, 1), 300)]), bool(self.shape.problem.classes)
        )
        sources = self.dataset.layout.sources
        return tuple(dict.fromkeys(sources[column] for column in found))

    def identity(self) -> dict[str, str]:
        """What a resumed run must have in common with its earlier sittings, by the key that sets it."""
        config, data = self.config, self.config.data
        same = {
            f"data.{key}": getattr(data, key)
            for key in ("group", "time", "wait", "weight", "image_shape", "split", "same_distribution")
        }
        same |= {"data.target": self.dataset.target.name, "data.task": self.dataset.target.task}
        same |= {"data.positive": self.dataset.target.classes, "data.ignore or data.types": self.dataset.layout.inputs}
        same |= {f"data.{key}": self.dataset.hashes.get(key) for key in ("train", "dev", "test", "unlabelled")}
        same |= {f"goal.{key}": getattr(config.goal, key) for key in METRIC_KEYS}
        same |= {"goal.metric": (self.metric.name, _code(config.goal.metric, config)), "run.seed": config.run.seed}
        same |= {f"model.{key}": (value, _code(value, config)) for key, value in config.model}
        if isinstance(self.named, Estimator):
            same["model.estimator"] = (same["model.estimator"], self.named.signature)
        return {key: sha256(_plain(value).encode()).hexdigest()[:16] for key, value in same.items()}


def prepare(config: Config, built_in: dict[str, Remedy], like: Layout | None = None) -> Setup:
    remedies, named = chosen_remedies(config, built_in), named_family(config)
    wants = Wants(bool(named and named.reads_table), named.words if isinstance(named, Estimator) else frozenset(), like)
    dataset = (
        _dataset_for(named, config, wants)
        if isinstance(named, Estimator)
        else load_dataset(config.data, config.base, wants)
    )
    pyarrow.default_memory_pool().release_unused()  # what reading needed would otherwise be held all night
    parts = hold_out(dataset, config.data, config.run.seed)
    metric = _metric(config, dataset, parts)
    shape = _shape(config, dataset, parts, metric)
    start = named or FAMILIES["lightgbm"]
    if (why := start.unsuitable(shape)) is not None:
        raise InputError(f"model: {start.name} does not suit this problem: {why}.")
    if named and not isinstance(named, Estimator):
        check_params(named, shape, config)
    if not shape.rarest and not start.learns_from_one_class and named:
        raise InputError(
            f"data.train holds one class of {dataset.target.name!r}. Only the family 'anomaly' can learn from that."
        )
    level = config.goal.human_level
    if level is not None and metric.is_bounded and not 0 <= metric.shown(level) <= (1 if metric.is_rate else np.inf):
        raise InputError(f"goal.human_level: {level:g} is no possible {metric.name}. Write 5% as 0.05.")
    families = FAMILIES | ({named.name: with_own_knobs(named, config)} if named else {})
    memory = config.run.memory or 0.8 * psutil.virtual_memory().available
    return Setup(config, dataset, parts, metric, shape, families, named and families[named.name], remedies, memory)


def _dataset_for(estimator: Estimator, config: Config, wants: Wants) -> Dataset:
    """Whole numbers may be classes or values. The user's estimator says which, unless the config does."""
    data = config.data if config.data.task or estimator.kind != "regressor" else config.data.but(task="regression")
    dataset = load_dataset(data, config.base, wants)
    if estimator.kind in ("classifier", "regressor") and (estimator.kind == "classifier") != bool(
        dataset.target.classes
    ):
        raise InputError(
            f"model.estimator is a {estimator.kind}, but the task is {dataset.target.task}. Check data.task."
        )
    if data.weight and not estimator.takes_weights:
        note = "Your estimator takes no sample_weight, so data.weight holds only in the metric."
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def _metric(config: Config, dataset: Dataset, parts: Holdout) -> Metric:
    given, target = config.goal.metric, dataset.target
    if given is None or (isinstance(given, str) and not usercode.is_reference(given)):
        metric = metric_for(config.goal, target.task)
        if metric.objective.kind == "tweedie" and dataset.sample.y.min() < 0:
            raise InputError(
                f"goal.metric: {metric.name} needs a target from 0 up, but {target.name!r} has negative values."
            )
        return metric
    name = given.rpartition(":")[2] if isinstance(given, str) else "score"
    scorer = scorer_metric(
        name, usercode.resolve(given, config.base, "goal.metric"), target.labels() if target.classes else None
    )
    truth = truth_of(dataset, np.concatenate([parts.dev, parts.source]), 0)
    outputs = len(target.classes) if target.task == "multiclass" else 1
    scorer.check(
        truth, np.random.default_rng(0).normal(size=(len(truth), outputs)) if target.classes else truth.y[::-1, None]
    )
    return scorer


def _shape(config: Config, dataset: Dataset, parts: Holdout, metric: Metric) -> Shape:
    layout, target, monotone = dataset.layout, dataset.target, config.model.monotone
    for name in set(monotone) - set(layout.numbers):
        raise InputError(
            f"model.monotone: {name!r} is no numeric column that is learnt from. {did_you_mean(name, layout.numbers)}"
        )
    if monotone and target.task == "multiclass":
        raise InputError("model.monotone needs a numeric or two-class target.")
    directions = tuple(monotone.get(name, 0) for name in layout.numbers) if monotone else ()
    labels = tuple(target.labels().tolist()) if target.classes else ()
    y, rows = dataset.sample.y[parts.source], dataset.sample.rows.take(parts.source[:: -(-len(parts.source) // 20_000)])
    counts = np.unique(y, return_counts=True)[1] if labels else np.array([len(y), len(y)])
    repeated = [len(np.unique(rows.x[:, column])) for column in repeated_columns(rows)]
    return Shape(
        problem=Problem(metric.objective, labels, config.data.image_shape, directions),
        rows=len(y),
        numeric=len(rows.numeric),
        categories=tuple(rows.levels[rows.levels > 0].tolist()),
        words=0 if rows.words is None else rows.words.nnz / len(rows),
        characters=0 if rows.characters is None else rows.characters.nnz / len(rows),
        repeated=tuple(repeated),
        rarest=float(counts.min() / len(y)) if len(counts) > 1 else 0.0,
        skewed_target=not labels and bool(y.min() >= 0 and ((y - y.mean()) ** 3).mean() > 0.7 * y.std() ** 3),
    )


def _code(value: Any, config: Config) -> str | None:
    path = usercode.source_file(value, config.base)
    return sha256(path.read_bytes()).hexdigest() if path else None


def _plain(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=lambda thing: re.sub(r" at 0x\w+", "", repr(thing)))


def describe_config(config: Config) -> dict[str, Any]:
    """The resolved config as JSON. What was given from Python is only named."""

    def named(thing: Any) -> str:
        return (
            os.fspath(thing)
            if isinstance(thing, os.PathLike)
            else f"<{getattr(thing, '__name__', type(thing).__name__)}>"
        )

    sections = {name: dict(section) for name, section in config if name != "file"}
    resolved: dict[str, Any] = json.loads(
        json.dumps(sections, default=lambda thing: thing.model_dump() if hasattr(thing, "model_dump") else named(thing))
    )
    return resolved
