"""Carries out each of the three kinds of proposal, has the result judged, and writes up the round."""

from dataclasses import dataclass, replace

import numpy as np
import optuna

from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.findings import ZERO
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.diagnosis.ladder import diagnose, loss_scale
from ngauto.diagnosis.progress import Effect, effect_on, restated
from ngauto.diagnosis.selection import corrected_gain
from ngauto.errors import RunError
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.evaluation.judge import Verdict, best_of, judge_combination, judge_trials
from ngauto.knobs import Settings
from ngauto.metrics.scores import threshold_probability
from ngauto.policy.choice import Choice
from ngauto.recipe import Recipe, describe_champion, describe_settings
from ngauto.record.events import Chosen, Round, Trial
from ngauto.record.history import ranked
from ngauto.remedy import Combine, Fit, Resplit
from ngauto.session.diagnose import ladder_of, thresholds_of
from ngauto.session.publish import check_constraints, fold_manifest
from ngauto.session.situation import situation_of
from ngauto.session.state import RunState
from ngauto.tuning.study import Search

MAX_RIVALS = 5  # measured again on a new split, beside the champion's members


@dataclass(frozen=True)
class RoundResult:
    verdict: Verdict
    cv: CrossValidation  # that it was judged on
    trials: list[Trial]
    params: Settings
    changed: str  # in words
    remeasured: float = 0.0
    inherited: float | None = None  # optimism carried onto a new split
    proven: bool | None = None  # where that is not a matter of the gain


def carry_out(
    state: RunState, study: optuna.Study, choice: Choice, budget: RoundBudget, before: Diagnosis
) -> RoundResult:
    proposal = choice.proposal
    if isinstance(proposal, Fit):
        return _unless_unsound(state, _fit(state, study, choice, proposal, budget, before))
    if isinstance(proposal, Combine):
        result = _combine(state, proposal, before)
    else:
        result = _resplit(state, choice.chosen, proposal, budget, before)
    if result.verdict.gain:  # so that the journal has a trial for every round
        loss = result.cv.oof.estimate(result.verdict.candidate).value
        study.add_trial(optuna.trial.create_trial(value=loss, user_attrs=result.params))
    return result


def _fit(
    state: RunState, study: optuna.Study, choice: Choice, proposal: Fit, budget: RoundBudget, before: Diagnosis
) -> RoundResult:
    history, chosen, cv = state.history, choice.chosen, state.cv
    seed = state.setup.config.run.seed
    blend = history.champion if budget.blends and len(history.champion.members) > 1 else None
    search = Search(study, chosen, proposal, cv, budget, history.searched(), history.inherited_recipes, seed, blend)
    trials = search.run(choice.next_up)
    if not any(trial.loss is not None for trial in trials):
        why = (
            "no trial ended in time"
            if not trials
            else f"failed: {trials[0].cause}"
            if trials[0].cause
            else "all pruned"
        )
        return RoundResult(Verdict(history.champion), cv, trials, {}, why)
    verdict = judge_trials(cv.oof, history.champion, chosen.subject, trials, blends=budget.blends)
    for remedy in (remedy for remedy in state.setup.remedies if remedy.follows_studies):
        if isinstance(follow_up := remedy.propose(situation_of(state, before, budget, trials)), Combine):
            combined = _combine(state, follow_up, before).verdict
            joined = [trial.recipe for trial in trials if trial.recipe in combined.candidate.recipes]
            if combined.accepted and joined:
                verdict = best_of(verdict, replace(combined, recipe=max(joined, key=combined.candidate.share)))
    best = verdict.recipe or ranked(trials)[0].recipe
    params = search.space.settings_of(best, chosen.subject)
    return RoundResult(
        verdict, cv, trials, params, _change_in_words(best, chosen.subject, verdict, len(history.champion.members))
    )


def _change_in_words(best: Recipe, subject: Recipe, verdict: Verdict, members: int) -> str:
    changes = describe_settings(best.differences(subject)) if best.family == subject.family else ""
    in_blend = verdict.accepted and len(verdict.candidate.members) > 1
    name = f"{best.family} ({verdict.candidate.share(best):.0%} of the blend)" if in_blend else best.family
    if not changes:
        return name
    return f"{name}: {changes}" if members > 1 else changes


def _unless_unsound(state: RunState, result: RoundResult) -> RoundResult:
    if result.verdict.accepted and state.setup.config.model.monotone:
        try:
            check_constraints(state.setup, fold_manifest(state, result.verdict.candidate), state.folder.path)
        except RunError:
            verdict = replace(result.verdict, accepted=False)
            return replace(result, verdict=verdict, changed=f"{result.changed}, which breaks model.monotone")
    return result


