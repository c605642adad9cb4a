"""The outlook: what more rows or more time would gain, and so what to do next."""

from collections.abc import Iterator

from ngauto.diagnosis.findings import Advice, Interval, Outlook
from ngauto.diagnosis.gaps import round_up
from ngauto.record.audit import Audit
from ngauto.report.blocks import Block, Row, Section, Text, bullets, row, section, table
from ngauto.report.words import PERCENTAGES, column_format, duration, gain, number, sentence

ADVICE: dict[Advice, str] = {
    "done": "Buy neither labels nor compute.",
    "more_rows": "Buy labels first.",
    "deployment_rows": "Buy labels, for rows like those of deployment.",
    "more_time": "Buy compute first.",
    "fix_labels": "Check the labels that you have, before you buy more.",
    "new_columns": "Look for better columns, before you buy labels or compute.",
}


def outlook(audit: Audit) -> list[Section]:
    finished, ahead, metric = audit.history.finished, audit.outlook, audit.facts.metric
    blocks: list[Block] = []
    if ahead:
        headings = (
            "With",
            Text("Forecast gain", aside="in points, with interval" if metric in PERCENTAGES else "with its interval"),
            f"Dev {metric} then",
            Text("Worth it?", aside=f"threshold {gain(ahead.threshold, metric)}"),
        )
        blocks.append(Text(f"{_advice(ahead)} {sentence(ahead.reason)}", "lead"))
        blocks += table(headings, _rows(audit, ahead), "outlook")
    return section("What would help next?", "", [*blocks, *bullets(finished.advice if finished else ())])


def _advice(ahead: Outlook) -> str:
    time_pays = any(step.gain.value > ahead.threshold for step in ahead.time)
    return "Buy labels, not compute." if ahead.advice == "more_rows" and not time_pays else ADVICE[ahead.advice]


def _rows(audit: Audit, ahead: Outlook) -> Iterator[Row]:
    history, metric = audit.history, audit.facts.metric
    options = []
    for step in ahead.rows:
        labels = round_up((step.times - 1) * ahead.labelled_rows)
        options.append((f"{step.times} times the rows", f"about {labels:,} more labels", step.gain))
    for step in ahead.time:
        options.append((f"{step.times} times the budget", f"{duration(step.times * history.spent)} in all", step.gain))
    largest = max([ahead.threshold, *(expected.value for _, _, expected in options)])
    write, now = column_format(metric, largest), history.diagnosis.errors.dev or 0.0
    for name, cost, expected in options:
        yield row(
            Text(name, "name", cost),
            Text(
                write(expected.value),
                aside=f"{write(expected.low)} to {write(expected.high)}",
                bar=max(expected.value, 0.0) / largest if largest else 0.0,
            ),
            f"≈ {number(now - audit.facts.sign * expected.value, metric, digits=3)}",
            _worth(expected, ahead.threshold),
        )


def _worth(expected: Interval, threshold: float) -> Text:
    if expected.value > threshold:
        return Text("yes" if expected.low > threshold else "probably", "good")
    return Text("no" if expected.high <= threshold else "probably not", "quiet")
