"""capacity: a larger model against bias, a smaller one against variance."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation


class Capacity(Remedy):
    name = "capacity"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs = situation.knobs("capacity")
        if not knobs:
            return situation.no_knob("capacity")
        reason = f"the model's size is tuned, trying {'larger' if situation.gap == 'bias' else 'smaller'} first"
        free = knobs | situation.knobs("lambda")  # the best lambda moves with the size
        starts = situation.steps_along(knobs, situation.direction)
        return situation.from_typical(situation.search(reason, situation.prior, free, starts))
