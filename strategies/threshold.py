"""threshold: the probability above which a row counts as positive."""

from ngauto.remedy import Combine, Decline, Proposal, Remedy, Situation

SKEWED = 0.3  # the rarer class's share, above which the usual threshold is about right for accuracy
PROMISE = 0.2  # of the loss; the table of priors is learnt on metrics that read no labels


class Threshold(Remedy):
    name = "threshold"
    gaps = ("bias", "variance", "mismatch")  # a misplaced threshold shows on every rung
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        metric = situation.metric
        if situation.shape.problem.classes != 2 or not metric.reads_labels:
            return Decline(f"{metric.name} does not depend on a two-class threshold")
        if situation.champion.threshold is not None:
            return Decline("the threshold is tuned, and is tuned again with each new model")
        if not metric.needs_threshold and metric.is_bounded and situation.shape.rarest > SKEWED:
            return Decline("the classes are not skewed, so tuning the threshold would only fit noise")
        if situation.trials_since.get(self.name) == 0:
            return Decline("the usual threshold did best, and no model was fitted since")
        reason = f"the best threshold for {metric.name} need not be the usual one"
        return Combine(reason, PROMISE, lambda dev: dev.with_best_threshold(situation.champion))
