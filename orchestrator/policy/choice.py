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
TRIALS_TO_COMBINE_AGAIN = 8  # new predictions, that wake a combination which failed

# How much a gap deserves work, where the focus deserves 1.
ALSO_OPEN = 0.3
UNCLEAR = 0.6
UNCLEAR_BESIDE_AN_OPEN_GAP = 0.05
CLOSED_WITH_NO_HUMAN_LEVEL = 0.4

# What a remedy's own rounds say about its next.
RECURS = 0.3  # the share of its last gain that comes again; each older gain counts half as much
MAX_THAT_RECURS = 0.05  # of the loss: a larger gain mended a fault, which is now gone
FAILURE_COUNTS_AS = 2.5  # accepted rounds
FADING = 1.3  # the promise is divided by the rounds to this power


@dataclass(frozen=True)
class Candidate:
    """A remedy's proposal for one member of the champion."""

    remedy: str
    gap: GapName
    subject: Recipe
    share: float  # the subject's, in the champion
    proposal: Proposal
    seconds: float  # that a round of it would take
    in_time: bool
    first: tuple[Recipe, ...] = ()  # the trials that it would begin with


@dataclass(frozen=True)
class Choice:
    chosen: Chosen
    proposal: Proposal
    next_up: tuple[Recipe, ...]  # what the runners-up would try first: work for a worker that would otherwise idle


@dataclass(frozen=True)
class Stop:
    outcome: Outcome
    reason: str
    declined: dict[str, str]


Rank = Callable[[Candidate, Diagnosis, History], float]


def urgency(diagnosis: Diagnosis) -> dict[GapName, float]:
    """How much each gap deserves work. Open gaps come before unclear ones."""
    weights: dict[GapName, float] = {}
    for name in GAPS:
        gap = diagnosis.gaps[name]
        if name == diagnosis.focus:
            weights[name] = 1.0
        elif gap.verdict == "open":
            weights[name] = ALSO_OPEN
        elif gap.verdict == "unclear":
            weights[name] = UNCLEAR_BESIDE_AN_OPEN_GAP if diagnosis.dominant else UNCLEAR
    if diagnosis.errors.human is None:
        # With no human level, bias and variance can hardly be shown open however large they are. And a model that
        # fits its rows exactly, or deployment rows that are easier, can make a gap look closed that remedies narrow.
        for name in ("bias", "variance", "mismatch"):
            least = UNCLEAR if diagnosis.gaps[name].verdict == "unclear" else CLOSED_WITH_NO_HUMAN_LEVEL
            weights[name] = max(weights.get(name, 0.0), least)
    if diagnosis.errors.train_dev is None:
        weights.pop("mismatch", None)
    return weights


def gain_per_cost(offer: Candidate, diagnosis: Diagnosis, history: History) -> float:
    """The promise fades with each round that the remedy has had, and what those rounds gained takes its place."""
    past = [one for one in history.rounds if _same_arm(one, offer)]
    gains = (min(relative_gain(one, history), MAX_THAT_RECURS) for one in reversed(past))
    gained = RECURS * sum(gain * 0.5**age for age, gain in enumerate(gains))
    # A failure says much about a search, and little about a combination, whose ingredients keep changing.
    rounds = sum(1 if one.accepted or isinstance(offer.proposal, Combine) else FAILURE_COUNTS_AS for one in past)
    expected = (offer.proposal.promise * math.sqrt(offer.share) + gained) / (1 + rounds) ** FADING
    weight = urgency(diagnosis)[offer.gap]
    if not history.rounds and diagnosis.dominant and offer.gap != diagnosis.dominant:
        weight *= 1e-6  # the first round is the dominant gap's, if any remedy will take it
    # The root, because a costlier round also searches more.
    return float(weight * expected / math.sqrt(offer.seconds))


def choose(
    offers: Sequence[Candidate],
    declined: dict[str, str],
    diagnosis: Diagnosis,
    history: History,
    rank: Rank = gain_per_cost,
) -> Choice | Stop:
    awake, effort = _awake([offer for offer in offers if offer.in_time], history)
    if not awake and not all(offer.in_time for offer in offers):
        return Stop("out_of_budget", "the budget has no room for another round", declined)
    if not awake:
        why = "twice doubling the trials gained nothing" if offers else "no remedy has anything left to try"
        return Stop("plateau", why, declined)
    unfinished = history.unfinished and (history.unfinished.remedy, history.unfinished.subject)
    best, *others = sorted(
        awake, key=lambda offer: ((offer.remedy, offer.subject) != unfinished, -rank(offer, diagnosis, history))
    )
    state = diagnosis.gaps[best.gap].verdict.replace("closed", "in doubt with no human level")
    aside = f"{best.gap} is {state}, and this promises most for its cost"
    chosen = Chosen(
        number=len(history.rounds) + 1,
        gap=best.gap,
        remedy=best.remedy,
        subject=best.subject,
        reason=f"{diagnosis.reason if best.gap == diagnosis.focus else aside}; {best.proposal.reason}",
        effort=effort,
        declined=declined,
    )
    return Choice(chosen, best.proposal, tuple(recipe for offer in others[:3] for recipe in offer.first))


def _awake(offers: list[Candidate], history: History) -> tuple[list[Candidate], int]:
    """A remedy that failed rests until the champion changes, or until all wake with one more doubling of the trials."""
    last_gain = max((one.number for one in history.rounds if one.accepted), default=0)
    effort = history.rounds[-1].effort if history.rounds else 0
    effort_at_gain = history.rounds[last_gain - 1].effort if last_gain else 0
    failed = [one for one in history.rounds[last_gain:] if one.effort == effort]
    lately = [
        one
        for one in failed
        if sum(len(later.tried) for later in history.rounds[one.number :]) < TRIALS_TO_COMBINE_AGAIN
    ]
    awake = [
        offer
        for offer in offers
        if not any(_same_arm(one, offer) for one in (lately if isinstance(offer.proposal, Combine) else failed))
    ]
    if not awake and effort - effort_at_gain < DOUBLINGS_TO_PLATEAU:
        return offers, effort + 1
    return awake, effort


def _same_arm(past: Round, offer: Candidate) -> bool:
    return past.remedy == offer.remedy and (offer.share == 1 or past.subject.family == offer.subject.family)


def relative_gain(past: Round, history: History) -> float:
    """The round's own gain, and its part in the gain of the next blend."""
    gain = (past.expected_gain or 0.0) * past.accepted
    blend = next((later for later in history.rounds[past.number :] if later.remedy == "blend"), None)
    if blend and blend.accepted and not past.accepted:
        supplied = sum(blend.champion.share(it) for it in blend.champion.recipes if it in history.tried_in(past))
        gain += (blend.expected_gain or 0.0) * min(3 * supplied, 1)
    usual_loss = 20 * history.start.diagnosis.gaps["variance"].threshold  # a threshold is some 5% of the loss
    return gain / usual_loss if usual_loss else float(gain > 0) / 100
