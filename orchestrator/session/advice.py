"""The outlook of a finished run, why it ended, and what its user should do next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ngauto.budget.final_fits import is_sampled
from ngauto.diagnosis.curve import rows_gains
from ngauto.diagnosis.findings import Outlook
from ngauto.diagnosis.gaps import Diagnosis, round_up
from ngauto.diagnosis.ladder import loss_scale
from ngauto.diagnosis.outlook import TIME_TIMES, gain_from_time, outlook
from ngauto.metrics.scores import probabilities
from ngauto.policy.choice import Stop
from ngauto.record.events import Delivered, Finished, Need, Outcome, TestScore
from ngauto.record.history import History
from ngauto.session.diagnose import rows_effect
from ngauto.session.state import RunState

CONFIDENT = 0.85  # a probability for another class than a row's label, at which that label is in doubt
# Honest noise gives errors near the decision boundary. Wrong labels give them everywhere, so most are confident.
MIN_CONFIDENT_SHARE, MIN_CONFIDENT_ERRORS = 0.5, 10
MORE_DEPLOYMENT_ROWS = 3  # times those that there are: four times the rows halve the noise of an estimate
MAX_LEAKS_NAMED = 3


def outlook_of(
    state: RunState, diagnosis: Diagnosis, test: TestScore | None, members: Sequence[Delivered], *, cut_short: bool
) -> Outlook:
    history, oof, metric = state.history, state.cv.oof, state.setup.metric
    loss = oof.estimate(history.champion, oof.held_out_rung).value
    rows = rows_gains(rows_effect(oof, history.champion, history.probes), loss, metric, state.setup.human)
    gains = [(past.at, past.expected_gain or 0.0) for past in history.rounds if past.accepted]
    scale = loss_scale(metric, oof.estimate(history.champion).value, history.start.constant)
    time = gain_from_time(gains, state.clock.spent, scale, cut_short=cut_short)
    lead = max(members, key=lambda member: member.share).recipe
    if is_sampled(lead):  # time then buys rows that are there already
        time = max(time, rows[2 if lead.get("rows.share") >= 0.5 else TIME_TIMES], key=lambda gain: gain.value)
    return outlook(
        diagnosis,
        rows,
        time,
        labelled_rows=history.sizes.everything,
        beats_constant=test is None or test.beats_constant or dev_beats_constant(state, diagnosis, test),
        gain_from_labels=_gain_from_labels(state),
    )


def dev_beats_constant(state: RunState, diagnosis: Diagnosis, test: TestScore | None) -> bool:
    """Even after what the search has added to its score, and with no word against it from the test rows."""
    oof, truth = state.cv.oof, state.cv.split.truth("dev")
    constant = oof.metric.estimate(truth, oof.constant(truth))
    lead = (constant - oof.estimate(state.history.champion)).interval()[0]
    is_contradicted = test is not None and diagnosis.gaps["dev_overfit"].verdict == "open"
    return lead > max(state.history.diagnosis.gaps["dev_overfit"].high or 0.0, 0.0) and not is_contradicted


def _gain_from_labels(state: RunState) -> float:
    """What dev loss would lose if the labels that look wrong are, or 0 where the errors look like honest noise."""
    if not state.dataset.target.classes:
        return 0.0
    champion, dev = state.history.champion, state.cv.oof.predictions()
    scores = dev.scores(champion)
    chances = probabilities(scores)
    likeliest = chances.argmax(axis=1)
    wrong = likeliest != dev.truth.y
    # With skewed classes a model is confident of the common class by its share alone, which is no evidence.
    usual = np.bincount(dev.truth.y, minlength=chances.shape[1]) / len(dev.truth)
    doubted = wrong & (chances.max(axis=1) > CONFIDENT) & (usual[likeliest] < CONFIDENT)
    if doubted.sum() < max(MIN_CONFIDENT_SHARE * wrong.sum(), MIN_CONFIDENT_ERRORS):
        return 0.0
    mended = replace(dev.truth, y=np.where(doubted, likeliest, dev.truth.y))
    return dev.metric.loss(dev.truth, scores, champion.threshold) - dev.metric.loss(mended, scores, champion.threshold)


def data_needed(history: History, diagnosis: Diagnosis, outlook: Outlook) -> Need | None:
    sizes, shift = history.sizes, history.start.shift
    if _test_shows_overfit(diagnosis):
        why = "the search gained clearly less on test than on dev, so dev was too small for this much search"
        return Need(rows=round_up(MORE_DEPLOYMENT_ROWS * sizes.dev), distribution="deployment", why=why)
    if outlook.advice == "deployment_rows":
        rows = round_up(MORE_DEPLOYMENT_ROWS * (sizes.dev + sizes.test))
        return Need(rows=rows, distribution="deployment", why=outlook.reason)
    if shift and shift.rows_to_label and shift.columns:
        why = "columns have moved, and only labels can show what that costs"
        return Need(rows=shift.rows_to_label, distribution="deployment", why=why)
    if outlook.advice != "more_rows":
        return None
    enough = next(prospect for prospect in outlook.rows if prospect.gain.value > outlook.threshold)
    why = f"{enough.times} times the rows are forecast to gain more than the threshold"
    return Need(rows=round_up((enough.times - 1) * outlook.labelled_rows), distribution="training", why=why)


def _test_shows_overfit(diagnosis: Diagnosis) -> bool:
    gap = diagnosis.gaps["dev_overfit"]
    return diagnosis.errors.test is not None and gap.verdict == "open" and not gap.note


def final_outcome(stop: Stop, diagnosis: Diagnosis, need: Need | None, spent_its_trials: bool) -> tuple[Outcome, str]:
    if need and (_test_shows_overfit(diagnosis) or stop.outcome == "plateau"):
        return "needs_data", f"about {need.rows:,} more {need.distribution} rows are needed: {need.why}"
    if stop.outcome == "out_of_budget" and spent_its_trials:
        return stop.outcome, "run.max_trials is spent"
    if stop.outcome == "closed" and not diagnosis.closed:
        return "closed", "every gap is under its threshold on dev; the test rows are too few to rule out dev overfit"
    return stop.outcome, stop.reason


def next_steps(state: RunState, finished: Finished, *, files_differ: bool) -> tuple[str, ...]:
    steps = (*_cautions(state, finished, files_differ), *_actions(state, finished))
    return steps or ("Use the model.",)


def _cautions(state: RunState, finished: Finished, files_differ: bool) -> Iterator[str]:
    history, config = state.history, state.setup.config
    test, limit = finished.test, config.goal.max_latency
    for column in history.sessions[-1].leaky_columns[:MAX_LEAKS_NAMED]:
        yield f"Check that {column!r} is known at prediction time: alone, it all but gives the target away."
    if test is None:
        yield "There is no test score, as no sealed rows could give the metric. Dev is flattered by the search."
    elif not test.beats_constant and dev_beats_constant(state, finished.diagnosis, test):
        yield f"The model beats a constant on dev, but {test.rows:,} test rows are too few to confirm it."
    elif not test.beats_constant:
        yield "Do not rely on this model: on the test rows it is not shown to be better than a constant."
    if files_differ and (config.data.test is not None or config.data.time is not None):
        yield (
            "The test rows are harder than the dev rows for an untuned model too, so the search did not cause the "
            "difference. Check which of the two is like deployment."
        )
    lead = max(finished.members, key=lambda member: member.share)
    if is_sampled(lead.recipe):
        yield f"Time allowed only {lead.rows:,} of the {history.sizes.everything:,} rows. `ngauto refit` can use more."
    if limit and finished.row_seconds and finished.row_seconds > limit:
        yield f"No model met goal.max_latency: the fastest takes {1000 * finished.row_seconds:.2g} ms for a row."


def _actions(state: RunState, finished: Finished) -> Iterator[str]:
    assert finished.outlook is not None
    history, config = state.history, state.setup.config
    is_users_own = config.model.estimator is not None or config.model.train is not None or bool(config.model.params)
    advice, need, test = finished.outlook.advice, finished.need, finished.test
    if is_users_own and (history.champion == history.start.champion or (test and test.gain.value <= 0)):
        yield "Keep yours: no change did better than your own model on held-out rows."
    if config.model.named and not config.model.replace and finished.diagnosis.gaps["bias"].verdict == "open":
        yield "Set model.replace = true to let other model families compete with yours."
    if need:
        why = "" if need.why == finished.outlook.reason else f": {need.why}"
        yield f"Label about {need.rows:,} more {need.distribution} rows and name them in data.reserve{why}."
    if advice == "more_time":
        limit = "run.max_trials" if state.spent_its_trials else "run.budget"
        yield f"Raise {limit} and run the same command again: it continues from here."
    elif advice == "fix_labels":
        yield "Check the suspect labels in the report, and the rows of held_out.parquet that are confidently wrong."
    elif advice == "new_columns":
        yield "Add columns that say more about the target."
