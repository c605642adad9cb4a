"""The step, the cache and the planning of the one-off encoding, with a stand-in for the network."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from ngauto.data.rows import Sample
from ngauto.features.problem import Fitting, Problem, Shape
from ngauto.metrics.objective import Objective
from ngauto.pretrained import hub
from ngauto.pretrained.catalogue import ENGLISH, PHOTOS
from ngauto.pretrained.encoding import Encoded, Encoding
from ngauto.pretrained.likeness import likeness_vectors
from ngauto.pretrained.settings import encoders_needed
from ngauto.pretrained.step import PretrainedVectors
from ngauto.recipe import Recipe
from ngauto.utils.arrays import NO_ROWS
from ngauto.workers.pool import Failure

PROBLEM = Problem(Objective(kind="log_loss"), (0, 1))
TEXT = Recipe(family="linear", settings={"features.text_encoder": ENGLISH[0].pinned})
PHOTO = Recipe(family="linear", settings={"features.image_encoder": PHOTOS[0].pinned, "features.image_size": 112})
NOTES = [f"this is the note with the number {number}" for number in range(40)]


def fitted(recipe, rows):
    count = len(rows)
    sample = Sample(rows, np.arange(count) % 2, np.ones(count), np.arange(count))
    return PretrainedVectors().fit_transform(recipe, sample, Fitting(PROBLEM))


def session(rows, counted=False):
    return Encoding(rows, NO_ROWS, None, counted)


def carry_out(tasks, rows):
    return [task.run(SimpleNamespace(sample=SimpleNamespace(rows=rows)), 1) for task in tasks]


def test_each_distinct_cell_is_encoded_once_across_folds(network, make_rows):
    rows = make_rows([*NOTES, *NOTES[:5], ""])
    for fold in (np.arange(30), np.arange(10, 46)):
        transform, _ = fitted(TEXT, rows.take(fold))
        x = transform(rows).x
    assert sorted(network.encoded) == sorted(NOTES)
    assert np.array_equal(x[:5, :384], x[40:45, :384])


def test_vectors_are_centred_on_the_training_rows_alone(network, make_rows):
    rows = make_rows(NOTES)
    transform, train = fitted(TEXT, rows.take(np.arange(20)))
    assert np.allclose(train.rows.x[:, :384].mean(axis=0), 0, atol=1e-6)
    assert np.array_equal(transform(rows).x[:20], train.rows.x)


def test_a_photo_is_cached_by_its_content(network, make_rows, pictures, tmp_path):
    paths = pictures.several(4)
    transform, train = fitted(PHOTO, make_rows(photos=paths))
    moved = str(shutil.copy(paths[0], tmp_path / "moved.jpg"))
    pictures.draw(9).save(paths[1])
    x = transform(make_rows(photos=[moved, paths[1]])).x
    assert network.encoded[4:] == [paths[1]]
    assert np.array_equal(x[0], train.rows.x[0])


def test_a_damaged_cache_file_is_made_again(network, make_rows):
    rows = make_rows(NOTES)
    _, before = fitted(TEXT, rows)
    (file,) = Path(rows.cache).rglob("*.npy")
    file.write_bytes(file.read_bytes()[:500])
    assert np.array_equal(fitted(TEXT, rows)[1].rows.x, before.rows.x)


def test_the_members_of_a_blend_share_the_vectors_of_new_rows(network, make_rows):
    members = [fitted(TEXT, make_rows(NOTES[:count]))[0] for count in (10, 20)]
    network.encoded.clear()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda member: member(make_rows(["never seen"], cached=False)), members))
    assert network.encoded == ["never seen"]


@pytest.mark.parametrize("alterations", ["", "flip crop colour"])
def test_the_step_gives_the_shape_that_it_forecasts(network, make_rows, pictures, alterations):
    rows = replace(make_rows(NOTES[:6], pictures.several(6)), words=sparse.eye(6, format="csr"))
    two = f"{ENGLISH[0].pinned} + {ENGLISH[2].pinned}"
    recipe = PHOTO.changed({"features.text_encoder": two, "features.words": False, "augment.photos": alterations})
    shape = Shape(PROBLEM, 6, rows.x.shape[1], words=1, texts=1, images=1)
    forecast, (_, train) = PretrainedVectors().shape_after(recipe, shape), fitted(recipe, rows)
    assert train.rows.x.shape == (forecast.rows, forecast.numeric)
    assert train.rows.joint == forecast.vectors == 384 + 768 + 384
    assert train.rows.x[:6, -1].tolist() == list(range(6))
    assert train.rows.words is None


def test_altered_photos_are_added_to_training_and_never_predicted_from(network, make_rows, pictures):
    rows = make_rows(photos=pictures.several(6))
    transform, train = fitted(PHOTO.changed({"augment.photos": "flip"}), rows)
    assert np.array_equal(transform(rows).x, train.rows.x[:6])
    assert not np.allclose(train.rows.x[6:], train.rows.x[:6])
    assert train.unit.tolist() == [*range(6)] * 2


def test_the_tasks_leave_the_fits_nothing_to_encode(network, make_rows, pictures):
    rows = make_rows(NOTES[:8], [*pictures.several(7), ""])
    recipe, encoding = TEXT.changed(PHOTO.settings | {"augment.photos": "flip"}), session(rows)
    assert encoding.seconds([recipe]) > 0
    assert encoding.learn(recipe, carry_out(encoding.tasks(recipe), rows)) is None
    fitted(recipe, rows)
    assert len(network.encoded) == 8 + 2 * 7
    assert encoding.seconds([recipe]) == 0


def test_a_resumed_session_encodes_only_what_is_left(network, make_rows):
    rows = make_rows([f"{number} " + "word " * 300 for number in range(100)])
    first = session(rows, counted=True)
    tasks = first.tasks(TEXT)
    carry_out(tasks[:1], rows)
    resumed = session(rows, counted=True)
    assert 0 < resumed.seconds([TEXT]) < first.seconds([TEXT])
    carry_out(resumed.tasks(TEXT), rows)
    assert len(network.encoded) == 100


def test_recipes_that_share_an_encoder_pay_for_it_once(network, make_rows):
    encoding = session(make_rows(NOTES))
    assert encoding.seconds([TEXT, TEXT.changed({"lambda": 3})]) == encoding.seconds([TEXT])
    assert encoding.seconds([Recipe(family="linear")]) == 0


@pytest.mark.parametrize("counted, growth", [(False, 3), (True, 1)])
def test_measured_speed_corrects_the_estimate_unless_trials_are_counted(network, make_rows, counted, growth):
    larger, estimates = TEXT.changed({"features.text_encoder": ENGLISH[2].pinned}), []
    for slowness in (1, 3):
        encoding = session(make_rows(NOTES), counted)
        results = [Encoded(slowness * it.estimated_seconds, it.estimated_seconds) for it in encoding.tasks(TEXT)]
        encoding.learn(TEXT, results)
        estimates.append(encoding.seconds([larger]))
    assert estimates[1] == pytest.approx(growth * estimates[0])


def test_an_encoder_that_fails_is_offered_no_more(network, make_rows):
    encoding = session(make_rows(NOTES))
    assert encoding.learn(TEXT, [Failure("the disk is full")]) == "the disk is full"
    assert encoding.options().text == ENGLISH[1:]


def test_a_model_names_its_encoder_and_says_so_when_the_extra_is_missing(monkeypatch):
    assert encoders_needed([TEXT, TEXT, Recipe(family="linear")]) == [
        {"name": ENGLISH[0].name, "revision": ENGLISH[0].revision, "reads": "text"}
    ]
    monkeypatch.setattr(hub, "extra_is_installed", lambda: False)
    with pytest.raises(hub.EncoderUnavailable, match=r"all-MiniLM-L6-v2.*ngauto\[pretrained\]"):
        hub.files_of(ENGLISH[0].pinned)


def test_likeness_comes_from_cached_vectors_and_encodes_nothing(network, make_rows, pictures):
    rows = make_rows(photos=pictures.several(5))
    assert likeness_vectors(rows, [PHOTO]).shape == (5, len(rows.image_summaries))
    assert not network.encoded
    fitted(PHOTO, rows)
    assert likeness_vectors(rows, [PHOTO]).shape == (5, 384)
