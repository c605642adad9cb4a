"""augmentation: synthetic training rows."""

from ngauto.remedy import Decline, Proposal, Remedy, Settings, Situation, one_of, span

# Shares of the loss. The table of priors is learnt on tables of numbers and categories, so these stand apart.
OWN_KNOBS_PROMISE, PIXELS_PROMISE = 0.15, 0.08
PHOTOS_PROMISE = 0.01  # a pretrained encoder has already learnt to overlook most such changes
WHEN_INPUTS_STAYED = 0.1  # of the prior, for making rows resemble deployment's
SKEWED = 0.15  # the rarest class's share, under which repeating its rows is tried

COPIES = one_of("augmentation", 1, 2, 4, 8)
TABLE_KNOBS = {
    "augment.copies": COPIES,
    "augment.noise": span("augmentation", 0.0, 0.8, log=False),
    "augment.mix": span("augmentation", 0.0, 0.6, log=False),
}
TABLE_STARTS: list[Settings] = [
    {"augment.copies": 2, "augment.noise": 0.1},
    {"augment.copies": 2, "augment.mix": 0.4},
    {"augment.copies": 4, "augment.noise": 0.35},
]
PIXEL_KNOBS = {
    "augment.copies": COPIES,
    "augment.shift": span("augmentation", 0.0, 0.15, log=False),
    "augment.turn": span("augmentation", 0.0, 25.0, log=False),
}
PIXEL_STARTS = [{"augment.copies": copies, "augment.shift": 0.06, "augment.turn": 10.0} for copies in (2, 4)]


class Augmentation(Remedy):
    name = "augmentation"
    gaps = ("variance", "mismatch")

    def propose(self, situation: Situation) -> Proposal | Decline:
        if own := situation.knobs("augmentation"):
            reason = "the model's own augmentation is tuned, trying more first"
            return situation.search(reason, OWN_KNOBS_PROMISE, own, situation.steps_along(own, 1))
        if situation.family.reads_table:
            return Decline("your estimator takes the table as read, and has no knob with the role augmentation")
        if situation.subject.get("features.image_encoder"):
            return _for_photos(situation)
        if situation.shape.problem.image_shape:
            reason = "shifted and turned images are new examples"
            return situation.search(reason, PIXELS_PROMISE, PIXEL_KNOBS, PIXEL_STARTS, brief=True)
        return _for_tables(situation)


def _for_photos(situation: Situation) -> Proposal:
    if situation.gap == "mismatch" and situation.encoders.resembling:
        reason = "training photos can be altered to resemble deployment's"
        return situation.compare(reason, PHOTOS_PROMISE, [{"augment.photos": situation.encoders.resembling}])
    reason = "flipped, cropped and recoloured photos are new examples"
    return situation.compare(reason, PHOTOS_PROMISE, [{"augment.photos": "flip crop colour"}])


def _for_tables(situation: Situation) -> Proposal | Decline:
    shape = situation.shape
    can_vary = shape.numeric and not situation.columns_are_fixed
    if can_vary and situation.gap == "mismatch":
        inputs_moved = situation.shift and "inputs" in situation.shift.kinds
        promise = situation.prior * (1 if inputs_moved else WHEN_INPUTS_STAYED)
        reason = "training rows can be moved to where deployment rows lie"
        return situation.compare(reason, promise, [{"augment.resemble": True}])
    knobs, starts = (TABLE_KNOBS, TABLE_STARTS) if can_vary else ({}, [])
    if shape.problem.classes and shape.rarest < SKEWED:
        knobs = knobs | {"augment.oversample": one_of("augmentation", 1, 3, 10)}
        starts = [{"augment.oversample": 3}, *starts]
    if not knobs:
        return Decline("there is no numeric column to vary, and no rare class to repeat")
    return situation.search("altered copies of rows smooth the model", situation.prior, knobs, starts, brief=True)
