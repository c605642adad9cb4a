import pytest
from report.made_up_runs import audit_of, good_run, study, words

from ngauto.diagnosis.findings import ZERO, Interval
from ngauto.diagnosis.gaps import Reference
from ngauto.report.blocks import Charts, Table
from ngauto.report.ledger import ledger
from ngauto.report.outlook import outlook
from ngauto.report.page import render_report


def block_of(kind, sections):
    return next(block for block in sections[0].blocks if isinstance(block, kind))


def cells(sections):
    return [[cell.text for cell in row.cells] for row in block_of(Table, sections).rows]


def test_the_page_opens_with_the_ledger_and_then_the_outlook():
    first, second = map(words, render_report(audit_of(good_run()), seconds=0).split("<h2>")[1:3])
    assert first.startswith(
        "Which remedy fixed which gap? "
        "Dev error went from 12.00% to 6.00%. On the sealed test rows, it went from 12.50% to 6.50%."
    )
    assert second.startswith("What would help next? Buy labels, not compute.")


def test_the_ledger_adds_up_along_its_rows_and_down_its_columns():
    assert cells(ledger(audit_of(good_run()))) == [
        ["Gap at the start", "closed 0.10", "open 6.90", "open 3.00", "", "", ""],
        ["lambda", "-0.70", "+6.20", "+0.50", "+6.00", "+5.50", "confirmed on test"],
        ["refit", "–", "–", "–", "–", "+0.50", "not proven"],
        ["Total gain", "-0.70", "+6.20", "+0.50", "+6.00", "+6.00", "confirmed on test"],
        ["Gap at the end", "closed 0.80", "closed 0.70", "open 2.50", "", "", ""],
    ]


@pytest.mark.parametrize(("high", "evidence"), [(0.01, "clear on dev"), (-0.01, "worse on test")])
def test_no_gain_is_confirmed_that_the_test_rows_do_not_show(high, evidence):
    *log, finished = good_run()
    test = finished.test.but(gains={"lambda": Interval(value=-0.02, low=-0.03, high=high)})
    assert cells(ledger(audit_of([*log, finished.but(test=test)])))[1][-1] == evidence


def test_the_charts_lead_from_the_starting_score_to_the_last():
    on_dev, on_test = block_of(Charts, ledger(audit_of(good_run()))).charts
    assert on_dev.reached == pytest.approx([0.12, 0.06, 0.06])
    assert on_test.reached == pytest.approx([0.125, 0.07, 0.065])


def test_where_higher_is_better_gains_raise_the_score():
    opened, *log = good_run()
    audit = audit_of([opened.but(metric="accuracy", higher_is_better=True), *log])
    assert block_of(Charts, ledger(audit)).charts[0].steps[0].change == pytest.approx(0.06)
    assert cells(outlook(audit))[2][2] == "≈ 8.5%"


def test_a_larger_dev_set_is_not_listed_as_a_remedy_that_failed():
    *log, finished = good_run()
    kept = study(3, accepted=True)[-1].but(remedy="grow_dev", gain=ZERO, expected_gain=0.0, remeasured=-0.01, tried=())
    failed = study(4, accepted=False)[-1].but(remedy="capacity", tried=())
    page = words(render_report(audit_of([*log, kept, failed, finished]), seconds=0))
    assert "Kept, to measure the model on more dev rows: grow_dev. Tried, with no gain: capacity." in page


def test_hundreds_of_rounds_make_no_longer_ledger():
    assert len(cells(ledger(audit_of(good_run(rounds=300))))) == len(cells(ledger(audit_of(good_run()))))


def test_the_outlook_says_what_each_purchase_costs_and_whether_it_pays():
    sections = outlook(audit_of(good_run()))
    assert cells(sections) == [
        ["rows like deployment's", "up to 2.50", "≈ 3.5% at best", "probably"],
        ["2 times the training rows", "0.80", "≈ 5.2%", "probably not"],
        ["8 times the training rows", "2.50", "≈ 3.5%", "yes"],
        ["4 times the budget", "0.10", "≈ 5.9%", "no"],
    ]
    assert block_of(Table, sections).rows[2].cells[0].aside == "about 43,000 more labels"


def test_an_estimated_level_is_shown_as_an_estimate_with_its_interval():
    opened, planned, start, began, *_ = good_run()
    reference = Reference(value=0.02, low=0.011, high=0.034, source="estimated")
    diagnosis = began.diagnosis.but(reference=reference, errors=began.diagnosis.errors.but(human=None))
    text = words(render_report(audit_of([opened, planned, start, began.but(diagnosis=diagnosis)]), seconds=0))
    assert "an estimated reference level, 2.00% (1.10% to 3.40%)" in text
    assert "≈ 2.00% 95% interval 1.10% to 3.40%" in text
    assert "human level" not in text
