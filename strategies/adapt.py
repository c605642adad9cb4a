"""adapt: learning from deployment rows. No one way wins everywhere, so all are tried."""

from ngauto.remedy import Decline, Proposal, Remedy, Settings, Situation


class Adapt(Remedy):
    name = "adapt"
    gaps = ("mismatch",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        if not situation.two_distributions:
            return Decline("there are no labelled deployment rows")
        problem = situation.shape.problem
        ways = [("flagged", 4), ("stacked", 1), ("residual", 1), ("pooled", 1), ("field", 1)]
        ways += [("recalibrated", 1), ("flagged", 1), ("reweighted", 4), ("pooled", 12)]
        if problem.objective.kind not in ("squared", "absolute"):
            ways.remove(("residual", 1))
        if situation.columns_are_fixed:  # the result must stay one model of the user's own columns
            ways = [("pooled", 1), ("pooled", 4), ("reweighted", 4), ("pooled", 20), ("field", 1)]
        options: list[Settings] = [{"adapt.way": way, "adapt.weight": weight} for way, weight in ways]
        if situation.shift and "inputs" in situation.shift.kinds and not situation.columns_are_fixed:
            options.insert(1, {"adapt.way": "pooled", "adapt.weight": 1, "augment.resemble": True})
        promise = 0.015 if situation.subject.adapted else 1.0
        return situation.compare("the model can learn from the deployment rows, cross-fitted", promise, options)
