"""The playbook: diagnose, choose, study, judge, record, and again."""

from collections.abc import Callable

from ngauto.delivery.publish import keep_tidy
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.evaluation.ladder import current_diagnosis
from ngauto.policy.choice import Choice, Stop, choose
from ngauto.session.candidates import gather
from ngauto.session.probes import probe_if_due
from ngauto.session.reserve import Reserve
from ngauto.session.rounds import carry_out, write_up
from ngauto.session.state import RunState
from ngauto.tuning.journal import Journal

Policy = Callable[[RunState, Diagnosis], Choice | Stop]


def decide(state: RunState, diagnosis: Diagnosis) -> Choice | Stop:
    offers, declined = gather(state, diagnosis)
    return choose(offers, declined, diagnosis, state.history)


def improve(state: RunState, reserve: Reserve, policy: Policy) -> Stop:
    journal = Journal(state.folder.journal)
    while True:
        keep_tidy(state)
        reserve.take_in(reserve.new_batches(strict=False))
        probe_if_due(state)
        started = state.clock.spent

        diagnosis = current_diagnosis(state)
        if diagnosis.closed:
            return Stop("closed", "every gap that applies is under its threshold", {})

        choice = policy(state, diagnosis)
        if isinstance(choice, Stop):
            return choice
        state.record(choice.chosen)

        result = carry_out(state, journal.open_study(choice.chosen), choice, diagnosis)
        journal.flush()
        state.record(write_up(state, choice.chosen, result, diagnosis, started))
