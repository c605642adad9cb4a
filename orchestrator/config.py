"""config.toml as a validated, frozen model. docs/config.md describes every key."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from ngauto.errors import InputError, did_you_mean
from ngauto.knobs import Knob
from ngauto.utils.frozen import Frozen, described_as

Task = Literal["binary", "multiclass", "regression"]
ColumnType = Literal["number", "category", "text", "date", "image"]

METRIC_KEYS = ("costs", "min_precision", "quantile", "power")  # of [goal]; each belongs to one metric
SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
BYTES = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30}


def _quantity(units: Mapping[str, float], example: str) -> BeforeValidator:
    def parse(written: Any) -> Any:
        if not isinstance(written, str):
            return written
        part = r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*"
        parts = re.findall(part, written.lower())
        if not re.fullmatch(f"(?:{part})+", written.lower()) or any(unit not in units for _, unit in parts):
            raise ValueError(f"{written!r} is not written like {example}")
        return sum(float(number) * units[unit] for number, unit in parts)

    return BeforeValidator(parse)


def _as_written(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Duration = Annotated[float, _quantity(SECONDS, '"90s", "10m", "8h" or "30d"'), Field(gt=0, allow_inf_nan=False)]
Size = Annotated[float, _quantity(BYTES, '"500MB" or "8GB"'), Field(ge=10**8)]
Name = Annotated[str, BeforeValidator(_as_written)]
Share = Annotated[float, Field(gt=0, lt=1)]
Folds = Annotated[
    Annotated[int, Field(ge=2, le=100)] | str,
    described_as("a number from 2 to 100, or the name of the column that holds each row's fold"),
]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class DataConfig(Frozen):
    train: Any  # this and the next four: a path, "file.py:function", or from Python a DataFrame
    dev: Any = None
    test: Any = None
    unlabelled: Any = None
    reserve: Any = None
    target: Annotated[str | int, described_as("one column's name, or its position counted from 1")]
    task: Task | None = None
    positive: Name | None = None
    ignore: tuple[Name, ...] = ()
    group: Name | None = None
    time: Name | None = None
    wait: Duration | None = None
    weight: Name | None = None
    image_shape: Annotated[tuple[Annotated[int, Field(gt=0)], ...], Field(min_length=2, max_length=3)] | None = None
    split: tuple[Share, Share, Annotated[float, Field(ge=0, lt=1)]] | None = None
    folds: Folds | None = None
    same_distribution: bool = False
    types: dict[Name, ColumnType] = Field(default_factory=dict)
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    year_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.split and abs(sum(self.split) - 1) > 1e-6:
            raise ValueError(f"the shares of data.split add up to {sum(self.split):g}, not 1")
        if self.wait and not self.time:
            raise ValueError("data.wait needs data.time")
        if self.same_distribution and self.dev is None:
            raise ValueError("data.same_distribution needs data.dev")
        clash = [key for key in ("split", "dev", "time") if getattr(self, key) is not None]
        if self.folds is not None and clash:
            raise ValueError(f"data.folds and data.{clash[0]} both say which rows are held out; give one")
        return self


class Thresholds(Frozen):
    bias: Amount | None = None
    variance: Amount | None = None
    mismatch: Amount | None = None
    dev_overfit: Amount | None = None


class Costs(Frozen):
    false_positive: Annotated[float, Field(gt=0)]
    false_negative: Annotated[float, Field(gt=0)]


class GoalConfig(Frozen):
    metric: Any = None  # a name, "file.py:name", or from Python a scorer or a function
    higher_is_better: bool | None = None  # for such a function
    max_latency: Duration | None = None
    human_level: Annotated[float, Field(allow_inf_nan=False)] | None = None
    thresholds: Thresholds = Thresholds()
    require: float | None = None
    costs: Costs | None = None
    min_precision: Share | None = None
    quantile: Share | None = None
    power: Annotated[float, Field(gt=1, lt=2)] | None = None

    def metric_keys(self) -> dict[str, Any]:
        return self.model_dump(include=set(METRIC_KEYS), exclude_none=True)


class ModelConfig(Frozen):
    family: Any = None  # a name, "file.py:Family", or from Python a Family
    estimator: Any = None  # "file.py:name", or from Python an estimator, its class or a function that builds it
    train: Any = None  # "file.py:name", or from Python a function of (X, y, **params)
    families: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    encoders: tuple[str, ...] | None = None  # names on Hugging Face, or folders
    params: dict[str, Any] = Field(default_factory=dict)
    knobs: dict[str, Knob] | None = None
    preprocess: bool | None = None
    replace: bool = False
    single: bool = False
    monotone: dict[str, Literal[1, -1]] = Field(default_factory=dict)

    @property
    def named(self) -> bool:
        return any(it is not None for it in (self.family, self.estimator, self.train))

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        given = [
            f"model.{key}" for key in ("family", "estimator", "train", "families") if getattr(self, key) is not None
        ]
        if len(given) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        if not self.named and (self.params or self.knobs):
            raise ValueError("model.params and model.knobs need model.family, model.estimator or model.train")
        if self.preprocess is not None and self.estimator is None and self.train is None:
            raise ValueError("model.preprocess needs model.estimator or model.train")
        return self


class RemediesConfig(Frozen):
    only: tuple[Any, ...] | None = None  # names, "file.py:Remedy", or from Python remedies
    skip: tuple[str, ...] = ()
    add: tuple[Any, ...] = ()


class RunConfig(Frozen):
    budget: Duration = 600.0
    max_trials: Annotated[int, Field(ge=0)] | None = None
    trial_timeout: Duration | None = None
    memory: Size | None = None
    workers: Annotated[int, Field(gt=0)] | None = None
    cluster: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    start_from: Path | None = None
    refit: bool = True
    output: Path | None = None


class Config(Frozen):
    data: DataConfig
    goal: GoalConfig = GoalConfig()
    model: ModelConfig = ModelConfig()
    remedies: RemediesConfig = RemediesConfig()
    run: RunConfig = RunConfig()
    file: Path = Field(exclude=True)  # paths in the config are relative to this file

    @property
    def base(self) -> Path:
        return self.file.parent

    @property
    def output(self) -> Path:
        return self.base / (self.run.output or Path("runs", self.file.stem)).expanduser()


ConfigSource = str | Path | Mapping[str, Any]


def load_config(source: ConfigSource) -> Config:
    if isinstance(source, Mapping):
        file, label, keys = Path("config.toml").absolute(), "config", dict(source)
    else:
        file, label, keys = Path(source).absolute(), str(source), _read_toml(Path(source))
    try:
        return Config.model_validate({"file": file} | keys)
    except ValidationError as invalid:
        # A misspelt key also leaves its true name missing: the misspelling is the cause.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(f"{label}: {_explain(first)}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not saved as UTF-8, which TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Write Windows paths with / or in 'single quotes'." if re.search("hex|scape", str(error)) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def _explain(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"]]
    key = ".".join(path)
    if error["type"] == "missing":
        return f"{key} is required."
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}."
    homes = [name for name in ("data", "goal", "model", "remedies", "run") if path[-1] in keys_under([name])]
    advice = f"It belongs under [{homes[0]}]." if homes else did_you_mean(path[-1], keys_under(path[:-1]))
    return f"unknown key {key}. {advice}"


def keys_under(path: list[str]) -> list[str]:
    """The keys of the table at this path, such as ["goal", "thresholds"]."""
    if path[:2] == ["model", "knobs"]:
        return list(Knob.model_fields)
    table: Any = Config
    for name in path:
        annotation = table.model_fields[name].annotation
        table = (get_args(annotation) or [annotation])[0]
    return [name for name, field in table.model_fields.items() if not field.exclude]