def _combine(state: RunState, proposal: Combine, before: Diagnosis) -> RoundResult:
    champion = state.history.champion
    optimism = before.gaps["dev_overfit"].value if len(champion.members) == 1 else champion.optimism
    verdict = judge_combination(state.cv.oof, champion, proposal, optimism or 0.0)
    new = verdict.candidate
    if new.members == champion.members and new.threshold is not None:
        params: Settings = {"threshold": float(f"{threshold_probability(new.threshold):.4g}")}
        return RoundResult(verdict, state.cv, [], params, describe_settings(params))
    shares = {f"{recipe.family} {recipe.key}": round(new.share(recipe), 4) for recipe in new.recipes}
    return RoundResult(verdict, state.cv, [], shares, describe_champion(new))


def _resplit(state: RunState, chosen: Chosen, proposal: Resplit, budget: RoundBudget, before: Diagnosis) -> RoundResult:
    champion, old, new = state.history.champion, state.cv, state.cv_for(proposal.plan)
    same_dev = np.array_equal(old.split.rows("dev"), new.split.rows("dev"))
    rivals = [] if same_dev else [trial.recipe for trial in state.leaders() if trial.recipe not in champion.recipes]
    rivals = rivals[: min(MAX_RIVALS, budget.affordable_rivals(new.costs.trial(champion.lead)))]
    recipes = [*champion.recipes, *rivals][: budget.trials_left]
    new.run(recipes, chosen.number, budget.deadline)
    trials = [trial for trial in map(new.oof.find, recipes) if trial]
    was, now = old.split.sizes, new.split.sizes
    params = {"train_rows": now.train, "dev_rows": now.dev, "folds": proposal.plan.folds}
    changed = f"train {was.train:,} → {now.train:,} rows" if same_dev else f"dev {was.dev:,} → {now.dev:,} rows"
    if not all((trial := new.oof.find(recipe)) and state.store.has_models(trial) for recipe in champion.recipes):
        return RoundResult(Verdict(champion), old, trials, params, "the champion could not be measured again")

    kept = champion if champion.threshold is None else new.oof.predictions().with_best_threshold(champion)
    moved, optimism = old.oof.estimate(champion) - new.oof.estimate(kept), before.gaps["dev_overfit"].value or 0.0
    if same_dev:
        expected, gain = corrected_gain([moved], 0)
        verdict = Verdict(kept, expected > 0, gain, expected)
        return RoundResult(verdict, new, trials, params, changed, inherited=optimism - champion.optimism)

    # What the new measurement did not undo still flatters the rows that the two dev sets share.
    inherited = max(optimism + min(moved.value, 0.0), 0.0) * min(was.dev / now.dev, 1.0)
    kept = kept.but(optimism=0.0)
    verdict = judge_trials(new.oof, kept, kept.lead, [trial for trial in trials if trial.recipe not in kept.recipes])
    verdict = verdict if verdict.accepted else Verdict(kept, gain=ZERO, expected=0.0)
    remaining = new.oof.optimism(verdict.candidate, trials, inherited).value
    accepted, threshold = remaining < optimism, before.gaps["dev_overfit"].threshold
    proven = optimism > threshold and (remaining < threshold or now.dev >= 2 * was.dev)
    remeasured = moved.value if accepted else 0.0
    return RoundResult(replace(verdict, accepted=accepted), new, trials, params, changed, remeasured, inherited, proven)


def write_up(state: RunState, chosen: Chosen, result: RoundResult, before: Diagnosis, started: float) -> Round:
    history, metric, verdict = state.history, state.setup.metric, result.verdict
    champion, cv = (verdict.candidate, result.cv) if verdict.accepted else (history.champion, state.cv)
    inherited = result.inherited if verdict.accepted and result.inherited is not None else history.inherited_optimism
    searched = [trial for trial in (*history.searched(), *result.trials) if trial.version == cv.oof.version]
    ladder = ladder_of(state, cv.oof, champion, searched if champion != history.start.champion else [], inherited)
    after = diagnose(ladder, metric, thresholds_of(state), cv.split.sizes)
    return Round(
        **chosen.model_dump(include={"number", "gap", "remedy", "subject", "reason", "effort"}),
        accepted=verdict.accepted,
        effect=_effect(chosen, result, before, after, history.sessions[-1].sign),
        params=result.params,
        changed=result.changed,
        trials=len(result.trials) or (1 if verdict.gain else 0),
        tried=tuple(trial.key for trial in result.trials),
        seconds=round(state.clock.spent - started, 2),
        gain=verdict.gain,
        expected_gain=verdict.expected,
        loss_scale=loss_scale(metric, metric.shown(before.errors.dev or 0.0), history.start.constant),
        remeasured=result.remeasured,
        before=before,
        after=after,
        champion=champion,
        plan=cv.split.plan,
        version=cv.oof.version,
        sizes=cv.split.sizes,
        inherited_optimism=inherited,
    )


def _effect(chosen: Chosen, result: RoundResult, before: Diagnosis, after: Diagnosis, sign: int) -> Effect:
    if not result.verdict.accepted:
        return "none"
    if not (result.verdict.proven if result.proven is None else result.proven):
        return "not_proven"
    return effect_on(chosen.gap, restated(before, after.reference, 0.0, sign), after, sign)
