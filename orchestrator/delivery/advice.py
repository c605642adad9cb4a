"""Why the run ended, and what its user should do next."""

from ngauto.diagnosis.gaps import Diagnosis, round_up
from ngauto.record.events import Need, Outcome, TestScore
from ngauto.record.history import History


def data_needed(history: History, diagnosis: Diagnosis) -> Need | None:
    gaps, sizes, curve, shift = diagnosis.gaps, history.sizes, history.curve, history.start.shift
    if diagnosis.errors.test is not None and gaps["dev_overfit"].verdict == "open":
        why = "test error is clearly worse than dev error, so dev was too small for this much search"
        return Need(rows=round_up(3 * sizes.dev), distribution="deployment", why=why)
    if gaps["mismatch"].verdict == "open":
        why = "the mismatch stayed open, and only rows like those of deployment teach what differs"
        return Need(rows=round_up(3 * (sizes.dev + sizes.test)), distribution="deployment", why=why)
    if shift and shift.rows_to_label and shift.columns:
        return Need(
            rows=shift.rows_to_label,
            distribution="deployment",
            why="columns have moved, and only labels can show what that costs",
        )
    variance = gaps["variance"]
    if not curve or curve.last_doubling.low <= 0 or variance.verdict == "closed" or variance.excess < 1:
        return None
    if curve.above_human and variance.verdict != "open":
        return None
    now, excess = curve.points[-1].held_out, (variance.value or 0.0) - variance.threshold
    enough = next((one for one in curve.forecasts if abs(one.held_out.value - now) >= excess), curve.forecasts[-1])
    times, gain = enough.rows // curve.points[-1].rows, abs(enough.held_out.value - now)
    model = curve.family if history.probes[-1].recipe == history.champion.lead else f"an earlier {curve.family}"
    why = f"the learning curve of {model} forecasts a gain of {gain:.2g} at {times} times the rows"
    return Need(rows=round_up((times - 1) * sizes.everything), distribution="training", why=why)


def final_outcome(outcome: Outcome, reason: str, diagnosis: Diagnosis, need: Need | None) -> tuple[Outcome, str]:
    overfit = diagnosis.errors.test is not None and diagnosis.gaps["dev_overfit"].verdict == "open"
    if need and (overfit or outcome == "plateau"):
        return "needs_data", f"about {need.rows:,} more {need.distribution} rows are needed: {need.why}"
    if outcome == "closed" and not diagnosis.closed:
        return outcome, "every gap is under its threshold on dev; the test rows are too few to rule out dev overfit"
    return outcome, reason


def next_steps(
    history: History, outcome: Outcome, diagnosis: Diagnosis, test: TestScore | None, need: Need | None, *, named: bool
) -> tuple[str, ...]:
    steps, facts = [], history.sessions[-1]
    for column in facts.leaky_columns[:3]:
        steps.append(f"Check that {column!r} is known at prediction time: alone, it all but gives the target away.")
    if test is None:
        steps.append("There is no test score, as no sealed rows could give the metric. Dev is flattered by the search.")
    elif not test.beats_constant:
        steps.append("Do not rely on this model: on the test rows it is not shown to be better than a constant.")
    if named and (history.champion == history.start.champion or (test and test.gain.value <= 0)):
        steps.append("Keep yours: no change did better than your own model on held-out rows.")
    if need:
        steps.append(
            f"Label about {need.rows:,} more {need.distribution} rows and name them in data.reserve: {need.why}."
        )
    if diagnosis.gaps["bias"].verdict == "open" and diagnosis.errors.human is not None:
        replace = ", or set model.replace" if named and not facts.config["model"]["replace"] else ""
        steps.append(
            f"Train error is above the human level, so data alone cannot get there. Add telling columns{replace}."
        )
    if outcome == "plateau" and diagnosis.focus and (rows := diagnosis.gaps[diagnosis.focus].rows_to_tell):
        steps.append(f"Use the model. About {rows:,} held-out rows would tell whether {diagnosis.focus} is closed.")
    if outcome == "out_of_budget":
        limit = (
            "run.max_trials" if history.trials_used >= (facts.config["run"]["max_trials"] or 10**12) else "run.budget"
        )
        steps.append(f"Raise {limit} and run the same command again: it continues from here.")
    if diagnosis.errors.human is None and outcome != "closed":
        steps.append("Set goal.human_level if you know it. Without it, bias and variance are only upper bounds.")
    return tuple(steps) or ("Use the model: no remedy is called for.",)
