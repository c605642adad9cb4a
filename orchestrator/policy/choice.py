"""Chooses the next remedy, or stops the run.

A candidate is ranked by expected gain for its cost. That gain starts at the prior for the diagnosis, and gives way to
what the remedy has gained in this run. A remedy that failed rests until the champion improves.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.gaps import GAPS, Diagnosis, GapName
from ngauto.policy.candidates import Candidate
from ngauto.recipe import Recipe
from ngauto.record.events import Chosen, Outcome, Round
from ngauto.record.history import History
from ngauto.record.ledger import contributions
from ngauto.remedy import Combine, Proposal

DOUBLINGS_TO_PLATEAU = 2
MIN_PROGRESS = 0.001  # of the loss: a smaller gain is kept, but wakes no remedy and puts off no plateau
TRIALS_TO_COMBINE_AGAIN = 8  # new predictions, that wake a combination which failed
RUNNERS_UP = 3  # whose first trials idle workers may begin

# What a remedy's own rounds say about its next.
RECURS = 0.3  # the share of its last gain that comes again; each older gain counts half as much
MAX_THAT_RECURS = 0.05  # of the loss: a larger gain mended a fault, which is now gone
FAILURE_COUNTS_AS = 2.5  # accepted rounds
FADING = 1.3  # the promise is divided by the rounds to this power

CLOSED = "every gap that applies is under its threshold"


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


Rank = Callable[[Candidate], float]


def choose(
    candidates: Sequence[Candidate],
    declined: dict[str, str],
    diagnosis: Diagnosis,
    history: History,
    rank: Rank | None = None,
) -> Choice | Stop:
    if diagnosis.closed:
        candidates = [it for it in candidates if diagnosis.is_estimated and _could_reveal_bias(it, diagnosis, history)]
        if not candidates:
            return Stop("closed", CLOSED, declined)
    awake, effort = _awake([candidate for candidate in candidates if candidate.in_time], history)
    if not awake and not all(candidate.in_time for candidate in candidates):
        return Stop("out_of_budget", "the budget has no room for another round", declined)
    if not awake:
        why = "twice doubling the trials gained nothing" if candidates else "no remedy has anything left to try"
        return Stop("plateau", why, declined)
    best, *others = _in_order(awake, diagnosis, history, rank or gain_per_cost(history))
    chosen = Chosen(
        number=len(history.rounds) + 1,
        gap=best.gap,
        remedy=best.remedy.name,
        subject=best.subject,
        reason=f"{_why_this_gap(best, diagnosis)}; {best.proposal.reason}",
        effort=effort,
        declined=declined,
    )
    return Choice(chosen, best.proposal, tuple(recipe for other in others[:RUNNERS_UP] for recipe in other.first))


def gain_per_cost(history: History) -> Rank:
    earned = relative_gains(history)
    inherited = history.planned.inherited.spent if history.planned and history.planned.inherited else {}

    def rank(candidate: Candidate) -> float:
        past = [one for one in history.rounds if _is_round_of(one, candidate)]
        newest_first = (min(earned[one.number], MAX_THAT_RECURS) for one in reversed(past))
        recurring = RECURS * sum(gain * 0.5**age for age, gain in enumerate(newest_first))
        # A failure says much about a search, and little about a combination, whose ingredients keep changing.
        failure = 1 if isinstance(candidate.proposal, Combine) else FAILURE_COUNTS_AS
        rounds = sum(1 if earned[one.number] else failure for one in past) + inherited.get(candidate.remedy.name, 0)
        # Roots: a small member of a blend can grow, and a costlier round also searches more.
        promise = candidate.proposal.promise * math.sqrt(candidate.share)
        return float((promise + recurring) / (1 + rounds) ** FADING / math.sqrt(candidate.seconds))

    return rank


def relative_gains(history: History) -> dict[int, float]:
    """By round, the share of the loss that it is expected to have gained, itself or through a later blend."""
    earned: dict[int, float] = defaultdict(float)
    for past, makers in contributions(history):
        for maker, share in makers:
            earned[maker.number] += share * _relative_gain(past)
    return earned


def _relative_gain(past: Round) -> float:
    return (past.expected_gain or 0.0) / past.loss_scale if past.accepted and past.loss_scale else 0.0


def _in_order(awake: Sequence[Candidate], diagnosis: Diagnosis, history: History, rank: Rank) -> list[Candidate]:
    """An interrupted round goes on first. The run's first round is the dominant gap's, if any remedy will take it."""
    unfinished = history.unfinished and (history.unfinished.remedy, history.unfinished.subject)

    first_gaps = _first_gaps(diagnosis, history.start.shift) if not history.rounds else GAPS

    def order(it: Candidate) -> tuple[bool, bool, bool, float]:
        return (it.remedy.name, it.subject) != unfinished, not it.proposal.at_once, it.gap not in first_gaps, -rank(it)

    return sorted(awake, key=order)


def _first_gaps(diagnosis: Diagnosis, shift: Shift | None) -> Sequence[GapName]:
    """The dominant gap, and an unclear mismatch where deployment's rows are seen to differ.

    Those rows may be no harder than the training rows, and still teach the model much.
    """
    if diagnosis.dominant is None:
        return GAPS
    is_likely = diagnosis.gaps["mismatch"].verdict == "unclear" and shift is not None and shift.kinds
    return (diagnosis.dominant, "mismatch") if is_likely else (diagnosis.dominant,)


def _why_this_gap(candidate: Candidate, diagnosis: Diagnosis) -> str:
    verdict = diagnosis.gaps[candidate.gap].verdict
    if candidate.gap == diagnosis.focus:
        return diagnosis.reason
    if verdict == "closed":
        return f"{candidate.gap} looks closed, but only against an estimated level"
    return f"{candidate.gap} is {verdict}, and this promises most for its cost"


def _could_reveal_bias(candidate: Candidate, diagnosis: Diagnosis, history: History) -> bool:
    """An estimated level comes from the best model found. It is trusted once the remedies for bias find no better."""
    if "bias" not in candidate.remedy.gaps and not isinstance(candidate.proposal, Combine):
        return False
    last = next((past for past in reversed(history.rounds) if past.remedy == candidate.remedy.name), None)
    return last is None or (last.accepted and (last.expected_gain or 0.0) > diagnosis.gaps["bias"].threshold)


def _awake(candidates: list[Candidate], history: History) -> tuple[list[Candidate], int]:
    """Those that are not resting, and how often the trials of a round have been doubled.

    When all rest, all wake with one more doubling.
    """
    rounds = history.rounds
    progress = (one.number for one in rounds if _relative_gain(one) > MIN_PROGRESS or one.remeasured)
    last_progress = max(progress, default=0)
    effort = rounds[-1].effort if rounds else 0
    effort_at_progress = rounds[last_progress - 1].effort if last_progress else 0
    failed = [one for one in rounds[last_progress:] if one.effort == effort]

    def rests(candidate: Candidate) -> bool:
        own = [one for one in failed if _is_round_of(one, candidate)]
        if own and isinstance(candidate.proposal, Combine):
            return sum(len(later.tried) for later in rounds[own[-1].number :]) < TRIALS_TO_COMBINE_AGAIN
        return bool(own)

    awake = [candidate for candidate in candidates if not rests(candidate)]
    if not awake and effort - effort_at_progress < DOUBLINGS_TO_PLATEAU:
        return candidates, effort + 1
    return awake, effort


def _is_round_of(past: Round, candidate: Candidate) -> bool:
    """In a blend, a remedy has a record of its own for each family."""
    same_subject = candidate.share == 1 or past.subject.family == candidate.subject.family
    return past.remedy == candidate.remedy.name and same_subject
