"""What the remedies are told about the run."""

from collections.abc import Sequence
from functools import cache

from ngauto.budget.clock import FIRST_HORIZON
from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.policy.priors import UNKNOWN
from ngauto.recipe import Recipe
from ngauto.record.events import Trial
from ngauto.record.history import ranked
from ngauto.remedy import Situation
from ngauto.session.state import RunState
from ngauto.tuning.inert import inert_knobs


def situation_of(state: RunState, diagnosis: Diagnosis, budget: RoundBudget, latest: Sequence[Trial] = ()) -> Situation:
    """`latest` are the trials of a study that is still to be judged."""
    history, setup, cv = state.history, state.setup, state.cv
    trials_since, total = dict[str, int](), 0
    for past in reversed(history.rounds):
        trials_since.setdefault(past.remedy, total)
        total += len(past.tried)
    used, searched = history.plan.train_batches + history.plan.dev_batches, history.searched()
    leaders = {trial.key: trial for trial in (*state.leaders(), *filter(state.store.has_models, latest))}

    @cache
    def inert(key: str, family: str) -> set[str]:
        subject = history.trials.get(f"{history.version}-{key}")
        return inert_knobs(subject, searched, setup.families[family].knobs(cv.costs.shape)) if subject else set()

    def encoding_seconds(recipe: Recipe) -> float:
        return budget.encoding([recipe])

    return Situation(
        gap=diagnosis.focus or "bias",
        subject=history.champion.lead,
        prior=UNKNOWN,
        champion=history.champion,
        diagnosis=diagnosis,
        curve=history.curve,
        shift=history.start.shift,
        trials=tuple(history.trials[key] for past in history.rounds for key in past.tried),
        leaders=tuple(ranked(leaders.values())),
        latest=tuple(latest),
        tried=history.tried,
        trials_since=trials_since,
        inert_knobs=lambda recipe: inert(recipe.key, recipe.family),
        metric=setup.metric,
        shape=cv.costs.shape,
        families=setup.candidate_families,
        families_are_given=setup.config.model.families is not None,
        plan=history.plan,
        sizes=history.sizes,
        two_distributions=setup.parts.two_distributions,
        ordered_in_time=setup.config.data.time is not None,
        folds_are_given=setup.config.data.folds is not None,
        reserve=tuple(batch for batch in history.reserve if batch.batch not in used),
        encoders=state.encoding.options(),
        named=setup.named is not None,
        may_replace=setup.may_replace,
        may_blend=setup.may_blend,
        workers=state.workers,
        seconds_left=budget.seconds_left,
        fit_seconds=budget.fit_allowance,
        horizon=budget.horizon,
        is_long=budget.horizon > FIRST_HORIZON,
        encoding_seconds=encoding_seconds,
        refit_load=budget.ending.refit_load,
    )
