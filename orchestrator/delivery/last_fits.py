"""The champion's refit on all rows, which may run out of time."""

import math
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from ngauto.record.events import Trial
from ngauto.session.state import RunState
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pool import Limits
from ngauto.workers.tasks import FitResult, FitTask

Refits = list[tuple[Trial, "Future[Any]"]]


def start_refits(state: RunState) -> Refits:
    parts, cv = state.setup.parts, state.cv
    scored = NO_ROWS if parts.test_is_carved else parts.test

    def submit(trial: Trial, repeat: int) -> "Future[Any]":
        as_deployment, settled = np.ones(len(scored), dtype=bool), cv.costs.settled(trial)
        task = FitTask(trial.recipe, cv.split.final_fold, scored, as_deployment, settled, repeat=repeat)
        return state.pool.submit(task, Limits(state.setup.config.run.trial_timeout or math.inf, state.worker_memory))

    chosen = _affordable(state) if state.setup.config.run.refit else []
    turns = [(trial, 0) for trial in chosen]
    turns += [(trial, repeat) for trial in chosen for repeat in range(1, state.ending.seeds(trial))]
    return [(trial, submit(trial, repeat)) for trial, repeat in turns]


def collect_refits(state: RunState, refits: Refits) -> dict[str, list[FitResult]]:
    """By recipe key. A member whose refit failed or came too late is absent, and keeps its fold models."""
    wait([future for _, future in refits], max(_time_left(state), 0))
    results: dict[str, list[FitResult]] = {}
    for trial, future in refits:
        if future.done() and isinstance(result := future.result(), FitResult):
            results.setdefault(trial.recipe.key, []).append(result)
    state.pool.abandon()
    return results


def _time_left(state: RunState) -> float:
    return state.clock.left - 0.6 * state.ending.closing_seconds


def _affordable(state: RunState) -> list[Trial]:
    """The heaviest members that may end in time, longest first. Trying one that does not costs nothing."""
    costs, champion, left, chosen = state.cv.costs, state.history.champion, _time_left(state), list[Trial]()
    for trial in map(state.cv.oof.trial, sorted(champion.recipes, key=champion.share, reverse=True)):
        if costs.refit(trial) < 1.3 * left and sum(map(costs.refit, [*chosen, trial])) < 1.15 * left * state.workers:
            chosen.append(trial)
    return sorted(chosen, key=costs.refit, reverse=True)
