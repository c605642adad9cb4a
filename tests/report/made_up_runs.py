"""Logs of runs that never took place, for the page to show."""

import html
import re

from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.analyses import (
    Bin,
    ClassScore,
    ErrorAnalysis,
    ErrorGroup,
    Example,
    MovedColumn,
    PredictionCurves,
    RankingCurves,
    Shift,
    Slice,
)
from ngauto.diagnosis.findings import CurvePoint, Forecast, Interval, LearningCurve, Outlook, Prospect
from ngauto.diagnosis.gaps import Errors, diagnose_numbers
from ngauto.recipe import Champion, Recipe
from ngauto.record import events
from ngauto.record.audit import Audit
from ngauto.record.history import History

PLAN = SplitPlan()
SIZES = SplitSizes(train=4000, train_dev=500, dev=800, test=800, pool=800, everything=6100)
START = Recipe(family="linear", settings={"lambda": 0.01, "degree": 2})
BEFORE = diagnose_numbers(Errors(human=0.02, train=0.021, train_dev=0.09, dev=0.12))
AFTER = diagnose_numbers(Errors(human=0.02, train=0.028, train_dev=0.035, dev=0.06))
GAIN = Interval(value=0.06, low=0.04, high=0.08)
REFITTED = events.Refitted(
    when="2027-01-09T03:00:00+0000",
    metric="error",
    rows=7000,
    labelled_rows=7200,
    new_rows=1100,
    previous_on_new_rows=Interval(value=0.07, low=0.06, high=0.08),
    meets_requirement=True,
    members=(events.Delivered(recipe=START, share=1.0, refitted=True, rows=7000),),
)


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", markup)).split())


def audit_of(log, outcome="interrupted", required=None):
    history = History()
    for place, event in enumerate(log):
        history.apply(event.but(at=2.0 * place))
    return Audit(history, history.finished.outcome if history.finished else outcome, required)


def opening(name="plan"):
    """`name` stands wherever the user's own text can."""
    opened = events.Opened(
        when="2027-01-02T10:00:00+0000",
        config={},
        identity={},
        versions={"ngauto": "0.1.0"},
        target=f"churn of {name}",
        task="binary",
        classes=("stays", f"leaves {name}"),
        metric="error",
        higher_is_better=False,
        columns={name: "category", "age": "number"},
        notes=(f"{name} is empty in 3 rows.",),
        leaky_columns=(),
    )
    planned = events.Planned(
        plan=PLAN,
        version=PLAN.version,
        sizes=SIZES,
        start=START,
        fit_seconds=0.1,
        one_at_a_time=False,
        description="Split: one holdout.",
    )
    return [opened, planned]


def failed_run(cause="ValueError: Input contains NaN"):
    return [*opening(), events.Trial(recipe=START, version=PLAN.version, round=0, status="failed", cause=cause)]


def trial(recipe, number, train, dev):
    return events.Trial(
        recipe=recipe, version=PLAN.version, round=number, status="done", loss=dev, train=train, dev=dev
    )


def study(number, *, accepted, knob="lambda", values=(0.1, 1.0, 10.0, 100.0)):
    scores = zip(values, (0.024, 0.028, 0.06, 0.11), (0.08, 0.06, 0.085, 0.14), strict=False)
    trials = [trial(START.changed({knob: value, "seed": number}), number, *errors) for value, *errors in scores]
    choice = {
        "number": number,
        "gap": "variance",
        "remedy": "lambda",
        "subject": START,
        "reason": "variance is open",
        "effort": 0,
    }
    past = events.Round(
        **choice,
        accepted=accepted,
        effect="fixed" if accepted else "none",
        params={"degree": 2, knob: values[1]},
        changed=f"{knob} = {values[1]}",
        trials=len(trials),
        tried=tuple(one.key for one in trials),
        seconds=3.0,
        gain=GAIN if accepted else Interval(value=0.001, low=-0.01, high=0.012),
        expected_gain=0.05 if accepted else -0.002,
        before=BEFORE if number == 1 else AFTER,
        after=AFTER,
        champion=Champion.of(trials[1].recipe if accepted else trials[1].recipe.changed({"seed": number - 1})),
        plan=PLAN,
        version=PLAN.version,
        sizes=SIZES,
        loss_scale=0.12,
    )
    return [events.Chosen(**choice, declined={"threshold": "the classes are even"}), *trials, past]


