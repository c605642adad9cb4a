"""Changes to a photo that keep its label: for variety, or to make it look like a deployment photo.

The setting `augment.photos` lists them, as in "flip crop colour" or "background brightness=0.8". Those in ALTERATIONS
are random, and seeded by the photo's content. The others scale a property by the factor after the equals sign.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage

from ngauto.io.image_summary import PLAIN_TOLERANCE, border_pixels
from ngauto.utils.arrays import Array

MIN_CROP = 0.7  # of each side, so about half of the area: less would often cut the subject out
COLOUR_JITTER = 0.25  # the most by which brightness, contrast and saturation change
BLUR_RADIUS = 1 / 128  # of the side, for a photo that is to lose half of its sharpness
BACKGROUND_SCALES = (2, 6, 24)  # blotches along a side, at each scale of a made-up background

_ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
}


def alter(picture: Image.Image, alterations: str, random: np.random.Generator) -> Image.Image:
    for alteration in alterations.split():
        name, _, factor = alteration.partition("=")
        picture = _scaled(picture, name, float(factor)) if factor else ALTERATIONS[name](picture, random)
    return picture


def _scaled(picture: Image.Image, name: str, factor: float) -> Image.Image:
    if name in _ENHANCERS:
        return _ENHANCERS[name](picture).enhance(factor)
    if name != "sharpness":
        raise ValueError(f"a photo has no property {name!r} to scale")
    if factor > 1:
        return ImageEnhance.Sharpness(picture).enhance(factor**2)
    return picture.filter(ImageFilter.GaussianBlur(BLUR_RADIUS * max(picture.size) * (1 / factor - 1)))


def _flip(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Always, since the unflipped photo is trained on too."""
    return ImageOps.mirror(picture)


def _crop(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    size = np.array(picture.size)
    kept = np.ceil(size * random.uniform(MIN_CROP, 1, 2)).astype(int)
    left, top = random.integers(size - kept + 1).tolist()
    return picture.crop((left, top, left + int(kept[0]), top + int(kept[1])))


def _colour(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    for enhancer in _ENHANCERS.values():
        picture = enhancer(picture).enhance(1 + random.uniform(-COLOUR_JITTER, COLOUR_JITTER))
    return picture


def _background(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Replaces a background of one colour, as a catalogue shot has, by blotches."""
    pixels = np.asarray(picture, dtype=np.float32)
    is_plain = (np.abs(pixels - np.median(border_pixels(pixels), axis=0)) < PLAIN_TOLERANCE * 255).all(axis=2)
    regions = ndimage.label(is_plain)[0]
    is_background = is_plain & np.isin(regions, border_pixels(regions))
    blotches = np.mean([_blotches(picture.size, scale, random) for scale in BACKGROUND_SCALES], axis=0)
    return Image.fromarray(np.where(is_background[..., None], blotches, pixels).astype(np.uint8))


def _blotches(size: tuple[int, int], scale: int, random: np.random.Generator) -> Array:
    coarse = Image.fromarray(random.integers(256, size=(scale, scale, 3), dtype=np.uint8))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))


ALTERATIONS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "flip": _flip,
    "crop": _crop,
    "colour": _colour,
    "background": _background,
}
