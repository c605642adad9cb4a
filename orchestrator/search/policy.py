"""Which remedy to run next: a prior from the diagnosis, updated by what each has gained for its cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ngauto.diagnosis.gaps import GAPS, Diagnosis, GapName
from ngauto.recipe import Recipe
from ngauto.record.events import Chosen, Outcome, Round
from ngauto.record.history import History
from ngauto.remedy import Combine, Proposal

DOUBLINGS_TO_PLATEAU = 2


@dataclass(frozen=True)
class Offer:
    """A remedy's proposal for one member of the champion."""

    remedy: str
    gap: GapName
    subject: Recipe
    share: float  # the subject's, in the champion
    proposal: Proposal
    seconds: float  # that a round of it would take
    in_time: bool


@dataclass(frozen=True)
class Stop:
    outcome: Outcome
    reason: str
    declined: dict[str, str]


Rank = Callable[[Offer, Diagnosis, History], float]


def urgency(diagnosis: Diagnosis) -> dict[GapName, float]:
    """How much each gap deserves work. Open gaps come before unclear ones."""
    weights: dict[GapName, float] = {}
    for name in GAPS:
        gap = diagnosis.gaps[name]
        if name == diagnosis.focus:
            weights[name] = 1.0
        elif gap.verdict == "open":
            weights[name] = 0.3
        elif gap.verdict == "unclear":
            weights[name] = 0.05 if diagnosis.dominant else 0.6
    if diagnosis.errors.human is None:
        # With no human level, bias and variance can hardly be shown open however large they are. And a model that
        # fits its rows exactly, or deployment rows that are easier, can make a gap look closed that remedies narrow.
        for name in ("bias", "variance", "mismatch"):
            weights[name] = max(weights.get(name, 0.0), 0.6 if diagnosis.gaps[name].verdict == "unclear" else 0.4)
    if diagnosis.errors.train_dev is None:
        weights["mismatch"] = 0.0
    return {name: weight for name, weight in weights.items() if weight}


def gain_per_cost(offer: Offer, diagnosis: Diagnosis, history: History) -> float:
    """The promise fades with each round that the remedy has had, and what those rounds gained takes its place."""
    past = [one for one in history.rounds if _same_arm(one, offer)]
    gained = sum(0.3 * 0.5**age * min(relative_gain(one, history), 0.05) for age, one in enumerate(reversed(past)))
    # A failure says much about a search, and little about a combination, whose ingredients keep changing.
    rounds = sum(1 if one.accepted or isinstance(offer.proposal, Combine) else 2.5 for one in past)
    expected = (offer.proposal.promise * math.sqrt(offer.share) + gained) / (1 + rounds) ** 1.3
    weight = urgency(diagnosis)[offer.gap]
    if not history.rounds and diagnosis.dominant and offer.gap != diagnosis.dominant:
        weight *= 1e-6
    # The root, because a costlier round also searches more.
    return float(weight * expected / math.sqrt(offer.seconds))


def choose(
    offers: Sequence[Offer],
    declined: dict[str, str],
    diagnosis: Diagnosis,
    history: History,
    rank: Rank = gain_per_cost,
) -> tuple[Chosen, Proposal] | Stop:
    last_gain = max((one.number for one in history.rounds if one.accepted), default=0)
    effort = history.rounds[-1].effort if history.rounds else 0
    effort_at_gain = history.rounds[last_gain - 1].effort if last_gain else 0
    possible = [offer for offer in offers if offer.in_time]
    # A remedy that failed rests until the champion changes, or until all wake with twice the trials.
    failed = [one for one in history.rounds[last_gain:] if one.effort == effort]
    # A combination also wakes once a round's worth of trials has given it new predictions to work with.
    lately = [one for one in failed if sum(len(later.tried) for later in history.rounds[one.number :]) < 8]
    awake = [
        offer
        for offer in possible
        if not any(_same_arm(one, offer) for one in (lately if isinstance(offer.proposal, Combine) else failed))
    ]
    if not awake and effort - effort_at_gain < DOUBLINGS_TO_PLATEAU:
        awake, effort = possible, effort + 1
    if not awake:
        if len(possible) < len(offers):
            return Stop("out_of_budget", "the budget has no room for another round", declined)
        return Stop(
            "plateau",
            "twice doubling the trials gained nothing" if offers else "no remedy has anything left to try",
            declined,
        )
    unfinished = history.unfinished
    resumed = [
        offer
        for offer in awake
        if unfinished and (offer.remedy, offer.subject) == (unfinished.remedy, unfinished.subject)
    ]
    best = max(resumed or awake, key=lambda offer: rank(offer, diagnosis, history))
    state = diagnosis.gaps[best.gap].verdict.replace("closed", "in doubt with no human level")
    why = (
        diagnosis.reason
        if best.gap == diagnosis.focus
        else f"{best.gap} is {state}, and this promises most for its cost"
    )
    number, reason = len(history.rounds) + 1, f"{why}; {best.proposal.reason}"
    chosen = Chosen(
        number=number,
        gap=best.gap,
        remedy=best.remedy,
        subject=best.subject,
        reason=reason,
        effort=effort,
        declined=declined,
    )
    return chosen, best.proposal


def _same_arm(past: Round, offer: Offer) -> bool:
    return past.remedy == offer.remedy and (offer.share == 1 or past.subject.family == offer.subject.family)


def relative_gain(past: Round, history: History) -> float:
    """The round's own gain, and its part in the gain of the next blend."""
    gain = (past.expected_gain or 0.0) * past.accepted
    blend = next((later for later in history.rounds[past.number :] if later.remedy == "blend"), None)
    if blend and blend.accepted and not past.accepted:
        supplied = {key.partition("-")[2] for key in past.tried}
        gain += (blend.expected_gain or 0.0) * min(
            3 * sum(blend.champion.share(r) for r in blend.champion.recipes if r.key in supplied), 1
        )
    first = history.start.diagnosis.gaps["variance"].threshold
    return gain / (20 * first) if first else float(gain > 0) / 100
