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
from report.made_up_runs import REFITTED, audit_of, failed_run, good_run, study, trial, words

from ngauto.recipe import Champion, Member, Recipe
from ngauto.report import curves, drawing, page
from ngauto.report.page import SECTIONS, render_report, write_report

MARKUP = '"><img src=x onerror=alert(1)>{{ 7 }}'


def said(log, **options):
    """The page's words. It has no charts, which take most of the time."""
    return words(render_report(audit_of(log, **options), seconds=0))


def test_the_page_gives_the_score_the_outcome_and_the_advice():
    text = said(good_run())
    assert "6.50% test error, lower is better · 95% interval 5.00% to 8.30%" in text
    assert "About 4,800 more deployment rows are needed." in text
    assert "Label about 4,800 more deployment rows." in text
    assert "constant" not in text


def test_what_makes_the_score_mislead_comes_before_all_else():
    opened, *log, finished = good_run()
    log = [opened.but(leaky_columns=("refund",)), *log, finished.but(test=finished.test.but(beats_constant=False))]
    top = words(render_report(audit_of(log, required=0.01), seconds=0).split("<section")[0])
    assert "predicted almost perfectly from 'refund' alone" in top
    assert "not shown to beat a constant" in top
    assert "misses goal.require = 0.01" in top


def test_a_score_is_judged_in_its_own_direction():
    opened, *log = good_run()
    text = said([opened.but(metric="roc_auc", higher_is_better=True), *log], required=0.01)
    assert "test roc_auc, higher is better" in text
    assert "It meets goal.require" in text


def test_a_full_run_has_every_section():
    assert all(build(audit_of([*good_run(), REFITTED])) for build in SECTIONS)
    text = said(good_run())
    for expected in ("human level", "Not kept: 1 round", "the classes are even", "plan is empty", "lambda = 1"):
        assert expected in text


@pytest.mark.parametrize(("outcome", "heading"), [("running", "Still running"), ("interrupted", "Interrupted")])
def test_a_log_cut_anywhere_renders_and_claims_no_test_score(outcome, heading):
    log = good_run()
    for length in range(1, len(log)):
        text = said(log[:length], outcome=outcome, required=0.5)
        assert heading in text
        assert "test error" not in text
        assert "It meets" not in text


def test_a_failed_run_gives_its_cause():
    text = said(failed_run())
    assert "No model was trained" in text
    assert "The starting model could not be trained: ValueError: Input contains NaN" in text


