"""Times the user's model on growing samples, so that the run can be planned before a whole fit is paid for."""

from ngauto.data.split import Fold
from ngauto.recipe import Recipe
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pool import Failure, Limits, Pool
from ngauto.workers.tasks import FitTask

FIRST_PILOT_ROWS = 32


def time_first_fits(pool: Pool, start: Recipe, fold: Fold, limits: Limits, budget: float) -> tuple[float | None, bool]:
    """The time of a whole fit, from a few on growing samples, and whether any used a GPU."""
    rows = len(fold.train) + len(fold.stop)
    patience = budget / 100
    limits = Limits(min(max(8 * patience, 3), limits.seconds), limits.memory)
    timings: list[tuple[int, float]] = []
    size, on_gpu = FIRST_PILOT_ROWS, False
    # The first fit may be slow only because a library is warming up, so it gets more patience.
    while size <= rows / 2 and not (
        timings and timings[-1][1] > (5 * patience if len(timings) < 2 else min(patience / 4, 5))
    ):
        task = FitTask(start.changed({"rows.share": size / rows}), fold, NO_ROWS, NO_ROWS, keep_model=False)
        result = pool.submit(task, limits).result()
        if isinstance(result, Failure) and result.timed_out:
            return limits.seconds * rows / size, on_gpu
        if not isinstance(result, Failure):  # many estimators cannot be fitted on so few rows
            timings.append((size, result.fit_seconds))
            on_gpu |= result.used_gpu
        size *= 4
    if not timings:
        return None, on_gpu
    (fewer, quicker), (size, seconds) = ([(0, 0.0), *timings])[-2:]
    per_row = (seconds - quicker) / (size - fewer) if seconds > quicker / 2 else seconds / size
    return seconds + max(per_row, 0) * (rows - size), on_gpu
