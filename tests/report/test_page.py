import html
import os
import re
import shutil
import subprocess
import sys
from types import NoneType
from typing import get_args

import pytest
from pydantic import BaseModel
from report.made_up_runs import audit_of, failed_run, good_run, study, trial

from ngauto.diagnosis.findings import Interval
from ngauto.recipe import Recipe
from ngauto.report import curves
from ngauto.report.chart import BOTTOM, LEFT, RIGHT, Point, Series, plot
from ngauto.report.page import SECTIONS, render_report, write_report

MARKUP = '"><img src=x onerror=alert(1)>{{ 7 }}'


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", markup)).split())


def first_screen(log, **options):
    return words(render_report(audit_of(log, **options)).split('<section id="part-1"')[0])


def with_test(**changes):
    *log, finished = good_run()
    return [*log, finished.but(test=finished.test.but(**changes))]


def test_the_first_screen_answers_the_four_questions():
    said = first_screen(good_run())
    assert "6.50% test error, lower is better · 95% interval 5.00% to 8.30%" in said
    assert "Better than the starting model, which scores 12.50%" in said
    assert "the recipe before its last refit" in said
    assert "About 4,800 more deployment rows are needed." in said
    assert "variance was closed by lambda." in said
    assert "Label about 4,800 more deployment rows." in said
    assert "constant" not in said


def test_the_first_screen_warns_of_what_makes_the_score_mislead():
    opened, *log = with_test(beats_constant=False)
    said = first_screen([opened.but(leaky_columns=("refund",)), *log], required=0.01)
    assert "given away by “refund”" in said
    assert "not shown to beat a constant" in said
    assert "misses goal.require = 0.01" in said


def test_a_score_is_judged_in_its_own_direction():
    opened, *log = good_run()
    said = first_screen([opened.but(metric="roc_auc", higher_is_better=True), *log], required=0.01)
    assert "test roc_auc, higher is better" in said
    assert "It meets goal.require" in said


@pytest.mark.parametrize(("high", "verdict"), [(0.01, "Not clearly different from"), (-0.01, "Worse than")])
def test_no_gain_is_claimed_that_the_test_does_not_show(high, verdict):
    assert f"{verdict} the starting model" in first_screen(with_test(gain=Interval(value=-0.02, low=-0.03, high=high)))


def test_a_full_run_has_every_section():
    audit = audit_of(good_run())
    assert all(build(audit) for build in SECTIONS)
    said = words(render_report(audit))
    for expected in ("human level", "Rejected: 1 round", "the classes are even", "plan is empty", "lambda = 1"):
        assert expected in said


@pytest.mark.parametrize(("outcome", "heading"), [("running", "Still running"), ("interrupted", "Interrupted")])
def test_a_log_cut_anywhere_renders_and_claims_no_test_score(outcome, heading):
    log = good_run()
    for length in range(1, len(log)):
        said = first_screen(log[:length], outcome=outcome, required=0.5)
        assert heading in said
        assert "test error" not in said
        assert "It meets" not in said


def test_a_failed_run_gives_its_cause_first():
    said = first_screen(failed_run())
    assert "No model was trained" in said
    assert "ValueError: Input contains NaN" in said


def emptied(value, depth):
    """With None in every field that allows it, from this depth down."""
    if isinstance(value, BaseModel):
        optional = {name for name, field in type(value).model_fields.items() if NoneType in get_args(field.annotation)}
        return value.but(
            **{name: None if name in optional and depth <= 0 else emptied(one, depth - 1) for name, one in value}
        )
    if isinstance(value, dict):
        return {name: emptied(one, depth) for name, one in value.items()}
    return tuple(emptied(one, depth) for one in value) if isinstance(value, tuple) else value


@pytest.mark.parametrize("depth", range(4))
def test_any_optional_field_may_be_none(depth):
    assert "None" not in words(render_report(audit_of([emptied(event, depth) for event in good_run()])))


