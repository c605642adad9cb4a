"""What is kept in memory of a picture: a few columns to learn from, and a miniature by which copies are found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ngauto.utils.arrays import Array, Index

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 64  # pixels of the square on which everything is measured
GRID = 4  # cells along each side, for colours and for edges
DIRECTIONS = 6  # of edges
MINIATURE_SIDE = 16
PLAIN_TOLERANCE = 0.04  # of the full range: JPEG leaves this much noise in a background of one colour

# Resizing and recompressing move a miniature by about 1 level of 255. Another shot of the same scene moves it by more.
COPY_MEAN_DISTANCE = 3.0  # levels, as a root mean square
COPY_MAX_DISTANCE = 20.0  # levels, in any one pixel
COPY_CONTRAST_SHARE = 0.1  # of the miniature's standard deviation, so that faint pictures do not all match
COPY_NEIGHBOURS = 6  # compared in full with each picture
MAX_COPIES = 20  # more files that look alike are frames of a fixed camera, whose small differences are the signal

APPEARANCE = ("brightness", "contrast", "saturation", "sharpness", "plain border")
SUMMARY_NAMES = (
    *APPEARANCE,
    "aspect ratio",
    *(f"{colour} in cell {cell}" for cell in range(GRID**2) for colour in ("red", "green", "blue")),
    *(f"edges {direction} in cell {cell}" for cell in range(GRID**2) for direction in range(DIRECTIONS)),
)
_CELL_OF_PIXEL = np.arange(GRID**2).reshape(GRID, GRID).repeat(SIDE // GRID, axis=0).repeat(SIDE // GRID, axis=1)


@dataclass(frozen=True, slots=True)
class ImageSummary:
    columns: Array  # float32, as SUMMARY_NAMES lists them
    miniature: Array  # uint8, (MINIATURE_SIDE, MINIATURE_SIDE, 3)


def summarise(picture: Image) -> ImageSummary:
    from PIL.Image import Resampling

    square = picture.resize((SIDE, SIDE), Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(square.convert("L"), dtype=np.float32) / 255
    saturation = np.asarray(square.convert("HSV"))[..., 1].mean() / 255
    down, across = np.gradient(grey)
    strength = np.hypot(down, across)
    direction = np.round(np.arctan2(down, across) * (DIRECTIONS / np.pi)).astype(np.int64) % DIRECTIONS
    edges = np.bincount((_CELL_OF_PIXEL * DIRECTIONS + direction).ravel(), strength.ravel(), GRID**2 * DIRECTIONS)
    border = border_pixels(grey)
    plain_border = np.mean(np.abs(border - np.median(border)) < PLAIN_TOLERANCE)
    sharpness = np.abs(np.diff(grey, n=2)).mean() / (np.abs(across).mean() + 1e-6)
    columns: list[Array] = [
        np.array([grey.mean(), grey.std(), saturation, sharpness, plain_border, picture.width / picture.height]),
        np.asarray(square.reduce(SIDE // GRID)).ravel() / 255,
        np.sqrt(edges / (edges.sum() + 1e-6)),
    ]
    miniature = square.resize((MINIATURE_SIDE, MINIATURE_SIDE), Resampling.BILINEAR)
    return ImageSummary(np.concatenate(columns, dtype=np.float32), np.array(miniature))


def border_pixels(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def copy_groups(summaries: Sequence[ImageSummary]) -> Index:
    """A number for each picture, which is equal for those that look like copies of one another."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    count = len(summaries)
    if count < 2:
        return np.arange(count)
    # Mean brightness on a coarse grid is short enough for a tree, and copies are at least as near in it.
    step = MINIATURE_SIDE // GRID
    miniatures = [it.miniature for it in summaries]
    coarse = np.array([it.reshape(GRID, step, GRID, step, 3).mean(axis=(1, 3, 4)) for it in miniatures])
    tree, pairs = KDTree(coarse.reshape(count, -1)), []
    for way in (1, -1):  # as they are, and mirrored, as a data set with augmented copies has them
        sought = coarse[:, :, ::way].reshape(count, -1)
        _, nearest = tree.query(sought, COPY_NEIGHBOURS + 1, distance_upper_bound=COPY_MEAN_DISTANCE * GRID)
        candidates = [(one, other) for one, near in enumerate(nearest) for other in near if other not in (one, count)]
        pairs += [
            (one, other) for one, other in candidates if _are_copies(miniatures[one][:, ::way], miniatures[other])
        ]
    ends = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    links = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    return np.where(np.bincount(groups)[groups] > MAX_COPIES, count + np.arange(count), groups)


def _are_copies(one: Array, other: Array) -> bool:
    difference = np.abs(one.astype(np.float32) - other)
    allowed = min(COPY_MEAN_DISTANCE, COPY_CONTRAST_SHARE * one.std(axis=(0, 1)).mean())
    return bool(difference.max() <= COPY_MAX_DISTANCE and np.sqrt(np.mean(difference**2)) <= allowed)
