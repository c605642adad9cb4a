"""report.html."""

from html import escape
from pathlib import Path

from ngauto.record.audit import Audit
from ngauto.record.folder import replace_file


def render_report(audit: Audit) -> str:
    return f"<pre>{escape(str(audit.as_json()))}</pre>"


def write_report(audit: Audit, path: Path) -> None:
    replace_file(path, render_report(audit).encode())
