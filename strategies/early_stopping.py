"""early_stopping: where training should stop."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation


class EarlyStopping(Remedy):
    name = "early_stopping"
    gaps = ("variance",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        subject, length_knob = situation.subject, situation.family.length_knob
        counts = {name: knob for name, knob in situation.knobs("length").items() if not knob.inverse}
        if not counts or subject.family in ("extra_trees", "kernel", "gaussian_process"):
            return Decline("the model does not train in rounds or epochs")
        if length_knob not in counts:
            starts = [situation.turned(counts, -by) for by in (0.2, 0.4, 0.6)]
            return situation.search("shorter training leaves less time to overfit", 0.015, counts, starts, brief=True)
        length = situation.length or subject.get(length_knob)
        factors = (1.2, 0.7, 2.0) if subject.get("stop") else (0.5, 0.25)
        fixed = [{"stop": False, length_knob: max(round(length * factor), 1)} for factor in factors]
        if subject.get("stop"):
            return situation.compare(
                "one stopping point for all folds frees the rows set aside to find it",
                0.03 if situation.shape.rows < 2000 else 0.008,
                fixed,
            )
        rates = {name: knob for name, knob in situation.knobs("length").items() if knob.inverse}
        gentler = {"stop": True, length_knob: max(4 * length, 300)} | situation.turned(rates, 0.3)
        reason, promise = "held rows can show where overfitting begins", 0.06 if situation.named else 0.003
        return situation.compare(reason, promise, [{"stop": True}, gentler, *fixed])
