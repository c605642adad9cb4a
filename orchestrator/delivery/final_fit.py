"""The final fit of a champion's members, at the end of a run and for `refit`."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from hashlib import sha256
from pathlib import Path
from typing import Any

from ngauto.budget.final_fits import FinalFit
from ngauto.data.split import Fold
from ngauto.delivery.manifest import MODELS, Part
from ngauto.models import storage
from ngauto.models.fitted import rows_used
from ngauto.recipe import Recipe
from ngauto.record.folder import replace_file
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pool import Failure, Limits, Pool
from ngauto.workers.tasks import FitResult, FitTask


class FinalFitting:
    """The fits of some members on one set of rows. Each member's first seed goes before any second, longest first."""

    def __init__(self, fits: Sequence[FinalFit], fold: Fold, pool: Pool, limits: Limits) -> None:
        self.fits, self.fold = {fit.member.key: fit for fit in fits}, fold
        self.seconds, self.failures = 0.0, list[str]()
        self._files: dict[str, list[str]] = {}
        turns = sorted(
            ((fit, seed) for fit in fits for seed in range(fit.seeds)), key=lambda it: (it[1], -it[0].seconds)
        )
        self._futures: list[tuple[str, Future[Any]]] = [
            (fit.member.key, pool.submit(FitTask(fit.recipe, fold, NO_ROWS, NO_ROWS, fit.settled, repeat=seed), limits))
            for fit, seed in turns
        ]

    def collect(self, folder: Path, seconds: float) -> None:
        """Waits up to this long, and stores the models that are done by then."""
        wait([future for _, future in self._futures], max(seconds, 0))
        futures, self._futures = self._futures, []
        for key, future in futures:
            result = future.result() if future.done() else Failure("it did not end within run.budget")
            if isinstance(result, FitResult):
                self._files.setdefault(key, []).append(_store(folder, result.model))
                self.seconds += result.fit_seconds
            else:
                self.failures.append(result.cause)

    def has(self, member: Recipe) -> bool:
        return member.key in self._files

    def fitted(self, part: Part) -> Part:
        """The part with its final models, or as it was if none ended in time."""
        if not self.has(part.recipe):
            return part
        fit = self.fits[part.recipe.key]
        return part.but(
            settled=fit.settled, files=tuple(self._files[part.recipe.key]), rows=rows_learnt(fit.recipe, self.fold)
        )


def rows_learnt(recipe: Recipe, fold: Fold) -> int:
    return len(fold.deployment) if recipe.get("adapt.way") == "field" else sum(map(len, rows_used(recipe, fold)))


def _store(folder: Path, model: bytes) -> str:
    """Named by content, so that it never overwrites a file that the published model needs."""
    name = f"final-{sha256(model).hexdigest()[:12]}{storage.SUFFIX}"
    replace_file(folder / MODELS / name, model)
    return name
