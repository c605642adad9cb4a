"""Which remedy fixed which gap."""

from ngauto.record.audit import Audit
from ngauto.report.blocks import Section, bullets, section


def ledger(audit: Audit) -> list[Section]:
    return section("Which remedy fixed which gap?", "", bullets(audit.summary))
