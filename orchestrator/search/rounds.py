"""Carries out each of the three kinds of proposal, and writes up the round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.diagnosis.selection import corrected_gain
from ngauto.knobs import Settings
from ngauto.metrics.scores import probability_of_cut
from ngauto.recipe import Champion, Recipe, describe_champion, describe_settings
from ngauto.record.events import Chosen, Round, Trial
from ngauto.remedy import Combine, Fit, Resplit
from ngauto.search.diagnose import diagnose_candidate
from ngauto.search.judge import Verdict, effect_of, judge_combination, judge_trials
from ngauto.search.lab import Bench, Lab
from ngauto.search.policy import Choice
from ngauto.search.room import Room
from ngauto.search.study import Search

MOST_RIVALS = 5  # measured again on a new split, beside the champion's members


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    bench: Bench
    trials: list[Trial]
    params: Settings
    changed: str
    remeasured: float = 0.0
    inherited: float | None = None  # optimism carried onto a new split
    proven: bool | None = None  # where that is not a matter of the gain


def carry_out(lab: Lab, study: optuna.Study, choice: Choice, before: Diagnosis) -> Result:
    chosen, proposal = choice.chosen, choice.proposal
    if isinstance(proposal, Fit):
        return _fit(lab, study, chosen, proposal, choice.next_up)
    result = (
        _combine(lab, proposal, before) if isinstance(proposal, Combine) else _resplit(lab, chosen, proposal, before)
    )
    if result.verdict.gain:
        loss = result.bench.evidence.estimate(result.verdict.candidate).value
        study.add_trial(optuna.trial.create_trial(value=loss, user_attrs=result.params))
    return result


def _fit(lab: Lab, study: optuna.Study, chosen: Chosen, proposal: Fit, next_up: Sequence[Recipe]) -> Result:
    search = Search(lab, study, chosen, proposal)
    trials = search.run(next_up)
    verdict = judge_trials(lab.bench.evidence, lab.history.champion, chosen.subject, trials, blends=search.room.blends)
    best = verdict.recipe or min((t for t in trials if t.loss is not None), key=lambda t: t.loss or 0.0, default=None)
    if best is None:
        why = f"failed: {trials[0].cause}" if trials else "no trial ended in time"
        return Result(verdict, lab.bench, trials, {}, why)
    recipe = best.recipe if isinstance(best, Trial) else best
    changed = recipe.family
    if recipe.family == chosen.subject.family:
        which_member = f"{recipe.family}: " if len(lab.history.champion.members) > 1 else ""
        changed = which_member + describe_settings(recipe.differences(chosen.subject))
    return Result(verdict, lab.bench, trials, search.space.settings_of(recipe, chosen.subject), changed)


def _combine(lab: Lab, proposal: Combine, before: Diagnosis) -> Result:
    champion = lab.history.champion
    flattered = before.gaps["dev_overfit"].value if len(champion.members) == 1 else champion.optimism
    verdict = judge_combination(lab.bench.evidence, champion, proposal, flattered or 0.0)
    new = verdict.candidate
    if new.members == champion.members and new.cut is not None:
        params: Settings = {"threshold": float(f"{probability_of_cut(new.cut):.4g}")}
        return Result(verdict, lab.bench, [], params, describe_settings(params))
    weights = {f"{member.recipe.family} {member.recipe.key}": round(member.weight, 4) for member in new.members}
    return Result(verdict, lab.bench, [], weights, describe_champion(new))


def _resplit(lab: Lab, chosen: Chosen, proposal: Resplit, before: Diagnosis) -> Result:
    champion, old, new, room = lab.history.champion, lab.bench, lab.bench_for(proposal.plan), Room(lab)
    same_dev = np.array_equal(old.split.rows("dev"), new.split.rows("dev"))
    rivals = [trial.recipe for trial in lab.leaders() if trial.recipe not in champion.recipes]
    affordable = int(0.1 * lab.budget.seconds * lab.workers / max(new.costs.trial(champion.lead), 1e-3))
    recipes = [*champion.recipes, *rivals[: min(MOST_RIVALS, affordable) * (not same_dev)]][: room.trials]
    lab.measure(new, recipes, chosen.number, room.deadline)
    trials = [trial for trial in map(new.evidence.find, recipes) if trial]
    sizes = new.split.sizes
    params = {"train_rows": sizes.train, "dev_rows": sizes.dev, "folds": proposal.plan.folds}
    changed = (
        f"train {old.split.sizes.train:,} → {sizes.train:,} rows"
        if same_dev
        else f"dev {old.split.sizes.dev:,} → {sizes.dev:,} rows"
    )
    if sum(lab.store.has_models(trial) for trial in trials if trial.recipe in champion.recipes) < len(champion.members):
        return Result(Verdict(champion), old, trials, params, "the champion could not be measured again")
    kept = champion if champion.cut is None else new.evidence.stored().with_best_cut(champion)
    moved = old.evidence.estimate(champion) - new.evidence.estimate(kept)
    flattery = before.gaps["dev_overfit"].value or 0.0
    if same_dev:
        expected, gain = corrected_gain([moved], 0)
        verdict = Verdict(kept, expected > 0, gain, expected)
        return Result(verdict, new, trials, params, changed, inherited=flattery - champion.optimism)
    # What the new measurement did not undo still flatters the rows that the two dev sets share.
    inherited = max(flattery + min(moved.value, 0.0), 0.0) * old.split.sizes.dev / max(sizes.dev, old.split.sizes.dev)
    kept = kept.but(optimism=0.0)
    verdict = judge_trials(
        new.evidence, kept, kept.lead, [trial for trial in trials if trial.recipe not in kept.recipes]
    )
    if not verdict.accepted:
        verdict = Verdict(kept, gain=Interval(value=0.0, low=0.0, high=0.0), expected=0.0)
    remaining = new.evidence.optimism(verdict.candidate, trials, inherited).value
    verdict = replace(verdict, accepted=remaining < flattery)
    proven = remaining < before.gaps["dev_overfit"].threshold or sizes.dev >= 2 * old.split.sizes.dev
    return Result(verdict, new, trials, params, changed, moved.value * verdict.accepted, inherited, proven)


def write_up(lab: Lab, chosen: Chosen, result: Result, before: Diagnosis, started: float) -> Round:
    verdict, accepted = result.verdict, result.verdict.accepted
    champion: Champion = verdict.candidate if accepted else lab.history.champion
    bench = result.bench if accepted else lab.bench
    inherited = result.inherited if accepted and result.inherited is not None else lab.history.inherited_optimism
    searched = [trial for trial in (*lab.searched(), *result.trials) if trial.version == bench.evidence.version]
    after = diagnose_candidate(lab, bench, champion, searched, inherited)
    proven = bool(verdict.gain and verdict.gain.low > 0) if result.proven is None else result.proven
    return Round(
        **chosen.model_dump(include={"number", "gap", "remedy", "subject", "reason", "effort"}),
        accepted=accepted,
        effect=effect_of(chosen.gap, accepted, proven, before, after, lab.setup.metric.perfect is not None),
        params=result.params,
        changed=result.changed,
        trials=len(result.trials) or int(verdict.gain is not None),
        tried=tuple(trial.key for trial in result.trials),
        seconds=round(lab.budget.spent - started, 2),
        gain=verdict.gain,
        expected_gain=verdict.expected,
        remeasured=result.remeasured,
        before=before,
        after=after,
        champion=champion,
        plan=bench.split.plan,
        sizes=bench.split.sizes,
        inherited_optimism=inherited,
    )
