"""Asks every remedy what it would do now."""

from dataclasses import replace
from functools import partial

from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.policy.choice import Candidate, urgency
from ngauto.recipe import Recipe
from ngauto.remedy import Combine, Decline, Fit, Remedy, Resplit, Situation
from ngauto.session.state import RunState
from ngauto.tuning.space import Space
from ngauto.tuning.study import TRIALS

MIN_SHARE = 0.1  # of a blend, for a member to be worth a study of its own


def gather(state: RunState, diagnosis: Diagnosis) -> tuple[list[Candidate], dict[str, str]]:
    """The offers, and the reason of each remedy that made none."""
    champion, weights, room = state.history.champion, urgency(diagnosis), state.round_budget()
    general, offers, declined = situation_of(state, diagnosis), [], {}
    members = [recipe for recipe in champion.recipes if champion.share(recipe) >= MIN_SHARE]
    for remedy in state.setup.remedies:
        gaps = sorted((gap for gap in remedy.gaps if gap in weights), key=lambda gap: -weights[gap])
        declined[remedy.name] = f"{' and '.join(remedy.gaps)}: closed or not applicable"
        for subject in sorted(members, key=champion.share) if remedy.per_member else [champion.lead]:
            for gap in gaps:
                answer = _ask(remedy, replace(general, gap=gap, subject=subject), room)
                if isinstance(answer, Candidate):
                    offers.append(answer)
                    break
                declined[remedy.name] = answer.reason
    offered = {offer.remedy for offer in offers}
    return offers, {name: reason for name, reason in declined.items() if name not in offered}


def _ask(remedy: Remedy, situation: Situation, room: RoundBudget) -> Candidate | Decline:
    proposal, subject = remedy.propose(situation), situation.subject
    if isinstance(proposal, Decline):
        return proposal
    share = situation.champion.share(subject) if remedy.per_member else 1.0
    offer = partial(Candidate, remedy.name, situation.gap, subject, share)
    if isinstance(proposal, Combine):
        return offer(proposal, *room.price_combination())
    if isinstance(proposal, Resplit):
        more_rows = 1 + sum(batch.rows for batch in situation.reserve) / situation.sizes.train
        growth = max(proposal.plan.folds / situation.plan.folds, 1) * more_rows
        return offer(proposal, *room.price_resplit(situation.champion.recipes, growth))
    everything = Space(proposal).everything()
    first = _first_trials(proposal, everything, situation, room)
    if isinstance(first, Decline):
        return first
    if proposal.brief and all(start.key in situation.tried for start in proposal.starts):
        proposal = replace(proposal, promise=proposal.promise / 4)  # its best ideas are spent
    trials = first if first and (proposal.brief or everything) else ((first or [subject]) * TRIALS)[:TRIALS]
    return offer(proposal, *room.price_study(proposal.time_share, trials), tuple(first))


def situation_of(state: RunState, diagnosis: Diagnosis) -> Situation:
    history, setup, costs = state.history, state.setup, state.cv.costs
    used, since, total = history.plan.train_batches + history.plan.dev_batches, dict[str, int](), 0
    for past in reversed(history.rounds):
        since.setdefault(past.remedy, total)
        total += len(past.tried)
    tried = {recipe.key for past in history.rounds for recipe in history.tried_in(past)}
    return Situation(
        gap=diagnosis.focus or "bias",
        subject=history.champion.lead,
        champion=history.champion,
        diagnosis=diagnosis,
        curve=history.curve,
        shift=history.start.shift,
        metric=setup.metric,
        shape=costs.shape,
        families=setup.families,
        leaders=tuple(state.leaders()),
        tried=frozenset(tried | {recipe.key for recipe in (*history.champion.recipes, history.start.champion.lead)}),
        fits_since=since,
        plan=history.plan,
        sizes=history.sizes,
        two_distributions=setup.parts.two_distributions,
        ordered_in_time=setup.config.data.time is not None,
        reserve=tuple(batch for batch in history.reserve if batch.batch not in used),
        fit_seconds=state.clock.fit_allowance(state.workers, state.history.plan.folds),
        within_time=state.round_budget().sampled_to_fit,
        refit_load=state.ending.refit_load,
        named=setup.named is not None,
        may_replace=setup.may_replace,
        may_blend=setup.may_blend,
    )


def _first_trials(
    proposal: Fit, everything: list[Recipe] | None, situation: Situation, room: RoundBudget
) -> list[Recipe] | Decline:
    """Those that are untried and not too large. With none, a search may still wander from its subject."""
    untried = [recipe for recipe in everything or proposal.starts if recipe.key not in situation.tried][:TRIALS]
    if not untried and everything is not None:
        return Decline("every setting has been tried")
    objections = [room.objection(recipe, situation.subject) for recipe in untried]
    allowed = [recipe for recipe, objection in zip(untried, objections, strict=True) if not objection]
    never_ran = all(recipe == situation.subject or recipe.key not in situation.tried for recipe in proposal.starts)
    if objections and not allowed and (everything is not None or never_ran):
        return Decline(str(objections[0]))
    return allowed
