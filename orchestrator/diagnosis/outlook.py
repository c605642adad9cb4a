"""What would help next: more rows, more time, or neither."""

from collections.abc import Mapping, Sequence

from ngauto.diagnosis.findings import Advice, Interval, Outlook, Prospect
from ngauto.diagnosis.gaps import Diagnosis

TIME_TIMES = 4
# A search that gained in its later part goes on gaining, but less. Shares are of the loss.
LATER_PART = 0.5  # of the time spent
LATER_GAIN_RECURS = 0.5
MAX_LATER_GAIN = 0.12  # a larger one mended a fault, which is now gone
NOISE_IN_GAINS = 0.04  # later gains up to this are mostly luck on dev, and foretell nothing
USUAL_TIME_GAIN = 0.01  # of any search that was cut short, from more seeds and a larger blend
RUN_TO_RUN_NOISE = 0.02
TIME_BAND = 2.5


def gain_from_time(gains: Sequence[tuple[float, float]], spent: float, loss: float, *, cut_short: bool) -> Interval:
    """What 4 times the budget would gain. `gains` has the time and the expected gain of each accepted round."""
    later = sum(gain for at, gain in gains if at > (1 - LATER_PART) * spent)
    later = max(min(later, MAX_LATER_GAIN * loss) - NOISE_IN_GAINS * loss, 0.0)
    value = LATER_GAIN_RECURS * later + USUAL_TIME_GAIN * loss if cut_short else 0.0
    return Interval(value=value, low=0.0, high=TIME_BAND * value + (RUN_TO_RUN_NOISE * loss if cut_short else 0.0))


def outlook(
    diagnosis: Diagnosis,
    rows: Mapping[int, Interval],
    time: Interval,
    *,
    labelled_rows: int,
    beats_constant: bool,
    gain_from_labels: float,
) -> Outlook:
    """`rows` is the gain by how many times the rows. `gain_from_labels` is that of mending those that look wrong."""
    advice, reason = _advice(diagnosis, rows, time, beats_constant, gain_from_labels)
    return Outlook(
        advice=advice,
        reason=reason,
        threshold=diagnosis.gaps["variance"].threshold,
        labelled_rows=labelled_rows,
        rows=tuple(Prospect(times=times, gain=gain) for times, gain in rows.items()),
        time=(Prospect(times=TIME_TIMES, gain=time),),
    )


def _advice(
    diagnosis: Diagnosis, rows: Mapping[int, Interval], time: Interval, beats_constant: bool, gain_from_labels: float
) -> tuple[Advice, str]:
    """Nothing is advised that is forecast to gain less than the threshold."""
    bias, mismatch = diagnosis.gaps["bias"], diagnosis.gaps["mismatch"]
    threshold, fewest, most = diagnosis.gaps["variance"].threshold, rows[min(rows)], rows[max(rows)]
    if not beats_constant and most.low <= threshold:
        return "new_columns", "these columns are not shown to predict the target better than a constant does"
    if mismatch.verdict == "open" and (mismatch.value or 0.0) >= most.value:
        return (
            "deployment_rows",
            "the mismatch is still open, and only rows like those of deployment teach what differs",
        )
    if time.value > max(threshold, fewest.value):  # time is cheaper than labels, so it need only match a doubling
        return "more_time", "the search was still gaining when the budget ended"
    if gain_from_labels > max(threshold, most.value) and not (diagnosis.closed and not diagnosis.is_estimated):
        return "fix_labels", "most errors are rows whose label the model contradicts with confidence"
    if bias.verdict == "open" and (bias.value or 0.0) > most.value:
        return "new_columns", "the model cannot fit even its training rows as well as the reference level"
    if most.value > threshold:
        return "more_rows", "held-out loss still falls with the number of training rows"
    if time.value > threshold:
        return "more_time", "the search was still gaining when the budget ended"
    return "done", "neither more rows nor more time is forecast to gain as much as the threshold"
