"""Asks every remedy what it would do now."""

from dataclasses import replace
from functools import partial

from ngauto.diagnosis.gaps import Diagnosis
from ngauto.recipe import Recipe
from ngauto.remedy import Combine, Decline, Fit, Proposal, Remedy, Situation
from ngauto.search.costs import on_fewer_rows
from ngauto.search.lab import MOST_TIME_TO_FINISH, Lab
from ngauto.search.limits import Room
from ngauto.search.policy import Offer, urgency
from ngauto.search.space import Space
from ngauto.search.study import TRIALS

LEAST_SHARE = 0.1  # of a blend, for a member to be worth a study of its own


def gather(lab: Lab, diagnosis: Diagnosis) -> tuple[list[Offer], dict[str, str]]:
    """The offers, and the reason of each remedy that made none."""
    champion, weights, room = lab.history.champion, urgency(diagnosis), Room(lab)
    general, offers, declined = situation_of(lab, diagnosis), [], {}
    members = [recipe for recipe in champion.recipes if champion.share(recipe) >= LEAST_SHARE]
    for remedy in lab.setup.remedies:
        gaps = sorted((gap for gap in remedy.gaps if gap in weights), key=lambda gap: -weights[gap])
        declined[remedy.name] = f"{' and '.join(remedy.gaps)}: closed or not applicable"
        for subject in sorted(members, key=champion.share) if remedy.per_member else [champion.lead]:
            for gap in gaps:
                answer = _ask(remedy, replace(general, gap=gap, subject=subject), room)
                if isinstance(answer, Offer):
                    offers.append(answer)
                    break
                declined[remedy.name] = answer.reason
    offered = {offer.remedy for offer in offers}
    return offers, {name: reason for name, reason in declined.items() if name not in offered}


def _ask(remedy: Remedy, situation: Situation, room: Room) -> Offer | Decline:
    proposal, subject = remedy.propose(situation), situation.subject
    if isinstance(proposal, Decline):
        return proposal
    priced = _price(proposal, situation, room)
    if isinstance(priced, Decline):
        return priced
    if isinstance(proposal, Fit) and proposal.brief and all(start.key in situation.tried for start in proposal.starts):
        proposal = replace(proposal, promise=proposal.promise / 4)  # its best ideas are spent
    share = situation.champion.share(subject) if remedy.per_member else 1.0
    return Offer(remedy.name, situation.gap, subject, share, proposal, *priced)


def situation_of(lab: Lab, diagnosis: Diagnosis) -> Situation:
    history, setup, costs = lab.history, lab.setup, lab.bench.costs
    used, since, total = history.plan.train_batches + history.plan.dev_batches, dict[str, int](), 0
    for past in reversed(history.rounds):
        since.setdefault(past.remedy, total)
        total += len(past.tried)
    for_refits = max(min(lab.budget.left - lab.closing_seconds, MOST_TIME_TO_FINISH * lab.budget.seconds), 1e-3)
    tried = {key.partition("-")[2] for past in history.rounds for key in past.tried}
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
        leaders=tuple(lab.leaders()),
        tried=frozenset(tried | {recipe.key for recipe in (*history.champion.recipes, history.start.champion.lead)}),
        fits_since=since,
        plan=history.plan,
        sizes=history.sizes,
        two_distributions=setup.parts.two_distributions,
        ordered_in_time=setup.config.data.time is not None,
        reserve=tuple(batch for batch in history.reserve if batch.batch not in used),
        fit_seconds=lab.fit_seconds,
        within_time=partial(_within_time, lab),
        refit_load=lambda trial: (
            costs.refit(trial) / lab.workers / for_refits
            if lab.setup.config.run.refit and not lab.budget.counted
            else 0.0
        ),
        named=setup.named is not None,
        may_replace=setup.may_replace,
        may_blend=setup.may_blend,
    )


def _within_time(lab: Lab, recipe: Recipe) -> Recipe:
    return on_fewer_rows(recipe, lab.setup.families[recipe.family], lab.bench.costs.shape, 2 * lab.fit_seconds)


def _price(proposal: Proposal, situation: Situation, room: Room) -> tuple[float, bool] | Decline:
    """How long a round would take, and whether there is time for one."""
    lab, subject = room.lab, situation.subject
    costs, overhead = lab.bench.costs, 0.05 + 0.002 * min(lab.budget.seconds, 100)
    if isinstance(proposal, Combine):
        return overhead / 4, room.trials > 0 and lab.budget.spent < room.combine_deadline
    if not isinstance(proposal, Fit):
        folds = max(proposal.plan.folds / situation.plan.folds, 1) * (
            1 + sum(b.rows for b in situation.reserve) / situation.sizes.train
        )
        seconds = folds * sum(map(costs.trial, situation.champion.recipes)) / lab.workers
        return overhead + 2 * seconds, room.in_time(1.5 * seconds) and room.trials >= len(situation.champion.members)
    everything = Space(proposal).everything()
    untried = [recipe for recipe in everything or proposal.starts if recipe.key not in situation.tried]
    if not untried and everything is not None:
        return Decline("every setting has been tried")
    objections = [room.objection(recipe, subject) for recipe in untried[:TRIALS]]
    allowed = [recipe for recipe, objection in zip(untried, objections, strict=False) if not objection]
    never_ran = all(recipe == subject or recipe.key not in situation.tried for recipe in proposal.starts)
    if objections and not allowed and (everything is not None or never_ran):
        return Decline(str(objections[0]))
    recipes = allowed if allowed and (proposal.brief or everything) else (allowed or [subject]) * TRIALS
    quickest = min(map(costs.wall, recipes[:TRIALS]))
    seconds = min(
        sum(map(costs.trial, recipes[:TRIALS])) / lab.workers, max(proposal.time_share * lab.budget.seconds, quickest)
    )
    return overhead + seconds, any(map(room.has_time_for, recipes[:TRIALS]))
