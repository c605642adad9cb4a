"""One sitting of a run: the first, or a resume. Both take the same path."""

import logging
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import optuna
from threadpoolctl import threadpool_limits

from ngauto.budget.clock import Clock
from ngauto.delivery.manifest import NAME, library_versions, version_clash
from ngauto.errors import InputError, RunError
from ngauto.loop import Policy, decide, improve
from ngauto.record.audit import Audit
from ngauto.record.events import Opened
from ngauto.record.folder import RunFolder, replace_file
from ngauto.record.history import History
from ngauto.report.page import write_report
from ngauto.session.finish import finish
from ngauto.session.planning import plan_run
from ngauto.session.probes import probe_if_due
from ngauto.session.reserve import Reserve
from ngauto.session.setup import Setup, describe_config
from ngauto.session.start import begin
from ngauto.session.state import Listener, RunState
from ngauto.workers.pool import Pool

log = logging.getLogger(__name__)


@contextmanager
def opened_state(
    setup: Setup, folder: RunFolder, pool: Pool, clock: Clock, listener: Listener, *, fresh: bool = False
) -> Iterator[RunState]:
    with folder.locked(), _as_coordinator():
        try:
            folder.mend()
            history = History() if fresh else folder.read()
            if history.began:
                _check_unchanged(history, setup, folder)
            elif fresh and (aside := folder.set_aside()):
                log.warning("The earlier run is kept in %s.", aside)
            elif (folder.path / NAME).exists():
                raise InputError(f"run.output: {folder.path} holds a refitted model. Choose another folder.")
            elif history.sessions:  # it never got as far as a model, so there is nothing to keep
                folder.log.unlink()
                history = History()
            clock.earlier = history.spent
            state = RunState(setup, folder, history, pool, clock, listener)
            del setup  # and with it the rows as read: the lab maps the workers' copy
            yield state
        except OSError as error:
            raise RunError(
                f"Writing to {folder.path} failed: {error.strerror or error}. "
                "What is recorded is safe; run the same command to go on."
            ) from error
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)


@contextmanager
def _as_coordinator() -> Iterator[None]:
    """Quiet, on one thread since the cores are the workers', and quick to yield to the threads that feed them."""
    verbosity, interval = optuna.logging.get_verbosity(), sys.getswitchinterval()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sys.setswitchinterval(2e-4)
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
        sys.setswitchinterval(interval)


def open_session(state: RunState) -> None:
    setup, target = state.setup, state.setup.dataset.target
    used, config = set(setup.dataset.layout.inputs), describe_config(setup.config)
    opened = Opened(
        when=time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        config=config,
        identity=setup.identity(),
        versions=library_versions(),
        target=target.name,
        task=target.task,
        classes=target.classes,
        metric=setup.metric.name,
        higher_is_better=setup.metric.perfect is not None,
        columns={column.name: column.kind for column in setup.dataset.schema.columns if column.name in used},
        notes=setup.dataset.notes + setup.parts.notes,
        leaky_columns=setup.leaky_columns(),
    )
    state.record(opened)
    replace_file(
        state.folder.path / "config.json",
        opened.model_dump_json(indent=1, include={"format", "config", "identity", "versions"}).encode(),
    )
    if state.history.planned is None:
        state.record(plan_run(state))
    elif state.history.planned.one_at_a_time:
        state.pool.one_at_a_time()


def measure_start(state: RunState) -> None:
    assert state.history.planned is not None
    if state.history.began is None:
        state.record(begin(state, state.history.planned))


def run_to_the_end(state: RunState, policy: Policy = decide) -> Audit:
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
            state.record(finish(state, stop))
        except BaseException:  # a run that fails or is stopped leaves a report of how far it came
            with suppress(OSError):
                write_report(Audit(history, "interrupted", None), state.folder.report)
            raise
    elif batches:
        log.warning("data.reserve holds new rows, but the budget is spent. Raise run.budget to use them.")
    assert history.finished is not None
    audit = Audit(history, history.finished.outcome, state.setup.config.goal.require)
    write_report(audit, state.folder.report)
    return audit


def _may_go_further(state: RunState, new_rows: bool) -> bool:
    """A finished run goes on only if something gives it the time, and a reason, to."""
    assert state.history.finished is not None
    before, now = state.history.sessions[-1].config, describe_config(state.setup.config)
    limits = [(before["run"][key], now["run"][key]) for key in ("budget", "max_trials")]
    raised = any(old is not None and (new is None or new > old) for old, new in limits)
    goal = [(before["goal"][key], now["goal"][key]) for key in ("human_level", "thresholds")]
    new_reason = new_rows or before["remedies"] != now["remedies"] or any(old != new for old, new in goal)
    has_time = state.clock.left > 2 * state.ending.closing_seconds + 0.05 * state.clock.budget
    return has_time and (new_reason or (raised and state.history.finished.outcome != "closed"))


def _check_unchanged(history: History, setup: Setup, folder: RunFolder) -> None:
    first, now = history.sessions[0], setup.identity()
    anew = "Run with --fresh to start anew; the earlier run is then kept aside."
    if changed := [key for key, value in first.identity.items() if now.get(key) != value]:
        raise InputError(f"{folder.path} cannot be resumed, since this has changed: {', '.join(changed)}. {anew}")
    if clash := version_clash(first.versions):
        raise InputError(f"{folder.path} cannot be resumed: its models were stored under {clash}. {anew}")
