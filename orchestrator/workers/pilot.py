"""Times the user's model on growing samples, so that the run can be planned before a whole fit is paid for."""

from ngauto.data.split import Fold
from ngauto.recipe import Recipe
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pool import Limits, Pool
from ngauto.workers.tasks import FitResult, FitTask

FIRST_ROWS = 32
GROWTH = 4  # from one sample to the next
CLEARLY_LONGER = 1.5  # a ratio of two times that noise does not explain
# A fit that takes this share of the budget, or this many seconds, is long enough to extrapolate from.
LONG_SHARE, LONG_SECONDS = 0.0025, 5.0
MAX_SHARE = 0.05  # of the budget: no further fit starts once they have taken this much, imports aside
FIRST_TIMEOUT_SHARE = 0.25  # of the budget; it is generous, since the first fit also loads libraries
TIMEOUT_SHARE, MIN_TIMEOUT = 0.08, 3.0  # for each later fit

Timings = list[tuple[int, float]]  # rows and seconds


def time_first_fits(pool: Pool, start: Recipe, fold: Fold, limits: Limits, budget: float) -> tuple[float | None, bool]:
    """The seconds that a fit on the whole fold should take, if a sample could be fitted, and whether it used a GPU."""
    rows, size, on_gpu = len(fold.train) + len(fold.stop), FIRST_ROWS, False
    timings: Timings = []
    while size <= rows / 2 and not _enough(timings, budget):
        timeout = min(max((TIMEOUT_SHARE if timings else FIRST_TIMEOUT_SHARE) * budget, MIN_TIMEOUT), limits.seconds)
        task = FitTask(start.changed({"rows.share": size / rows}), fold, NO_ROWS, NO_ROWS, keep_model=False)
        copies = max(pool.size, 1) if size == FIRST_ROWS else 1  # so that all the workers load their libraries at once
        outcomes = [it.result() for it in [pool.submit(task, Limits(timeout, limits.memory)) for _ in range(copies)]]
        if results := [outcome for outcome in outcomes if isinstance(outcome, FitResult)]:
            timings.append((size, min(result.fit_seconds for result in results)))
            on_gpu |= results[0].used_gpu
        elif outcomes[0].timed_out:
            timings.append((size, timeout))
            break
        size *= GROWTH  # after any other failure too: many estimators cannot be fitted on so few rows
    return (_extrapolated(timings, rows) if timings else None), on_gpu


def _enough(timings: Timings, budget: float) -> bool:
    """Whether the last fit was long, and long because of its rows rather than a fixed cost or a warm-up."""
    seconds = [taken for _, taken in timings]
    if len(seconds) < 2:
        return sum(seconds) > FIRST_TIMEOUT_SHARE / 2 * budget
    grows = seconds[-1] > CLEARLY_LONGER * seconds[-2]
    return sum(seconds[1:]) > MAX_SHARE * budget or (grows and seconds[-1] > min(LONG_SHARE * budget, LONG_SECONDS))


def _extrapolated(timings: Timings, rows: int) -> float:
    """Along the line through the last two timings, or in step with the rows where the earlier was a warm-up."""
    (fewer, earlier), (size, seconds) = [(0, 0.0), *timings][-2:]
    was_warming_up = earlier > CLEARLY_LONGER * seconds
    per_row = seconds / size if was_warming_up else max(seconds - earlier, 0) / (size - fewer)
    return seconds + per_row * (rows - size)