def test_the_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    opened, *log = good_run(MARKUP)
    hostile_knob = study(3, accepted=True, knob=MARKUP, values=("<b>", "<u>"))
    log = [opened.but(leaky_columns=("a\u202eb",), metric=MARKUP), *log[:-1], *hostile_knob, log[-1]]
    write_report(audit_of(log), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert MARKUP in words(page)
    assert "a\\u202eb" in page
    assert not re.search(r"<(img|script|link|b|u)\b|url\(|@import|href=\"[^#]", page)
    assert "<img" not in render_report(audit_of(failed_run(MARKUP)))


def test_a_validation_curve_follows_the_knob_that_varies():
    chart = curves.validation_curves(audit_of(good_run()))[0].blocks[1].charts[0]
    assert chart.x_title == "lambda (log scale)"
    assert [tick.text for tick in chart.x_ticks] == ["0.01", "0.1", "1", "10", "100"]
    assert [trace.name for trace in chart.traces] == ["train", "dev", "human level"]
    assert {mark.text: mark.at for mark in chart.marks} == {"before": chart.x_ticks[0].at, "best": chart.x_ticks[2].at}


def test_a_study_of_several_families_compares_families_and_a_resplit_is_no_study():
    *log, past = good_run(rounds=1)[:-1]
    rival = trial(Recipe(family="mlp"), 1, 0.01, 0.2)
    past = past.but(tried=(*past.tried, rival.key))
    chart = curves.validation_curves(audit_of([*log, rival, past]))[0].blocks[1].charts[0]
    assert [tick.text for tick in chart.x_ticks] == ["linear", "mlp"]
    assert not curves.validation_curves(audit_of([*log, rival, past.but(params={"dev_rows": 900})]))


def test_a_knob_may_be_zero_or_unlimited():
    log = [*good_run(rounds=0)[:-1], *study(1, accepted=True, values=(0.0, 1.0, 10.0, None))]
    chart = curves.validation_curves(audit_of(log))[0].blocks[1].charts[0]
    assert [tick.text for tick in chart.x_ticks] == ["0", "0.01", "0.1", "1", "10"]


@pytest.mark.parametrize(
    "ys", [[0.0], [5.0, 5.0], [1.0, 1.0 + 1e-15], [-3e-12, 1e15], [1.0, float("nan"), float("inf"), None]]
)
def test_a_chart_keeps_awkward_values_inside_its_frame(ys):
    chart = plot("", "", [Series("", "", [Point(x, y) for x, y in enumerate(ys)])], "rmse", may_log=True)
    places = re.findall(r"M(\S+) (\S+?)h0", chart.traces[0].dots)
    assert places
    assert all(LEFT <= float(x) <= RIGHT and 0 <= float(y) <= BOTTOM for x, y in places)
    assert len(chart.y_ticks) >= 2


def test_a_huge_run_makes_a_small_page():
    opened, *log = good_run("x" * 100_000, rounds=2000)
    columns = {f"column {place}": "number" for place in range(20_000)}
    page = render_report(audit_of([opened.but(columns=columns, notes=tuple(columns)), *log]))
    assert len(page.encode()) < 1_000_000
    assert "920 more rounds" in page
    assert not re.search(r' d="[^"]*…', page)


def test_the_page_imports_nothing_heavy():
    code = "import sys, ngauto.report.page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "sklearn", "optuna", "ngauto.models", "ngauto.session"} & set(loaded)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_no_page_is_wider_than_its_window(tmp_path):
    long_name = "a_long_unbroken_name_" * 10
    audits = [audit_of(good_run(long_name)), audit_of(failed_run(long_name)), audit_of(good_run()[:-2], "running")]
    frames = [
        f'<iframe width="{width}" srcdoc="{html.escape(render_report(audit))}"></iframe>'
        for audit in audits
        for width in (360, 1280)
    ]
    measure = """onload = () => document.body.textContent = "overflow " + [...document.querySelectorAll("iframe")]
        .map(frame => frame.contentDocument.documentElement).map(page => page.scrollWidth - page.clientWidth)"""
    (tmp_path / "frames.html").write_text(f"<meta charset=utf-8>{''.join(frames)}<script>{measure}</script>", "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frames.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert words(shown) == "overflow 0,0,0,0,0,0"
