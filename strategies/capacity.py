"""capacity: a larger model against bias, a smaller one against variance."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation


class Capacity(Remedy):
    name = "capacity"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs = situation.knobs("capacity")
        if not knobs:
            return Decline("the model has no knob with the role capacity")
        reason = (
            "a larger model can fit more" if situation.gap == "bias" else "a smaller model has less room to overfit"
        )
        # The best lambda moves with the size, so it is freed too.
        free = knobs | situation.knobs("lambda")
        return situation.search(
            reason, 0.07 if situation.named else 0.015, free, situation.steps_along(knobs, situation.direction)
        )
