"""What ngauto does, as functions. The command line is a thin layer over these.

Heavy imports wait inside the functions, so that workers start their own imports at the same time.
"""

# Without this, inspect.signature fails on the names that only type checkers import.
from __future__ import annotations

import gc
import logging
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ngauto.budget.clock import start_clock
from ngauto.config import Config, ConfigSource, GoalConfig, load_config
from ngauto.delivery.result import Result
from ngauto.errors import InputError
from ngauto.record.audit import Audit
from ngauto.record.events import Event, Refitted
from ngauto.record.folder import RunFolder
from ngauto.record.history import History
from ngauto.workers.local import LocalPool
from ngauto.workers.pool import Pool

if TYPE_CHECKING:
    from ngauto.delivery.evaluate import Evaluation
    from ngauto.delivery.export import FolderExport
    from ngauto.delivery.manifest import Manifest
    from ngauto.delivery.model import Model
    from ngauto.delivery.onnx.export import OnnxExport
    from ngauto.metrics.base import Metric
    from ngauto.metrics.estimate import Truth
    from ngauto.session.state import Listener, RunState

log = logging.getLogger(__name__)

DISTILLING_SECONDS = 20.0


def run(
    config: ConfigSource,
    *,
    fresh: bool = False,
    verbose: bool | None = None,
    listener: Listener | None = None,
    started: float | None = None,
) -> Result:
    """Run the loop, or resume it. `config` is a path, or a dict in which data may be DataFrames.

    Progress is printed in a terminal or a notebook; `verbose` turns that on or off anywhere. A `listener` is called
    with each event in its place. `started` is when the budget began, by `time.monotonic`.
    """
    settings = load_config(config)
    folder = RunFolder(settings.output)
    folder.check_is_ours("run.output")
    if verbose is None:
        verbose = listener is None and _is_interactive()
    with _listening(listener, verbose) as listen, _state(settings, folder, listen, started, fresh=fresh) as state:
        from ngauto.session.run import run_to_the_end

        result = Result(folder.path, run_to_the_end(state))
    if verbose:
        from ngauto.report.terminal import print_audit

        print_audit(result.record, result.folder, rounds=False)
    return result


def diagnose(config: ConfigSource, *, plan_only: bool = False, listener: Listener | None = None) -> Audit:
    """Diagnose the starting model, or only plan the run. No remedy runs, no test row is read, and no file is kept."""
    settings = load_config(config)
    with temporary_folder() as scratch:
        # In a function of its own, so that nothing here refers to the run's state when its folder goes.
        return _diagnose_in(RunFolder(scratch), settings, listener or _quiet, plan_only)


def audit(folder: str | Path) -> Result:
    """Read a run's record, finished or not. Nothing is unpickled."""
    return Result(Path(folder), Audit.read(Path(folder)))


def load(folder: str | Path) -> Model:
    """Load the model of a run, a refit or an export. Your own model is unpickled, so trust it as you would code."""
    from ngauto.delivery.model import Model

    return Model.load(Path(folder))


def predict(
    folder: str | Path,
    rows: Any,
    output: str | Path,
    keep: Sequence[str] = (),
    *,
    interval: float | None = None,
    explain: bool = False,
) -> int:
    """Write a row of predictions for each row of a file or DataFrame, in constant memory, and return their number."""
    from ngauto.delivery.destinations import check_destination, writing
    from ngauto.io.output import check_output_name, write_predictions

    output = Path(output)
    check_destination(output, Path(rows) if isinstance(rows, str | Path) else None)
    check_output_name(output.name)
    model = load(folder)
    if isinstance(rows, str | Path) and Path(rows).is_dir():  # a folder's photos are known by their paths alone
        keep = [*model.manifest.layout.images, *keep]
    tables = model.tables(rows, list(dict.fromkeys(keep)), interval=interval, explain=explain)
    with writing(output) as file:
        return write_predictions(tables, file, output.name)


def evaluate(
    folders: str | Path | Sequence[str | Path], rows: Any, *, by: str | None = None, metric: Any = None
) -> Evaluation:
    """Score a model on labelled rows, with 95% intervals, and on each segment of the column `by`.

    Given several models, also compare each with the first. `metric` takes what `goal.metric` does, and defaults to the
    first model's.
    """
    from ngauto.delivery.evaluate import evaluate_models
    from ngauto.session.scoring import reads_rows

    paths = [Path(folders)] if isinstance(folders, str | Path) else [Path(folder) for folder in folders]
    if not paths:
        raise InputError("Name at least one run to evaluate.")
    with_rows = metric is not None and reads_rows(GoalConfig(metric=metric), Path())
    return evaluate_models(paths, rows, by, partial(_metric_for_evaluation, metric), metric_reads_rows=with_rows)


