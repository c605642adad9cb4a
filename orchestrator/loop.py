"""The playbook: diagnose, choose, tune, judge, record, and again."""

from collections.abc import Callable

from ngauto.budget.rounds import RoundBudget
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.policy.candidates import gather
from ngauto.policy.choice import Choice, Stop, choose
from ngauto.session.diagnose import current_diagnosis
from ngauto.session.probes import probe_if_due
from ngauto.session.publish import checkpoint
from ngauto.session.reserve import Reserve
from ngauto.session.rounds import carry_out, write_up
from ngauto.session.situation import situation_of
from ngauto.session.state import RunState
from ngauto.tuning.journal import Journal

Policy = Callable[[RunState, Diagnosis, RoundBudget], Choice | Stop]


def by_diagnosis(state: RunState, diagnosis: Diagnosis, budget: RoundBudget) -> Choice | Stop:
    candidates, declined = gather(state.setup.remedies, situation_of(state, diagnosis, budget), budget)
    return choose(candidates, declined, diagnosis, state.history)


def improve(state: RunState, reserve: Reserve, policy: Policy) -> Stop:
    journal = Journal(state.folder.journal)
    while True:
        checkpoint(state)
        reserve.take_in(reserve.new_batches(strict=False))
        probe_if_due(state)
        started = state.clock.spent

        diagnosis = current_diagnosis(state)

        choice = policy(state, diagnosis, budget := state.round_budget())
        if isinstance(choice, Stop) and budget.looks_short:  # costlier trials may be left, which the night can afford
            choice = policy(state, diagnosis, budget := state.round_budget(whole=True))
        if isinstance(choice, Stop):
            return choice
        state.record(choice.chosen)

        result = carry_out(state, journal.open_study(choice.chosen), choice, budget, diagnosis)
        journal.flush()
        state.record(write_up(state, choice.chosen, result, diagnosis, started))
