"""The page's account of the search: the ladder, the gaps round by round, and what was tried or skipped."""

from collections.abc import Iterable, Iterator

from ngauto.diagnosis.findings import Interval
from ngauto.diagnosis.gaps import GAPS, Diagnosis, Gap, GapName
from ngauto.record.audit import Audit
from ngauto.record.events import Round
from ngauto.report.blocks import Row, Section, Text, charts, counted, left_out, section, sentence, table
from ngauto.report.chart import Chart, Label, Point, Series, plot
from ngauto.report.glossary import CREDITED, EFFECTS, GAP_MEANINGS, VERDICT_STYLES
from ngauto.report.words import duration, number, with_interval

MAX_ROUNDS = 80  # in each table
RUNGS = {
    "human": ("human level", "the best that can be hoped for, as you gave it"),
    "train": ("train", "rows that the model learnt from"),
    "train_dev": ("train-dev", "unseen rows, like the training rows"),
    "dev": ("dev", "unseen rows, used to choose between models"),
    "test": ("test", "unseen rows, used for no choice"),
}


def ladder(audit: Audit) -> list[Section]:
    history, last, metric = audit.history, audit.diagnosis, audit.facts.metric
    if last is None:
        return []
    first, test = history.start.diagnosis, history.finished.test if history.finished else None
    before = first.errors.but(test=test.start.value) if test and test.start else first.errors
    now = "At the end" if history.finished else "Now"
    rungs: Iterable[Row] = (
        (Text(name, "name", meaning), *(number(getattr(errors, rung), metric) for errors in (before, last.errors)))
        for rung, (name, meaning) in RUNGS.items()
        if getattr(last.errors, rung) is not None
    )
    gaps: Iterable[Row] = (
        (
            Text(name, "name", GAP_MEANINGS[name]),
            *(_gap_cell(diagnosis.gaps[name], metric) for diagnosis in (first, last)),
            number(last.gaps[name].threshold, metric, digits=2),
        )
        for name in _applicable(last)
    )
    verdicts = (
        "A gap is the step from one rung to the next. It is open when its whole 95% interval is above the threshold, "
        "closed when none of it is, and otherwise unclear."
    )
    return section(
        "The ladder",
        f"The model's {metric} on ever less familiar rows. Where it worsens tells which remedy to try.",
        [
            *table(("Rung", "At the start", now), rungs, "ladder"),
            Text(verdicts, "quiet"),
            *table(("Gap", "At the start", now, "Threshold"), gaps, "ladder stacks"),
            Text(sentence(last.reason)),
        ],
    )


def _applicable(diagnosis: Diagnosis) -> list[GapName]:
    return [name for name in GAPS if diagnosis.gaps[name].verdict != "not_applicable"]


def _gap_cell(gap: Gap, metric: str) -> Text:
    size = ""
    if gap.value is not None:
        size = ": " + number(gap.value, metric, digits=2)
        if gap.low is not None and gap.high is not None and gap.low != gap.high:
            size = ": " + with_interval(Interval(value=gap.value, low=gap.low, high=gap.high), metric, digits=2)
    notes = (gap.note, f"about {gap.rows_to_tell:,} rows would tell" if gap.rows_to_tell else "")
    return Text(gap.verdict.replace("_", " ") + size, VERDICT_STYLES[gap.verdict], "; ".join(filter(None, notes)))


def _steps(audit: Audit) -> list[tuple[int, Diagnosis]]:
    history = audit.history
    return [(0, history.start.diagnosis), *((past.number, past.after) for past in history.rounds)]


def _marks(rounds: list[Round]) -> list[Label]:
    """The largest gains first, as only some of many find room for their names."""
    kept = sorted((past for past in rounds if past.accepted), key=lambda past: -past.gain.value if past.gain else 0)
    return [Label(past.number, past.remedy) for past in kept]


def progress_chart(audit: Audit) -> Chart | None:
    history, metric = audit.history, audit.facts.metric
    if not history.rounds:
        return None
    dev = Series("dev", "dev", [Point(place, diagnosis.errors.dev) for place, diagnosis in _steps(audit)])
    level = ("human level", history.diagnosis.errors.human)
    return plot(
        f"Dev {metric}, and the remedies kept", "round", [dev], metric, level=level, marks=_marks(history.rounds)
    )


def gaps_by_round(audit: Audit) -> list[Section]:
    if not audit.history.rounds:
        return []
    intro = "Round 0 is the starting model. Each gap is marked with the remedies that were aimed at it and kept."
    drawn = (_gap_chart(audit, name) for name in _applicable(audit.history.diagnosis))
    return section("Gaps by round", intro, charts(drawn))


def _gap_chart(audit: Audit, name: GapName) -> Chart | None:
    gaps = [(place, diagnosis.gaps[name]) for place, diagnosis in _steps(audit)]
    points = [Point(place, gap.value, gap.low, gap.high) for place, gap in gaps]
    return plot(
        name,
        "round",
        [Series("gap, with its interval", "dev", points)],
        audit.facts.metric,
        level=("threshold", gaps[-1][1].threshold),
        marks=_marks([past for past in audit.history.rounds if past.gap == name]),
    )


def remedies(audit: Audit) -> list[Section]:
    failures = ((f"{count:,}", Text(cause, "code")) for cause, count in audit.failures.items())
    skipped = ((Text(name, "name"), why) for name, why in audit.declined.items())
    kept = "Each was expected to gain on new rows. It is credited with a gap only if its gain's interval excludes zero."
    rejected = "Allowing for the luck of being the best of its trials, none was expected to gain on new rows."
    parts = [
        *_rounds(audit, "Kept", kept, accepted=True),
        *_rounds(audit, "Rejected", rejected, accepted=False),
        *section("Skipped", "", table(("Remedy", "Why it did not apply"), skipped)),
        *section("Failed trials", "", table(("Trials", "Cause"), failures, most=20)),
    ]
    return section("Remedies" if audit.history.began else "What went wrong", "", parts)


def _rounds(audit: Audit, title: str, intro: str, *, accepted: bool) -> list[Section]:
    rounds = [past for past in audit.history.rounds if past.accepted == accepted]
    # Of too many, those that were credited come first, and then the latest.
    shown = sorted(rounds, key=lambda past: (past.effect in CREDITED, past.number))[-MAX_ROUNDS:]
    rows = (list(_round_cells(past, audit.facts.metric)) for past in sorted(shown, key=lambda past: past.number))
    headings = ("Round", "Remedy, and why it was tried", "What changed" if accepted else "Its best try", "Gain on dev")
    blocks = table((*headings, "Result"), rows, "rounds stacks", MAX_ROUNDS)
    blocks += left_out(len(rounds) - len(shown), "rounds")
    return section(f"{title}: {counted(len(rounds), 'round')}", intro, blocks, folded=len(rounds) > 15)


def _round_cells(past: Round, metric: str) -> Iterator[Text]:
    def gained(value: float | None) -> str:
        return number(value, metric, digits=2, signed=True)

    yield Text(str(past.number))
    yield Text(f"{past.remedy} for {past.gap}", "name", past.reason)
    yield Text(past.changed, aside=f"{counted(past.trials, 'trial')}, {duration(past.seconds)}")
    gain = past.gain
    yield Text(gained(gain.value), aside=f"{gained(gain.low)} to {gained(gain.high)}") if gain else Text("–")
    before, after = (number(side.gaps[past.gap].value, metric, digits=2) for side in (past.before, past.after))
    expected = "" if past.expected_gain is None else f"expected gain {gained(past.expected_gain)}"
    yield Text(*EFFECTS[past.effect], f"gap {before} → {after}" if past.accepted else expected)