def test_charts_are_drawn_from_the_top_while_the_time_lasts(monkeypatch):
    now = [0.0]

    def slow(chart):
        now[0] += 1
        return "<svg></svg>"

    monkeypatch.setattr(page.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(drawing, "svg_of", slow)
    audit = audit_of(good_run())
    figures = render_report(audit, seconds=2).split("<figure>")[1:]
    assert ["<svg" in figure for figure in figures] == [True] * 2 + [False] * (len(figures) - 2)
    assert "ngauto report draws it" in words(figures[-1])


def test_a_round_whose_model_is_delivered_does_not_read_as_rejected():
    *log, second = good_run()[:-1]
    blend = Champion(members=(Member(recipe=log[-1].recipe), Member(recipe=second.champion.lead)))
    third = second.but(number=3, remedy="blend", accepted=True, effect="narrowed", tried=(), champion=blend)
    text = said([*log, second, third])
    assert "its model was used later" in text
    assert "Not kept" not in text


def test_the_page_of_a_refit_says_whose_scores_it_shows():
    text = said([*good_run(), REFITTED])
    assert "refitted on 2027-01-09, on 7,000 of 7,200 labelled rows" in text
    assert "On the 1,100 new rows, the model that it replaced had error 7.00% (6.00% to 8.00%)" in text
    assert "lower is better · before the refit" in text
    assert "trained on 7,000 rows" in text


def test_the_users_model_has_its_own_name_its_epochs_and_the_steps_around_it():
    own = Recipe(family="estimator")
    opened, planned, start, began, *_, finished = good_run(rounds=0)
    members = (finished.members[0].but(recipe=own),)
    start = start.but(recipe=own, epochs=((0.9, None), (0.5, 0.6), (0.3, 0.7)))
    log = [
        opened.but(model_name="train()"),
        planned,
        start,
        began.but(champion=Champion.of(own)),
        finished.but(members=members),
    ]
    assert "The model is train()" in said(log)
    assert "no parameter of your model replaces: augment.noise = 0.1" in said(log)
    (plot,) = curves.learning_curves(audit_of(log))[0].blocks[1].charts
    assert [[point[:2] for point in series.points] for series in plot.series] == [
        [(1, 0.9), (2, 0.5), (3, 0.3)],
        [(2, 0.6), (3, 0.7)],
    ]


def test_a_blend_of_dozens_is_summed_up_by_family():
    *log, finished = good_run()
    recipes = [Recipe(family="mlp" if seed % 4 else "linear", settings={"seed": seed}) for seed in range(40)]
    members = tuple(finished.members[0].but(recipe=recipe, share=1 / 40) for recipe in recipes)
    assert "a blend of 40 models (75% mlp, 25% linear)" in said([*log, finished.but(members=members)])


def test_the_leaderboard_has_the_best_trial_of_each_family():
    *log, finished = good_run()
    rivals = [
        trial(Recipe(family="mlp", settings={"units": units}), 1, 0.01, dev) for units, dev in ((8, 0.2), (9, 0.1))
    ]
    pruned = rivals[0].but(recipe=Recipe(family="svm"), status="pruned", loss=0.01, dev=0.01)
    board = said([*log, *rivals, pruned, finished]).split("Share of the model")[1]
    assert re.match(r" linear 6.00% 2.80% .* 100% mlp 10.00% 1.00% .* 2 – svm pruned", board)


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
    assert "None" not in said([emptied(event, depth) for event in good_run()])


def test_the_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    opened, *log = good_run(MARKUP)
    marked_up = study(3, accepted=True, knob=MARKUP, values=("<b>", "<u>"))
    log = [opened.but(notes=("a\u202eb",), metric=MARKUP), *log[:-1], *marked_up, log[-1]]
    write_report(audit_of(log), tmp_path / "report.html")
    written = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert written.count("<svg") == written.count("<figure>") > 0
    assert MARKUP in words(written)
    assert "a\\u202eb" in written
    assert not re.search(r"<(script|link|b|u)\b|<img(?! src=\"data:)|url\([^#]|@import|href=\"[^#]", written)
    assert "<img" not in render_report(audit_of(failed_run(MARKUP)))


def validation_curve(log):
    return curves.validation_curves(audit_of(log))[0].blocks[1].charts[0]


def test_a_validation_curve_follows_the_knob_that_varies():
    plot = validation_curve(good_run())
    assert (plot.x.title, plot.x.log) == ("lambda", True)
    places = {series.name: [point.x for point in series.points] for series in plot.series}
    assert (places["dev"], places["before"], places["best"]) == ([0.01, 0.1, 1, 10, 100], [0.01], [1])


def test_a_resplit_has_no_validation_curve():
    *log, past = good_run(rounds=1)[:-1]
    assert not curves.validation_curves(audit_of([*log, past.but(params={"dev_rows": 900})]))


def test_a_knob_may_be_zero_or_unlimited():
    plot = validation_curve([*good_run(rounds=0)[:-1], *study(1, accepted=True, values=(0.0, 1.0, 10.0, None))])
    assert [point.x for point in plot.series[1].points] == [0, 0.01, 1, 10]
    assert words(drawing.svg_of(plot)).startswith("0 0.01 0.1 1 10 lambda (log scale)")


def test_a_huge_run_makes_a_small_page():
    opened, *log = good_run("x" * 100_000, rounds=2000)
    columns = {f"column {place}": "number" for place in range(20_000)}
    written = render_report(audit_of([opened.but(columns=columns, notes=tuple(columns)), *log]))
    assert len(written.encode()) < 1_500_000
    assert "920 more rounds" in written


def test_the_page_imports_nothing_heavy():
    code = "import sys, ngauto.report.page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"matplotlib", "numpy", "pandas", "sklearn", "optuna", "ngauto.models", "ngauto.session"} & set(loaded)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_no_page_is_wider_than_its_window(tmp_path):
    long_name = "a_long_unbroken_name_" * 10
    audits = [audit_of(good_run(long_name)), audit_of(failed_run(long_name)), audit_of(good_run()[:-2], "running")]
    pages = [html.escape(render_report(audit)) for audit in audits]
    frames = [f'<iframe width="{width}" srcdoc="{one}"></iframe>' for one in pages for width in (360, 1280)]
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
