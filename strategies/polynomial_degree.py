"""polynomial_degree: powers and products of the columns."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation, span

MAX_COLUMNS = 40  # past this, the first trial crosses only those that matter most
NONLINEAR_ALREADY = ("lightgbm", "extra_trees", "gaussian_process", "kernel", "mlp", "anomaly")


class PolynomialDegree(Remedy):
    name = "polynomial_degree"
    gaps = ("bias", "variance")

    def propose(self, situation: Situation) -> Proposal | Decline:
        knobs, promise = situation.knobs("degree"), 0.1 if situation.named else 0.03
        if not knobs:
            if situation.columns_are_fixed:
                return situation.columns_are_fixed
            if not situation.shape.numeric:
                return Decline("there is no numeric column")
            knobs = {"features.degree": span("degree", 1, 4)}
            promise = 0.001 if situation.subject.family in NONLINEAR_ALREADY else 0.02
        if situation.gap == "variance" and situation.turned(knobs, -0.1) == situation.turned(knobs, 0):
            return Decline("the degree is at its lowest")
        penalty, direction = situation.knobs("lambda"), situation.direction
        near, far = (situation.turned(knobs, direction * by) for by in (0.1, 0.3))
        starts = [near, far, near | situation.turned(penalty, 0.15), *situation.steps_along(knobs, direction)]
        if situation.shape.numeric > MAX_COLUMNS and direction > 0 and not situation.columns_are_fixed:
            starts.insert(0, near | {"features.keep": float(f"{MAX_COLUMNS / 2 / situation.shape.columns:.1g}")})
        reason = "powers and products let the model bend" if situation.gap == "bias" else "a lower degree bends less"
        return situation.search(reason, promise, knobs | penalty, starts, brief=not situation.named)
