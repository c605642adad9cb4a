"""The page's error analysis: where the model goes wrong, and plots of its dev predictions."""

from collections.abc import Iterator, Sequence

from ngauto.diagnosis.analyses import Bin, ClassScore, ErrorAnalysis, ErrorGroup, Example, PredictionCurves
from ngauto.record.audit import Audit
from ngauto.report.blocks import Block, Bullets, Section, Text, charts, row, section, table
from ngauto.report.chart import BLUE, GREY, PALETTE, Axis, Plot, Point, Series
from ngauto.report.words import counted, gain, number, percent, sentence, shortened

MANY_CLASSES = 12  # past this, their tables are folded away
MAX_TEXTS = 4  # of a group; its photos take one line together
LONGEST_LABEL = 40  # in a legend


def error_analysis(audit: Audit) -> list[Section]:
    finished, metric = audit.history.finished, audit.facts.metric
    if finished is None or finished.errors is None:
        return []
    errors, on_test = finished.errors, finished.test.classes if finished.test else ()
    parts = [
        *_groups(errors.groups, metric),
        *_slices(errors, metric),
        *_suspects(errors.suspects),
        *_classes("test" if on_test else "dev", on_test or errors.classes),
        *_confusion(errors),
    ]
    return section("Error analysis", "", parts)


def _groups(groups: Sequence[ErrorGroup], metric: str) -> list[Section]:
    photos = any(example.thumbnail for group in groups for example in group.examples)
    things = "photo" if photos else "text"

    def blocks() -> Iterator[Block]:
        for group in groups:
            about = f" with {', '.join(map(repr, group.words))}" if group.words else ""
            worth = f"up to {gain(group.most_gain, metric)} to gain"
            mistake = sentence(group.mistake) if group.mistake else ""
            yield Text(f"{counted(group.rows, things)}{about}: {worth}", "name", mistake)
            examples = [_example(one) for one in group.examples]
            yield Bullets(examples, "photos") if photos else Bullets(examples[:MAX_TEXTS], "quotes")

    intro = f"With each group's worst few, and the gain in dev {metric} if the whole group were predicted perfectly."
    return section(f"The worst {things}s, grouped by likeness", intro, blocks())


def _example(example: Example) -> Text:
    where = example.identifier or f"{example.source}, row {example.row:,}"
    verdict = f"labelled {example.label}, predicted {example.predicted}"
    if example.thumbnail:
        return Text(verdict, aside=example.text or where, photo=example.thumbnail)
    return Text(example.text or "(empty)", aside=f"{verdict} · {where}")


def _slices(errors: ErrorAnalysis, metric: str) -> list[Section]:
    def loss(value: float) -> str:
        return percent(value) if errors.row_loss == "error rate" else number(value, digits=3)

    rows = [
        row(
            Text(one.where, "name"),
            f"{one.rows:,}",
            loss(one.error),
            loss(one.error_elsewhere),
            gain(one.most_gain, metric),
        )
        for one in errors.slices
        if one.error > one.error_elsewhere  # a log of format 1 can hold others
    ]
    if not rows and not errors.groups:  # texts and photos have few columns to slice by
        even = Text("No range or category of any one column has clearly more error than the rest.", "quiet")
        return section("Slices with high error", "", [even])
    headings = ("Dev rows where", "Rows", sentence(errors.row_loss)[:-1], "Elsewhere", "Most to gain")
    intro = f"The most to gain is the change in dev {metric} if all of a slice's rows were predicted perfectly."
    return section("Slices with high error", intro, table(headings, rows, "numbers"))


