"""What a resumed run must have in common with its earlier sessions."""

import json
import os
import re
from hashlib import sha256
from typing import Any

from ngauto.config import METRIC_KEYS, Config
from ngauto.models.user.family import UserModel
from ngauto.session.setup import Setup
from ngauto.utils import usercode

SPLIT_KEYS = ("group", "time", "wait", "weight", "image_shape", "split", "folds", "same_distribution")


def identity(setup: Setup) -> dict[str, str]:
    """A hash of each thing that must not change, by the config key that sets it."""
    config, dataset = setup.config, setup.dataset
    same = {f"data.{key}": getattr(config.data, key) for key in SPLIT_KEYS}
    same |= {"data.target": dataset.target.name, "data.task": dataset.target.task}
    same |= {"data.positive": dataset.target.classes, "data.ignore or data.types": dataset.layout.inputs}
    same |= {f"data.{key}": dataset.hashes.get(key) for key in ("train", "dev", "test", "unlabelled")}
    same |= {f"goal.{key}": getattr(config.goal, key) for key in (*METRIC_KEYS, "higher_is_better")}
    same |= {"goal.metric": (setup.metric.name, _code(config.goal.metric, config))}
    same |= {"run.seed": config.run.seed, "run.start_from": config.run.start_from}
    same |= {f"model.{key}": (value, _code(value, config)) for key, value in config.model}
    if isinstance(setup.named, UserModel):
        key = "model.estimator" if config.model.train is None else "model.train"
        same[key] = (same[key], setup.named.signature)
    return {key: sha256(_as_text(value).encode()).hexdigest()[:16] for key, value in same.items()}


def _code(value: Any, config: Config) -> str | None:
    path = usercode.source_file(value, config.base)
    return sha256(path.read_bytes()).hexdigest() if path else None


def _as_text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=lambda thing: re.sub(r" at 0x\w+", "", repr(thing)))


def describe_config(config: Config) -> dict[str, Any]:
    """The resolved config as JSON. What was given from Python is only named."""

    def plain(thing: Any) -> Any:
        if hasattr(thing, "model_dump"):
            return thing.model_dump()
        if isinstance(thing, os.PathLike):
            return os.fspath(thing)
        return f"<{getattr(thing, '__name__', type(thing).__name__)}>"

    sections = {name: dict(section) for name, section in config if name != "file"}
    resolved: dict[str, Any] = json.loads(json.dumps(sections, default=plain))
    return resolved
