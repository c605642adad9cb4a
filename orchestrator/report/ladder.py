"""A diagnosis: the score on each rung, and the gaps between them. As plain lines, and as a section of the page."""

from collections.abc import Iterator

from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.findings import LearningCurve
from ngauto.diagnosis.gaps import GAPS, Diagnosis, Gap, GapName
from ngauto.record.audit import Audit
from ngauto.report.blocks import Row, Section, Text, row, section, table
from ngauto.report.chart import Level
from ngauto.report.data import shift_lines
from ngauto.report.glossary import GAP_MEANINGS, VERDICT_STYLES
from ngauto.report.words import (
    NO_VALUE,
    PERCENTAGES,
    Format,
    column_format,
    gain,
    number,
    printable,
    sentence,
    units_of_differences,
    with_interval,
)

MAX_MOVED_COLUMNS = 5
RUNGS = {
    "train": ("train", "rows that the model was trained on"),
    "train_dev": ("train-dev", "held-out rows, like the training rows"),
    "dev": ("dev", "held-out rows, used to choose between models"),
    "test": ("test", "sealed rows, used for no choice"),
}
ESTIMATE_MEANS = "what the best model found would score with 8 times the rows"


def level_of(diagnosis: Diagnosis) -> Level | None:
    """The level that the ladder starts from: the user's own, or an estimate with its interval."""
    reference = diagnosis.reference
    if reference is not None and reference.source == "estimated":
        return Level("reference level (an estimate)", reference.value, reference.low, reference.high)
    return None if diagnosis.errors.human is None else Level("human level", diagnosis.errors.human)


def applicable_gaps(diagnosis: Diagnosis) -> list[GapName]:
    return [name for name in GAPS if diagnosis.gaps[name].verdict != "not_applicable"]


def ladder_lines(
    diagnosis: Diagnosis, metric: str, curve: LearningCurve | None = None, shift: Shift | None = None
) -> list[str]:
    """Each rung, and beside it the gap to the rung above. Then what they mean."""
    lines = [*rung_lines(diagnosis, metric), f"  {in_words(diagnosis)}"]
    if focus := diagnosis.focus:
        lines += [f"  {sentence(note)}" for note in _notes(diagnosis.gaps[focus])]
    if curve:
        lines.append(f"  {curve_in_words(curve, metric)}")
    if shift:
        lines += [f"  {printable(line)}" for line in shift_lines(shift, MAX_MOVED_COLUMNS)]
    return lines


def in_words(diagnosis: Diagnosis) -> str:
    said, bias, level = sentence(diagnosis.reason), diagnosis.gaps["bias"].value, diagnosis.reference
    if level and bias is not None and bias < 0:
        name = "human" if level.source == "given" else "reference"
        return f"{said} Train is better than the {name} level, so variance counts from that level."
    return said


def rung_lines(diagnosis: Diagnosis, metric: str) -> list[str]:
    errors, level = diagnosis.errors, level_of(diagnosis)
    rungs: list[tuple[str, float | None, GapName | None]] = [("train", errors.train, "bias")]
    if errors.train_dev is None:
        rungs += [("dev", errors.dev, "variance"), ("", None, "mismatch")]
    else:
        rungs += [("train-dev", errors.train_dev, "variance"), ("dev", errors.dev, "mismatch")]
    if errors.test is not None or diagnosis.gaps["dev_overfit"].verdict != "closed":
        rungs.append(("test", errors.test, "dev_overfit"))

    lines = []
    if level and level.low is not None:
        interval = f"{number(level.low, metric)} to {number(level.high, metric)}"
        lines.append(
            _line("reference", f"≈{number(level.value, metric)}", f"  an estimate for 8 times the rows: {interval}")
        )
    elif level:
        lines.append(_line("human", number(level.value, metric), ""))
    write = _gap_format(metric, diagnosis)
    unit = " points" if metric in PERCENTAGES else ""
    for rung, score, name in rungs:
        beside = ""
        if name in applicable_gaps(diagnosis):
            gap, marker = diagnosis.gaps[name], ">" if name == diagnosis.focus else " "
            value, interval = _size(gap, write)
            size = f"{value}{unit} {interval}".strip() if value else gap.note
            beside = f"{marker} {name:<12}{gap.verdict:<8} {size}, threshold {write(gap.threshold)}"
        if score is not None or beside:
            lines.append(_line(rung, number(score, metric), beside))
    return lines


