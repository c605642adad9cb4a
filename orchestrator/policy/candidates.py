"""Asks every remedy what it would do now, and prices each answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.models.settings import check_settings
from ngauto.policy.priors import prior
from ngauto.recipe import Recipe
from ngauto.remedy import Combine, Decline, Fit, Proposal, Remedy, Resplit, Situation
from ngauto.tuning.space import Space
from ngauto.tuning.study import TRIALS

MIN_SHARE = 0.1  # of a blend, for a family to be worth a study of its own
WITH_STARTS_SPENT = 0.25  # of its promise is left to a remedy whose best ideas are its starts


@dataclass(frozen=True)
class Candidate:
    """A remedy's proposal for one member of the champion."""

    remedy: Remedy
    gap: GapName
    subject: Recipe
    share: float  # of the subject's family, in the champion; 1 for a remedy that works on the whole
    proposal: Proposal
    seconds: float  # that a round of it would take
    in_time: bool
    first: tuple[Recipe, ...] = ()  # the trials that it would begin with


def gather(
    remedies: Sequence[Remedy], general: Situation, budget: RoundBudget
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates, and the reason of each remedy that has none."""
    champion, diagnosis, members = general.champion, general.diagnosis, _subjects(general)
    candidates, declined = [], {}
    for remedy in remedies:
        asked = replace(general, prior=prior(remedy.name, diagnosis.dominant, named=general.named))
        declined[remedy.name] = f"{' and '.join(remedy.gaps)}: closed or not applicable"
        for subject in (members or [champion.lead]) if remedy.per_member else [champion.lead]:
            for gap in gaps_to_work(remedy.gaps, diagnosis):
                answer = _ask(remedy, replace(asked, gap=gap, subject=subject), budget)
                if isinstance(answer, Candidate):
                    candidates.append(answer)
                    break
                declined[remedy.name] = answer.reason
    proposing = {candidate.remedy.name for candidate in candidates}
    return candidates, {name: reason for name, reason in declined.items() if name not in proposing}


def _subjects(situation: Situation) -> list[Recipe]:
    """The best member of each sizeable family. A study of a worse one would see its trials pruned against that."""
    champion, place = situation.champion, {trial.recipe.key: it for it, trial in enumerate(situation.leaders)}
    best = {it.family: it for it in sorted(champion.recipes, key=lambda it: -place.get(it.key, 0))}
    return [recipe for recipe in best.values() if champion.family_share(recipe.family) >= MIN_SHARE]


def gaps_to_work(gaps: Sequence[GapName], diagnosis: Diagnosis) -> list[GapName]:
    """Those of a remedy's gaps that may deserve work, the most pressing first.

    Against an estimated level a closed gap stays in doubt: a model that fits its rows exactly hides its bias.
    """

    def deserves_work(name: GapName) -> bool:
        verdict = diagnosis.gaps[name].verdict
        if name == "mismatch" and diagnosis.errors.train_dev is None:
            return False
        return verdict in ("open", "unclear") or (diagnosis.is_estimated and name != "dev_overfit")

    def order(name: GapName) -> tuple[bool, bool, float]:
        gap = diagnosis.gaps[name]
        return name != diagnosis.focus, gap.verdict != "open", -gap.excess

    return sorted(filter(deserves_work, gaps), key=order)


def _ask(remedy: Remedy, situation: Situation, budget: RoundBudget) -> Candidate | Decline:
    proposal, subject = remedy.propose(situation), situation.subject
    if isinstance(proposal, Decline):
        return proposal
    share = situation.champion.family_share(subject.family) if remedy.per_member else 1.0
    candidate = partial(Candidate, remedy, situation.gap, subject, share)
    if isinstance(proposal, Combine):
        return candidate(proposal, *budget.price_combination())
    if isinstance(proposal, Resplit):
        more_rows = 1 + sum(batch.rows for batch in situation.reserve) / situation.sizes.train
        more_folds = max(proposal.plan.folds / situation.plan.folds, 1)
        return candidate(proposal, *budget.price_resplit(situation.champion.recipes, more_rows * more_folds))
    if not type(remedy).__module__.startswith("ngauto."):
        _check_names(remedy, proposal, situation)
    everything = Space(proposal).everything()
    first = _first_trials(proposal, everything, situation, budget)
    if isinstance(first, Decline):
        return first
    if proposal.brief and all(start.key in situation.tried for start in proposal.starts):
        proposal = replace(proposal, promise=WITH_STARTS_SPENT * proposal.promise)
    only_these = first and (proposal.brief or everything)
    like_the_round = first if only_these else ((first or [subject]) * TRIALS)[:TRIALS]
    return candidate(proposal, *budget.price_study(proposal.time_share, like_the_round), tuple(first))


def _check_names(remedy: Remedy, proposal: Fit, situation: Situation) -> None:
    """A user's remedy may misspell a step or a hyperparameter, which would then do nothing."""
    named = [(start, ()) for start in proposal.starts] + [(it.base, tuple(it.knobs)) for it in proposal.branches]
    for recipe, knobs in named:
        new = [name for name in (*recipe.settings, *knobs) if name not in situation.subject.settings]
        check_settings(new, situation.families[recipe.family], situation.shape, f"the remedy {remedy.name!r}")


def _first_trials(
    proposal: Fit, everything: list[Recipe] | None, situation: Situation, budget: RoundBudget
) -> list[Recipe] | Decline:
    """Those that are untried and not too large. With none, a sampler may still search around the subject."""
    untried = [recipe for recipe in everything or proposal.starts if recipe.key not in situation.tried][:TRIALS]
    if not untried and everything is not None:
        return Decline("every setting has been tried")
    objections = [budget.objection(recipe, situation.subject) for recipe in untried]
    allowed = [recipe for recipe, objection in zip(untried, objections, strict=True) if not objection]
    never_ran = all(recipe == situation.subject or recipe.key not in situation.tried for recipe in proposal.starts)
    if objections and not allowed and (everything is not None or never_ran):
        return Decline(str(objections[0]))
    return allowed
