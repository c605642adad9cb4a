"""The page's learning curves, and each study's validation curve."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ngauto.diagnosis.findings import LearningCurve
from ngauto.record.audit import Audit
from ngauto.record.events import Round, Trial
from ngauto.report.blocks import Block, Section, Text, charts, counted, section
from ngauto.report.chart import Chart, Label, Point, Series, plot
from ngauto.report.glossary import EFFECTS
from ngauto.report.words import curve_in_words

MAX_STUDIES = 24
MAX_CATEGORIES = 10


def learning_curves(audit: Audit) -> list[Section]:
    history = audit.history
    if history.curve is None:
        return []
    latest = {probe.curve.family: probe.curve for probe in history.probes if probe.curve}
    intro = "Would more rows help? They do while the held-out curve still improves, and is far from the train curve."
    drawn = charts(_learning_chart(audit, curve) for curve in latest.values())
    return section("Learning curves", intro, [*drawn, Text(curve_in_words(history.curve, audit.facts.metric))])


def _learning_chart(audit: Audit, curve: LearningCurve) -> Chart | None:
    errors, metric = audit.history.diagnosis.errors, audit.facts.metric
    held_out = [Point(point.rows, point.held_out) for point in curve.points]
    forecast = [Point(one.rows, one.held_out.value, one.held_out.low, one.held_out.high) for one in curve.forecasts]
    series = [
        Series("train", "train", [Point(point.rows, point.train) for point in curve.points]),
        Series("forecast", "forecast", held_out[-1:] + forecast if forecast else []),
        Series("dev" if errors.train_dev is None else "train-dev", "dev", held_out),
    ]
    level = ("human level", errors.human)
    return plot(f"{metric} of {curve.family}", "training rows", series, metric, level=level, may_log=True)


def validation_curves(audit: Audit) -> list[Section]:
    kept_first = sorted(audit.history.rounds, key=lambda past: not past.accepted)
    every = ((past.number, chart) for past in kept_first if (chart := _study_chart(audit, past)))
    drawn = dict(islice(every, MAX_STUDIES))
    blocks: list[Block] = charts(drawn[number] for number in sorted(drawn))
    if next(every, None):
        blocks.append(Text(f"Only {MAX_STUDIES} studies are drawn, those that were kept first.", "quiet"))
    intro = (
        f"Train and dev {audit.facts.metric} against the setting that each study varied most; a dot is a trial. "
        "Where both are poor, the model underfits. Where they part, it overfits."
    )
    return section("Validation curves", intro, blocks)


def _study_chart(audit: Audit, past: Round) -> Chart | None:
    tried = [trial for key in past.tried if (trial := audit.history.trials.get(key))]
    if not any(name == "family" or name in trial.recipe.settings for trial in tried for name in past.params):
        return None  # no study: it combined predictions, or measured old recipes on a new split
    start = audit.history.trials.get(f"{tried[0].version}-{past.subject.key}")
    done = [trial for trial in ([start] if start and start not in tried else []) + tried if trial.status == "done"]
    varied = dict(_varied(past, done))
    if not varied:
        return None
    numeric = [name for name, values in varied.items() if len(set(filter(_is_number, values))) > 1]
    knob = "family" if "family" in varied else max(numeric or varied, key=lambda name: len(set(map(str, varied[name]))))
    values = varied[knob]
    categories = [] if knob in numeric else list(dict.fromkeys(map(str, values)))[:MAX_CATEGORIES]
    if categories:
        values = [categories.index(str(value)) if str(value) in categories else None for value in values]
    placed = sorted(((x, trial) for x, trial in zip(values, done, strict=True) if _is_number(x)), key=lambda p: p[0])
    joined = len(varied) == 1 and not categories  # a line would hide that other settings moved too
    series = [
        Series("train", "train", [Point(x, trial.train) for x, trial in placed], joined),
        Series("dev", "dev", [Point(x, trial.dev) for x, trial in placed], joined),
    ]
    best = min(placed, key=lambda pair: float("inf") if pair[1].loss is None else pair[1].loss)
    marks = [Label(best[0], "before, and still best" if best[1] is start else "best")]
    marks += [Label(x, "before") for x, trial in placed if trial is start and trial is not best[1]]
    unfinished = sum(trial.status != "done" for trial in tried)
    notes = [
        EFFECTS[past.effect][0],
        "other settings varied too" * (len(varied) > 1 and knob != "family"),
        f"{counted(unfinished, 'trial')} dropped or failed" * bool(unfinished),
    ]
    return plot(
        f"Round {past.number}: {past.remedy} for {past.gap}",
        knob,
        series,
        audit.facts.metric,
        level=("human level", past.after.errors.human),
        marks=marks,
        categories=categories,
        may_log=not categories,
        caption="; ".join(filter(None, notes)),
    )


def _varied(past: Round, trials: list[Trial]) -> Iterator[tuple[str, list[Any]]]:
    """The settings that differ among the trials, each with its values."""
    for name in ("family", *past.params):
        values = [trial.recipe.family if name == "family" else trial.recipe.get(name) for trial in trials]
        if len(set(map(str, values))) > 1:
            yield name, values


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
