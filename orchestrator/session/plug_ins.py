"""The family and the remedies that a config names: built in, or the user's own."""

from os import PathLike
from pathlib import Path
from typing import Any

from ngauto.config import Config
from ngauto.errors import InputError, did_you_mean
from ngauto.io.readers import PARQUET
from ngauto.models import FAMILIES
from ngauto.models.base import Family, Shape
from ngauto.models.settings import check_settings
from ngauto.models.user.estimator import Estimator
from ngauto.models.user.family import UserModel
from ngauto.models.user.training_function import TrainingFunction
from ngauto.remedy import Remedy
from ngauto.utils import usercode


def check_params(family: Family, shape: Shape, config: Config) -> None:
    """Refuses a name in `model.params` or `model.knobs` that the family lacks, and a value of the wrong kind."""
    if config.model.params.get("features.lags") and not shape.problem.time_columns:
        raise InputError("model.params: features.lags needs data.time, and that column must be learnt from.")
    if isinstance(family, UserModel):  # it checked them as it was built
        return
    knobs = family.knobs(shape)
    built_in = family.with_knobs({})  # or a misspelt name in model.knobs would vouch for itself
    check_settings(config.model.params, built_in, shape, "model.params")
    check_settings(config.model.knobs or {}, built_in, shape, "model.knobs")
    for name, value in config.model.params.items():
        words = [choice for choice in (knobs[name].values or () if name in knobs else ()) if isinstance(choice, str)]
        if words and value not in words:
            raise InputError(f"model.params.{name}: {value!r} is no choice. {did_you_mean(str(value), words)}")
        if name in knobs and not words and not isinstance(value, int | float):
            raise InputError(f"model.params.{name}: {value!r} is no number.")


def named_family(config: Config, *, format_1: bool = False) -> Family | None:
    """The model that the run starts from, if the config names one. `format_1` is for a run begun in that format."""
    model = config.model
    if model.estimator is not None:
        source = usercode.resolve(model.estimator, config.base, "model.estimator")
        return Estimator(source, model, text_file=_is_text_file(config.data.train, config.base), format_1=format_1)
    if model.train is not None:
        return TrainingFunction(usercode.resolve(model.train, config.base, "model.train"), model)
    if model.family is None:
        return None
    family: Family = _plug_in(model.family, FAMILIES, Family, config, "model.family")
    return family


def _is_text_file(source: Any, base: Path) -> bool:
    """Or a spreadsheet: anything that pandas would read with no categorical column."""
    if not isinstance(source, str | PathLike) or usercode.is_reference(source):
        return False
    return not (base / source).is_dir() and (base / source).suffix.lower() not in PARQUET


def with_own_knobs(family: Family, config: Config) -> Family:
    """The family with `model.knobs` in place of its built-in search space."""
    if config.model.knobs is None or isinstance(family, UserModel):
        return family
    return family.with_knobs(config.model.knobs)


def chosen_remedies(config: Config, built_in: dict[str, Remedy]) -> list[Remedy]:
    """The remedies that `[remedies]` leaves in play."""
    chosen = config.remedies
    named = {"remedies.only": built_in if chosen.only is None else chosen.only, "remedies.add": chosen.add}
    remedies = {
        remedy.name: remedy
        for key, entries in named.items()
        for remedy in (_plug_in(entry, built_in, Remedy, config, key) for entry in entries)
    }
    for name in set(chosen.skip) - set(built_in) - set(remedies):
        raise InputError(f"remedies.skip: there is no remedy {name!r}. {did_you_mean(name, built_in)}")
    return [remedy for name, remedy in remedies.items() if name not in chosen.skip]


def _plug_in(entry: Any, built_in: dict[str, Any], kind: type, config: Config, key: str) -> Any:
    """A built-in by its name, or the user's own class or instance."""
    if isinstance(entry, str) and not usercode.is_reference(entry):
        if entry not in built_in:
            raise InputError(f"{key}: there is no {kind.__name__.lower()} {entry!r}. {did_you_mean(entry, built_in)}")
        return built_in[entry]
    found = usercode.resolve(entry, config.base, key)
    its_class = found if isinstance(found, type) else type(found)
    if not issubclass(its_class, kind) or not hasattr(found, "name"):
        raise InputError(f"{key}: {entry} is no subclass of {kind.__module__}.{kind.__name__} with a name.")
    try:
        return found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(f"{key}: {error}") from None
