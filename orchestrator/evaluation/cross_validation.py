"""Cross-validation on one split of the rows. A single holdout is the case of one fold."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ngauto.budget.costs import CostModel
from ngauto.data.split import Split
from ngauto.evaluation.out_of_fold import OutOfFoldPredictions
from ngauto.evaluation.trial_runner import TrialRunner
from ngauto.recipe import Recipe


@dataclass(frozen=True)
class CrossValidation:
    split: Split  # the folds
    oof: OutOfFoldPredictions  # what the trials on these folds predicted
    costs: CostModel  # what a trial on them will cost
    runner: TrialRunner  # fits them on the workers

    def run(
        self,
        recipes: Iterable[Recipe],
        round_number: int,
        deadline: float,
        *,
        discard: Collection[Recipe] = (),
    ) -> None:
        """Cross-validates each recipe, with no pruning, until the deadline. Those in `discard` keep no fold models."""
        waiting, runner = list(recipes), self.runner
        while (waiting and runner.clock.spent < deadline) or not runner.idle:
            while waiting and runner.has_room and runner.clock.spent < deadline:
                recipe = waiting.pop(0)
                runner.start(recipe, round_number, deadline, keep_models=recipe not in discard)
            runner.finished(deadline)
