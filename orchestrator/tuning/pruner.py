"""The Optuna pruner of a study. It stops a trial after its first folds, or within a fit after its first epochs."""

import math
from collections.abc import Sequence
from statistics import median

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from ngauto.metrics.estimate import Estimate
from ngauto.record.events import Trial

RIVAL = "rival"  # the user attribute with the rival's loss, and the standard error of the paired difference from it
HELPS_BLEND = "helps_blend"  # the user attribute of a trial that errs differently enough to be finished anyway
BLEND_MARGIN = 0.001  # of the loss, beyond one standard error
CLEAR_MARGIN = 0.005  # of the loss, beyond one standard error: a near tie is worth finishing, for a blend

MIN_CURVES = 3  # finished trials, before their median says anything
WARM_UP_SHARE, MIN_WARM_UP = 0.2, 2  # of the epochs: early losses show the pace of learning more than its end


class PairedPruner(BasePruner):
    """Prunes a trial whose first folds clearly trail the best of its family on the same rows.

    One that would improve the blend is spared.

    Pairing takes out how hard those rows are, so one fold is enough. Optuna's WilcoxonPruner needs four.
    """

    @staticmethod
    def report(
        trial: optuna.Trial, folds: int, rival_loss: float, behind: Estimate, in_blend: Estimate | None = None
    ) -> None:
        """The intermediate value is the loss over all of dev that the folds so far suggest."""
        if in_blend is not None:
            trial.set_user_attr(HELPS_BLEND, in_blend.value > in_blend.error + BLEND_MARGIN * abs(rival_loss))
        trial.set_user_attr(RIVAL, {"loss": rival_loss, "standard_error": behind.error})
        trial.report(rival_loss + behind.value, folds)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if trial.last_step is None or RIVAL not in trial.user_attrs or trial.user_attrs.get(HELPS_BLEND):
            return False
        rival, loss = trial.user_attrs[RIVAL], trial.intermediate_values[trial.last_step]
        return bool(loss - rival["loss"] > rival["standard_error"] + CLEAR_MARGIN * abs(rival["loss"]))

    @staticmethod
    def epoch_limits(finished: Sequence[Trial]) -> tuple[float, ...]:
        """For each epoch, the validation loss above which a fit is pruned: the rule of Optuna's MedianPruner.

        A worker cannot ask the study in the middle of a fit, so it is handed these at the start.
        """
        curves = [[dev for _, dev in trial.epochs if dev is not None] for trial in finished if trial.status == "done"]
        lengths = sorted(map(len, curves), reverse=True)
        epochs = lengths[MIN_CURVES - 1] if len(lengths) >= MIN_CURVES else 0
        warm_up = max(MIN_WARM_UP, WARM_UP_SHARE * epochs)
        return tuple(
            median(curve[epoch] for curve in curves if epoch < len(curve)) if epoch >= warm_up else math.inf
            for epoch in range(epochs)
        )
