"""Shows the ledger: how much of the run's gain each remedy brought, from which gap, and what the test rows say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis, Gap, GapName
from ngauto.record.audit import Audit
from ngauto.record.events import TestScore
from ngauto.record.ledger import NEW_SPLITS, REFIT, LedgerLine
from ngauto.report.blocks import Block, Row, Section, Text, charts, row, section, table
from ngauto.report.chart import GREY, Axis, Key, Step, Waterfall
from ngauto.report.glossary import GAP_COLOURS, GAP_MEANINGS, REMEDY_MEANINGS, VERDICT_STYLES
from ngauto.report.ladder import ESTIMATE_MEANS, applicable_gaps
from ngauto.report.rounds import gain_cell
from ngauto.report.words import (
    NO_VALUE,
    PERCENTAGES,
    Format,
    column_format,
    listed,
    number,
    sentence,
    units_of_differences,
    with_interval,
)

MAX_NAMED = 20


def ledger(audit: Audit) -> list[Section]:
    if audit.start is None:
        return []
    shown = _Ledger(audit, audit.start, audit.history.diagnosis)
    return section("Which remedy fixed which gap?", "", shown.blocks())


@dataclass(frozen=True)
class _Ledger:
    audit: Audit
    first: Diagnosis
    last: Diagnosis

    @cached_property
    def lines(self) -> list[LedgerLine]:
        """Those that changed the model, by falling gain on dev, and then those that are no remedies."""
        moved = [line for line in self.audit.ledger if line.gain.value or (line.test_gain and line.test_gain.value)]
        return sorted(moved, key=lambda line: (line.remedy == REFIT, line.remedy == NEW_SPLITS, -line.gain.value))

    @cached_property
    def test(self) -> TestScore | None:
        finished = self.audit.history.finished
        return finished.test if finished else None

    @cached_property
    def gaps(self) -> list[GapName]:
        """Those that dev loss is made of. Dev overfit lies beyond it."""
        return [name for name in applicable_gaps(self.last) if name != "dev_overfit"]

    @cached_property
    def write(self) -> Format:
        gains = [abs(gain.value) for line in self.lines for gain in (line.gain, line.test_gain) if gain]
        gaps = [max(gap.value or 0.0, gap.threshold) for gap in map(self.first.gaps.__getitem__, self.gaps)]
        return column_format(self.audit.facts.metric, max(gains or gaps, default=0.0), signed=True)

    def blocks(self) -> Iterator[Block]:
        yield Text(self._scores(), "lead")
        yield Text(self._credit())
        yield from self._table()
        moved = {line.remedy for line in self.lines}
        measured = {past.remedy for past in self.audit.history.rounds if past.remeasured} - moved
        if measured:
            yield Text(f"Kept, to measure the model on more dev rows: {listed(sorted(measured), MAX_NAMED)}.")
        if idle := [line.remedy for line in self.audit.ledger if line.rounds and line.remedy not in moved | measured]:
            yield Text(f"Tried, with no gain: {listed(idle, MAX_NAMED)}.")
        yield Text(" ".join(self._how_to_read()), "quiet")
        waterfalls = list(self._waterfalls())
        span = max((max(one.reached) - min(one.reached) for one in waterfalls), default=0.0)
        yield from charts((one._replace(min_span=span) for one in waterfalls), "pair")

    def _scores(self) -> str:
        metric = self.audit.facts.metric

        def move(before: float | None, after: float | None) -> str:
            old, new = number(before, metric), number(after, metric)
            return f"stayed at {new}" if old == new else f"went from {old} to {new}"

        on_dev = f"Dev {metric} {move(self.first.errors.dev, self.last.errors.dev)}"
        if self.test is None:
            return f"{on_dev}."
        return f"{on_dev}. On the sealed test rows, it {move(self.test.start.value, self.test.value)}."

    def _credit(self) -> str:
        """The audit's own sentence for each gap, so that the page and the JSON agree."""
        sentences = dict(zip(applicable_gaps(self.audit.diagnosis or self.last), self.audit.summary, strict=True))
        overfit = (self.audit.diagnosis or self.last).gaps["dev_overfit"].verdict == "open"
        return " ".join(sentence(said) for name, said in sentences.items() if name in self.gaps or overfit)

    def _how_to_read(self) -> Iterator[str]:
        metric, reference = self.audit.facts.metric, self.last.reference
        yield f"Figures are in {units_of_differences(metric)}, with 95% intervals; a positive gain is better."
        if reference and reference.source == "estimated":
            level = with_interval(reference, metric)
            yield f"Gaps are measured from an estimated reference level, {level}: {ESTIMATE_MEANS}."
        elif reference:
            yield f"Gaps are measured from the human level, {number(reference.value, metric)}."
        else:
            yield "This run has no reference level, so its bias and variance are upper bounds."

    def _table(self) -> list[Block]:
        rows = [self._gap_row("Gap at the start", self.first), *map(self._line_row, self.lines)]
        if len(self.lines) > 1 or (self.test and self.lines and not self.test.gains):
            rows.append(self._total_row())
        if self.lines:
            rows.append(self._gap_row("Gap at the end" if self.audit.history.finished else "Gap now", self.last))
        gaps = (Text(name, aside=GAP_MEANINGS[name]) for name in self.gaps)
        headings = row("", *gaps, "Gain on dev", *self._if_tested("Gain on test"), "Evidence")
        return table(headings.cells, rows, "ledger")

    def _if_tested(self, cell: Text | str) -> list[Text | str]:
        return [cell] if self.test else []

    def _gap_row(self, title: str, diagnosis: Diagnosis) -> Row:
        cells = (self._gap_cell(diagnosis.gaps[name], name) for name in self.gaps)
        return row(title, *cells, "", *self._if_tested(""), "", style="gaps")

    def _gap_cell(self, gap: Gap, name: GapName) -> Text:
        if gap.value is None:
            return Text(gap.verdict.replace("_", " "), VERDICT_STYLES[gap.verdict])
        size = max(gap.value, 0.0) if name == "bias" else gap.value  # fitting below the level is no gain to anyone
        return Text(f"{gap.verdict} {self.write(size).removeprefix('+')}", VERDICT_STYLES[gap.verdict])

    def _line_row(self, line: LedgerLine) -> Row:
        on_dev = line.remedy != REFIT
        return row(
            Text(line.remedy, "name", REMEDY_MEANINGS.get(line.remedy, "")),
            *(self.write(line.by_gap[name]) if on_dev else NO_VALUE for name in self.gaps),
            gain_cell(line.gain if on_dev else None, self.write),
            *self._if_tested(gain_cell(line.test_gain, self.write)),
            _evidence(line),
        )

    def _total_row(self) -> Row:
        by_gap = (self.write(sum(line.by_gap[name] for line in self.lines)) for name in self.gaps)
        on_test = [gain_cell(self.test.gain, self.write), _on_test(self.test.gain)] if self.test else [""]
        return row("Total gain", *by_gap, self.write(self.audit.total_gain), *on_test, style="total")

    def _waterfalls(self) -> Iterator[Waterfall]:
        first, last, test = self.first.errors.dev, self.last.errors.dev, self.test
        if first is not None and last is not None and any(line.gain.value for line in self.lines):
            on_dev = [(line.gain.value, line.credited) for line in self.lines]
            yield self._waterfall("On the dev rows, which guided the search", first, last, on_dev)
        checks = [line.test_gain for line in self.lines if line.test_gain]
        if test and checks:
            on_test = [(gain.value, gain.low > 0 or gain.high < 0) for gain in checks]
            yield self._waterfall(f"On the {test.rows:,} sealed test rows", test.start.value, test.value, on_test)

    def _waterfall(self, title: str, start: float, end: float, gains: Sequence[tuple[float, bool]]) -> Waterfall:
        """`gains` has each line's, and whether it is clear of noise."""
        facts, steps, legend = self.audit.facts, [], {}
        for line, (gain, is_clear) in zip(self.lines, gains, strict=True):
            colour = GREY
            if line.remedy not in (NEW_SPLITS, REFIT):
                gap = max(self.gaps, key=lambda name: line.by_gap[name])
                colour, legend[gap] = GAP_COLOURS[gap], Key(f"narrowed mostly {gap}", GAP_COLOURS[gap], "solid")
            steps.append(Step(line.remedy, -facts.sign * gain, self.write(gain), colour, is_clear))
        pale = [] if all(step.proven for step in steps) else [Key("pale: not proven", GREY, "pale")]
        direction = "higher" if facts.higher_is_better else "lower"
        return Waterfall(
            title,
            Axis(f"{facts.metric} ({direction} is better)", percent=facts.metric in PERCENTAGES),
            ("starting model", start, number(start, facts.metric)),
            steps,
            ("final model" if self.audit.history.finished else "model so far", end, number(end, facts.metric)),
            [*legend.values(), *pale],
        )


def _evidence(line: LedgerLine) -> Text:
    if line.remedy == NEW_SPLITS:
        return Text("no remedy", "quiet")
    if line.test_gain and (line.test_gain.high < 0 or (line.credited and line.test_gain.low > 0)):
        return _on_test(line.test_gain)
    if not line.credited:
        return Text("not proven", "quiet")
    return Text("clear on dev" if line.gain.low > 0 else "clear on both together", "good")


def _on_test(gain: Interval) -> Text:
    if gain.low > 0:
        return Text("confirmed on test", "good")
    return Text("worse on test", "bad") if gain.high < 0 else Text("not proven on test", "quiet")
