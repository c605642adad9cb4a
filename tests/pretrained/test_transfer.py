"""What the remedy proposes, for a given time left and the encoders already tried."""

from dataclasses import replace

import pandas as pd
import pytest
from support import Runner

from ngauto.io.images import SUMMARY_NAMES
from ngauto.pretrained import hub
from ngauto.pretrained.catalogue import ENGLISH, PHOTOS
from ngauto.pretrained.options import EncoderOptions
from ngauto.pretrained.settings import embeddings_of
from ngauto.record.events import Trial
from ngauto.remedy import Decline
from ngauto.session.run import diagnose_start, open_session
from ngauto.session.situation import situation_of
from ngauto.strategies.transfer import Transfer

MINI, E5_SMALL, MPNET, E5_BASE = ENGLISH


def encoding_seconds(recipe):
    """10 s for MiniLM on whole texts, and for the small photo encoder at 112 pixels."""
    (embedding,) = embeddings_of(recipe)
    encoder = hub.describe(embedding.encoder)
    if encoder.reads == "image":
        return 10 * encoder.image_flops(embedding.size) / PHOTOS[0].image_flops(112)
    return 10 * encoder.text_flops(embedding.size) / MINI.text_flops(256)


@pytest.fixture(scope="module")
def text(tmp_path_factory, pool):
    notes = [f"this is the note with the number {number} on it" for number in range(200)]
    rows = pd.DataFrame({"note": notes, "y": [0, 1] * 100})
    with Runner(tmp_path_factory.mktemp("transfer"), pool).state(rows) as state:
        open_session(state)
        diagnose_start(state)
        situation = situation_of(state, state.history.start.diagnosis, state.round_budget())
    options = EncoderOptions(text=ENGLISH, unavailable=None)
    return replace(situation, encoders=options, encoding_seconds=encoding_seconds)


@pytest.fixture
def photos(text):
    shape = replace(text.shape, numeric=len(SUMMARY_NAMES), images=1, texts=0, words=0)
    return replace(text, shape=shape, encoders=EncoderOptions(image=PHOTOS, unavailable=None))


def rounds(situation, seconds, winner=None):
    """The first recipe of each round until the remedy declines. The latest leads, unless `winner` has been tried."""
    situation, firsts = replace(situation, seconds_left=seconds), []
    while not isinstance(proposal := Transfer().propose(situation), Decline):
        firsts.append(proposal.starts[0])
        trials = [Trial(recipe=it, version="", round=1, status="done") for it in reversed(firsts)]
        trials.sort(key=lambda trial: embeddings_of(trial.recipe)[0].encoder != (winner and winner.pinned))
        situation = replace(situation, trials=tuple(trials), leaders=tuple(trials))
    return firsts


def embeddings(recipes):
    return [(hub.describe(it.encoder), it.size) for recipe in recipes for it in embeddings_of(recipe)]


@pytest.mark.parametrize("winner, larger", [(MINI, [MPNET, E5_BASE]), (E5_SMALL, [E5_BASE, MPNET])])
def test_small_text_encoders_come_first_and_then_the_winners_series(text, winner, larger):
    *frozen, last = rounds(text, 1000, winner)
    assert embeddings(frozen) == [(encoder, 256) for encoder in (MINI, E5_SMALL, *larger)]
    assert (last.family, last.get("encoder")) == ("fine_tuned", winner.pinned)


def test_a_short_budget_cuts_long_texts(text):
    assert embeddings(rounds(text, 10))[0] == (MINI, 128)


@pytest.mark.parametrize(
    "seconds, expected",
    [
        (12, [(PHOTOS[0], 84)]),
        (50, [(PHOTOS[0], 112), (PHOTOS[0], 168)]),
        (400, [(PHOTOS[0], 224), (PHOTOS[1], 224)]),
    ],
)
def test_photos_get_more_pixels_before_a_larger_encoder(photos, seconds, expected):
    assert embeddings(it for it in rounds(photos, seconds) if it.family != "fine_tuned") == expected


def test_a_budget_too_short_for_any_encoder_is_the_reason_given(photos):
    assert "budget is too short" in Transfer().propose(replace(photos, seconds_left=1)).reason


def test_a_model_that_the_user_named_gets_the_vectors_and_is_not_replaced(text):
    assert {it.family for it in rounds(replace(text, may_replace=False), 1000)} == {text.subject.family}
