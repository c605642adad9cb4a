"""lambda: less regularisation against bias, more against variance."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation


class Lambda(Remedy):
    name = "lambda"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs = situation.knobs("lambda")
        if not knobs:
            return situation.no_knob("lambda")
        reason = f"regularisation is tuned, trying {'less' if situation.gap == 'bias' else 'more'} first"
        starts = situation.steps_along(knobs, -situation.direction)
        return situation.from_typical(situation.search(reason, situation.prior, knobs, starts))
