"""One session of a run: the first, or a resume. Both take the same path."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from ngauto.budget.clock import Clock
from ngauto.config import Config
from ngauto.data.leaks import with_labels
from ngauto.delivery.manifest import MODELS, NAME, Manifest, library_versions, version_clash
from ngauto.errors import InputError, RunError
from ngauto.loop import Policy, by_diagnosis, improve
from ngauto.models.user.family import UserModel
from ngauto.record.audit import Audit
from ngauto.record.events import Opened
from ngauto.record.folder import RunFolder, replace_file, save_array
from ngauto.record.history import History
from ngauto.report.page import write_report
from ngauto.session.finish import finish
from ngauto.session.identity import describe_config, identity
from ngauto.session.planning import plan_run
from ngauto.session.probes import probe_if_due
from ngauto.session.reserve import Reserve
from ngauto.session.setup import Setup, Stored, prepare
from ngauto.session.start import begin
from ngauto.session.state import Listener, RunState
from ngauto.strategies import REMEDIES
from ngauto.workers.pool import Pool

log = logging.getLogger(__name__)

SWITCH_INTERVAL = 2e-4  # seconds; Python's default of 5 ms would leave a worker waiting that long for its next task
MIN_SHARE_TO_GO_ON = 0.05  # of the budget, that must be left for a finished run to be worth continuing
ANEW = "Run with --fresh to start anew, and the earlier run is kept aside. Add run.start_from to keep what it learnt."


@contextmanager
def opened_state(
    config: Config, folder: RunFolder, pool: Pool, clock: Clock, listener: Listener, *, fresh: bool = False
) -> Iterator[RunState]:
    """Reads and checks the data, and only then takes the run folder."""
    setup = prepare(config, REMEDIES, stored=None if fresh else _stored(folder))
    with folder.locked(), _as_coordinator():
        try:
            history = _history(setup, folder, fresh)
            clock.earlier = history.spent
            with closing(RunState(setup, folder, history, pool, clock, listener)) as state:
                del setup  # and with it the rows as read: the state maps the workers' copy
                yield state
        except OSError as error:
            raise RunError(
                f"Writing to {folder.path} failed: {error.strerror or error}. "
                "What is recorded is safe; run the same command to go on."
            ) from error


def _stored(folder: RunFolder) -> Stored | None:
    history = folder.read()
    if not history.began or history.refitted or not (folder.path / NAME).exists():
        return None
    unsealable = np.load(folder.unsealable) if folder.unsealable.exists() else None
    return Stored(Manifest.read(folder.path), history.sessions[0].format == 1, unsealable)


def _history(setup: Setup, folder: RunFolder, fresh: bool) -> History:
    """The run to go on from, which is empty for a new one."""
    folder.mend()
    if fresh:
        if aside := folder.set_aside():
            log.warning("The earlier run is kept in %s.", aside)
        return History()
    history = folder.read()
    if history.refitted or (not history.sessions and (folder.path / NAME).exists()):
        raise InputError(f"run.output: {folder.path} holds a refitted model. Choose another folder.")
    if history.began:
        _check_unchanged(history, setup, folder)
        return history
    folder.log.unlink(missing_ok=True)  # it never got as far as a diagnosis, so there is nothing to keep
    return History()


def _check_unchanged(history: History, setup: Setup, folder: RunFolder) -> None:
    first, now = history.sessions[0], identity(setup)
    if changed := [key for key, value in first.identity.items() if now.get(key) != value]:
        raise InputError(f"{folder.path} cannot be resumed, since this has changed: {', '.join(changed)}. {ANEW}")
    is_pickled = setup.named is not None and not type(setup.named).__module__.startswith("ngauto.")
    files = (folder.path / MODELS).glob("*")
    if (is_pickled or isinstance(setup.named, UserModel)) and (clash := version_clash(first.versions, files)):
        raise InputError(f"{folder.path} cannot be resumed: your model was pickled under {clash}. {ANEW}")


@contextmanager
def _as_coordinator() -> Iterator[None]:
    """Quiet, on one thread since the cores are the workers', and quick to yield to the threads that feed them."""
    verbosity, interval = optuna.logging.get_verbosity(), sys.getswitchinterval()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
        sys.setswitchinterval(interval)


