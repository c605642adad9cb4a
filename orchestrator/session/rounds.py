"""Carries out each of the three kinds of proposal, and writes up the round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.diagnosis.selection import corrected_gain
from ngauto.evaluation.cross_validation import CrossValidation
from ngauto.evaluation.judge import Verdict, effect_of, judge_combination, judge_trials
from ngauto.evaluation.ladder import diagnose_candidate
from ngauto.knobs import Settings
from ngauto.metrics.scores import threshold_probability
from ngauto.policy.choice import Choice
from ngauto.recipe import Champion, Recipe, describe_champion, describe_settings
from ngauto.record.events import Chosen, Round, Trial
from ngauto.remedy import Combine, Fit, Resplit
from ngauto.session.state import RunState
from ngauto.tuning.study import Search

MAX_RIVALS = 5  # measured again on a new split, beside the champion's members


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    cv: CrossValidation
    trials: list[Trial]
    params: Settings
    changed: str
    remeasured: float = 0.0
    inherited: float | None = None  # optimism carried onto a new split
    proven: bool | None = None  # where that is not a matter of the gain


def carry_out(state: RunState, study: optuna.Study, choice: Choice, before: Diagnosis) -> Result:
    chosen, proposal = choice.chosen, choice.proposal
    if isinstance(proposal, Fit):
        return _fit(state, study, chosen, proposal, choice.next_up)
    result = (
        _combine(state, proposal, before)
        if isinstance(proposal, Combine)
        else _resplit(state, chosen, proposal, before)
    )
    if result.verdict.gain:
        loss = result.cv.oof.estimate(result.verdict.candidate).value
        study.add_trial(optuna.trial.create_trial(value=loss, user_attrs=result.params))
    return result


def _fit(state: RunState, study: optuna.Study, chosen: Chosen, proposal: Fit, next_up: Sequence[Recipe]) -> Result:
    search = Search(state, study, chosen, proposal)
    trials = search.run(next_up)
    verdict = judge_trials(state.cv.oof, state.history.champion, chosen.subject, trials, blends=search.room.blends)
    best = verdict.recipe or min((t for t in trials if t.loss is not None), key=lambda t: t.loss or 0.0, default=None)
    if best is None:
        why = f"failed: {trials[0].cause}" if trials else "no trial ended in time"
        return Result(verdict, state.cv, trials, {}, why)
    recipe = best.recipe if isinstance(best, Trial) else best
    changed = recipe.family
    if recipe.family == chosen.subject.family:
        which_member = f"{recipe.family}: " if len(state.history.champion.members) > 1 else ""
        changed = which_member + describe_settings(recipe.differences(chosen.subject))
    return Result(verdict, state.cv, trials, search.space.settings_of(recipe, chosen.subject), changed)


def _combine(state: RunState, proposal: Combine, before: Diagnosis) -> Result:
    champion = state.history.champion
    flattered = before.gaps["dev_overfit"].value if len(champion.members) == 1 else champion.optimism
    verdict = judge_combination(state.cv.oof, champion, proposal, flattered or 0.0)
    new = verdict.candidate
    if new.members == champion.members and new.threshold is not None:
        params: Settings = {"threshold": float(f"{threshold_probability(new.threshold):.4g}")}
        return Result(verdict, state.cv, [], params, describe_settings(params))
    weights = {f"{member.recipe.family} {member.recipe.key}": round(member.weight, 4) for member in new.members}
    return Result(verdict, state.cv, [], weights, describe_champion(new))


def _resplit(state: RunState, chosen: Chosen, proposal: Resplit, before: Diagnosis) -> Result:
    champion, old, new, room = state.history.champion, state.cv, state.cv_for(proposal.plan), state.round_budget()
    same_dev = np.array_equal(old.split.rows("dev"), new.split.rows("dev"))
    rivals = [trial.recipe for trial in state.leaders() if trial.recipe not in champion.recipes]
    affordable = room.affordable_rivals(new.costs.trial(champion.lead))
    recipes = [*champion.recipes, *rivals[: min(MAX_RIVALS, affordable) * (not same_dev)]][: room.trials_left]
    new.run(recipes, chosen.number, room.deadline)
    trials = [trial for trial in map(new.oof.find, recipes) if trial]
    sizes = new.split.sizes
    params = {"train_rows": sizes.train, "dev_rows": sizes.dev, "folds": proposal.plan.folds}
    changed = (
        f"train {old.split.sizes.train:,} → {sizes.train:,} rows"
        if same_dev
        else f"dev {old.split.sizes.dev:,} → {sizes.dev:,} rows"
    )
    if sum(state.store.has_models(trial) for trial in trials if trial.recipe in champion.recipes) < len(
        champion.members
    ):
        return Result(Verdict(champion), old, trials, params, "the champion could not be measured again")
    kept = champion if champion.threshold is None else new.oof.stored().with_best_threshold(champion)
    moved = old.oof.estimate(champion) - new.oof.estimate(kept)
    flattery = before.gaps["dev_overfit"].value or 0.0
    if same_dev:
        expected, gain = corrected_gain([moved], 0)
        verdict = Verdict(kept, expected > 0, gain, expected)
        return Result(verdict, new, trials, params, changed, inherited=flattery - champion.optimism)
    # What the new measurement did not undo still flatters the rows that the two dev sets share.
    inherited = max(flattery + min(moved.value, 0.0), 0.0) * old.split.sizes.dev / max(sizes.dev, old.split.sizes.dev)
    kept = kept.but(optimism=0.0)
    verdict = judge_trials(new.oof, kept, kept.lead, [trial for trial in trials if trial.recipe not in kept.recipes])
    if not verdict.accepted:
        verdict = Verdict(kept, gain=Interval(value=0.0, low=0.0, high=0.0), expected=0.0)
    remaining = new.oof.optimism(verdict.candidate, trials, inherited).value
    verdict = replace(verdict, accepted=remaining < flattery)
    proven = remaining < before.gaps["dev_overfit"].threshold or sizes.dev >= 2 * old.split.sizes.dev
    return Result(verdict, new, trials, params, changed, moved.value * verdict.accepted, inherited, proven)


def write_up(state: RunState, chosen: Chosen, result: Result, before: Diagnosis, started: float) -> Round:
    verdict, accepted = result.verdict, result.verdict.accepted
    champion: Champion = verdict.candidate if accepted else state.history.champion
    cv = result.cv if accepted else state.cv
    inherited = result.inherited if accepted and result.inherited is not None else state.history.inherited_optimism
    searched = [trial for trial in (*state.history.searched(), *result.trials) if trial.version == cv.oof.version]
    after = diagnose_candidate(state, cv, champion, searched, inherited)
    proven = bool(verdict.gain and verdict.gain.low > 0) if result.proven is None else result.proven
    return Round(
        **chosen.model_dump(include={"number", "gap", "remedy", "subject", "reason", "effort"}),
        accepted=accepted,
        effect=effect_of(chosen.gap, accepted, proven, before, after, state.setup.metric.perfect is not None),
        params=result.params,
        changed=result.changed,
        trials=len(result.trials) or int(verdict.gain is not None),
        tried=tuple(trial.key for trial in result.trials),
        seconds=round(state.clock.spent - started, 2),
        gain=verdict.gain,
        expected_gain=verdict.expected,
        remeasured=result.remeasured,
        before=before,
        after=after,
        champion=champion,
        plan=cv.split.plan,
        sizes=cv.split.sizes,
        inherited_optimism=inherited,
    )
