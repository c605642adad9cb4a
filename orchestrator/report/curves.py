"""The page's curves of train and dev scores: by training rows, by epoch, and by the hyperparameter of each study."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ngauto.diagnosis.findings import LearningCurve
from ngauto.record.audit import Audit
from ngauto.record.events import Round, Trial
from ngauto.report.blocks import Section, charts, section
from ngauto.report.chart import BLUE, GREEN, GREY, ORANGE, Axis, Plot, Point, Series, Style
from ngauto.report.ladder import level_of
from ngauto.report.models import model_name
from ngauto.report.rounds import result_cell
from ngauto.report.words import PERCENTAGES, counted

MAX_STUDIES = 12
MAX_CATEGORIES = 6  # whose names fit along an axis
LOG_AXIS_FROM = 8  # the largest value over the smallest


def learning_curves(audit: Audit) -> list[Section]:
    history = audit.history
    latest = {probe.curve.family: probe.curve for probe in history.probes if probe.curve}
    plots = [*(_rows_plot(audit, curve) for curve in latest.values()), *_epoch_plots(audit)]
    intro = "More rows, or more epochs, help for as long as the dev curve still improves."
    return section("Learning curves", intro, charts(plots))


def _score_axis(audit: Audit) -> Axis:
    return Axis(audit.facts.metric, percent=audit.facts.metric in PERCENTAGES)


def _rows_plot(audit: Audit, curve: LearningCurve) -> Plot:
    diagnosis = audit.history.diagnosis
    held_out = [Point(point.rows, point.held_out) for point in curve.points]
    series = [
        Series("train", [Point(point.rows, point.train) for point in curve.points], ORANGE),
        Series("dev" if diagnosis.errors.train_dev is None else "train-dev", held_out),
    ]
    if curve.forecasts:
        ahead = [Point(one.rows, one.held_out.value, one.held_out.low, one.held_out.high) for one in curve.forecasts]
        series.append(Series("forecast", [held_out[-1], *ahead], BLUE, "dashed"))
    title = f"{model_name(audit.facts, curve.family)}, by training rows"
    return Plot(title, Axis("training rows", log=True), _score_axis(audit), series, level_of(diagnosis))


def _epoch_plots(audit: Audit) -> Iterator[Plot]:
    """For a training function that reports its epochs: as the user gave it, and as it was tuned."""
    history = audit.history
    if history.began is None:
        return
    reported = {trial.recipe.key: trial for trial in history.trials.values() if trial.status == "done" and trial.epochs}
    titles = {history.champion.lead.key: "The tuned model", history.start.champion.lead.key: "The starting model"}
    for key, title in reversed(titles.items()):
        if key in reported:
            sides = zip(*reported[key].epochs, strict=True)
            train, dev = (
                [Point(epoch, loss) for epoch, loss in enumerate(side, 1) if loss is not None] for side in sides
            )
            series = [Series("train", train, ORANGE), Series("dev (rows set aside for early stopping)", dev)]
            yield Plot(f"{title}, by epoch", Axis("epoch"), Axis("loss, as your function reports it"), series)


def validation_curves(audit: Audit) -> list[Section]:
    kept_first = sorted(audit.history.rounds, key=lambda past: not past.accepted)
    every = ((past.number, plot) for past in kept_first if (plot := _study_plot(audit, past)))
    shown = dict(islice(every, MAX_STUDIES))
    intro = (
        f"Train and dev {audit.facts.metric} against the hyperparameter that each study varied most; a dot is a trial. "
        "Where both are poor, the model underfits. Where they part, it overfits."
    )
    if next(every, None):
        intro += f" Only {MAX_STUDIES} studies are drawn, first those that were kept."
    return section("Validation curves", intro, charts(shown[number] for number in sorted(shown)))


def _study_plot(audit: Audit, past: Round) -> Plot | None:
    trials = audit.history.trials
    tried = [trials[key] for key in past.tried if key in trials]
    if not any(name in trial.recipe.settings for trial in tried for name in past.params):
        return None  # no study of hyperparameters: it combined predictions, or measured old recipes on a new split
    start = trials.get(f"{tried[0].version}-{past.subject.key}")
    compared = tried if start is None or start in tried else [start, *tried]
    done = [trial for trial in compared if trial.status == "done"]
    varied = _varied(past.params, done)
    if not varied or len({trial.recipe.family for trial in done}) > 1:  # the leaderboard compares families
        return None
    axis, places = _most_varied(varied)
    placed = [(x, trial) for x, trial in zip(places, done, strict=True) if x is not None]
    placed.sort(key=lambda pair: pair[0])
    style: Style = "line" if len(varied) == 1 and not axis.categories else "dots"  # a line would hide what else moved
    best_x, best = min(placed, key=lambda pair: pair[1].loss or 0.0)
    series = [
        Series("train", [Point(x, trial.train) for x, trial in placed], ORANGE, style),
        Series("dev", [Point(x, trial.dev) for x, trial in placed], BLUE, style),
        Series("before", [Point(x, trial.dev) for x, trial in placed if trial is start], GREY, "ring"),
        Series("best", [] if best is start else [Point(best_x, best.dev)], GREEN, "ring"),
    ]
    notes = [model_name(audit.facts, best.recipe.family), result_cell(audit, past).text]
    if len(varied) > 1:
        notes.append("other hyperparameters varied too")
    if unfinished := sum(trial.status != "done" for trial in tried):
        notes.append(f"{counted(unfinished, 'trial')} pruned or failed")
    title = f"Round {past.number}: {past.remedy} for {past.gap}"
    return Plot(title, axis, _score_axis(audit), series, caption="; ".join(notes))


def _varied(names: Iterable[str], trials: Sequence[Trial]) -> dict[str, list[Any]]:
    """The settings that differ among the trials, each with its values."""
    values = {name: [trial.recipe.get(name) for trial in trials] for name in names}
    return {name: its for name, its in values.items() if len(set(map(str, its))) > 1}


def _most_varied(varied: dict[str, list[Any]]) -> tuple[Axis, list[float | None]]:
    """An axis for the setting with most values, a numeric one if any, and each trial's place on it."""
    numbers = {name: {one for one in values if _is_number(one)} for name, values in varied.items()}
    name = max(varied, key=lambda name: len(numbers[name]))
    if len(numbers[name]) > 1:
        least = min(one for one in numbers[name] if one)
        log = least > 0 and max(numbers[name]) >= LOG_AXIS_FROM * least
        return Axis(name, log=log), [one if _is_number(one) else None for one in varied[name]]
    texts = list(map(str, varied[name]))
    categories = list(dict.fromkeys(texts))[:MAX_CATEGORIES]
    return Axis(name, categories=categories), [categories.index(one) if one in categories else None for one in texts]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
