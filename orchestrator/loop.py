"""The playbook: diagnose, choose, study, judge, record, and again."""

from collections.abc import Callable

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from ngauto.delivery.publish import keep_tidy
from ngauto.diagnosis.gaps import Diagnosis
from ngauto.record.events import Chosen
from ngauto.remedy import Proposal
from ngauto.search.diagnose import current_diagnosis
from ngauto.search.lab import Lab
from ngauto.search.offers import gather
from ngauto.search.policy import Stop, choose
from ngauto.search.probes import probe_if_due
from ngauto.search.reserve import Reserve
from ngauto.search.rounds import carry_out, write_up
from ngauto.search.study import open_study

Policy = Callable[[Lab, Diagnosis], tuple[Chosen, Proposal] | Stop]


def decide(lab: Lab, diagnosis: Diagnosis) -> tuple[Chosen, Proposal] | Stop:
    offers, declined = gather(lab, diagnosis)
    return choose(offers, declined, diagnosis, lab.history)


def improve(lab: Lab, reserve: Reserve, policy: Policy) -> Stop:
    path = str(lab.folder.journal)
    journal = JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path)))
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
        chosen, proposal = choice
        lab.record(chosen)

        result = carry_out(lab, open_study(journal, chosen), chosen, proposal, diagnosis)
        lab.record(write_up(lab, chosen, result, diagnosis, started))
