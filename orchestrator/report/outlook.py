"""What to do next."""

from ngauto.record.audit import Audit
from ngauto.report.blocks import Section, bullets, section


def outlook(audit: Audit) -> list[Section]:
    finished = audit.history.finished
    return section("What would help next?", "", bullets(finished.advice if finished else ()))
