"""The page's account of the search, round by round: what was tried, what was kept, and what was skipped."""

from collections.abc import Sequence
from statistics import median

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.record.audit import Audit
from ngauto.record.events import Round
from ngauto.report.blocks import Row, Section, Text, charts, left_out, row, section, table
from ngauto.report.chart import Axis, Level, Plot, Point, Series
from ngauto.report.glossary import EFFECTS, GAP_COLOURS
from ngauto.report.ladder import applicable_gaps, level_of
from ngauto.report.words import NO_VALUE, PERCENTAGES, Format, column_format, counted, duration, units_of_differences

MAX_ROUNDS = 80  # in each table
MAX_ROUNDS_UNFOLDED = 8
MAX_FAILURES = 20


def rounds(audit: Audit) -> list[Section]:
    history = audit.history
    failures = (row(f"{count:,}", Text(cause, "code")) for cause, count in audit.failures.items())
    skipped = (row(Text(name, "name"), why) for name, why in audit.declined.items())
    used = [past for past in audit.rounds if past.accepted or past.number in audit.supplied_a_member]
    unused = [past for past in audit.rounds if not past.accepted and past.number not in audit.supplied_a_member]
    kept = "Each was expected to gain on new rows, alone or in the blend."
    not_kept = "Allowing for the luck of being the best of its trials, none was expected to gain on new rows."
    parts = [
        *charts(_progress_plots(audit)),
        *_rounds_table(audit, "Kept", kept, used),
        *_rounds_table(audit, "Not kept", not_kept, unused),
        *section("Remedies that did not apply", "", table(("Remedy", "Why not"), skipped), folded=True),
        *section("Failed trials", "", table(("Trials", "Cause"), failures, limit=MAX_FAILURES)),
    ]
    if history.began is None:
        return section("What went wrong", "", parts)
    return section("Rounds", "A round tries one remedy on one gap. Round 0 is the starting model.", parts)


def _progress_plots(audit: Audit) -> list[Plot]:
    if audit.start is None or not audit.rounds:
        return []
    metric, last = audit.facts.metric, audit.history.diagnosis
    steps = [(0, audit.start), *((past.number, past.after) for past in audit.rounds)]
    dev = Series("dev", [Point(number, diagnosis.errors.dev) for number, diagnosis in steps])
    scores = Plot(f"Dev {metric}", Axis("round"), Axis(percent=metric in PERCENTAGES), [dev], level_of(last))
    return [scores, *(_gap_plot(steps, name, metric) for name in applicable_gaps(last) if name != "dev_overfit")]


def _gap_plot(steps: Sequence[tuple[int, Diagnosis]], name: GapName, metric: str) -> Plot:
    gaps = [(number, diagnosis.gaps[name]) for number, diagnosis in steps]
    points = [Point(number, gap.value, gap.low, gap.high) for number, gap in gaps]
    series = Series(f"{name}, with its 95% interval", points, GAP_COLOURS[name])
    threshold = Level("threshold", gaps[-1][1].threshold)
    return Plot(f"The {name} gap", Axis("round"), Axis(percent=metric in PERCENTAGES), [series], threshold)


def _rounds_table(audit: Audit, title: str, intro: str, every: Sequence[Round]) -> list[Section]:
    metric = audit.facts.metric
    headings = (
        "Round",
        "Remedy, and why it was tried",
        "Its best trial",
        Text("Gain on dev", aside=f"in {units_of_differences(metric)}"),
        "Result",
    )
    shown, write = most_telling(every, MAX_ROUNDS), gain_format(every, metric)
    blocks = table(headings, (_round_row(audit, past, write) for past in shown), "rounds stacks", MAX_ROUNDS)
    blocks += left_out(len(every) - len(shown), "rounds, of less gain")
    return section(f"{title}: {counted(len(every), 'round')}", intro, blocks, folded=len(every) > MAX_ROUNDS_UNFOLDED)


def most_telling(every: Sequence[Round], limit: int) -> list[Round]:
    """In their own order. Of too many, those that were kept, and then those that gained most."""
    by_gain = sorted(every, key=lambda past: (past.accepted, past.gain.value if past.gain else 0.0), reverse=True)
    return sorted(by_gain[:limit], key=lambda past: past.number)


def gain_format(every: Sequence[Round], metric: str) -> Format:
    gains = [abs(past.gain.value) for past in every if past.gain]
    kept = [abs(past.gain.value) for past in every if past.gain and past.accepted]
    return column_format(metric, max(kept, default=0.0) or median(gains or [0.0]), signed=True)


def gain_cell(gain: Interval | None, write: Format, style: str = "") -> Text:
    if gain is None:
        return Text(NO_VALUE, "quiet")
    return Text(write(gain.value), style, "" if gain.low == gain.high else f"{write(gain.low)} to {write(gain.high)}")


def _round_row(audit: Audit, past: Round, write: Format) -> Row:
    return row(
        str(past.number),
        Text(f"{past.remedy} for {past.gap}", "name", past.reason),
        Text(past.changed, aside=f"{counted(past.trials, 'trial')}, {duration(past.seconds)}"),
        gain_cell(past.gain, write),
        result_cell(audit, past),
    )


def result_cell(audit: Audit, past: Round) -> Text:
    if past.number in audit.supplied_a_member:
        return Text("its model was used later")
    return Text(*EFFECTS[past.effect])
