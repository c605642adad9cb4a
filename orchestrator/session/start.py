"""Measures the starting model, and makes the first diagnosis."""

import math

from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.ladder import diagnose
from ngauto.diagnosis.shift import MAX_ROWS, explain_shift, moved_columns, unlabelled_shift
from ngauto.errors import RunError
from ngauto.evaluation.ladder import ladder_of
from ngauto.metrics.labels import Recall
from ngauto.recipe import Champion, Recipe
from ngauto.record.events import Began, Planned
from ngauto.session.probes import on_halves, one_step_larger
from ngauto.session.state import RunState


def begin(state: RunState, planned: Planned) -> Began:
    oof, metric = state.cv.oof, state.setup.metric
    champion = Champion.of(_first_that_fits(state, planned))
    if isinstance(metric, Recall):  # it has no meaning at any other cut
        champion = oof.stored().with_best_threshold(champion)
    ladder, truth = ladder_of(state, state.cv, champion, [], 0.0), state.cv.split.truth("dev")
    constant = metric.loss(truth, oof.constant(truth))
    constant = constant if math.isfinite(constant) else ladder.dev.value
    thresholds = state.setup.thresholds(ladder.dev.value, constant)
    diagnosis = diagnose(ladder, metric, thresholds, planned.sizes, None)
    return Began(
        champion=champion, diagnosis=diagnosis, constant=constant, shift=_shift(state, champion, thresholds["mismatch"])
    )


def _first_that_fits(state: RunState, planned: Planned) -> Recipe:
    setup, cv, start = state.setup, state.cv, planned.start
    deadline, startup = state.clock.budget - state.ending.closing_seconds, state.clock.spent
    if (needed := cv.costs.memory(start)) > setup.memory:
        raise RunError(
            f"The starting model would need {needed / 1e9:,.1f} GB, and run.memory allows {setup.memory / 1e9:,.1f} GB."
        )
    starts, beside = [start], []
    if setup.named is None:
        others = [
            family
            for family in setup.families.values()
            if family.name != start.family and not family.unsuitable(setup.shape)
        ]
        starts += [
            Recipe(
                family=family.name,
                settings=family.starts(
                    cv.costs.shape, state.clock.fit_allowance(state.workers, state.history.plan.folds)
                )[0],
            )
            for family in others[:2]
        ]
        if setup.human is None and len(cv.split.folds()) < state.workers:  # idle workers can run the first probes
            beside = [*one_step_larger(state, start), *on_halves(state, start, 1)]
    causes = []
    for recipe in starts:
        discard = [it for it in beside if it.get("rows.share") < start.get("rows.share")]
        cv.run([recipe, *beside * (recipe is start)], 0, deadline, discard=discard)
        trial = cv.oof.find(recipe)
        if trial and trial.status == "done":
            return recipe
        if trial is None:
            need = max(startup + 3 * planned.fit_seconds * planned.plan.folds + 5, 2 * state.clock.budget)
            raise RunError(
                f"run.budget ({state.clock.budget:g} s) is too small for one fit. Starting up took {startup:.1f} s, "
                f"and a fit takes {max(planned.fit_seconds, deadline - startup):.2g} s or more: "
                f"allow at least {need:.0f} s."
            )
        causes.append(trial.cause)
    raise RunError(f"The starting model could not be fitted: {causes[0]}")


def _shift(state: RunState, champion: Champion, threshold: float) -> Shift | None:
    dataset, parts, oof = state.dataset, state.setup.parts, state.cv.oof
    rows = dataset.sample.rows
    source = rows.take(parts.source[:: -(-len(parts.source) // MAX_ROWS)])
    if parts.two_distributions:
        # Time itself always moves, and that is no news.
        columns = moved_columns(source, rows.take(parts.dev), dataset.layout, state.setup.config.data.time)
        before, after = oof.stored("train_dev"), oof.stored("dev")
        return explain_shift(
            columns,
            (before.truth, before.scores(champion)),
            (after.truth, after.scores(champion)),
            dataset.target.classes,
        )
    if dataset.unlabelled is None or not len(dataset.unlabelled):
        return None
    columns = moved_columns(source, dataset.unlabelled, dataset.layout, None)
    return unlabelled_shift(columns, oof.estimate(champion).error, state.history.sizes.dev, threshold)
