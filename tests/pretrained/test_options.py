"""Which encoders a table is offered, and how its photos are altered."""

import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from ngauto.errors import InputError
from ngauto.io.image_summary import APPEARANCE, summarise
from ngauto.pretrained import hub
from ngauto.pretrained.alterations import alter
from ngauto.pretrained.catalogue import ENGLISH, MULTILINGUAL
from ngauto.pretrained.encoding import Encoding
from ngauto.pretrained.options import resembling_alterations
from ngauto.utils.arrays import NO_ROWS

IN_ENGLISH = "The parcel came late and it was damaged, but you sent me another."


def session(rows, names=None, **options):
    return Encoding(rows, NO_ROWS, names, False, **options)


@pytest.mark.parametrize(
    "text, first",
    [
        (IN_ENGLISH, ENGLISH[0]),
        ("Het pakket was te laat en is beschadigd, of niet?", MULTILINGUAL[0]),
        ("No me ha llegado el paquete a tiempo.", MULTILINGUAL[0]),
        ("Посылка пришла поздно.", MULTILINGUAL[0]),
        ("荷物が遅れて届きました。", MULTILINGUAL[0]),
    ],
)
def test_the_language_decides_which_encoder_comes_first(network, make_rows, text, first):
    assert session(make_rows([text] * 9)).options().text[0] == first


def test_english_with_some_other_languages_is_offered_both_kinds(network, make_rows):
    offered = session(make_rows([IN_ENGLISH] * 9 + ["Das Paket kam zu spät."])).options().text
    assert offered[0] == ENGLISH[0]
    assert MULTILINGUAL[0] in offered


def test_a_plain_install_says_what_the_extra_would_do(make_rows, monkeypatch):
    monkeypatch.setattr(hub, "extra_is_installed", lambda: False)
    encoding = session(make_rows([IN_ENGLISH]))
    assert "'note'" in encoding.note
    assert "ngauto[pretrained]" in encoding.options().unavailable


@pytest.mark.parametrize("on_disk, says", [((), "goes on without"), (ENGLISH[1:2], "only the encoders that are here")])
def test_with_no_network_only_downloaded_encoders_are_offered(network, make_rows, monkeypatch, on_disk, says):
    def unreachable(name, revision):
        raise hub.EncoderUnavailable("Hugging Face cannot be reached.")

    monkeypatch.setattr(hub, "is_on_disk", on_disk.__contains__)
    monkeypatch.setattr(hub, "check_reachable", unreachable)
    encoding = session(make_rows([IN_ENGLISH]))
    assert encoding.options().text == on_disk
    assert says in encoding.note


def test_an_empty_list_of_encoders_turns_the_remedy_off(network, make_rows):
    encoding = session(make_rows([IN_ENGLISH]), ())
    assert (encoding.note, encoding.options().unavailable) == (None, "model.encoders is empty")


def test_an_encoder_in_a_folder_is_pinned_to_its_weights(network, make_rows, tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"vocab_size": 9, "dim": 32, "n_layers": 2}))
    (folder / "model.safetensors").write_bytes(b"first")
    (encoder,) = session(make_rows([IN_ENGLISH]), ["mine"], base=tmp_path).options().text
    assert (encoder.width, encoder.layers, hub.files_of(encoder.pinned)) == (32, 2, folder)
    (folder / "model.safetensors").write_bytes(b"trained further")
    with pytest.raises(InputError, match="has changed"):
        hub.files_of(encoder.pinned)


@pytest.mark.parametrize("name, says", [("./gone", "no folder"), (".", "no model.safetensors")])
def test_a_folder_that_holds_no_encoder_is_refused(tmp_path, name, says):
    with pytest.raises(InputError, match=f"model.encoders: .*{says}"):
        hub.pin(name, tmp_path)


def on_white(picture):
    canvas = Image.new("RGB", (160, 130), "white")
    canvas.paste(picture, (20, 20))
    return canvas


def grainy(picture):
    grain = np.random.default_rng(0).integers(256, size=(picture.height, picture.width, 3), dtype=np.uint8)
    return Image.blend(picture, Image.fromarray(grain), 0.3)


@pytest.mark.parametrize(
    "in_training, in_deployment, differs_in",
    [
        (Image.Image.copy, lambda picture: ImageEnhance.Brightness(picture).enhance(0.5), "brightness"),
        (Image.Image.copy, lambda picture: ImageEnhance.Color(picture).enhance(0.4), "saturation"),
        (grainy, lambda picture: grainy(picture).filter(ImageFilter.GaussianBlur(1.5)), "sharpness"),
        (on_white, Image.Image.copy, "plain border"),
    ],
)
def test_altered_training_photos_resemble_deployment(make_rows, pictures, in_training, in_deployment, differs_in):
    training = [in_training(pictures.draw(seed)) for seed in range(25)]
    deployment = [in_deployment(pictures.draw(seed)) for seed in range(25, 50)]
    paths = [pictures.save(picture, f"{number}.png") for number, picture in enumerate([*training, *deployment])]
    alterations, random = resembling_alterations(make_rows(photos=paths), np.arange(25, 50)), np.random.default_rng(0)
    before, after, aim = (
        np.mean([summarise(picture).columns[APPEARANCE.index(differs_in)] for picture in group])
        for group in (training, [alter(picture, alterations, random) for picture in training], deployment)
    )
    assert abs(after - aim) < abs(before - aim) / 2


def test_photos_that_are_alike_need_no_alteration(make_rows, pictures):
    assert resembling_alterations(make_rows(photos=pictures.several(200)), np.arange(100)) == ""


def test_a_new_background_leaves_the_subject_as_it_was(pictures):
    subject = pictures.draw(0)
    subject.paste("white", (40, 30, 60, 50))
    altered = alter(on_white(subject), "background", np.random.default_rng(0))
    assert np.array_equal(altered.crop((20, 20, 140, 110)), subject)
    assert np.asarray(altered)[:20].max() < 255


@pytest.mark.parametrize("alteration", ["flip", "crop", "colour"])
def test_an_alteration_changes_the_photo_as_its_seed_says(pictures, alteration):
    first, again = (alter(pictures.draw(0), alteration, np.random.default_rng(1)) for _ in range(2))
    assert first == again != pictures.draw(0)