def export(folder: str | Path, output: str | Path, *, seconds: float = DISTILLING_SECONDS) -> FolderExport | OnnxExport:
    """Write just the model: to a folder that `load` reads, or to one file if `output` ends in `.onnx`.

    A model that does not convert to ONNX is distilled into one that does, which takes about `seconds`.
    """
    if Path(output).suffix.lower() != ".onnx":
        from ngauto.delivery.export import export_folder

        return export_folder(Path(folder), Path(output))
    if missing := [name for name in ("onnx", "onnxmltools", "onnxruntime") if find_spec(name) is None]:
        raise InputError(f"An ONNX file needs {', '.join(missing)}. Install them with: pip install 'ngauto[onnx]'")
    from ngauto.delivery.onnx.export import export_onnx

    return export_onnx(Path(folder), Path(output), seconds, partial(_metric_for_evaluation, None))


def refit(folder: str | Path, config: ConfigSource, output: str | Path) -> Refitted:
    """Fit a run's recipe on the config's data, and publish it in `output` once it is whole."""
    settings = load_config(config)
    clock = start_clock(settings.run.budget, None)
    with closing(_pool(settings)) as pool:
        from ngauto.session.refit import refit_model

        return refit_model(Path(folder), settings, Path(output), pool, clock)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A run folder that is removed afterwards. Windows refuses to remove a mapped file, so mappings are freed first."""
    with tempfile.TemporaryDirectory(prefix="ngauto-", ignore_cleanup_errors=True) as name:
        try:
            yield Path(name)
        except BaseException as error:
            _release_frames(error)
            raise
        finally:
            gc.collect()  # a run's state refers to itself, so only a collection unmaps its rows


def _release_frames(error: BaseException | None) -> None:
    """Drop the local variables that a traceback keeps alive. It still prints in full."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _diagnose_in(folder: RunFolder, config: Config, listener: Listener, plan_only: bool) -> Audit:
    with _state(config, folder, listener, None) as state:
        from ngauto.session.run import diagnose_start, open_session

        open_session(state)
        if not plan_only:
            diagnose_start(state)
        return Audit(state.history, "interrupted", None)


def _metric_for_evaluation(asked: Any, manifest: Manifest, truth: Truth) -> Metric:
    """The metric that was asked for, or else the run's. Code that a stored model names is never run."""
    from ngauto.session.scoring import metric_of
    from ngauto.utils.usercode import is_reference

    stored = manifest.goal.get("metric")
    if asked is not None and asked != stored:
        goal = GoalConfig(metric=asked)
    elif asked is None and (stored is None or is_reference(stored)):
        log.warning("Note: the run's metric is your own code, which a model does not hold, so the default is used.")
        goal = GoalConfig()
    else:
        goal = GoalConfig(**manifest.goal)
    return metric_of(goal, manifest.target, Path(), truth)


def _quiet(event: Event, history: History) -> None:
    pass


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())


@contextmanager
def _listening(listener: Listener | None, verbose: bool) -> Iterator[Listener]:
    if listener is not None or not verbose:
        yield listener or _quiet
        return
    from ngauto.report.progress import Progress

    with Progress(to_stderr=False) as progress:
        yield progress


@contextmanager
def _state(
    config: Config, folder: RunFolder, listener: Listener, started: float | None, **options: Any
) -> Iterator[RunState]:
    budget = start_clock(config.run.budget, config.run.max_trials, started)
    with closing(_pool(config)) as pool:
        from ngauto.session.run import opened_state

        with opened_state(config, folder, pool, budget, listener, **options) as state:
            yield state


def _pool(config: Config) -> Pool:
    if config.run.cluster is None:
        return LocalPool(config.run.workers, config.base)
    try:
        from ngauto.workers.cluster import ClusterPool
    except ModuleNotFoundError:
        raise InputError("run.cluster needs Dask. Install it with: pip install 'ngauto[dask]'") from None
    return ClusterPool(config.run.cluster, config.run.workers)
