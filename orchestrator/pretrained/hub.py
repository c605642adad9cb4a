"""Finds an encoder's files, on Hugging Face or in a folder, and pins it to a revision.

Only configs, vocabularies and safetensors weights are fetched, so that nothing downloaded is ever run or unpickled.
"""

import hashlib
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ngauto.errors import InputError
from ngauto.pretrained.catalogue import BUILT_IN, CONVOLUTION_STRIDE, Encoder
from ngauto.pretrained.settings import name_and_revision

INSTALL = "pip install 'ngauto[pretrained]'"
SMALL_FILES = ["*.json", "*.txt", "*.model"]
WEIGHTS = "model*.safetensors"
PREPROCESSING = ("tokenizer_config.json", "tokenizer.json", "preprocessor_config.json")
NO_SUCH_MODEL = (401, 404)  # HTTP statuses. The hub gives the first to anyone who is not logged in
SECONDS_TO_ANSWER = 3.0  # after which the hub counts as out of reach


class EncoderUnavailable(InputError):
    """An encoder cannot be had on this machine at present."""


def extra_is_installed() -> bool:
    return all(find_spec(package) for package in ("torch", "transformers"))


def pin(name: str, base: Path) -> Encoder:
    """The encoder that an entry of `model.encoders` names: a folder, "owner/name" or "owner/name@revision"."""
    folder = (base / Path(name).expanduser()).resolve()
    if folder.is_dir():
        return describe(f"{folder}@{_folder_revision(folder)}")
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(f"model.encoders: there is no folder {folder}.")
    name, revision = name_and_revision(name) if "@" in name else (name, "")
    if not revision and (built_in := next((it for it in BUILT_IN.values() if it.name == name), None)):
        return built_in
    # A copy on this machine comes first, so that the revision does not move between the sessions of a run.
    snapshot = _snapshot(name, revision or "main") or _download(name, revision or "main", SMALL_FILES)
    return describe(f"{name}@{snapshot.name}")


@cache
def describe(encoder: str) -> Encoder:
    """The sizes of a pinned encoder, from its config. Its weights are not fetched."""
    if encoder in BUILT_IN:
        return BUILT_IN[encoder]
    name, revision = name_and_revision(encoder)
    folder = Path(name) if Path(name).is_absolute() else _snapshot(name, revision)
    config = read_json((folder or _download(name, revision, SMALL_FILES)) / "config.json")
    config = config.get("vision_config", config)  # of a network with two towers, the one for images is used
    reads_text = "vocab_size" in config
    width = _first_of(config, "hidden_size", "dim", "d_model", "n_embd") or config.get("hidden_sizes", [0])[-1]
    if not width or not (reads_text or config.keys() & {"image_size", "num_channels", "patch_size"}):
        raise InputError(f"model.encoders: {name} has no config.json of a transformers model for text or images.")
    layers = _first_of(config, "num_hidden_layers", "n_layers", "num_layers", "n_layer")
    if reads_text:
        return Encoder(name, revision, "text", width, layers)
    if not config.get("num_hidden_layers"):
        return Encoder(name, revision, "image", width, 0)
    return Encoder(name, revision, "image", width, layers, config.get("patch_size", CONVOLUTION_STRIDE))


def _first_of(config: dict[str, Any], *spellings: str) -> int:
    return next((int(config[key]) for key in spellings if key in config), 0)


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one where there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def is_on_disk(encoder: Encoder) -> bool:
    return Path(encoder.name).is_absolute() or _snapshot(encoder.name, encoder.revision) is not None


def files_of(encoder: str) -> Path:
    """The folder that holds a pinned encoder, which is downloaded if need be."""
    name, revision = name_and_revision(encoder)
    if not extra_is_installed():
        raise EncoderUnavailable(f"This model needs the encoder {name}, and so the pretrained extra: {INSTALL}")
    folder = Path(name)
    if not folder.is_absolute():
        return _snapshot(name, revision) or _download(name, revision, [*SMALL_FILES, WEIGHTS])
    if not folder.is_dir():
        raise EncoderUnavailable(f"This model needs the encoder in {folder}, and there is no such folder.")
    if _folder_revision(folder) != revision:
        raise EncoderUnavailable(f"The encoder in {folder} has changed since this model was trained on its vectors.")
    return folder


def check_reachable(name: str, revision: str) -> None:
    """Asks the hub once, since a download would go on retrying where there is no network."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision), timeout=SECONDS_TO_ANSWER)
    except Exception as error:  # noqa: BLE001 - the errors of the hub's HTTP client differ between its versions
        raise _unavailable(name, error) from None


def _download(name: str, revision: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    check_reachable(name, revision)
    disable_progress_bars()
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # noqa: BLE001 - as above
        raise _unavailable(name, error) from None


def _unavailable(name: str, error: Exception) -> InputError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in NO_SUCH_MODEL and not any(it.name == name for it in BUILT_IN.values()):
        return InputError(f"model.encoders: {name!r} is no folder, and Hugging Face has no such model or revision.")
    why = f"Hugging Face answers {status} for it" if status else "Hugging Face cannot be reached"
    return EncoderUnavailable(f"The encoder {name} is not on this machine, and {why}.")


def _snapshot(name: str, revision: str) -> Path | None:
    """The encoder's folder in the Hugging Face cache, if the cache holds its weights and its preprocessing."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError as error:
        raise InputError(f"model.encoders: {name!r} is no folder, and no name on Hugging Face. {error}") from None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    is_whole = any(folder.glob(WEIGHTS)) and any((folder / file).exists() for file in PREPROCESSING)
    return folder if is_whole else None


def _folder_revision(folder: Path) -> str:
    """A hash of the weights, as long as a commit's."""
    files = sorted(folder.glob(WEIGHTS))
    if not files:
        raise InputError(f"model.encoders: {folder} has no model.safetensors. Write it with save_pretrained().")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
