"""train_longer: more rounds or epochs, with the learning rate to match."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation, span


class TrainLonger(Remedy):
    name = "train_longer"
    gaps = ("bias",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        subject, knobs = situation.subject, situation.knobs("length")
        length_knob = situation.family.length_knob
        stopped_at = next((trial.length for trial in situation.leaders if trial.recipe == subject), None)
        if (
            subject.get("stop")
            and stopped_at
            and list(knobs) == [length_knob]
            and stopped_at < 0.75 * subject.get(str(length_knob))
        ):
            knobs = {}
        if subject.get("rows.share") < 1:
            knobs |= {"rows.share": span("length", min(subject.get("rows.share"), 0.01), 1.0)}
        if not knobs:
            return Decline(
                "training already stops by itself"
                if subject.get("stop")
                else "the model has no knob with the role length"
            )
        counts = {name: knob for name, knob in knobs.items() if not knob.inverse}
        starts = [situation.turned(knobs, 0.15), situation.turned(knobs, 0.3), situation.turned(counts, 0.15)]
        starts += [] if subject.get("stop") else [situation.turned(counts, 0.4), situation.turned(counts, 0.7)]
        return situation.search("longer, gentler training fits more closely", 0.03, knobs, starts, brief=True)
