"""The outlook: what more rows or more time would gain, and so what to do next."""

from collections.abc import Iterator
from typing import NamedTuple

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


class _Option(NamedTuple):
    name: str
    cost: str
    gain: Interval
    is_ceiling: bool = False  # the most that it could gain, and no forecast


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
        blocks += [Text(_advice(ahead), "lead"), Text(sentence(ahead.reason))]
        blocks += table(headings, _rows(audit, ahead), "outlook")
    return section("What would help next?", "", [*blocks, *bullets(finished.advice if finished else ())])


def _advice(ahead: Outlook) -> str:
    time_pays = any(step.gain.value > ahead.threshold for step in ahead.time)
    return "Buy labels, not compute." if ahead.advice == "more_rows" and not time_pays else ADVICE[ahead.advice]


def _rows(audit: Audit, ahead: Outlook) -> Iterator[Row]:
    history, metric = audit.history, audit.facts.metric
    options = list(_options(audit, ahead))
    largest = max([ahead.threshold, *(option.gain.value for option in options)])
    write, now = column_format(metric, largest), history.diagnosis.errors.dev or 0.0
    for name, cost, expected, is_ceiling in options:
        size, then = write(expected.value), f"≈ {number(now - audit.facts.sign * expected.value, metric, digits=3)}"
        worth = _worth(expected, ahead.threshold)
        if is_ceiling:
            size, then, worth = f"up to {size}", f"{then} at best", Text("probably", "good")
        interval = f"{write(expected.low)} to {write(expected.high)}" if expected.low != expected.high else ""
        bar = max(expected.value, 0.0) / largest if largest else 0.0
        yield row(Text(name, "name", cost), Text(size, aside=interval, bar=bar), then, worth)


def _options(audit: Audit, ahead: Outlook) -> Iterator[_Option]:
    mismatch, rows = audit.history.diagnosis.gaps["mismatch"], "rows"
    if mismatch.verdict != "not_applicable":
        rows = "training rows"
    if mismatch.verdict == "open":
        gap = Interval(value=mismatch.value or 0.0, low=mismatch.low or 0.0, high=mismatch.high or 0.0)
        yield _Option("rows like deployment's", "were they to close the mismatch", gap, is_ceiling=True)
    for step in ahead.rows:
        labels = round_up((step.times - 1) * ahead.labelled_rows)
        yield _Option(f"{step.times} times the {rows}", f"about {labels:,} more labels", step.gain)
    for step in ahead.time:
        yield _Option(f"{step.times} times the budget", f"this run took {duration(audit.history.spent)}", step.gain)


def _worth(expected: Interval, threshold: float) -> Text:
    if expected.value > threshold:
        return Text("yes" if expected.low > threshold else "probably", "good")
    return Text("no" if expected.high <= threshold else "probably not", "quiet")
