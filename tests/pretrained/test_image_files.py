import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps

from ngauto.errors import InputError
from ngauto.io import images


def pixels(path):
    return np.asarray(images.decode(path, 200), dtype=float)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_photo_is_turned_as_its_exif_says(pictures, suffix):
    upright, exif = pictures.draw(0), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = pictures.save(upright.rotate(90, expand=True), f"side.{suffix}", exif=exif, quality=95)
    assert np.abs(pixels(path) - upright).mean() < 3


@pytest.mark.parametrize("mode, suffix", [("L", "jpg"), ("CMYK", "jpg"), ("LA", "png"), ("P", "png"), ("RGBA", "webp")])
def test_every_colour_mode_reads_alike(pictures, mode, suffix):
    grey = pictures.draw(0).convert("L")
    path = pictures.save(grey.convert(mode), f"a.{suffix}", quality=95)
    assert np.abs(pixels(path) - grey.convert("RGB")).mean() < 2


def test_sixteen_bits_of_grey_are_scaled_and_not_clipped(pictures):
    grey = pictures.draw(0).convert("L")
    path = pictures.save(Image.fromarray(np.asarray(grey, dtype=np.uint16) * 257), "deep.png")
    assert np.array_equal(pixels(path), grey.convert("RGB"))


def test_what_is_transparent_is_white(pictures):
    assert pixels(pictures.save(Image.new("RGBA", (1, 1), (9, 9, 9, 0)), "clear.png")).min() == 255


def test_a_large_jpeg_is_decoded_at_a_reduced_size(pictures):
    path = pictures.save(pictures.draw(0, (1600, 1200)), "large.jpg")
    assert images.decode(path, 128).size == (200, 150)


def test_missing_and_broken_files_are_named_with_their_rows(pictures, tmp_path):
    good, cut, text = pictures.several(3)
    Path(cut).write_bytes(Path(cut).read_bytes()[:900])
    Path(text).write_text("<html>Not found</html>")
    with pytest.raises(InputError) as raised:
        images.check([good, None, str(tmp_path / "gone.jpg"), cut, text], "photo", "train.csv")
    assert str(raised.value).startswith(f"train.csv, column 'photo', row 3: {tmp_path}/gone.jpg does not exist; ")
    assert f"row 4: {cut} cannot be read" in str(raised.value)
    assert f"row 5: {text} is not a JPEG" in str(raised.value)


def test_an_empty_cell_is_a_missing_value(pictures):
    cells = [*pictures.several(1), None, "", np.nan]
    assert np.isnan(images.summaries(cells)).all(axis=1).tolist() == [False, True, True, True]
    assert (images.picture_ids(cells) == 0).tolist() == [False, True, True, True]


def test_a_file_that_is_replaced_is_read_again(pictures):
    (path,) = pictures.several(1)
    before = images.summaries([path]), images.digests([path])
    pictures.draw(1, (50, 50)).save(path)
    assert not np.array_equal(images.summaries([path]), before[0])
    assert images.digests([path]) != before[1]


def test_copies_share_an_id_in_any_order(pictures, tmp_path):
    originals, picture = pictures.several(30), pictures.draw(0)
    copies = [
        str(shutil.copy(originals[0], tmp_path / "renamed.jpg")),
        pictures.save(picture, "lossless.png"),
        pictures.save(picture, "coarse.jpg", quality=40),
        pictures.save(picture.resize((1203, 901)), "larger.jpg"),
        pictures.save(ImageOps.mirror(picture), "mirrored.jpg"),
    ]
    ids = images.picture_ids([*originals, *copies])
    assert set(ids[30:]) == {ids[0]}
    assert len(set(ids)) == 30
    assert np.array_equal(images.picture_ids([*originals, *copies][::-1]), ids[::-1])


def test_the_frames_of_a_fixed_camera_are_not_copies(pictures):
    frames = []
    for number in range(60):
        frame = pictures.draw(0)
        ImageDraw.Draw(frame).point((number + 20, 40), "black")
        frames.append(pictures.save(frame, f"{number}.png"))
    assert len(set(images.picture_ids(frames))) == 60


def test_a_folder_has_a_class_for_each_subfolder(pictures, tmp_path):
    for name in ("dog/b.PNG", "cat/2024/a.jpg", "cat/._a.jpg", ".thumbnails/c.jpg"):
        pictures.save(pictures.draw(0), name)
    (tmp_path / "cat/notes.txt").touch()
    assert images.read_folder(tmp_path, "animal").to_dict("list") == {
        "image": [f"{tmp_path}/cat/2024/a.jpg", f"{tmp_path}/dog/b.PNG"],
        "animal": ["cat", "dog"],
    }
    assert list(images.read_folder(tmp_path / "dog", "animal")) == ["image"]


def test_only_names_of_files_that_exist_are_plainly_images(pictures, tmp_path):
    pictures.save(pictures.draw(0), "shots/a.jpg")
    assert images.plainly_images(["shots\\a.jpg", None, " shots/a.jpg", "shots/gone.jpg"], tmp_path)
    assert not images.plainly_images(["logo.png", "banner.png"], tmp_path)
    assert not images.looks_like_paths(["https://example.com/a.jpg"])


def test_a_thumbnail_is_small_and_a_lost_file_has_none(pictures, tmp_path):
    assert Image.open(io.BytesIO(images.thumbnail(pictures.several(1)[0]))).size == (96, 72)
    assert images.thumbnail(str(tmp_path / "gone.jpg")) is None