def _suspects(suspects: Sequence[Example]) -> list[Section]:
    columns: dict[str, list[Text | str]] = {
        "Row": [Text(f"{one.row:,}", aside=one.source) for one in suspects],
        "Identifier": [one.identifier for one in suspects],
        "Photo": [Text("", photo=one.thumbnail) if one.thumbnail else "" for one in suspects],
        "Text": [one.text for one in suspects],
        "Label": [one.label for one in suspects],
        "Predicted": [one.predicted for one in suspects],
        "Probability": ["" if one.confidence is None else percent(one.confidence) for one in suspects],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    return section(
        f"Suspect labels: {len(suspects)}",
        "A model that was not trained on these rows firmly disagrees with them. Rows count from 1, after the header.",
        table(list(filled), (row(*cells) for cells in zip(*filled.values(), strict=True)), "stacks suspects"),
        folded=True,
    )


def _classes(rung: str, scores: Sequence[ClassScore]) -> list[Section]:
    title, many = f"Each class, on {rung} rows", len(scores) > MANY_CLASSES
    if many:
        title, scores = f"{title}, worst first", sorted(scores, key=lambda one: one.f1 or 0.0)
    rows = (
        row(Text(one.label, "name"), f"{one.rows:,}", percent(one.precision), percent(one.recall), percent(one.f1))
        for one in scores
    )
    return section(title, "", table(("Class", "Rows", "Precision", "Recall", "F1"), rows, "numbers"), folded=many)


def _confusion(errors: ErrorAnalysis) -> list[Section]:
    labels = [one.label for one in errors.classes]
    rows = (
        row(Text(label, "name"), *(Text(f"{n:,}", "" if n else "quiet", bar=n / max(sum(counts), 1)) for n in counts))
        for label, counts in zip(labels, errors.confusion, strict=False)
    )
    return section(
        "Confusion matrix",
        "Counts of dev rows: the true class down the side, and the predicted class along the top.",
        table(("", *labels), rows, "matrix"),
        folded=len(labels) > MANY_CLASSES,
    )


def prediction_plots(audit: Audit) -> list[Section]:
    finished, facts = audit.history.finished, audit.facts
    if finished is None or finished.errors is None:
        return []
    curves, intro = finished.errors.curves, "On dev rows, each predicted by models that were not trained on it."
    if facts.task == "regression":
        return section("Residuals", intro, charts(_residual_plots(curves, facts.target), "pair"))
    plots = [_calibration_plot(curves, facts.classes), *_ranking_plots(curves, len(facts.classes))]
    return section("Calibration and ranking", intro, charts(plots))


def _binned(bins: Sequence[Bin]) -> list[Point]:
    return [Point(one.predicted, one.observed, one.low, one.high) for one in bins]


def _guide(name: str, *points: tuple[float, float]) -> Series:
    return Series(name, [Point(*point) for point in points], GREY, "dashed")


def _calibration_plot(curves: PredictionCurves, classes: Sequence[str]) -> Plot | None:
    if not curves.calibration:
        return None
    binary = len(classes) == 2
    return Plot(
        "Calibration",
        Axis("predicted probability", percent=True),
        Axis("share of positives" if binary else "share predicted right", percent=True),
        [_guide("perfect", (0, 0), (1, 1)), Series("observed, with 95% interval", _binned(curves.calibration))],
        caption=f"of {classes[-1]!r}" if binary else "of each row's likeliest class",
    )


def _ranking_plots(curves: PredictionCurves, classes: int) -> list[Plot]:
    if not curves.ranking:
        return []
    roc, precision_recall = [_guide("chance", (0, 0), (1, 1))], []
    for one, colour in zip(curves.ranking, PALETTE, strict=False):
        label = shortened(one.label, LONGEST_LABEL)
        roc.append(Series(f"{label}: AUC {one.roc_auc:.3f}", [Point(*xy) for xy in one.roc], colour, "curve"))
        name = f"{label}: average precision {one.average_precision:.3f}"
        precision_recall.append(Series(name, [Point(*xy) for xy in one.precision_recall], colour, "curve"))
    caption = "each class against the rest"
    if classes == 2:
        share, caption = curves.ranking[0].share, f"of {curves.ranking[0].label!r}"
        precision_recall.insert(0, _guide("chance", (0, share), (1, share)))
    elif classes > len(curves.ranking):
        caption = f"the {len(curves.ranking)} classes of lowest F1, each against the rest"
    rates = Axis("false positive rate", percent=True), Axis("true positive rate", percent=True)
    shares = Axis("recall", percent=True), Axis("precision", percent=True)
    return [
        Plot("ROC curve", *rates, roc, caption=caption),
        Plot("Precision and recall", *shares, precision_recall, caption=caption),
    ]


def _residual_plots(curves: PredictionCurves, target: str) -> list[Plot]:
    if not curves.scatter:
        return []
    predicted = [x for x, _ in curves.scatter]
    low, high, first, last = min(predicted), max(predicted), curves.residuals[0], curves.residuals[-1]
    cloud = Series("a dev row", [Point(*xy) for xy in curves.scatter], BLUE, "cloud")
    binned = Series("median, and 10th to 90th percentile", _binned(curves.residuals))
    return [
        Plot(
            f"Actual against predicted {target}",
            Axis("predicted"),
            Axis("actual"),
            [cloud, _guide("perfect", (low, low), (high, high))],
            caption=f"{len(predicted)} rows, drawn at random",
        ),
        Plot(
            "Residuals",
            Axis("predicted"),
            Axis("actual − predicted"),
            [_guide("", (first.predicted, 0), (last.predicted, 0)), binned],
            caption="above zero, the model predicts too little",
        ),
    ]
