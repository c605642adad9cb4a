"""The policy, on made-up candidates and rounds."""

import pytest
from support import made_up_history

from ngauto.diagnosis.gaps import GAPS, Errors, diagnose_numbers
from ngauto.policy.candidates import Candidate, gaps_to_work
from ngauto.policy.choice import Stop, choose
from ngauto.policy.priors import prior
from ngauto.recipe import Recipe
from ngauto.remedy import Fit
from ngauto.strategies import REMEDIES

SUBJECT = Recipe(family="linear")
BIASED = diagnose_numbers(Errors(human=0.01, train=0.1, dev=0.13))
HEALTHY = diagnose_numbers(Errors(human=0.01, train=0.012, dev=0.015))


def candidate(name, gap="bias", promise=0.05, seconds=1.0, in_time=True, at_once=False):
    proposal = Fit("it may help", promise, (), (), at_once=at_once)
    return Candidate(REMEDIES[name], gap, SUBJECT, 1.0, proposal, seconds, in_time)


def chosen(candidates, rounds=(), diagnosis=BIASED):
    choice = choose(candidates, {}, diagnosis, made_up_history(rounds))
    return choice.outcome if isinstance(choice, Stop) else choice.chosen.remedy


def test_the_first_round_works_the_dominant_gap_and_later_ones_go_by_gain_for_cost():
    candidates = [candidate("lambda", "variance", promise=0.2), candidate("capacity")]
    assert chosen(candidates) == "capacity"
    assert chosen(candidates, [("train_longer", 0.02)]) == "lambda"


def test_of_two_equal_promises_the_cheaper_wins():
    assert chosen([candidate("capacity", seconds=9), candidate("train_longer")]) == "train_longer"


def test_what_changes_every_later_round_goes_first():
    assert chosen([candidate("capacity"), candidate("more_data", "variance", 0.001, at_once=True)]) == "more_data"


def test_a_remedy_that_gained_here_outranks_one_that_failed_here():
    candidates = [candidate("capacity"), candidate("train_longer")]
    assert chosen(candidates, [("capacity", None), ("train_longer", 0.03)]) == "train_longer"
    assert chosen(candidates, [("train_longer", None), ("capacity", 0.03)]) == "capacity"


def test_a_remedy_that_failed_rests_until_the_champion_improves():
    candidates = [candidate("capacity", promise=0.9), candidate("train_longer", promise=0.001)]
    assert chosen(candidates, [("capacity", None)]) == "train_longer"
    assert chosen(candidates, [("capacity", None), ("lambda", 0.01)]) == "capacity"


def test_when_all_rest_the_trials_double_twice_before_a_plateau():
    history = made_up_history([("capacity", None)] * 3)
    failures, history.rounds = history.rounds, []
    for effort, failure in enumerate(failures):
        assert choose([candidate("capacity")], {}, BIASED, history).chosen.effort == effort
        history.rounds.append(failure.but(effort=effort))
    assert choose([candidate("capacity")], {}, BIASED, history).outcome == "plateau"


def test_it_stops_for_want_of_time_or_of_a_gap():
    assert chosen([candidate("capacity", in_time=False)]) == "out_of_budget"
    assert chosen([candidate("capacity")], diagnosis=HEALTHY) == "closed"


def test_an_estimated_level_is_trusted_only_once_the_remedies_for_bias_have_failed():
    estimated = HEALTHY.but(errors=HEALTHY.errors.but(human=None))
    candidates = [candidate("capacity"), candidate("fewer_features", "variance")]
    assert chosen(candidates, diagnosis=estimated) == "capacity"
    assert chosen(candidates, [("capacity", None)], estimated) == "closed"


def test_only_gaps_that_are_not_closed_get_work_and_the_dominant_one_comes_first():
    assert gaps_to_work(GAPS[::-1], BIASED) == ["bias", "variance"]
    assert gaps_to_work(GAPS, HEALTHY) == []


@pytest.mark.parametrize(
    ("remedy", "gap", "other"), [("capacity", "bias", "mismatch"), ("adapt", "mismatch", "variance")]
)
def test_the_learnt_priors_depend_on_the_diagnosis(remedy, gap, other):
    assert prior(remedy, gap, named=True) > prior(remedy, other, named=True)