def good_run(name="plan", rounds=2):
    moved = MovedColumn(name=name, distance=0.4, change=f"mostly {name}")
    shift = Shift(kinds=("inputs",), columns=(moved,), labels=name)
    curve = LearningCurve(
        family="linear",
        points=(CurvePoint(rows=1000, train=0.01, held_out=0.15), CurvePoint(rows=4000, train=0.021, held_out=0.09)),
        last_doubling=Interval(value=0.03, low=0.01, high=0.05),
        forecasts=(Forecast(rows=8000, held_out=Interval(value=0.07, low=0.05, high=0.09)),),
        above_human=False,
    )
    return [
        *opening(name),
        trial(START, 0, 0.021, 0.12),
        events.Began(champion=Champion.of(START), diagnosis=BEFORE, constant=0.4, shift=shift),
        events.Probed(recipe=START, version=PLAN.version, curve=curve, diagnosis=BEFORE),
        events.Reserved(batch=0, source=name, early_rows=0, rows=100, like_deployment=True),
        *(event for number in range(1, rounds + 1) for event in study(number, accepted=number % 2 == 1)),
        ending(name),
    ]


def ending(name):
    classes = tuple(
        ClassScore(label=label, rows=400, precision=0.93, recall=0.94, f1=0.935) for label in ("stays", name)
    )
    test = events.TestScore(
        value=0.065,
        low=0.05,
        high=0.083,
        rows=800,
        scored="recipe before its refit",
        start=Interval(value=0.125, low=0.1, high=0.15),
        gain=GAIN,
        gains={
            "lambda": Interval(value=0.055, low=0.03, high=0.08),
            "refit": Interval(value=0.005, low=-0.01, high=0.02),
        },
        beats_constant=True,
        classes=classes,
    )
    example = Example(
        source="data.dev", row=7, label=name, predicted="stays", confidence=0.99, identifier=name, text=name
    )
    ranking = RankingCurves(
        label=name,
        share=0.5,
        roc=((0, 0), (0.1, 0.9), (1, 1)),
        roc_auc=0.9,
        precision_recall=((1, 0.5), (0, 1)),
        average_precision=0.8,
    )
    errors = ErrorAnalysis(
        row_loss="error rate",
        slices=(Slice(where=f"{name} is empty", rows=90, error=0.2, error_elsewhere=0.04, most_gain=0.02),),
        suspects=(example, example.but(thumbnail=name)),
        curves=PredictionCurves(
            calibration=(Bin(rows=9, predicted=0.1, observed=0.2, low=0, high=0.4),), ranking=(ranking,)
        ),
        groups=(ErrorGroup(rows=9, most_gain=0.01, words=(name,), mistake=name, examples=(example,)),),
        classes=classes,
        confusion=((380, 20), (28, 372)),
    )
    return events.Finished(
        outcome="needs_data",
        reason="about 4,800 more deployment rows are needed",
        declined={"threshold": "the classes are even"},
        diagnosis=diagnose_numbers(AFTER.errors.but(test=test.value)),
        test=test,
        outlook=Outlook(
            advice="more_rows",
            reason="held-out loss still falls with the number of training rows",
            threshold=0.01,
            labelled_rows=6100,
            rows=(
                Prospect(times=2, gain=Interval(value=0.008, low=0.004, high=0.016)),
                Prospect(times=8, gain=Interval(value=0.025, low=0.012, high=0.04)),
            ),
            time=(Prospect(times=4, gain=Interval(value=0.001, low=0.0, high=0.004)),),
        ),
        need=events.Need(rows=4800, distribution="deployment", why="the mismatch stayed open"),
        members=(events.Delivered(recipe=START.changed({"lambda": 1.0}), share=1.0, refitted=True, rows=6100),),
        refit_seconds=1.0,
        threshold=0.31,
        paste={name: 1.0},
        steps={"augment.noise": 0.1},
        plain_file="estimator.pkl",
        monotone_verified=(name,),
        errors=errors,
        importance={name: 0.7, "age": 0.3},
        advice=("Label about 4,800 more deployment rows.",),
    )
