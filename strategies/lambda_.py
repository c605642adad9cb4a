"""lambda: less regularisation against bias, more against variance."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation


class Lambda(Remedy):
    name = "lambda"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs = situation.knobs("lambda")
        if not knobs:
            return Decline("the model has no knob with the role lambda")
        reason = (
            "less regularisation fits the rows more closely"
            if situation.gap == "bias"
            else "more regularisation curbs overfitting"
        )
        return situation.search(
            reason, 0.05 if situation.named else 0.01, knobs, situation.steps_along(knobs, -situation.direction)
        )
