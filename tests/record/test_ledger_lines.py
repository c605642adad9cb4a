"""Who earns a gain, and when it counts as shown."""

import pytest
from support import made_up_history

from ngauto.diagnosis.findings import Interval
from ngauto.recipe import Champion, Member
from ngauto.record.ledger import ledger


def lines_of(history):
    return {line.remedy: line for line in ledger(history, 1)}


def test_rounds_too_small_to_show_a_gain_show_it_together():
    assert not lines_of(made_up_history([("lambda", 0.008)]))["lambda"].credited
    line = lines_of(made_up_history([("lambda", 0.008)] * 4))["lambda"]
    assert (line.credited, line.rounds, line.gain.value) == (True, 4, pytest.approx(0.032))
    assert sum(line.by_gap.values()) == pytest.approx(line.gain.value)


def test_many_lucky_rounds_are_no_gain():
    history = made_up_history([("lambda", 0.008)] * 9)
    history.rounds[:] = [past.but(expected_gain=0.001) for past in history.rounds]
    assert not lines_of(history)["lambda"].credited


def test_a_rejected_round_earns_for_the_member_that_it_gave_a_blend():
    history = made_up_history([("architecture", None), ("capacity", None), ("blend", 0.04)])
    recipes = (history.start.champion.lead, *history.tried_in(history.rounds[0]))
    blend = Champion(members=tuple(Member(recipe=recipe, weight=0.5) for recipe in recipes))
    history.rounds[-1] = history.rounds[-1].but(champion=blend)
    gains = {name: line.gain for name, line in lines_of(history).items()}
    assert gains["architecture"].value == gains["blend"].value == pytest.approx(0.02)
    assert gains["capacity"] == Interval(value=0, low=0, high=0)
