"""more_features: columns derived from those that there are."""

from ngauto.remedy import Decline, Proposal, Remedy, Settings, Situation

MIN_ROWS_TO_CROSS = 3000


class MoreFeatures(Remedy):
    name = "more_features"
    gaps = ("bias",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        shape, subject = situation.shape, situation.subject
        if shape.problem.image_shape:
            return situation.compare(
                "edges say more about an image than its pixels do", 0.6, [{"features.gradients": True}]
            )
        if shape.characters and not subject.get("features.characters"):
            promise = 0.15 if subject.family in ("linear", "svm") else 0.01
            return situation.compare(
                "runs of characters catch what whole words miss", promise, [{"features.characters": True}]
            )
        options: list[Settings] = []
        if shape.numeric > 1:
            options += [{"features.derived": 6}, {"features.derived": 20}]
        if situation.rotation:
            options.insert(1, situation.rotation)
        if shape.repeated:
            options.insert(1, {"features.target_encode": True})
        if len(shape.repeated) > 1 and shape.rows > MIN_ROWS_TO_CROSS:
            options.insert(1, {"features.crosses": 4})
        if shape.numeric:
            # Once clusters have helped, dev error picks their number.
            options += [
                {"features.clusters": count} for count in ((5, 30) if subject.get("features.clusters") else (12,))
            ]
        if not options:
            return Decline("there is nothing to derive columns from")
        reason = "ratios, crosses, rotations, target means and cluster distances can show what single columns hide"
        promise = 0.08 if subject.family in ("lightgbm", "extra_trees", "linear") else 0.02
        return situation.compare(reason, promise, options)
