"""Asks every remedy what it would do now."""

from dataclasses import replace
from functools import partial

from ngauto.budget.costs import on_fewer_rows
from ngauto.budget.ending import Ending
from ngauto.budget.schedule import Room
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
    champion, weights, room = state.history.champion, urgency(diagnosis), Room(state)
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


def _ask(remedy: Remedy, situation: Situation, room: Room) -> Candidate | Decline:
    proposal, subject = remedy.propose(situation), situation.subject
    if isinstance(proposal, Decline):
        return proposal
    share = situation.champion.share(subject) if remedy.per_member else 1.0
    offer = partial(Candidate, remedy.name, situation.gap, subject, share)
    if isinstance(proposal, Combine):
        in_time = room.trials > 0 and room.state.budget.spent < room.combine_deadline
        return offer(proposal, _overhead(room) / 4, in_time)
    if isinstance(proposal, Resplit):
        return offer(proposal, *_price_resplit(proposal, situation, room))
    everything = Space(proposal).everything()
    first = _first_trials(proposal, everything, situation, room)
    if isinstance(first, Decline):
        return first
    if proposal.brief and all(start.key in situation.tried for start in proposal.starts):
        proposal = replace(proposal, promise=proposal.promise / 4)  # its best ideas are spent
    trials = first if first and (proposal.brief or everything) else ((first or [subject]) * TRIALS)[:TRIALS]
    return offer(proposal, *_price_fit(proposal, trials, room), tuple(first))


def situation_of(state: RunState, diagnosis: Diagnosis) -> Situation:
    history, setup, costs = state.history, state.setup, state.bench.costs
    used, since, total = history.plan.train_batches + history.plan.dev_batches, dict[str, int](), 0
    for past in reversed(history.rounds):
        since.setdefault(past.remedy, total)
        total += len(past.tried)
    for_refits = Ending(state).most_for_refits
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
        fit_seconds=state.fit_seconds,
        within_time=partial(_within_time, state),
        refit_load=lambda trial: (
            costs.refit(trial) / state.workers / for_refits
            if state.setup.config.run.refit and not state.budget.counted
            else 0.0
        ),
        named=setup.named is not None,
        may_replace=setup.may_replace,
        may_blend=setup.may_blend,
    )


def _within_time(state: RunState, recipe: Recipe) -> Recipe:
    return on_fewer_rows(recipe, state.setup.families[recipe.family], state.bench.costs.shape, 2 * state.fit_seconds)


def _first_trials(
    proposal: Fit, everything: list[Recipe] | None, situation: Situation, room: Room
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


def _price_fit(proposal: Fit, trials: list[Recipe], room: Room) -> tuple[float, bool]:
    """How long a round would take, and whether there is time for one."""
    longest = max(proposal.time_share * room.state.budget.seconds, min(map(room.costs.wall, trials)))
    seconds = min(sum(map(room.costs.trial, trials)) / room.state.workers, longest)
    return _overhead(room) + seconds, any(map(room.has_time_for, trials))


def _price_resplit(proposal: Resplit, situation: Situation, room: Room) -> tuple[float, bool]:
    more_rows = 1 + sum(batch.rows for batch in situation.reserve) / situation.sizes.train
    growth = max(proposal.plan.folds / situation.plan.folds, 1) * more_rows
    seconds = growth * sum(map(room.costs.trial, situation.champion.recipes)) / room.state.workers
    in_time = room.in_time(1.5 * seconds) and room.trials >= len(situation.champion.members)
    return _overhead(room) + 2 * seconds, in_time


def _overhead(room: Room) -> float:
    """Seconds that a round takes beside its fits."""
    return 0.05 + 0.002 * min(room.state.budget.seconds, 100)
