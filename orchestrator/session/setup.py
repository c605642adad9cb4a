"""A config made ready to run: its data read, its names resolved, and all of it checked before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow

from ngauto.budget.memory import default_memory
from ngauto.config import Config
from ngauto.data import leaks
from ngauto.data.dataset import Dataset, load_dataset
from ngauto.data.holdout import Holdout, hold_out
from ngauto.data.layout import Layout
from ngauto.data.usable import Wants
from ngauto.delivery.manifest import Manifest
from ngauto.diagnosis.gaps import GapName
from ngauto.diagnosis.ladder import default_thresholds
from ngauto.errors import InputError, did_you_mean
from ngauto.features.steps import checked_steps
from ngauto.metrics.base import Metric
from ngauto.models import FAMILIES
from ngauto.models.base import Family, Shape
from ngauto.models.user.family import UserModel
from ngauto.pretrained.encoding import Encoding
from ngauto.recipe import is_step
from ngauto.record.events import Inherited
from ngauto.remedy import Bounds, Remedy
from ngauto.session.plug_ins import check_params, chosen_remedies, named_family, with_own_knobs
from ngauto.session.scoring import checked_metric, reads_rows
from ngauto.session.shape import shape_of, target_bounds
from ngauto.session.start_from import Earlier
from ngauto.utils.arrays import NO_ROWS, Array

# The check for columns that give the target away needs only a sample: this many rows, and fewer of a wide table.
LEAK_ROWS, MIN_LEAK_ROWS, LEAK_CELLS = 2000, 300, 600_000
# These steps leave each row's columns as they are, so a monotone model stays monotone under them.
MONOTONE_STEPS = ("rows.", "target.", "augment.", "adapt.weight")


@dataclass(frozen=True)
class Stored:
    """What an earlier session of the same run has fixed."""

    manifest: Manifest
    format_1: bool
    unsealable: Array | None  # see `Setup`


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
    memory: float  # bytes, for all workers together
    inherited: Inherited | None = None
    unsealable: Array | None = None  # hashes of the rows that run.start_from's run made choices by

    @property
    def human(self) -> float | None:
        """The human level as a loss."""
        level = self.config.goal.human_level
        return None if level is None else self.metric.shown(level)

    @property
    def may_replace(self) -> bool:
        return self.named is None or self.config.model.replace

    @property
    def may_blend(self) -> bool:
        return self.may_replace and not self.config.model.single

    def has_remedy(self, name: str) -> bool:
        return any(remedy.name == name for remedy in self.remedies)

    @cached_property
    def candidate_families(self) -> dict[str, Family]:
        """Those that may be delivered."""
        if self.named and not self.may_replace:
            return {self.named.name: self.named}
        return {name: it for name, it in self.families.items() if name in (self.config.model.families or self.families)}

    @cached_property
    def bounds(self) -> Bounds:
        """A user's own model is delivered as it predicts."""
        if self.dataset.target.classes or (isinstance(self.named, UserModel) and not self.may_replace):
            return None, None
        return target_bounds(self.dataset.sample.y[np.concatenate([self.parts.source, self.parts.dev])])

    def thresholds(self, first_loss: float, constant: float) -> dict[GapName, float]:
        return default_thresholds(self.config.goal.thresholds, self.metric, self.human, first_loss, constant)

    def encoding(self, *, counted: bool) -> Encoding:
        deployment = self.parts.dev if self.parts.two_distributions else NO_ROWS
        return Encoding(self.dataset.sample.rows, deployment, self.config.model.encoders, counted, self.config.base)

    def leaky_columns(self) -> tuple[str, ...]:
        sample, source = self.dataset.sample, np.random.default_rng(0).permutation(self.parts.source)[:LEAK_ROWS]
        distinct = source[np.sort(np.unique(sample.unit[source], return_index=True)[1])]
        count = max(LEAK_CELLS // max(self.shape.columns, 1), MIN_LEAK_ROWS)
        found = leaks.leaky_columns(sample.take(distinct[:count]), bool(self.shape.problem.classes))
        sources = self.dataset.layout.sources
        return tuple(dict.fromkeys(sources[column] for column in found))


def prepare(
    config: Config, built_in: Mapping[str, Remedy], *, stored: Stored | None = None, like: Layout | None = None
) -> Setup:
    """`stored` is for a resumed run, and `like` is the layout of a model that is to be refitted."""
    remedies = chosen_remedies(config, dict(built_in))
    format_1 = bool(stored and stored.format_1)
    named = named_family(config, format_1=format_1)
    for name in set(config.model.families or ()) - set(FAMILIES):
        raise InputError(f"model.families: there is no family {name!r}. {did_you_mean(name, FAMILIES)}")
    earlier = Earlier.read(config) if config.run.start_from and not stored else None
    dataset = _dataset(config, named, stored, like)
    pyarrow.default_memory_pool().release_unused()  # what reading needed would otherwise be held all night
    unsealable = earlier.hashes_in(dataset, config) if earlier else stored.unsealable if stored else None
    parts = hold_out(dataset, config.data, config.run.seed, unsealable, format_1=format_1)
    metric = checked_metric(config, dataset, np.concatenate([parts.dev, parts.source]))
    steps = checked_steps(step for remedy in remedies for step in remedy.steps)
    shape = shape_of(config, dataset, parts.source, metric.objective, steps)
    families = FAMILIES | ({named.name: with_own_knobs(named, config)} if named else {})
    named, memory = named and families[named.name], config.run.memory or default_memory()
    inherited = earlier.inherited if earlier else None
    setup = Setup(config, dataset, parts, metric, shape, families, named, remedies, memory, inherited, unsealable)
    _check_model(setup)
    _check_inherited(setup)
    level = config.goal.human_level
    if level is not None and metric.is_bounded and not 0 <= metric.shown(level) <= (1 if metric.is_rate else np.inf):
        raise InputError(f"goal.human_level: {level:g} is no possible {metric.name}. Write 5% as 0.05.")
    return setup


def _dataset(config: Config, named: Family | None, stored: Stored | None, like: Layout | None) -> Dataset:
    wants = Wants(
        table=bool(named and named.reads_table),
        all_columns=reads_rows(config.goal, config.base),
        like=like,
        resumed=(stored.manifest.columns, stored.manifest.layout) if stored else None,
    )
    if not isinstance(named, UserModel):
        return load_dataset(config.data, config.base, wants)
    # Whole numbers may be classes or values. The user's estimator says which, unless the config does.
    data = config.data if config.data.task or named.kind != "regressor" else config.data.but(task="regression")
    dataset = load_dataset(
        data,
        config.base,
        replace(wants, by_name=named.words, by_position=named.by_position),
    )
    if named.kind in ("classifier", "regressor") and (named.kind == "classifier") != bool(dataset.target.classes):
        raise InputError(f"model.estimator is a {named.kind}, but the task is {dataset.target.task}. Check data.task.")
    if data.weight and not named.takes_weights:
        note = "Your model takes no sample_weight, so data.weight holds only in the metric."
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def _check_model(setup: Setup) -> None:
    config, shape, named = setup.config, setup.shape, setup.named
    if named:
        if why := named.unsuitable(shape):
            raise InputError(f"model: {getattr(named, 'title', named.name)} does not suit this problem: {why}.")
        if not shape.rarest and not named.learns_from_one_class:
            target = setup.dataset.target.name
            raise InputError(
                f"data.train holds one class of {target!r}. Only the family 'anomaly' can learn from that."
            )
        check_params(named, shape, config)
    elif all(reasons := [family.unsuitable(shape) for family in setup.candidate_families.values()]):
        key, first = "model.families" if config.model.families else "model", next(iter(setup.candidate_families))
        raise InputError(f"{key}: {first} does not suit this problem: {reasons[0]}.")
    for name in filter(is_step, config.model.params if config.model.monotone else ()):
        if not name.startswith(MONOTONE_STEPS):
            raise InputError(f"model.params: the step {name!r} makes new columns, which would break model.monotone.")


def _check_inherited(setup: Setup) -> None:
    for recipe in setup.inherited.champion.recipes if setup.inherited else ():
        if recipe.family not in setup.candidate_families:
            raise InputError(f"run.start_from: that run's model needs {recipe.family}. Set [model] as for that run.")
        if why := setup.families[recipe.family].unsuitable(setup.shape):
            raise InputError(f"run.start_from: that run's {recipe.family} does not suit this problem: {why}.")
        if recipe.adapted and not setup.parts.two_distributions:
            raise InputError("run.start_from: that run's model adapts to deployment rows. Give data.dev or data.time.")
