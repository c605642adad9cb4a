"""Where a command may write its output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ngauto.errors import InputError
from ngauto.record.folder import replacing

MARKS_OF_A_FOLDER = ("audit.jsonl", "ngauto.lock", "models/rows-*.npy")  # a run, a refit or an export has one of these
OWN_SUBFOLDERS = ("models", "predictions", "test_predictions", "vectors", "scratch")
OWN_SUFFIXES = (".json", ".jsonl", ".journal", ".lock", ".pkl", ".npy", ".html")
OWN_FILES = ("held_out.parquet", "requirements.txt")


def check_destination(output: Path, source: Path | None = None) -> None:
    """Refuse a place that belongs to any run or model, and the file that is being read. Links are followed."""
    if source is not None and output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"--output: {output} is the input file, which would be lost.")
    # Replacing a link changes the folder that holds the link, so both ends are checked.
    for place in (output.resolve(), output.absolute().parent.resolve() / output.name):
        for folder in place.parents[:2]:
            entry = Path(place.relative_to(folder).parts[0].casefold())
            is_own = entry.name in (*OWN_SUBFOLDERS, *OWN_FILES) or entry.suffix in OWN_SUFFIXES
            if is_own and any(any(folder.glob(mark)) for mark in MARKS_OF_A_FOLDER):
                raise InputError(f"--output: {output} belongs to the run or model in {folder}. Choose another name.")


@contextmanager
def writing(output: Path) -> Iterator[Path]:
    """A temporary file that replaces `output` once it is whole."""
    if output.is_dir():
        raise InputError(f"--output: {output} is a folder. Name a file.")
    try:
        with replacing(output) as partial:
            yield partial
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {output}: {reason}. Name another place with --output.") from None