def open_session(state: RunState) -> None:
    setup, dataset, folder = state.setup, state.dataset, state.folder
    on_encoders = [state.encoding.note] if setup.has_remedy("transfer") and state.encoding.note else []
    opened = Opened(
        when=time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        config=describe_config(setup.config),
        identity=identity(setup),
        versions=library_versions(),
        target=dataset.target.name,
        task=dataset.target.task,
        classes=dataset.target.classes,
        metric=setup.metric.name,
        higher_is_better=setup.metric.perfect is not None,
        columns=dataset.kinds,
        notes=(*dataset.notes, *setup.parts.notes, *on_encoders),
        leaky_columns=setup.leaky_columns(),
        model_name=setup.named.title if isinstance(setup.named, UserModel) else None,
    )
    state.record(opened)
    kept = {"format", "config", "identity", "versions"}
    replace_file(folder.path / "config.json", opened.model_dump_json(indent=1, include=kept).encode())
    if state.history.planned is None:
        if setup.unsealable is not None:
            save_array(folder.unsealable, setup.unsealable)
        state.record(plan_run(state))
    elif state.history.planned.one_at_a_time:
        state.pool.one_at_a_time()


def measure_start(state: RunState, *, thorough: bool = False) -> None:
    assert state.history.planned is not None
    if state.history.began is None:
        state.record(begin(state, state.history.planned, thorough=thorough))


def diagnose_start(state: RunState) -> None:
    """For `diagnose`: the starting model's ladder and learning curve, with no remedy."""
    measure_start(state, thorough=True)
    probe_if_due(state, closing=True)


def run_to_the_end(state: RunState, policy: Policy = by_diagnosis) -> Audit:
    reserve, history = Reserve(state), state.history
    batches = reserve.new_batches(strict=True)
    if history.finished is None or _may_go_further(state, bool(batches)):
        open_session(state)
        try:
            measure_start(state)
            reserve.take_in(batches)
            stop = improve(state, reserve, policy)
            probe_if_due(state, closing=True)
            state.cv.runner.give_up()  # what it ran ahead for rounds that never came
            _save_rows_chosen_by(state)
            state.record(finish(state, stop))
        except BaseException:  # a run that fails or is stopped leaves a report of how far it came
            with suppress(OSError):
                write_report(Audit(history, "interrupted", None), state.folder.report, seconds=0)
            raise
        seconds = state.ending.seconds_for_charts
    else:
        seconds = np.inf
        if batches:
            log.warning("data.reserve holds new rows, but the budget is spent. Raise run.budget to use them.")
    assert history.finished is not None
    audit = Audit(history, history.finished.outcome, state.setup.config.goal.require)
    write_report(audit, state.folder.report, seconds=seconds)
    return audit


def _save_rows_chosen_by(state: RunState) -> None:
    """For a later run that starts from this one: these rows must stay out of its test set."""
    dataset, unsealable = state.dataset, state.setup.unsealable
    guiding = np.delete(with_labels(dataset.contents, dataset.sample.y), state.setup.parts.test)
    save_array(state.folder.chosen_by, guiding if unsealable is None else np.union1d(guiding, unsealable))


def _may_go_further(state: RunState, new_rows: bool) -> bool:
    """A finished run goes on only if something gives it the time, and a reason, to."""
    assert state.history.finished is not None
    before, now = state.history.sessions[-1].config, describe_config(state.setup.config)
    limits = [(before["run"][key], now["run"][key]) for key in ("budget", "max_trials")]
    raised = any(old is not None and (new is None or new > old) for old, new in limits)
    new_goal = any(before["goal"].get(key) != now["goal"][key] for key in ("human_level", "thresholds", "max_latency"))
    new_reason = new_rows or new_goal or before["remedies"] != now["remedies"]
    has_time = state.clock.left > 2 * state.ending.closing_seconds + MIN_SHARE_TO_GO_ON * state.clock.budget
    return has_time and (new_reason or (raised and state.history.finished.outcome != "closed"))
