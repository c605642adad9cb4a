"""fewer_features: only the columns that matter most."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation

MIN_COLUMNS = 5
SHARES = (0.5, 0.2, 0.75, 0.08)
WIDE, COUNTS_WHEN_WIDE = 300, (30, 100, 10)  # in so wide a table, few columns usually carry the signal
# Each idle column costs about a quarter of a row's worth of the loss, as in least squares with some shrinkage.
LOSS_PER_COLUMN, MAX_PROMISE = 0.25, 0.5


class FewerFeatures(Remedy):
    name = "fewer_features"
    gaps = ("variance",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        shape = situation.shape
        if shape.columns < MIN_COLUMNS:
            return Decline("there are too few columns to drop any")
        shares = [share for share in SHARES if share * shape.columns >= 1.5]
        if shape.columns > WIDE:
            shares = [*(float(f"{count / shape.columns:.2g}") for count in COUNTS_WHEN_WIDE), 0.5]
        is_picture = shape.problem.image_shape or shape.images  # no pixel is idle
        by_width = 0.0 if is_picture else min(LOSS_PER_COLUMN * shape.columns / shape.rows, MAX_PROMISE)
        options = [{"features.keep": share} for share in shares]
        return situation.compare("idle columns only add noise", max(situation.prior, by_width), options)
