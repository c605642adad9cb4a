"""The page's first screen: how good the model is, why the run stopped, what fixed what, and what to do next."""

from collections.abc import Iterator

from ngauto.diagnosis.gaps import GAPS
from ngauto.record.audit import Audit
from ngauto.record.events import TestScore
from ngauto.report.blocks import Block, Section, Text, bullets, counted, sentence
from ngauto.report.glossary import CREDITED, GAP_MEANINGS, OUTCOMES
from ngauto.report.words import against_the_start, duration, number

MAX_NAMED = 5


def state_of(audit: Audit) -> str:
    """The outcome. The log has no line for a failure: it shows as failed trials and no model."""
    failed = audit.outcome == "interrupted" and audit.history.began is None and audit.failures
    return "failed" if failed else audit.outcome


def alerts(audit: Audit) -> list[str]:
    """What makes the score mislead, or not suffice."""
    finished, leaky_columns, lines = audit.history.finished, audit.facts.leaky_columns, []
    if leaky_columns:
        names = ", ".join(f"“{name}”" for name in leaky_columns[:MAX_NAMED]) + ", …" * (len(leaky_columns) > MAX_NAMED)
        lines.append(
            f"The target is all but given away by {names}. "
            "Unless that is known at prediction time, the score below is too good to be true."
        )
    if finished and finished.test and not finished.test.beats_constant:
        lines.append("The model is not shown to beat a constant: the same prediction for every row.")
    if not audit.meets_requirement:
        lines.append(f"The model misses goal.require = {audit.required:g}.")
    return lines


def answers(audit: Audit) -> list[Section]:
    running = audit.outcome == "running"
    found = [
        Section("How good is the model" + " so far" * running + "?", list(_quality(audit))),
        Section("Where is the run?" if running else "Why did the run stop?", list(_ending(audit))),
        Section("Which remedy fixed which gap?", bullets(_credits(audit), "plain")),
        Section("What should I do next?", bullets(_steps(audit), "steps")),
    ]
    return [one for one in found if one.blocks]


def _quality(audit: Audit) -> Iterator[Block]:
    history, metric, diagnosis = audit.history, audit.facts.metric, audit.diagnosis
    if diagnosis is None:
        yield Text("No model yet" if audit.outcome == "running" else "No model was trained", "lead")
        return
    direction = f"{'higher' if audit.facts.higher_is_better else 'lower'} is better"
    if history.finished and (test := history.finished.test):
        interval = f"95% interval {number(test.low, metric)} to {number(test.high, metric)}"
        yield Text(number(test.value, metric), "score", f"test {metric}, {direction} · {interval}")
        yield from _test_in_words(test, audit)
    else:
        yield Text(number(diagnosis.errors.dev, metric), "score", f"dev {metric}, {direction}")
        yield Text(f"The starting model scored {number(history.start.diagnosis.errors.dev, metric)}.")
        why = "There is no test score" if history.finished else "The run has not yet scored it on test rows"
        yield Text(f"{why}. The dev rows guided the choices, so expect a little worse on new rows.", "quiet")
    if diagnosis.errors.human is not None:
        yield Text(f"The human level is {number(diagnosis.errors.human, metric)}.")
    if audit.required is not None and audit.meets_requirement:
        goal = f"goal.require = {audit.required:g}"
        yield Text(f"It meets {goal}.", "good") if history.finished else Text(f"At the end it must meet {goal}.")


def _test_in_words(test: TestScore, audit: Audit) -> Iterator[Block]:
    yield Text(against_the_start(test, audit.facts.metric))
    scored = {
        "delivered model": "This is the score of the delivered model itself.",
        "recipe before its refit": "This scores the recipe before its last refit; the refit then added those rows.",
    }[test.scored]
    again = f" They were opened {audit.test_openings} times, as the run was continued." * (audit.test_openings > 1)
    yield Text(f"Measured on {counted(test.rows, 'test row')} that guided no choice.{again} {scored}", "quiet")


def _ending(audit: Audit) -> Iterator[Block]:
    history, state = audit.history, state_of(audit)
    yield Text(OUTCOMES[state], "lead")
    if history.finished:
        yield Text(sentence(history.finished.reason))
    elif state == "failed":
        yield Text("The starting model could not be trained:")
        yield Text(next(iter(audit.failures)), "code")
    elif chosen := history.unfinished:
        yield Text(f"It reached round {chosen.number}, trying {chosen.remedy} for {chosen.gap}.")
    elif history.began is None:
        yield Text("The data was read, and the starting model is still to be measured.")
    failed = sum(audit.failures.values())
    yield Text(
        f"{duration(history.spent)} spent, on {counted(len(history.rounds), 'round')} "
        f"and {counted(len(history.trials), 'trial')}{f', of which {failed:,} failed' * bool(failed)}.",
        "quiet",
    )


def _credits(audit: Audit) -> Iterator[Text]:
    """The gaps that a remedy is credited with come first."""
    history, summary = audit.history, audit.summary
    credited = {past.gap for past in history.rounds if past.effect in CREDITED}
    for name in sorted(GAPS, key=lambda name: name not in credited):
        for line in (line for line in summary if line.startswith(name)):
            yield Text(line, "name" * (name in credited), f"{name} means {GAP_MEANINGS[name]}")


def _steps(audit: Audit) -> tuple[str, ...]:
    if audit.history.finished:
        return audit.history.finished.advice
    return {
        "running": ("Let it finish. This page is a snapshot, and is written again when the run ends.",),
        "interrupted": ("Run the same command again: it continues from here.",),
        "failed": ("Fix the cause of the failure, and run the same command again.",),
    }[state_of(audit)]
