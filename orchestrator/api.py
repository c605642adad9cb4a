"""What ngauto does, as functions. The command line is a thin layer over these.

Heavy imports wait inside the functions, so that workers start their own imports at the same time.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ngauto.budget.clock import start_clock
from ngauto.config import Config, ConfigSource, load_config
from ngauto.delivery.result import Result
from ngauto.errors import InputError
from ngauto.record.audit import Audit
from ngauto.record.events import Event
from ngauto.record.folder import RunFolder, replacing
from ngauto.record.history import History
from ngauto.workers.local import LocalPool
from ngauto.workers.pool import Pool

if TYPE_CHECKING:
    from ngauto.delivery.model import Model
    from ngauto.delivery.refit import Refit
    from ngauto.session.state import Listener, RunState


def _quiet(event: Event, history: History) -> None:
    pass


def run(
    config: ConfigSource, *, fresh: bool = False, listener: "Listener" = _quiet, started: float | None = None
) -> Result:
    """Runs the loop, or resumes it. `config` is a path, or a dict in which data may be DataFrames."""
    settings = load_config(config)
    folder = RunFolder(settings.output)
    folder.check_is_ours("run.output")
    with _state(settings, folder, listener, started, fresh=fresh) as state:
        from ngauto.session.run import run_to_the_end

        return Result(folder.path, run_to_the_end(state))


def diagnose(config: ConfigSource, *, plan_only: bool = False, listener: "Listener" = _quiet) -> Audit:
    """Diagnoses the starting model, or only plans the run. It runs no remedy, opens no test row, and keeps no file."""
    settings = load_config(config)
    with tempfile.TemporaryDirectory() as scratch, _state(settings, RunFolder(Path(scratch)), listener, None) as state:
        from ngauto.session.probes import probe_if_due
        from ngauto.session.run import measure_start, open_session

        open_session(state)
        if not plan_only:
            measure_start(state)
            probe_if_due(state, closing=True)
        return Audit(state.history, "interrupted", None)


def audit(folder: str | Path) -> Result:
    """A run's record, finished or not. It unpickles nothing."""
    return Result(Path(folder), Audit.read(Path(folder)))


def load(folder: str | Path) -> "Model":
    """The model of a run or a refit. It is unpickled, so trust the folder as you would code."""
    from ngauto.delivery.model import Model

    return Model.load(Path(folder))


def predict(folder: str | Path, rows: str | Path, output: str | Path, keep: Sequence[str] = ()) -> int:
    """Writes a row of predictions for each row of a file, in constant memory, and gives their number."""
    from ngauto.io.output import write_predictions

    output = Path(output)
    if output.exists() and Path(rows).exists() and output.samefile(rows):
        raise InputError(f"--output: {output} is the input file, which would be lost.")
    tables = load(folder).tables(rows, keep)
    try:
        with replacing(output) as partial:
            return write_predictions(tables, partial, output.suffix.lower())
    except OSError as error:
        raise InputError(f"--output: cannot write {output}: {error.strerror}.") from None


def refit(folder: str | Path, config: ConfigSource, output: str | Path) -> "Refit":
    """Fits a run's recipe on the config's data, and publishes it in `output` once it is whole."""
    settings = load_config(config)
    with closing(_pool(settings)) as pool:
        from ngauto.delivery.refit import refit_model

        return refit_model(Path(folder), settings, Path(output), pool)


@contextmanager
def _state(
    config: Config, folder: RunFolder, listener: "Listener", started: float | None, **options: Any
) -> Iterator["RunState"]:
    budget = start_clock(config.run.budget, config.run.max_trials, started)
    with closing(_pool(config)) as pool:
        from ngauto.session.run import opened_state
        from ngauto.session.setup import prepare
        from ngauto.strategies import REMEDIES

        with opened_state(prepare(config, REMEDIES), folder, pool, budget, listener, **options) as state:
            yield state


def _pool(config: Config) -> Pool:
    if config.run.cluster is None:
        return LocalPool(config.run.workers, config.base)
    try:
        from ngauto.workers.cluster import ClusterPool
    except ModuleNotFoundError:
        raise InputError("run.cluster needs Dask. Install it with: pip install 'ngauto[dask]'") from None
    return ClusterPool(config.run.cluster, config.run.workers)
