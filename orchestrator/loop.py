"""The playbook: diagnose, choose, study, judge, record, and again."""

from collections.abc import Callable

from ngauto.delivery.publish import keep_tidy
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.search.diagnose import current_diagnosis
from ngauto.search.journal import Journal
from ngauto.search.lab import Lab
from ngauto.search.offers import gather
from ngauto.search.policy import Choice, Stop, choose
from ngauto.search.probes import probe_if_due
from ngauto.search.reserve import Reserve
from ngauto.search.rounds import carry_out, write_up

Policy = Callable[[Lab, Diagnosis], Choice | Stop]


def decide(lab: Lab, diagnosis: Diagnosis) -> Choice | Stop:
    offers, declined = gather(lab, diagnosis)
    return choose(offers, declined, diagnosis, lab.history)


def improve(lab: Lab, reserve: Reserve, policy: Policy) -> Stop:
    journal = Journal(lab.folder.journal)
    while True:
        keep_tidy(lab)
        reserve.take_in(reserve.new_batches(strict=False))
        probe_if_due(lab)
        started = lab.budget.spent

        diagnosis = current_diagnosis(lab)
        if diagnosis.closed:
            return Stop("closed", "every gap that applies is under its threshold", {})

        choice = policy(lab, diagnosis)
        if isinstance(choice, Stop):
            return choice
        lab.record(choice.chosen)

        result = carry_out(lab, journal.open_study(choice.chosen), choice, diagnosis)
        journal.flush()
        lab.record(write_up(lab, choice.chosen, result, diagnosis, started))
