"""How good the model is, what could make its score mislead, and why the run stopped."""

from collections.abc import Iterator

from ngauto.record.audit import Audit
from ngauto.record.events import TestScore
from ngauto.report.blocks import Section, Text, section
from ngauto.report.glossary import OUTCOMES
from ngauto.report.models import describe_model, members_of
from ngauto.report.words import counted, duration, listed, number, sentence, with_interval

MAX_NAMED = 5


def state_of(audit: Audit) -> str:
    """The outcome. The log has no line for a failure: it shows as failed trials and no model."""
    failed = audit.outcome == "interrupted" and audit.history.began is None and audit.failures
    return "failed" if failed else audit.outcome


def headline(audit: Audit) -> Text:
    """The one score to quote."""
    finished, metric = audit.history.finished, audit.facts.metric
    direction = "higher is better" if audit.facts.higher_is_better else "lower is better"
    if audit.history.refitted:
        direction += " · before the refit"
    if finished and (test := finished.test):
        interval = f"95% interval {number(test.low, metric)} to {number(test.high, metric)}"
        return Text(number(test.value, metric), "score", f"test {metric}, {direction} · {interval}")
    if audit.diagnosis:
        return Text(number(audit.diagnosis.errors.dev, metric), "score", f"dev {metric}, {direction}")
    return Text("No model yet" if audit.outcome == "running" else "No model was trained", "lead")


def alerts(audit: Audit) -> list[str]:
    """What makes the score mislead, or fall short."""
    finished, lines = audit.history.finished, []
    if leaky := audit.facts.leaky_columns:
        lines.append(leak_warning(leaky))
    if finished and finished.test and not finished.test.beats_constant:
        lines.append("The model is not shown to beat a constant: the same prediction for every row.")
    return lines + missed_requirements(audit)


def missed_requirements(audit: Audit) -> list[str]:
    lines = []
    if (refitted := audit.history.refitted) and not refitted.meets_requirement:
        lines.append("On the new rows, the model that this refit replaced missed goal.require.")
    if not audit.meets_requirement:
        lines.append(f"The model misses goal.require = {audit.required:g}.")
    return lines


def leak_warning(columns: tuple[str, ...]) -> str:
    return (
        f"Possible leak: the target is predicted almost perfectly from {listed(list(map(repr, columns)), MAX_NAMED)} "
        "alone. If that is not known at prediction time, the scores are too good to be true: add it to data.ignore."
    )


def refit(audit: Audit) -> list[Section]:
    """What `ngauto refit` did. All else in its folder's report is of the run that found the recipe."""
    refitted = audit.history.refitted
    if refitted is None:
        return []
    rows = f"{refitted.rows:,} of {counted(refitted.labelled_rows, 'labelled row')}"
    lines = [Text(f"This model was refitted on {refitted.when[:10]}, on {rows}, with no search.", "lead")]
    if score := refitted.previous_on_new_rows:
        scored = f"{refitted.metric} {with_interval(score, refitted.metric)}"
        lines.append(Text(f"On the {counted(refitted.new_rows, 'new row')}, the model that it replaced had {scored}."))
    lines.append(Text("The scores and findings below are those of the run that found its recipe.", "quiet"))
    return section("Refit", "", lines)


def result(audit: Audit) -> list[Section]:
    return section("Result" if audit.history.finished else "Status", "", [*_quality(audit), *_ending(audit)])


def _quality(audit: Audit) -> Iterator[Text]:
    finished, metric = audit.history.finished, audit.facts.metric
    if audit.diagnosis is None:
        return
    rows = max(member.rows or 0 for member in members_of(audit))
    trained = f", trained on {counted(rows, 'row')}" if rows else ""
    yield Text(f"The model{'' if finished else ' so far'} is {describe_model(audit)}{trained}.")
    if finished and finished.test:
        yield from _test_in_words(finished.test, audit)
    else:
        why = "There is no test score" if finished else "The test rows are still sealed"
        dev = f"Its dev {metric} is {number(audit.diagnosis.errors.dev, metric)}."
        yield Text(f"{dev} {why}. The dev rows guided the choices, so expect a little worse on new rows.")
    if audit.required is not None and audit.meets_requirement:
        goal = f"goal.require = {audit.required:g}"
        yield Text(f"It meets {goal}.", "good") if finished else Text(f"At the end it must meet {goal}.")


def _test_in_words(test: TestScore, audit: Audit) -> Iterator[Text]:
    metric = audit.facts.metric
    yield Text(f"Test {metric}: {with_interval(test, metric)}, on {counted(test.rows, 'row')} that guided no choice.")
    if test.scored != "delivered model":
        yield Text(
            "That is the score of the same recipe trained without them. The delivered model has them too.", "quiet"
        )
    if audit.test_openings > 1:
        yield Text(f"The test rows were scored {audit.test_openings} times, since the run was continued.", "quiet")


def _ending(audit: Audit) -> Iterator[Text]:
    history, state = audit.history, state_of(audit)
    effort = f"{duration(history.spent)}, {counted(len(history.rounds), 'round')}"
    effort += f" and {counted(len(history.trials), 'trial')}"
    if failed := sum(audit.failures.values()):
        effort += f", of which {failed:,} failed"
    if history.finished:
        yield Text(f"Outcome: {state}, after {effort}. {sentence(history.finished.reason)}")
        return
    yield Text(f"{OUTCOMES[state]} after {effort}.", "name")
    if state == "failed":
        yield Text("The starting model could not be trained:")
        yield Text(next(iter(audit.failures)), "code")
    elif chosen := history.unfinished:
        yield Text(f"It reached round {chosen.number}, trying {chosen.remedy} for {chosen.gap}.")
    elif history.began is None:
        yield Text("The data was read, and the starting model is still to be scored.")
    if state == "interrupted":
        yield Text("Run the same command again: it continues from here.")
