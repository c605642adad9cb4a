"""early_stopping: where training should stop."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation

SHORTER = (0.2, 0.4, 0.6)  # shares of the range, for a model that cannot stop on validation rows
AROUND_THE_STOP, BEFORE_THE_END = (1.2, 0.7, 2.0), (0.5, 0.25)  # times the present length
GENTLER, ROOM_TO_STOP, MIN_ROUNDS = 0.3, 4, 300  # a slower rate, with so many times the rounds to stop within


class EarlyStopping(Remedy):
    name = "early_stopping"
    gaps = ("variance",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        subject, length_knob, lengths = situation.subject, situation.family.length_knob, situation.knobs("length")
        counts = {name: knob for name, knob in lengths.items() if not knob.inverse}
        if not counts or not situation.family.overfits_with_length:
            return Decline("the model does not train in rounds or epochs")
        if situation.is_still_learning or (situation.is_cut_short and not situation.named):
            return Decline("dev loss was still falling at the last epochs")
        if length_knob not in counts:
            starts = [situation.turned(counts, -by) for by in SHORTER]
            reason = "shorter training leaves less time to overfit"
            return situation.search(reason, situation.prior, counts, starts, brief=True)
        length = situation.length or subject.get(length_knob)
        factors = AROUND_THE_STOP if subject.get("stop") else BEFORE_THE_END
        fixed = [{"stop": False, length_knob: max(round(length * factor), 1)} for factor in factors]
        if subject.get("stop"):
            reason = "one stopping point for all folds frees the rows set aside to find it"
            return situation.compare(reason, situation.prior, fixed)
        rates = {name: knob for name, knob in lengths.items() if knob.inverse}
        gentler = {"stop": True, length_knob: max(ROOM_TO_STOP * length, MIN_ROUNDS)} | situation.turned(rates, GENTLER)
        reason = "stopping sooner, or where validation loss turns, may curb overfitting"
        typical, factor = situation.towards_typical(rates)
        if any(rate < (subject.get(name) or 0) for name, rate in typical.items()):
            slowed = typical | {length_knob: max(length, MIN_ROUNDS)}
            return situation.compare(
                reason, factor * situation.prior, [slowed | {"stop": True}, slowed, {"stop": True}]
            )
        return situation.compare(reason, situation.prior, [{"stop": True}, gentler, *fixed])
