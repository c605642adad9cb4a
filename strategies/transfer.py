"""transfer: a pretrained encoder's vectors as columns, and with time to spare, its top layers trained further.

Encoding is the cost, so a round buys one embedding: a cheap one first, whose time shows what else the budget allows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ngauto.pretrained.catalogue import Encoder
from ngauto.pretrained.settings import (
    ALTERED_PHOTOS,
    DEFAULT_PIXELS,
    DEFAULT_TOKENS,
    ENCODER_SETTINGS,
    FINE_TUNED,
    IMAGE_ENCODER,
    IMAGE_SIZE,
    JOINER,
    TEXT_ENCODER,
    TEXT_TOKENS,
    WORDS,
    Embedding,
    embeddings_of,
    name_and_revision,
)
from ngauto.remedy import Branch, Decline, Fit, Knob, Proposal, Recipe, Remedy, Settings, Situation

# Shares of the time left that one embedding may take. The rest is for tuning and blending the models that use it.
FIRST_SHARE = 0.15  # while the machine's speed is a guess
MAX_SHARE = 0.55
FURTHER_TEXT_SHARE = 0.35  # less, since a second text encoder may only tie with the first
TOKENS = (DEFAULT_TOKENS, 128, 64, 32)  # long texts are cut shorter where time is short
PIXELS = (56, 84, 112, 140, 168, 196, DEFAULT_PIXELS)
FAIR_PIXELS = 112  # under it, most of a photo's detail is lost, so it is worth more than FIRST_SHARE
MIN_PIXEL_GROWTH = 1.2  # for encoding the photos again to be worth it
OTHER_SERIES_COST = 1.5  # makes a larger encoder of the series that leads come before one of the same size
LAMBDA_STEPS = (0.1, -0.1)  # as shares of its range: a factor of 6 either way, for a linear model
CARRIED_OVER = ("adapt.way", "adapt.weight")

# Shares of the loss that a round may gain. The table of priors is learnt on tables without text or photos.
FIRST_PROMISE, LATER_PROMISE, FINE_TUNING_PROMISE = 0.5, 0.15, 0.15


class Transfer(Remedy):
    name = "transfer"
    gaps = ("variance", "mismatch", "bias")
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        if situation.encoders.unavailable:
            return Decline(situation.encoders.unavailable)
        frozen = [trial.recipe for trial in situation.leaders if trial.recipe.family != FINE_TUNED]
        best = next(filter(embeddings_of, frozen), None) or next(iter(frozen), situation.subject)
        situation = replace(situation, subject=best if situation.may_replace else situation.subject)
        if situation.columns_are_fixed:
            return situation.columns_are_fixed
        tried = {it for trial in situation.trials for it in embeddings_of(trial.recipe)}
        wanted = [_next_for_photos(situation, tried), _next_for_text(situation, tried)]
        # A kind of column that has no encoder yet has the most to gain.
        encoded = {it.reads for it in tried}
        if embedding := min(filter(None, wanted), key=lambda it: it.reads in encoded, default=None):
            return _frozen(situation, embedding, is_first=embedding.reads not in encoded)
        if not tried:
            return Decline("the budget is too short to encode every row, even with the smallest encoder")
        return _fine_tuned(situation)


def _settings(*embeddings: Embedding) -> Settings:
    """The step's settings for embeddings of one kind and size."""
    encoders, first = JOINER.join(it.encoder for it in embeddings), embeddings[0]
    if first.reads == "image":
        return {IMAGE_ENCODER: encoders, IMAGE_SIZE: first.size}
    return {TEXT_ENCODER: encoders, TEXT_TOKENS: 0 if first.size == DEFAULT_TOKENS else first.size}


def _within(situation: Situation, embeddings: Sequence[Embedding], share: float) -> list[Embedding]:
    recipes = (Recipe(family="linear").changed(_settings(it)) for it in embeddings)
    seconds = map(situation.encoding_seconds, recipes)
    return [it for it, needed in zip(embeddings, seconds, strict=True) if needed <= share * situation.seconds_left]


def _next_for_text(situation: Situation, tried: set[Embedding]) -> Embedding | None:
    """Which encoder suits a task cannot be foreseen, and they blend well, so each is tried, from the cheapest."""
    encoders, read_before = situation.encoders.text, [it for it in tried if it.reads == "text"]
    if not read_before:
        cuts = [Embedding(it.pinned, "text", tokens) for it in encoders[:1] for tokens in TOKENS]
        return next(iter(_within(situation, cuts, MAX_SHARE)), None)
    leading = {it.encoder for it in embeddings_of(situation.subject)}
    leading_series = {it.series for it in encoders if it.pinned in leading}

    def cost(encoder: Encoder) -> float:
        return float(encoder.text_flops(1) * (1 if encoder.series in leading_series else OTHER_SERIES_COST))

    tokens = max(it.size for it in read_before)
    candidates = [Embedding(it.pinned, "text", tokens) for it in sorted(encoders, key=cost)]
    return next(iter(_within(situation, [it for it in candidates if it not in tried], FURTHER_TEXT_SHARE)), None)


