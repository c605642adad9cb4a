"""What the report says of models: the best of each family, and the recipe of the one delivered."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ngauto.recipe import describe_settings
from ngauto.record.audit import Audit
from ngauto.record.events import Delivered, Finished, Opened, Trial
from ngauto.record.history import ranked
from ngauto.report.blocks import Row, Section, Text, row, section, table
from ngauto.report.words import NO_VALUE, counted, duration, listed, number, percent

USERS_FAMILY = "estimator"  # what recipes call the user's own model
MAX_FAMILIES_NAMED = 8
MANY_MEMBERS = 8  # past this, their table is folded away


def model_name(facts: Opened, family: str) -> str:
    if family != USERS_FAMILY:
        return family
    return facts.model_name or "your own"  # a log of format 1 has no name for it


def members_of(audit: Audit) -> list[Delivered]:
    """Of the delivered model, or of the best so far, by falling share."""
    history = audit.history
    if delivered := history.refitted or history.finished:
        members = list(delivered.members)
    else:
        champion = history.champion
        members = [Delivered(recipe=one, share=champion.share(one), refitted=False) for one in champion.recipes]
    return sorted(members, key=lambda member: -member.share)


def describe_model(audit: Audit) -> str:
    """A blend is summed up by family, since it may have dozens of members."""
    members = members_of(audit)
    if len(members) == 1:
        return model_name(audit.facts, members[0].recipe.family)
    shares = [f"{share:.0%} {model_name(audit.facts, family)}" for family, share in _family_shares(audit).items()]
    return f"a blend of {len(members)} models ({listed(shares, MAX_FAMILIES_NAMED)})"


def _family_shares(audit: Audit) -> dict[str, float]:
    shares: dict[str, float] = defaultdict(float)
    for member in members_of(audit):
        shares[member.recipe.family] += member.share
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def leaderboard(audit: Audit) -> list[Section]:
    history, metric = audit.history, audit.facts.metric
    if history.began is None or not history.rounds:
        return []
    headings = ("Family", f"Best dev {metric}", "Its train score", "Time for a fit", "Trials", "Share of the model")
    intro = "The best single model of each family, compared on the same dev rows."
    tried_in_rounds = {recipe.family for past in history.rounds for recipe in history.tried_in(past)}
    fitted = {trial.recipe.family for trial in history.trials.values()}
    if yardsticks := sorted(fitted - tried_in_rounds - {recipe.family for recipe in history.start.champion.recipes}):
        intro += f" Fitted only to estimate the reference level: {', '.join(yardsticks)}."
    return section("Leaderboard", intro, table(headings, _leaderboard_rows(audit), "numbers"))


def _leaderboard_rows(audit: Audit) -> Iterator[Row]:
    history, metric, shares = audit.history, audit.facts.metric, _family_shares(audit)
    counts = Counter(trial.recipe.family for trial in history.trials.values())
    best: dict[str, Trial] = {}
    for trial in ranked(history.settled_trials()):
        if trial.status == "done":
            best.setdefault(trial.recipe.family, trial)
    if len(members_of(audit)) > 1:
        errors = history.diagnosis.errors
        scores = number(errors.dev, metric), number(errors.train, metric)
        yield row(Text("the blend", "name"), *scores, NO_VALUE, NO_VALUE, "100%", style="total")
    for family, trial in best.items():
        yield row(
            Text(model_name(audit.facts, family), "name"),
            number(trial.dev, metric),
            number(trial.train, metric),
            duration(trial.seconds / max(trial.fits, 1)),
            f"{counts[family]:,}",
            f"{shares[family]:.0%}" if family in shares else NO_VALUE,
        )
    for family in sorted(counts.keys() - best.keys()):
        statuses = {trial.status for trial in history.trials.values() if trial.recipe.family == family}
        why = "on an earlier split" if "done" in statuses else " or ".join(sorted(statuses))
        name = Text(model_name(audit.facts, family), "quiet")
        yield row(name, Text(why, "quiet"), NO_VALUE, NO_VALUE, f"{counts[family]:,}", NO_VALUE)


def recipe(audit: Audit) -> list[Section]:
    finished = audit.history.finished
    if audit.diagnosis is None:
        return []
    members = members_of(audit)
    rows = (
        row(
            Text(model_name(audit.facts, member.recipe.family), "name", _trained_on(member)),
            percent(member.share),
            Text(describe_settings(member.recipe.settings) or "its defaults", "code"),
        )
        for member in members
    )
    blocks = table(("Model", "Share", "Hyperparameters and feature steps"), rows, "stacks members")
    if len(members) > MANY_MEMBERS:
        blocks = [*section(counted(len(members), "member"), "", blocks, folded=True)]
    notes = [Text(line) for line in handover(finished)] if finished else []
    for line in paste_lines(audit.facts, finished) if finished else ():
        notes += [Text(line.text), Text(line.aside, "code")]
    title = "The model" if finished else "The model so far"
    return section(title, "", [*blocks, *notes])


def _trained_on(member: Delivered) -> str:
    how = "refitted" if member.refitted else "as fitted in the search"
    return f"{how}, on {counted(member.rows, 'row')}" if member.rows else how


def paste_lines(facts: Opened, finished: Finished) -> list[Text]:
    """How to make the user's own model into the delivered one: each sentence has its code as an aside."""
    lines = []
    if finished.paste:
        call = "train(X, y, " if facts.config.get("model", {}).get("train") else "set_params("
        lines.append(Text("Parameters to paste into your own model:", aside=f"{call}**{finished.paste!r})"))
    if finished.steps:
        needed = "ngauto also applies these steps, which no parameter of your model replaces:"
        lines.append(Text(needed, aside=describe_settings(finished.steps)))
    return lines


def handover(finished: Finished) -> list[str]:
    """What a user of the delivered model must know about it."""
    lines = []
    if finished.threshold is not None:
        lines.append(f"The model predicts the positive class above probability {finished.threshold:.3g}.")
        if finished.test and finished.test.classes:
            positive = finished.test.classes[-1]
            lines.append(f"On test, precision is {percent(positive.precision)} and recall {percent(positive.recall)}.")
    if finished.distilled:
        lines.append("To meet goal.max_latency, it is delivered as one small model that was distilled from this.")
    if finished.row_seconds:
        lines.append(f"Predicting one row takes {1000 * finished.row_seconds:.2g} ms.")
    if finished.monotone_verified:
        lines.append(f"Monotone constraints verified: {', '.join(finished.monotone_verified)}.")
    if finished.plain_file:
        lines.append(f"Your fitted model, which loads without ngauto, is {finished.plain_file} in the run folder.")
    return lines
