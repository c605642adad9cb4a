"""train_longer: more rounds or epochs, with the learning rate to match, and more of the rows if a sample was used."""

from collections.abc import Iterable
from dataclasses import replace

from ngauto.remedy import Decline, Knob, Proposal, Remedy, Settings, Situation, span

LONGER, MUCH_LONGER, FAR_LONGER = 0.15, 0.35, 0.6  # shares of a knob's range
STOPS_EARLY = 0.75  # of the rounds that it was allowed
UNHURRIED = 150  # rounds: a model that stops after under half as many took steps too large for its data
MIN_LENGTH = 10
MIN_ROW_SHARE = 0.01
WHEN_ONLY_AVERAGING = 0.2  # of the prior: more trees in a forest only steady its mean
MAX_TIMES_FOR_ROOM = 4  # times the prior, as fits may take longer
WHILE_LEARNING, WHEN_CUT_SHORT = 2, 5  # times the prior


class TrainLonger(Remedy):
    name = "train_longer"
    gaps = ("bias",)

    def propose(self, situation: Situation) -> Proposal | Decline:
        subject, knobs = situation.subject, situation.knobs("length")
        length_knob = situation.family.length_knob or ""
        stops_early = subject.get("stop") and (situation.length or 0) < STOPS_EARLY * (subject.get(length_knob) or 0)
        if stops_early and list(knobs) == [length_knob]:
            knobs = {}
        if subject.get("rows.share") < 1:
            knobs |= {"rows.share": span("length", min(subject.get("rows.share"), MIN_ROW_SHARE), 1.0)}
        if not knobs:
            return Decline("training already stops by itself") if subject.get("stop") else situation.no_knob("length")
        if situation.is_cut_short and length_knob in knobs and not situation.named and subject.get("rows.share") == 1:
            return _twice_as_far(situation, knobs, length_knob)
        counts = {name: knob for name, knob in knobs.items() if not knob.inverse}
        rates = {name: knob for name, knob in knobs.items() if knob.inverse}
        gentler = [situation.turned(knobs, by) for by in (LONGER, 2 * LONGER)]
        starts = gentler if stops_early else _for_one_cut_short(situation, counts, rates, gentler[0])
        promise = situation.prior * (1 if situation.family.overfits_with_length else WHEN_ONLY_AVERAGING)
        if situation.is_long and not situation.named:  # the subject may have been sized for a shorter search
            promise *= min(max(situation.times_longer_allowed, 1), MAX_TIMES_FOR_ROOM)
        haste = UNHURRIED / max(situation.length or UNHURRIED, MIN_LENGTH)
        # An adapted model is exempt, since on a few deployment rows any model stops soon.
        if stops_early and rates and haste > 2 and not subject.adapted:
            slowed = {name: knob.at(knob.position(subject.get(name) / haste)) for name, knob in rates.items()}
            starts.insert(0, slowed | {length_knob: max(subject.get(length_knob), 4 * UNHURRIED)})
            promise *= haste
        study = situation.search("the length and pace of training are tuned", promise, knobs, starts, brief=True)
        study = situation.from_typical(study)
        # Its own curve may show that there is more to gain, typical or not.
        return replace(study, promise=WHILE_LEARNING * promise) if situation.is_still_learning else study


def _twice_as_far(situation: Situation, knobs: dict[str, Knob], length_knob: str) -> Proposal:
    """A doubling at a time, since no estimate knows where such a model would stop by itself."""

    def times(factor: float, names: Iterable[str]) -> Settings:
        return {name: knobs[name].at(knobs[name].position(factor * situation.subject.get(name))) for name in names}

    longer = times(2, [length_knob])
    faster = times(2, (name for name, knob in knobs.items() if knob.inverse))
    reason = "dev loss was still falling when the rounds or epochs ran out"
    return situation.compare(reason, WHEN_CUT_SHORT * situation.prior, filter(None, [longer, faster, longer | faster]))


def _for_one_cut_short(
    situation: Situation, counts: dict[str, Knob], rates: dict[str, Knob], gentler: Settings
) -> list[Settings]:
    longer, much_longer, far_longer = (situation.turned(counts, by) for by in (LONGER, MUCH_LONGER, FAR_LONGER))
    return [much_longer, longer, longer | situation.turned(rates, -MUCH_LONGER), gentler, far_longer]
