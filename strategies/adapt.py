"""adapt: learning from deployment rows. No one way wins everywhere, so all are tried."""

from dataclasses import replace

from ngauto.remedy import BEFORE_TUNING, Decline, Proposal, Remedy, Settings, Situation

# Each way with the weight of a deployment row, those that gain most for their cost first.
WAYS = (("stacked", 1), ("residual", 1), ("flagged", 4), ("field", 1), ("recalibrated", 1))
OTHER_WAYS = (("pooled", 1), ("flagged", 1), ("reweighted", 4), ("pooled", 12))
ONE_MODEL_WAYS = (("pooled", 1), ("pooled", 4), ("reweighted", 4), ("pooled", 20), ("field", 1))  # add no column
ONCE_ADAPTED = 0.02  # of the prior: most of the gain comes from learning from those rows at all
RESEMBLING_PLACE = 3
TIME_SHARE = 0.2  # later rounds build on the way that wins, so the first round should see them all


class Adapt(Remedy):
    name = "adapt"
    gaps = ("mismatch",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.two_distributions:
            return Decline("there are no labelled deployment rows")
        has_residuals = situation.shape.problem.objective.kind in ("squared", "absolute")
        ways = [way for way in (*WAYS, *OTHER_WAYS) if has_residuals or way[0] != "residual"]
        if situation.columns_are_fixed:  # the result must stay one model of the user's own columns
            ways = list(ONE_MODEL_WAYS)
        options: list[Settings] = [{"adapt.way": way, "adapt.weight": weight} for way, weight in ways]
        if situation.shift and "inputs" in situation.shift.kinds and not situation.columns_are_fixed:
            options.insert(RESEMBLING_PLACE, {"adapt.way": "pooled", "adapt.weight": 1, "augment.resemble": True})
        promise = situation.prior * (ONCE_ADAPTED if situation.subject.adapted else BEFORE_TUNING)
        study = situation.compare("the model can learn from the deployment rows, cross-fitted", promise, options)
        return study if situation.subject.adapted else replace(study, time_share=TIME_SHARE)
