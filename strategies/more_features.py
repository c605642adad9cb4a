"""more_features: columns derived from those that there are."""

from ngauto.remedy import Decline, Proposal, Remedy, Settings, Situation

# Shares of the loss. The table of priors is learnt on tables of numbers and categories, so these stand apart.
EDGES_PROMISE, CHARACTERS_PROMISE, LAGS_PROMISE = 0.6, 0.15, 0.15
WHEN_UNSUITED = 0.25  # of the promise, for a family that such columns seldom help
# The prior is learnt on fits of about this many rows. More rows bear more columns, and less of their loss is variance.
PRIOR_ROWS, MAX_TIMES_THE_PRIOR = 1000, 4
DERIVED, CROSSES, MIN_ROWS_TO_CROSS = (6, 20), 4, 3000
LOCAL_MEANS, AGGREGATES, LAG_PERIODS = 3, 8, (24, 8)
CLUSTERS, OTHER_CLUSTERS = 12, (5, 30)


class MoreFeatures(Remedy):
    name = "more_features"
    gaps = ("bias", "variance", "mismatch")

    def propose(self, situation: Situation) -> Proposal | Decline:
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        shape, subject = situation.shape, situation.subject
        if _has_lags_to_try(situation):
            reason = "a category's latest targets follow a drift that its overall mean cannot"
            return situation.compare(reason, LAGS_PROMISE, [{"features.lags": periods} for periods in LAG_PERIODS])
        if situation.gap == "mismatch":
            return Decline("only lags follow a drift, and they need data.time and a category")
        if shape.problem.image_shape:
            reason = "edges say more about an image than its pixels do"
            return situation.compare(reason, EDGES_PROMISE, [{"features.gradients": True}])
        if situation.gap == "variance":  # edges are the one kind of column that lets a model learn from fewer rows
            return Decline("more columns seldom lower variance")
        if shape.characters and not subject.get("features.characters"):
            promise = _for_the_family(situation, "features.characters", CHARACTERS_PROMISE)
            reason = "character n-grams catch what whole words miss"
            return situation.compare(reason, promise, [{"features.characters": True}])
        if not (options := _options(situation)):
            return Decline("there is nothing to derive columns from")
        reason = "ratios, crosses, rotations and means over similar rows can show what single columns hide"
        promise = situation.prior * min(max(shape.rows / PRIOR_ROWS, 1), MAX_TIMES_THE_PRIOR)
        return situation.compare(reason, _for_the_family(situation, "features.derived", promise), options)


def _has_lags_to_try(situation: Situation) -> bool:
    shape, subject = situation.shape, situation.subject
    if not (shape.problem.time_columns and (shape.categories or shape.repeated)) or subject.get("features.lags"):
        return False
    return subject.changed({"features.lags": LAG_PERIODS[0]}).key not in situation.tried


def _for_the_family(situation: Situation, step: str, promise: float) -> float:
    suits = step in situation.family.helpful_steps or situation.family.wraps_user_model
    return promise if suits else WHEN_UNSUITED * promise


def _options(situation: Situation) -> list[Settings]:
    """The likeliest first."""
    shape = situation.shape
    derived: list[Settings] = [{"features.derived": count} for count in DERIVED if shape.numeric > 1]
    of_other_members = {name: it for name, it in situation.proven_steps.items() if not situation.subject.get(name)}
    options = [*filter(None, [of_other_members]), *derived[:1]]
    if shape.numeric > 1:
        options.append({"features.local_means": LOCAL_MEANS})
    if len(shape.repeated) > 1 and shape.rows > MIN_ROWS_TO_CROSS:
        options.append({"features.crosses": CROSSES})
    if shape.repeated:
        options.append({"features.target_encode": True})
    if shape.numeric and (shape.categories or shape.repeated):
        options.append({"features.aggregates": AGGREGATES})
    if situation.rotation:
        options.append(situation.rotation)
    # Once clusters have helped, dev loss picks their number.
    counts = OTHER_CLUSTERS if situation.subject.get("features.clusters") else (CLUSTERS,)
    return [*options, *derived[1:], *({"features.clusters": count} for count in counts if shape.numeric)]
