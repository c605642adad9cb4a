"""The page's account of the model and its data: shift, errors, importance, notes and the recipe."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ngauto.diagnosis.analyses import ClassScore, ErrorAnalysis
from ngauto.recipe import describe_champion, describe_settings
from ngauto.record.audit import Audit
from ngauto.record.events import Delivered, Finished
from ngauto.report.blocks import Block, Row, Section, Text, bullets, section, table
from ngauto.report.words import handover, number, shift_in_words

MAX_NAMES = 40
MANY_CLASSES = 12  # past this, their tables are folded away


def mismatch(audit: Audit) -> list[Section]:
    shift = audit.history.began.shift if audit.history.began else None
    if shift is None:
        return []
    moved = (
        (Text(column.name, "name"), column.change, Text(f"{column.distance:.2f}", bar=column.distance))
        for column in shift.columns
    )
    return section(
        "Mismatch",
        "How the rows that the model will meet differ from those that it learnt from.",
        [
            *map(Text, shift_in_words(shift.but(columns=()))),
            *table(("Column", "Training → deployment", "Distance: 0 alike, 1 no overlap"), moved),
        ],
    )


def error_analysis(audit: Audit) -> list[Section]:
    finished = audit.history.finished
    if finished is None:
        return []
    errors, on_test = finished.errors, finished.test.classes if finished.test else ()
    on_dev = errors.classes if errors else ()
    parts = [
        *(_slices(errors, audit.facts.metric) if errors else ()),
        *_classes("test" if on_test else "dev", on_test or on_dev),
        *(_confusion(errors) + _suspects(errors) if errors else ()),
    ]
    return section("Errors", "", parts)


def _slices(errors: ErrorAnalysis, metric: str) -> list[Section]:
    rows: Iterable[Row] = (
        (
            Text(one.where, "name"),
            f"{one.rows:,}",
            *(number(loss, digits=3) for loss in (one.error, one.error_elsewhere)),
            number(one.most_gain, metric, digits=2),
        )
        for one in errors.slices
    )
    found = table(("Dev rows where", "Rows", "Error there", "Elsewhere", "Most to gain"), rows, "numbers")
    intro = f"Groups with a high {errors.row_loss}, and the gain in {metric} if each were predicted perfectly."
    even = [Text("No group of dev rows has clearly more error than the rest.")]
    return section("Where it goes wrong", intro if found else "", found or even)


def _classes(rung: str, scores: Sequence[ClassScore]) -> list[Section]:
    many = len(scores) > MANY_CLASSES
    rows: Iterable[Row] = (
        (
            Text(one.label, "name"),
            f"{one.rows:,}",
            *(number(rate, "error", digits=3) for rate in (one.precision, one.recall, one.f1)),
        )
        for one in (sorted(scores, key=lambda one: one.f1 or 0.0) if many else scores)
    )
    return section(
        f"Each class, on {rung} rows" + ", worst first" * many,
        "Precision: how often a prediction of the class is right. Recall: how much of the class is found.",
        table(("Class", "Rows", "Precision", "Recall", "F1"), rows, "numbers"),
        folded=many,
    )


def _confusion(errors: ErrorAnalysis) -> list[Section]:
    labels = [one.label for one in errors.classes]
    rows = (
        (Text(label, "name"), *(Text(f"{n:,}", "" if n else "quiet", bar=n / max(sum(counts), 1)) for n in counts))
        for label, counts in zip(labels, errors.confusion, strict=False)
    )
    return section(
        "What is taken for what",
        "Counts of dev rows: the true class down the side, and the predicted class along the top.",
        table(("", *labels), rows, "matrix"),
        folded=len(labels) > MANY_CLASSES,
    )


def _suspects(errors: ErrorAnalysis) -> list[Section]:
    rows = (
        (one.source, f"{one.row:,}", one.label, one.predicted, number(one.confidence, "error", digits=3))
        for one in errors.suspects
    )
    return section(
        f"Labels worth a second look: {len(errors.suspects)}",
        "A model that never saw these rows firmly disagrees with them. Rows count from 1, among those with a label.",
        table(("Source", "Row", "Label", "Predicted", "Confidence"), rows, "numbers"),
        folded=True,
    )


def importance(audit: Audit) -> list[Section]:
    if audit.history.finished is None:
        return []
    shares = audit.history.finished.importance
    if not shares:
        return section("Column importance", "", [Text("Not known: the time ran out, or no column mattered.", "quiet")])
    largest = max(shares.values(), default=0.0) or 1.0
    rows = ((Text(name, "name"), Text(f"{share:.1%}", bar=share / largest)) for name, share in shares.items())
    intro = "Each column's share of the loss added by shuffling columns one at a time, for the model's heaviest member."
    return section("Column importance", intro, table(("Column", "Share"), rows, "bars"))


def data_notes(audit: Audit) -> list[Section]:
    history, facts, by_kind = audit.history, audit.facts, defaultdict(list)
    for name, kind in facts.columns.items():
        by_kind[kind].append(name)
    rows = [("target", facts.target)]
    rows += [("positive class", facts.classes[-1])] if facts.task == "binary" and facts.classes else []
    rows += [(f"classes ({len(facts.classes):,})", _listed(facts.classes))] if facts.classes else []
    rows += [(f"{kind} columns ({len(names):,})", _listed(names)) for kind, names in by_kind.items()]
    if history.planned:
        sizes = history.sizes
        counts = {"train": sizes.train, "train-dev": sizes.train_dev, "dev": sizes.dev, "test": sizes.test}
        rows.append(("rows", ", ".join(f"{rung} {count:,}" for rung, count in counts.items() if count)))
        rows.append(("first plan", history.planned.description))
    rows += [("reserve", f"{batch.rows:,} rows in {batch.source}") for batch in history.reserve]
    described = table((), ((Text(name, "name"), value) for name, value in rows), "facts")
    return section("Data", "", [*described, *section("Notes", "", bullets(facts.notes))])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMES]) + ", …" * (len(names) > MAX_NAMES)


def recipe(audit: Audit) -> list[Section]:
    history, finished = audit.history, audit.history.finished
    if history.began is None:
        return []
    champion = history.champion
    so_far = [Delivered(recipe=one, share=champion.share(one), refitted=False) for one in champion.recipes]
    rows = (
        (
            Text(member.recipe.family, "name", "refitted" if member.refitted else "as fitted in the search"),
            f"{member.share:.0%}",
            Text(describe_settings(member.recipe.settings) or "defaults", "code"),
        )
        for member in sorted(finished.members if finished else so_far, key=lambda member: -member.share)
    )
    blocks = [Text(describe_champion(champion)), *table(("Model", "Share", "Settings"), rows, "stacks")]
    return section("Recipe" if finished else "Recipe so far", "", [*blocks, *(_handover(finished) if finished else ())])


def _handover(finished: Finished) -> Iterator[Block]:
    yield from map(Text, handover(finished))
    if finished.paste:
        yield Text("Parameters to paste into your own estimator:")
        yield Text(f"set_params(**{finished.paste!r})", "code")
