"""`ngauto export` to a folder: the model alone, without the run's trials and its samples of rows."""

import logging
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ngauto.delivery.destinations import check_destination
from ngauto.delivery.manifest import MODELS, NAME, Attachment, Manifest, Part, library_versions
from ngauto.delivery.model import Model
from ngauto.errors import InputError
from ngauto.models import storage
from ngauto.pretrained.settings import encoders_needed
from ngauto.record.folder import replace_file
from ngauto.utils.usercode import describe

log = logging.getLogger(__name__)

REQUIREMENTS = "requirements.txt"


@dataclass(frozen=True)
class FolderExport:
    path: Path
    size: int  # in bytes
    needs: tuple[str, ...]  # what else prediction needs, in words


def export_folder(source: Path, output: Path) -> FolderExport:
    """Write the model to a new or empty folder, or replace an earlier export there in one step."""
    _check_is_free(source, output)
    model = Model.load(source)
    try:
        manifest, pickled = _write_files(model, source, output)
        replace_file(output / REQUIREMENTS, _requirements(manifest, pickled).encode())
        manifest.publish(output)
        for path in (output / MODELS).iterdir():
            if path.name not in manifest.files:
                path.unlink()
    except OSError as error:
        if Manifest.read(source) != model.manifest:  # a running run has published a better one meanwhile
            return export_folder(source, output)
        raise InputError(f"--output: cannot write {output}: {error.strerror or error}.") from None
    needs = [f"the encoder {it['name']}, at revision {it['revision']}" for it in manifest.encoders]
    if pickled:
        python = manifest.versions["python"].rpartition(".")[0]
        needs.append(f"Python {python} and the versions of your libraries that trained it, since it is pickled")
    size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    return FolderExport(output, size, tuple(needs))


def _check_is_free(source: Path, output: Path) -> None:
    check_destination(output)
    if not output.exists():
        return
    if source.exists() and output.samefile(source):
        raise InputError(f"--output: {output} is the folder that is being exported. Name a new one.")
    if not output.is_dir():
        raise InputError(f"--output: {output} is a file. Name a folder, or a file that ends in .onnx.")
    entries = {path.name for path in output.iterdir()}
    stored = list((output / MODELS).glob("*"))
    is_an_export = entries <= {NAME, MODELS, REQUIREMENTS} and any(path.match("rows-*.npy") for path in stored)
    if entries and not is_an_export:
        raise InputError(f"--output: {output} holds files that are not an export. Name a new or empty folder.")


def _write_files(model: Model, source: Path, output: Path) -> tuple[Manifest, bool]:
    """Return the export's manifest, and whether any member is a pickle."""
    manifest, parts, pickled = model.manifest, list[Part](), False
    replace_file(output / MODELS / manifest.rows_file, (source / MODELS / manifest.rows_file).read_bytes())
    for part, fits in zip(manifest.parts, model.fitted, strict=True):
        names = []
        for name, fit in zip(part.files, fits, strict=True):
            content = (source / MODELS / name).read_bytes()
            if storage.holds_pickle(content):
                pickled = True
            else:
                content = storage.dumps(fit)  # so that a format 1 model leaves as data
            path = storage.path_of(output / MODELS, f"{part.recipe.family}-{sha256(content).hexdigest()[:12]}")
            replace_file(path, content)
            names.append(path.name)
        parts.append(part.but(files=tuple(names), tested_files=()))
    encoders = encoders_needed(part.recipe for part in parts if part.files)
    manifest = manifest.but(parts=tuple(parts), attachments={}, encoders=tuple(encoders))
    for kind, content in _derived_attachments(model).items():
        manifest = manifest.attached(output, kind, content)
    return manifest, pickled


def _derived_attachments(model: Model) -> dict[Attachment, bytes]:
    """The attachments, with each sample of rows replaced by what is derived from it."""
    attachments, derived = model.attachments, dict(model.attachments.stored)
    if derived.pop("dev", None):
        derived["intervals"] = storage.dumps(attachments.conformal(model.manifest))
    if derived.pop("reference", None):
        try:
            derived["baseline"] = storage.dumps(attachments.explainer(model.scores, model.encoder.layout))
        except Exception as error:  # noqa: BLE001  # the user's own model may open files that are not here
            log.warning("The export cannot --explain, as the model fails on training rows here: %s", describe(error))
    return derived


def _requirements(manifest: Manifest, pickled: bool) -> str:
    extra = "[pretrained]" if manifest.encoders else ""
    lines = [f"ngauto{extra}>={library_versions()['ngauto']}"]
    if pickled:
        lines += [f"{name}=={manifest.versions[name]}" for name in ("numpy", "pandas", "scikit-learn", "lightgbm")]
    return "\n".join(lines) + "\n"
