"""The champion's refit on all rows, which may run out of time."""

import math
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from ngauto.arrays import NO_ROWS
from ngauto.record.events import Trial
from ngauto.search.ending import Ending
from ngauto.search.lab import Lab
from ngauto.workers.pool import Limits
from ngauto.workers.tasks import Fit, FitResult

Refits = list[tuple[Trial, "Future[Any]"]]


def start_refits(lab: Lab) -> Refits:
    parts, bench = lab.setup.parts, lab.bench
    scored = NO_ROWS if parts.test_is_carved else parts.test

    def submit(trial: Trial, repeat: int) -> "Future[Any]":
        as_field, settled = np.ones(len(scored), dtype=bool), bench.costs.settled(trial)
        task = Fit(trial.recipe, bench.split.final_fold, scored, as_field, settled, repeat=repeat)
        return lab.pool.submit(task, Limits(lab.setup.config.run.trial_timeout or math.inf, lab.worker_memory))

    chosen = _affordable(lab) if lab.setup.config.run.refit else []
    turns = [(trial, 0) for trial in chosen]
    turns += [(trial, repeat) for trial in chosen for repeat in range(1, Ending(lab).repeats(trial))]
    return [(trial, submit(trial, repeat)) for trial, repeat in turns]


def collect_refits(lab: Lab, refits: Refits) -> dict[str, list[FitResult]]:
    """By recipe key. A member whose refit failed or came too late is absent, and keeps its fold models."""
    wait([future for _, future in refits], max(_time_left(lab), 0))
    results: dict[str, list[FitResult]] = {}
    for trial, future in refits:
        if future.done() and isinstance(result := future.result(), FitResult):
            results.setdefault(trial.recipe.key, []).append(result)
    lab.pool.abandon()
    return results


def _time_left(lab: Lab) -> float:
    return lab.budget.left - 0.6 * Ending(lab).closing_seconds


def _affordable(lab: Lab) -> list[Trial]:
    """The heaviest members that may end in time, longest first. Trying one that does not costs nothing."""
    costs, champion, left, chosen = lab.bench.costs, lab.history.champion, _time_left(lab), list[Trial]()
    for trial in map(lab.bench.evidence.trial, sorted(champion.recipes, key=champion.share, reverse=True)):
        if costs.refit(trial) < 1.3 * left and sum(map(costs.refit, [*chosen, trial])) < 1.15 * left * lab.workers:
            chosen.append(trial)
    return sorted(chosen, key=costs.refit, reverse=True)
