"""What `evaluate` and `export` print."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.cells import cell_len

from ngauto.delivery.export import FolderExport
from ngauto.report.words import counted, gain, number, printable

if TYPE_CHECKING:
    from ngauto.delivery.evaluate import Difference, Evaluation, Measured
    from ngauto.delivery.onnx.export import OnnxExport

MAX_SEGMENTS_SHOWN = 40


def describe_evaluation(result: Evaluation) -> str:
    metric, lines = result.metric, []
    for one in result.runs:
        lines.append(f"{one.run}: {metric} {_with_interval(one.score, metric)} on {counted(one.score.rows, 'row')}.")
        lines += _segment_lines(one.segments, result, is_gain=False)
    for difference in result.differences:
        gained = _with_interval(difference, metric, is_gain=True)
        lines.append(f"{difference.run} {_verdict(difference)} {difference.against}: a gain of {gained}.")
        lines += _segment_lines(difference.segments, result, is_gain=True)
    better = "Higher" if result.higher_is_better else "Lower"
    return printable("\n".join([*lines, f"{better} {metric} is better. Intervals are 95%."]))


def describe_export(result: FolderExport | OnnxExport) -> str:
    size = f"{result.size / 1e6:,.1f} MB" if result.size >= 1e5 else f"{result.size / 1e3:.0f} kB"
    if isinstance(result, FolderExport):
        lines = [f"Wrote the model to {result.path} ({size}). `ngauto predict` and `ngauto.load` read it."]
        lines += [f"It needs {need}." for need in result.needs]
        return printable("\n".join(lines))
    exact, distilled = (
        "The model converts exactly.",
        "The model does not convert, so it was distilled into one that does.",
    )
    lines = [f"Wrote {result.path} ({size}). {distilled if result.distilled else exact}"]
    lines += [
        f"The file cannot carry {name!r} ({kind}), and does without it." for name, kind in result.left_out.items()
    ]
    lines += [
        f"The input for {name!r} is named {new!r}, as an output has its name." for name, new in result.renamed.items()
    ]
    lines.append(f"onnxruntime gave the expected predictions on {result.verified_rows:,} rows.")
    if scores := result.scores:
        metric = scores.metric
        lines += [
            f"Test {metric} on {scores.file.rows:,} rows:",
            f"  ONNX file  {_with_interval(scores.file, metric)}",
            f"  champion   {_with_interval(scores.champion, metric)}",
        ]
        if scores.of_a_twin:
            lines.append("Both are scored as made without the test rows. The file that is written has learnt them too.")
    else:
        lines.append("There is no test score, as the folder holds no test rows that the model has not learnt from.")
        if result.agreement is not None:
            lines.append(f"On rows that it was not distilled on, {result.agreement}.")
    return printable("\n".join(lines))


def _verdict(difference: Difference) -> str:
    if difference.low is not None and difference.low > 0:
        return "is better than"
    if difference.high is not None and difference.high < 0:
        return "is worse than"
    return "is not clearly different from"


def _with_interval(measured: Measured, metric: str, *, is_gain: bool = False) -> str:
    if measured.value is None:
        return "undefined"
    shown = gain if is_gain else number
    if measured.low is None or measured.high is None:
        return shown(measured.value, metric)
    return f"{shown(measured.value, metric)} ({shown(measured.low, metric)} to {shown(measured.high, metric)})"


def _segment_lines(segments: Mapping[str, Measured], result: Evaluation, *, is_gain: bool) -> list[str]:
    """An aligned table of the largest segments, in their own order."""
    if not segments:
        return []
    largest = set(sorted(segments, key=lambda name: -segments[name].rows)[:MAX_SEGMENTS_SHOWN])
    table = [(str(result.by), "rows", "gain" if is_gain else result.metric)] + [
        (printable(name).replace("\n", " "), f"{one.rows:,}", _with_interval(one, result.metric, is_gain=is_gain))
        for name, one in segments.items()
        if name in largest
    ]
    name_width, rows_width = (max(cell_len(row[column]) for row in table) for column in (0, 1))
    lines = [f"  {name}{' ' * (name_width - cell_len(name))}  {rows:>{rows_width}}  {it}" for name, rows, it in table]
    if hidden := len(segments) - len(largest):
        lines.append(f"  {hidden:,} smaller segments are not shown; --json has them.")
    return lines
