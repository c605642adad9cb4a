"""What the report says of the data: how deployment rows differ, which columns matter, and what was read."""

from collections import defaultdict

from ngauto.diagnosis.analyses import Shift, ShiftKind
from ngauto.record.audit import Audit
from ngauto.record.events import Opened
from ngauto.report.blocks import Section, Text, bullets, row, section, table
from ngauto.report.words import listed, percent

MAX_NAMES = 40
SHIFT_KINDS: dict[ShiftKind, str] = {
    "inputs": "the columns' values",
    "labels": "the target's distribution",
    "relation": "how the target depends on the columns",
}


def shift_lines(found: Shift, columns: int) -> list[str]:
    """A summary, and a line for each of the first so many columns that moved."""
    if found.kinds:
        *others, last = (SHIFT_KINDS[kind] for kind in found.kinds)
        kinds = f"{', in '.join(others)} and in {last}" if others else last
        lines = [f"Deployment rows differ from training rows in {kinds}."]
    else:
        lines = ["No column's distribution differs clearly between training and deployment rows."]
    if found.labels:
        lines.append(f"Target: {found.labels}.")
    lines += [f"{column.name}: {column.change}." for column in found.columns[:columns]]
    if found.rows_to_label:
        lines.append(f"To measure the mismatch, label about {found.rows_to_label:,} deployment rows as data.dev.")
    return lines


def shift(audit: Audit) -> list[Section]:
    found = audit.history.began.shift if audit.history.began else None
    if found is None:
        return []
    moved = (
        row(Text(column.name, "name"), column.change, Text(f"{column.distance:.2f}", bar=column.distance))
        for column in found.columns
    )
    headings = ("Column", "Training → deployment", "Distance: 0 alike, 1 no overlap")
    return section("Distribution shift", "", [*map(Text, shift_lines(found, 0)), *table(headings, moved)])


def importance(audit: Audit) -> list[Section]:
    shares = audit.history.finished.importance if audit.history.finished else {}
    largest = max(shares.values(), default=0.0) or 1.0
    rows = (row(Text(name, "name"), Text(percent(share), bar=share / largest)) for name, share in shares.items())
    intro = (
        "Permutation importance: each column's share of the dev loss that shuffling columns adds. "
        "For a blend, it is that of the member with the largest weight."
    )
    return section("Column importance", intro, table(("Column", "Share"), rows, "bars"))


def columns_by_kind(facts: Opened) -> dict[str, list[str]]:
    by_kind = defaultdict(list)
    for name, kind in facts.columns.items():
        by_kind[kind].append(name)
    return by_kind


def description(audit: Audit) -> list[Section]:
    history, facts = audit.history, audit.facts
    rows = [("target", facts.target)]
    if facts.task == "binary":
        rows.append(("positive class", facts.classes[-1]))
    if facts.classes:
        rows.append((f"classes ({len(facts.classes):,})", listed(facts.classes, MAX_NAMES)))
    for kind, names in columns_by_kind(facts).items():
        rows.append((f"{kind} columns ({len(names):,})", listed(names, MAX_NAMES)))
    if history.planned:
        rows.append(("plan at the start", history.planned.description))
        if history.sizes != history.planned.sizes:
            sizes = history.sizes
            rows.append(("latest split", f"{sizes.train:,} training rows in each fit, and {sizes.dev:,} dev rows"))
    rows += [("reserve", f"{batch.rows:,} rows in {batch.source}") for batch in history.reserve]
    described = table((), (row(Text(name, "name"), value) for name, value in rows), "facts")
    return section("Data", "", [*described, *section("Notes", "", bullets(facts.notes))])
