"""A diagnosis as plain lines."""

from ngauto.diagnosis.analyses import Shift
from ngauto.diagnosis.findings import LearningCurve
from ngauto.diagnosis.gaps import Diagnosis, Gap, GapName
from ngauto.report.words import curve_in_words, number, printable, shift_in_words


def ladder_lines(
    diagnosis: Diagnosis, metric: str, curve: LearningCurve | None = None, shift: Shift | None = None
) -> list[str]:
    """Each rung, and beside it the gap to the rung above."""
    errors, gaps = diagnosis.errors, diagnosis.gaps
    two = errors.train_dev is not None
    rungs: list[tuple[str, float | None, GapName | None]] = [
        ("human", errors.human, None),
        ("train", errors.train, "bias"),
        ("train-dev", errors.train_dev, "variance" if two else None),
        ("dev", errors.dev, "mismatch" if two else "variance"),
        ("", None, None if two else "mismatch"),
        ("test", errors.test, "dev_overfit"),
    ]
    lines = []
    for rung, error, name in rungs:
        beside = (
            _gap(name, gaps[name], metric, name == diagnosis.focus)
            if name and gaps[name].verdict != "not_applicable"
            else ""
        )
        if error is not None or beside:
            lines.append(f"  {rung:<10}{number(error, metric):>10}  {beside}".rstrip())
    lines.append(f"  {diagnosis.reason[:1].upper()}{diagnosis.reason[1:]}.")
    lines += [f"  {curve_in_words(curve, metric)}"] if curve else []
    return lines + [f"  {printable(line)}" for line in (shift_in_words(shift) if shift else ())]


def _gap(name: GapName, gap: Gap, metric: str, focus: bool) -> str:
    value, low, high, threshold = (
        number(one, metric, digits=3) for one in (gap.value, gap.low, gap.high, gap.threshold)
    )
    size = gap.note if gap.value is None else value if gap.low == gap.high else f"{value} ({low} to {high})"
    rows = f"; about {gap.rows_to_tell:,} rows would tell" if gap.rows_to_tell else ""
    return f"{'>' if focus else ' '} {name:<12}{gap.verdict:<8} {size}, threshold {threshold}{rows}"
