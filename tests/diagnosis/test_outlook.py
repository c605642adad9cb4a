import pytest

from ngauto.diagnosis.findings import Interval, RowsEffect
from ngauto.diagnosis.gaps import Errors, diagnose_numbers
from ngauto.diagnosis.outlook import gain_from_time, outlook
from ngauto.diagnosis.progress import gain_by_gap
from ngauto.diagnosis.reference import carried_over, gain_from_rows

VARIANCE = Errors(human=0.1, train=0.1, dev=0.2)


def about(value):
    return Interval(value=value, low=value / 2, high=value * 2)


@pytest.mark.parametrize(
    ("errors", "rows", "time", "more", "advice"),
    [
        (VARIANCE, 0.06, 0.002, {}, "more_rows"),
        (VARIANCE, 0.06, 0.04, {}, "more_time"),  # it matches a doubling of the rows, and costs no labels
        (VARIANCE, 0.009, 0.009, {}, "done"),  # both are under the threshold of 0.01
        (VARIANCE, 0.02, 0.0, {"gain_from_labels": 0.05}, "fix_labels"),
        (VARIANCE, 0.015, 0.0, {"beats_constant": False}, "new_columns"),
        (Errors(human=0.1, train=0.2, dev=0.21), 0.02, 0.0, {}, "new_columns"),
        (Errors(human=0.1, train=0.1, train_dev=0.12, dev=0.3), 0.02, 0.0, {}, "deployment_rows"),
    ],
)
def test_the_advice_follows_from_the_forecasts(errors, rows, time, more, advice):
    gains = {times: about(rows * times / 8) for times in (2, 4, 8)}
    facts = {"labelled_rows": 1000, "beats_constant": True, "gain_from_labels": 0.0} | more
    assert outlook(diagnose_numbers(errors), gains, about(time), **facts).advice == advice


def test_more_time_gains_only_where_the_search_was_cut_short_and_most_where_it_was_still_gaining():
    def gain(at, cut_short=True):
        return gain_from_time([(at, 0.04)], spent=60, loss=0.4, cut_short=cut_short).value

    assert gain(55) > gain(5) > gain(55, cut_short=False) == 0


def test_each_doubling_gains_less_and_no_number_of_rows_gains_the_whole_loss():
    effect = RowsEffect(loss=0.2, train_gap=0.2, averaging=about(0.1), doubling=about(0.3))
    two, four, eight = (gain_from_rows(effect, 0.2, times, bounded=True) for times in (2, 4, 8))
    assert two.value > four.value - two.value > eight.value - four.value > 0
    assert eight.low < eight.value < eight.high < 0.2


def test_a_model_that_hardly_overfits_gains_little_from_rows_whatever_an_earlier_one_would_have():
    boosted = RowsEffect(loss=1.06, train_gap=0.3, averaging=about(0.04), doubling=about(0.05))

    def gain(loss, train_gap):
        return gain_from_rows(carried_over(boosted, loss, train_gap), loss, 8, bounded=True).value

    assert gain(1.06, 0.3) == gain_from_rows(boosted, 1.06, 8, bounded=True).value > 0.1
    assert gain(1.0, 0.02) < 0.02


def test_a_gain_is_split_among_the_gaps_exactly_and_fitting_below_the_level_counts_for_none():
    before = Errors(human=0.1, train=0.16, train_dev=0.2, dev=0.3)
    after = Errors(human=0.1, train=0.02, train_dev=0.15, dev=0.21)
    parts = gain_by_gap(before, after, diagnose_numbers(after).reference, 1)
    assert parts == pytest.approx({"bias": 0.06, "variance": -0.01, "mismatch": 0.04})