def _next_for_photos(situation: Situation, tried: set[Embedding]) -> Embedding | None:
    """For the same time, more pixels gain more than a larger encoder, so only the first is run on fewer."""
    if not situation.encoders.image:
        return None
    first, *others = situation.encoders.image
    sizes = [Embedding(first.pinned, "image", pixels // first.patch * first.patch) for pixels in PIXELS]
    sizes = [it for it in sizes if it.size]
    seen = max((it.size for it in tried if it.encoder == first.pinned), default=0)
    if not seen:
        cheap = _within(situation, sizes, FIRST_SHARE)
        fair = _within(situation, [it for it in sizes if it.size <= FAIR_PIXELS], MAX_SHARE)
        return max([*cheap, *fair], key=lambda it: it.size, default=None)
    sharper = [it for it in reversed(sizes) if it.size >= MIN_PIXEL_GROWTH * seen]
    larger = [Embedding(it.pinned, "image", DEFAULT_PIXELS) for it in others]
    return next(iter(_within(situation, [it for it in (*sharper, *larger) if it not in tried], MAX_SHARE)), None)


def _frozen(situation: Situation, embedding: Embedding, is_first: bool) -> Fit:
    """A study of the models that suit the new vectors."""
    subject, variants = situation.subject, _variants(situation.subject, embedding)
    starts = [subject.changed(variant) for variant in variants]
    if situation.may_replace:
        kept = {name: subject.get(name) for name in (*ENCODER_SETTINGS, *CARRIED_OVER)}
        linear = [it for variant in variants for it in _first_start(situation, "linear", kept | variant)]
        kernel = _first_start(situation, "kernel", kept | variants[0])
        # Trees and networks are slow on vectors, and seldom the best unless there are other columns too.
        own = starts[:1] if situation.encoders.other_columns else []
        starts = [*linear[:1], *kernel, *linear[1:], *own] or starts  # the quickest first
    branches = tuple(Branch(it, _lambda_knobs(situation, it)) for it in starts)
    first = branches[0]
    for step in LAMBDA_STEPS:
        starts.append(
            first.base.changed({name: it.turned(first.base.get(name), step) for name, it in first.knobs.items()})
        )
    what = f"the photos, at {embedding.size} pixels" if embedding.reads == "image" else "the text"
    reason = f"{_name(embedding)} brings what it learnt from far more data to {what}"
    # Tuning is wasted on vectors that are about to be replaced, so while encoders lead, the next is bought first.
    at_once = is_first or bool(embeddings_of(situation.champion.lead))
    promise = FIRST_PROMISE if is_first else LATER_PROMISE
    return Fit(reason, promise, branches, tuple(starts), brief=True, at_once=at_once)


def _variants(subject: Recipe, embedding: Embedding) -> list[Settings]:
    """A text's vectors are tried alone, beside the word counts, and beside the best vectors so far."""
    alone = _settings(embedding)
    if embedding.reads == "image":
        return [alone | {ALTERED_PHOTOS: ""}]
    earlier = [it for it in embeddings_of(subject) if it.reads == "text" and it.size == embedding.size]
    joined = [_settings(*earlier, embedding) | {WORDS: False}] if earlier else []
    return [alone | {WORDS: False}, *joined, alone | {WORDS: True}]


def _first_start(situation: Situation, name: str, steps: Settings) -> list[Recipe]:
    """The family's first start with these steps, or nothing if the run may not use that family."""
    family, recipe = situation.families.get(name), Recipe(family=name).changed(steps)
    if family is None or family.unsuitable(shape := situation.shape_after(recipe)):
        return []
    return [situation.within_time(recipe.changed(family.starts(shape, situation.fit_seconds)[0]))]


def _lambda_knobs(situation: Situation, recipe: Recipe) -> dict[str, Knob]:
    knobs = situation.families[recipe.family].knobs(situation.shape_after(recipe))
    return {name: knob for name, knob in knobs.items() if knob.role == "lambda"}


def _fine_tuned(situation: Situation) -> Proposal | Decline:
    family, embeddings = situation.families.get(FINE_TUNED), embeddings_of(situation.subject)
    if not embeddings or not situation.may_replace or family is None or family.unsuitable(situation.shape):
        return Decline("every encoder that the budget allows has been tried")
    if any(trial.recipe.family == FINE_TUNED for trial in situation.trials):
        return Decline("the best encoder has been fine-tuned, and other remedies tune that model")
    adapted = {"adapt.way": "pooled"} if situation.subject.adapted else {}
    for embedding in reversed(embeddings):
        params = family.starts(situation.shape, situation.fit_seconds)[0]
        params |= {"encoder": embedding.encoder, "reads": embedding.reads, "size": embedding.size}
        # A fit for each fold, in turns of as many as there are workers, and then the final fit.
        turns = math.ceil(situation.plan.folds / situation.workers) + 1
        seconds = family.seconds(params, situation.shape) / situation.encoders.speed
        if turns * seconds <= MAX_SHARE * situation.seconds_left:
            recipe = Recipe(family=FINE_TUNED).changed(params | adapted)
            reason = f"there is time to train the top layers of {_name(embedding)} on these labels"
            return Fit(reason, FINE_TUNING_PROMISE, (Branch(recipe),), (recipe,), brief=True)
    return Decline("a larger encoder, or fine-tuning this one, needs a longer budget or a GPU")


def _name(embedding: Embedding) -> str:
    return name_and_revision(embedding.encoder)[0]
