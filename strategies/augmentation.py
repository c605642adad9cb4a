"""augmentation: synthetic training rows."""

from ngauto.remedy import Decline, Proposal, Remedy, Settings, Situation, one_of, span

COPIES = one_of("augmentation", 1, 2, 4, 8)
SKEWED = 0.15


class Augmentation(Remedy):
    name = "augmentation"
    gaps = ("variance", "mismatch")

    def propose(self, situation: Situation) -> Proposal | Decline:
        if own := situation.knobs("augmentation"):
            return situation.search(
                "the model's own augmentation varies its rows", 0.15, own, situation.steps_along(own, 1)
            )
        if situation.family.reads_table:
            return Decline("your estimator takes the table as read, and has no knob with the role augmentation")
        shape = situation.shape
        if shape.problem.image_shape:
            return self._images(situation)
        knobs = {}
        starts: list[Settings] = []
        if shape.numeric and not situation.columns_are_fixed:
            if situation.gap == "mismatch":
                return situation.compare(
                    "training rows can be moved to where deployment rows lie",
                    0.3 if situation.shift and "inputs" in situation.shift.kinds and situation.named else 0.02,
                    [{"augment.resemble": True}],
                )
            knobs = {
                "augment.copies": COPIES,
                "augment.noise": span("augmentation", 0.0, 0.8, log=False),
                "augment.mix": span("augmentation", 0.0, 0.6, log=False),
            }
            starts = [{"augment.copies": 2, "augment.noise": 0.1}, {"augment.copies": 2, "augment.mix": 0.4}]
            starts += [{"augment.copies": 4, "augment.noise": 0.35}]
        if shape.problem.classes and shape.rarest < SKEWED:
            knobs["augment.oversample"] = one_of("augmentation", 1, 3, 10)
            starts = [{"augment.oversample": 3}, *starts]
        if not knobs:
            return Decline("there is no numeric column to vary, and no rare class to repeat")
        return situation.search(
            "altered copies of rows smooth the model", 0.015 if situation.named else 0.004, knobs, starts, brief=True
        )

    def _images(self, situation: Situation) -> Proposal:
        knobs = {
            "augment.copies": COPIES,
            "augment.shift": span("augmentation", 0.0, 0.15, log=False),
            "augment.turn": span("augmentation", 0.0, 25.0, log=False),
        }
        starts = [{"augment.copies": copies, "augment.shift": 0.06, "augment.turn": 10.0} for copies in (2, 4)]
        return situation.search("shifted and turned images are new examples", 0.08, knobs, starts, brief=True)
