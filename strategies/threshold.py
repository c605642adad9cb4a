"""threshold: the probability above which a row counts as positive."""

from ngauto.remedy import Combine, Decline, Proposal, Remedy, Situation


class Threshold(Remedy):
    name = "threshold"
    gaps = ("bias", "variance", "mismatch")  # a misplaced threshold shows on every rung
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        metric = situation.metric
        if situation.shape.problem.classes != 2 or not metric.reads_labels:
            return Decline(f"{metric.name} does not depend on a two-class threshold")
        if situation.champion.cut is not None:
            return Decline("the threshold is tuned, and is tuned again with each new model")
        skewed = metric.needs_cut or situation.shape.rarest < 0.2
        reason = f"the best threshold for {metric.name} need not be the usual one"
        return Combine(reason, 0.2 if skewed else 0.0005, lambda stored: stored.with_best_cut(situation.champion))