def _line(rung: str, score: str, beside: str) -> str:
    return f"  {rung:<10}{score:>9}  {beside}".rstrip()


def _gap_format(metric: str, *diagnoses: Diagnosis) -> Format:
    """With three digits of the largest gap, and two of the smallest threshold."""
    gaps = [diagnosis.gaps[name] for diagnosis in diagnoses for name in applicable_gaps(diagnosis)]
    largest = max((max(abs(gap.value or 0.0), gap.threshold) for gap in gaps), default=0.0)
    return column_format(metric, min([largest, *(10 * gap.threshold for gap in gaps if gap.threshold)]))


def _size(gap: Gap, write: Format) -> tuple[str, str]:
    """The gap's value, and its interval if it has one."""
    if gap.value is None:
        return "", ""
    if gap.low is None or gap.high is None or gap.low == gap.high:
        return write(gap.value), ""
    return write(gap.value), f"({write(gap.low)} to {write(gap.high)})"


def _notes(gap: Gap) -> list[str]:
    notes = [gap.note] if gap.note else []
    if gap.rows_to_tell:
        notes.append(f"a clear verdict would take about {gap.rows_to_tell:,} held-out rows")
    return notes


def curve_in_words(curve: LearningCurve, metric: str) -> str:
    doubling = curve.last_doubling
    interval = f"{gain(doubling.low, metric)} to {gain(doubling.high, metric)}"
    said = f"Going from half the training rows to all of them gained {gain(doubling.value, metric)} ({interval})."
    for forecast in curve.forecasts:
        said += f" At {forecast.rows:,} rows, expect {with_interval(forecast.held_out, metric, digits=3)}."
    if curve.above_human:
        said += " The train score is worse than the human level already, so more rows alone cannot reach it."
    return said


def ladder(audit: Audit) -> list[Section]:
    first, last, metric = audit.start, audit.diagnosis, audit.facts.metric
    if first is None or last is None:
        return []
    now = "At the end" if audit.history.finished else "Now"
    write = _gap_format(metric, first, last)
    gaps = (
        row(
            Text(name, "name", GAP_MEANINGS[name]),
            *(_gap_cell(diagnosis.gaps[name], write) for diagnosis in (first, last)),
            write(last.gaps[name].threshold),
        )
        for name in applicable_gaps(last)
    )
    verdicts = (
        f"A gap is the step from one rung to the next, in {units_of_differences(metric)}; variance starts from the "
        "worse of the first two. A gap is open when its whole 95% interval is above its threshold, closed when none "
        "of it is, and otherwise unclear."
    )
    return section(
        "The ladder",
        f"The model's {metric} on ever less familiar rows. The step at which it worsens tells which remedy to try.",
        [
            *table(("Rung", "At the start", now), _rung_rows(audit, first, last), "ladder"),
            Text(verdicts, "quiet"),
            *table(("Gap", "At the start", now, "Threshold"), gaps, "ladder stacks"),
        ],
    )


def _rung_rows(audit: Audit, first: Diagnosis, last: Diagnosis) -> Iterator[Row]:
    metric, finished, level = audit.facts.metric, audit.history.finished, level_of(last)
    if level and level.low is not None:
        interval = f"95% interval {number(level.low, metric)} to {number(level.high, metric)}"
        estimate = Text(f"≈ {number(level.value, metric)}", aside=interval)
        yield row(Text("reference level", "name", f"an estimate of {ESTIMATE_MEANS}"), estimate, estimate)
    elif level:
        yield row(Text(level.name, "name", "as given in goal.human_level"), *[number(level.value, metric)] * 2)
    before = first.errors.but(test=finished.test.start.value) if finished and finished.test else first.errors
    for rung, (name, meaning) in RUNGS.items():
        if getattr(last.errors, rung) is not None:
            scores = (number(getattr(errors, rung), metric) for errors in (before, last.errors))
            yield row(Text(name, "name", meaning), *scores)


def _gap_cell(gap: Gap, write: Format) -> Text:
    if gap.verdict == "not_applicable":
        return Text(NO_VALUE, "quiet")
    said = " ".join(filter(None, (gap.verdict, *_size(gap, write))))
    return Text(said, VERDICT_STYLES[gap.verdict], "; ".join(_notes(gap)))
