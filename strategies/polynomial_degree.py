"""polynomial_degree: powers and products of the columns."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation, span

MAX_COLUMNS = 40  # past this, the first trial crosses only half as many, those that matter most
MAX_DEGREE = 4
NEAR, FAR = 0.1, 0.3  # shares of the degree's range: one degree, and a few
MORE_LAMBDA = 0.15  # share of its range, that more terms usually call for
# Times the prior, which is a mean over all kinds of model. Most can already bend, and a line has no other way to.
WHEN_NONLINEAR, FOR_A_BIASED_LINE = 0.1, 4


class PolynomialDegree(Remedy):
    name = "polynomial_degree"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs, promise, shape = situation.knobs("degree"), situation.prior, situation.shape
        if not knobs:
            if situation.columns_are_fixed:
                return situation.columns_are_fixed
            if not shape.numeric:
                return Decline("there is no numeric column")
            knobs = {"features.degree": span("degree", 1, MAX_DEGREE)}
            promise *= WHEN_NONLINEAR if situation.family.nonlinear else 1
        if situation.diagnosis.dominant == "bias" and not (situation.family.nonlinear or situation.knobs("capacity")):
            promise *= FOR_A_BIASED_LINE
        if situation.gap == "variance" and situation.turned(knobs, -NEAR) == situation.turned(knobs, 0):
            return Decline("the degree is at its lowest")
        penalty, direction = situation.knobs("lambda"), situation.direction
        near, far = (situation.turned(knobs, direction * by) for by in (NEAR, FAR))
        starts = [near, far, near | situation.turned(penalty, MORE_LAMBDA), *situation.steps_along(knobs, direction)]
        if shape.numeric > MAX_COLUMNS and direction > 0 and not situation.columns_are_fixed:
            starts.insert(0, near | {"features.keep": float(f"{MAX_COLUMNS / 2 / shape.columns:.1g}")})
        reason = f"the polynomial degree is tuned, trying {'higher' if direction > 0 else 'lower'} first"
        return situation.search(reason, promise, knobs | penalty, starts, brief=not situation.named)
