"""fewer_features: only the columns that matter most."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation

WIDE = 300  # columns


class FewerFeatures(Remedy):
    name = "fewer_features"
    gaps = ("variance",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        shape = situation.shape
        if shape.columns < 5:
            return Decline("there are too few columns to drop any")
        shares = [share for share in (0.5, 0.2, 0.75, 0.08) if share * shape.columns >= 1.5]
        if shape.columns > WIDE:
            shares = [float(f"{count / shape.columns:.2g}") for count in (30, 100, 10, shape.columns / 2)]
        promise = (
            0.002
            if shape.problem.image_shape
            else (0.02 if situation.named else 0.004) + min(shape.columns / shape.rows / 4, 0.5)
        )
        return situation.compare("idle columns only add noise", promise, [{"features.keep": share} for share in shares])
