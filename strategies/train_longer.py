"""train_longer: more rounds or epochs, with the learning rate to match."""

from ngauto.remedy import Decline, Proposal, Remedy, Situation, span

UNHURRIED = 150  # rounds: a model that stops after far fewer took steps too large for its data


class TrainLonger(Remedy):
    name = "train_longer"
    gaps = ("bias",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        subject, knobs = situation.subject, situation.knobs("length")
        length_knob = situation.family.length_knob or ""
        stops_early = subject.get("stop") and (situation.length or 0) < 0.75 * (subject.get(length_knob) or 0)
        if stops_early and list(knobs) == [length_knob]:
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
        rates = {name: knob for name, knob in knobs.items() if knob.inverse}
        starts = [situation.turned(knobs, 0.15), situation.turned(knobs, 0.3)]
        if not stops_early:  # it may simply have been cut short
            longer = [situation.turned(counts, by) for by in (0.15, 0.35, 0.6)]
            starts = [longer[1], longer[0], longer[0] | situation.turned(rates, -0.25), starts[0], longer[2]]
        promise = 0.004 if subject.family in ("extra_trees", "kernel") else 0.1 if situation.named else 0.02
        if stops_early and rates and (haste := UNHURRIED / max(situation.length or UNHURRIED, 10)) > 2:
            gentler = {name: knob.at(knob.position(subject.get(name) / haste)) for name, knob in rates.items()}
            starts.insert(0, gentler | {length_knob: max(subject.get(length_knob), 4 * UNHURRIED)})
            promise = max(promise, 0.02 * haste)
        return situation.search("longer, gentler training fits more closely", promise, knobs, starts, brief=True)
