"""For tables whose leading columns are pixels: edge histograms, and shifted and turned copies of the images."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array

# As in SIFT and HOG descriptors. Stored models depend on these, so a change needs a new version of `Gradients`.
DIRECTIONS = 8
CELLS = 6  # along each side: 4 to 5 pixels each, in the 28 or 32 that such tables usually have
SHARPENINGS = 2  # each squares the cosine to a direction, so that an edge counts for little beyond the nearest two
TINY = 1e-9  # spares a blank image a division by zero

IMAGES_AT_ONCE = 256  # so that the temporary arrays stay in the processor's cache
WARPS = 24  # distinct ones, shared among the images, since each is one sparse matrix product
STRETCH_PER_SHIFT = 1.5  # a stretch acts on half a side, so this moves the border a little less than the shift does


@dataclass(frozen=True)
class Gradients(Storable, kind="image_gradients"):
    """Replaces the pixels by a histogram of edge directions in each cell of a coarse grid, and its mean colour."""

    shape: tuple[int, ...]  # height, width, and perhaps channels

    def __call__(self, rows: Rows) -> Rows:
        pixels = int(np.prod(self.shape))
        starts = range(0, max(len(rows), 1), IMAGES_AT_ONCE)
        features = np.vstack([self._features(rows.x[start : start + IMAGES_AT_ONCE, :pixels]) for start in starts])
        width = features.shape[1]
        levels = np.concatenate([np.zeros(width, np.int64), rows.levels[pixels:]])
        return replace(rows, x=np.hstack([features, rows.x[:, pixels:]]), levels=levels, joint=width)

    def _features(self, pixels: Array) -> Array:
        height, width = self.shape[:2]
        channels = pixels.shape[1] // (height * width)
        images = np.nan_to_num(pixels).reshape(len(pixels), height, width, channels)
        pooling = np.kron(_pooling(height), _pooling(width))

        def histogram(planes: list[Array]) -> Array:
            cells = np.hstack([plane.reshape(len(pixels), height * width) @ pooling for plane in planes])
            return _root_of_shares(cells)

        edges = histogram(_edge_strengths(images.mean(axis=3)))
        if channels == 1:
            return edges
        return np.hstack([edges, histogram([images[..., channel] for channel in range(channels)])])


def _edge_strengths(grey: Array) -> list[Array]:
    """For each direction, how strongly the brightness rises that way at each pixel."""
    padded = np.pad(grey, ((0, 0), (1, 1), (1, 1)), mode="edge")
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    inverse_magnitude = 1 / (np.sqrt(down * down + across * across) + TINY)
    strengths = []
    for angle in np.arange(DIRECTIONS, dtype=np.float32) * (2 * np.pi / DIRECTIONS):
        strength = np.maximum(down * np.sin(angle) + across * np.cos(angle), 0)
        for _ in range(SHARPENINGS):
            strength *= strength * inverse_magnitude
        strengths.append(strength)
    return strengths


def _root_of_shares(histograms: Array) -> Array:
    """Shares ignore an image's contrast, and their roots keep its strongest edges from outweighing the rest."""
    sizes = np.abs(histograms)
    roots: Array = np.sqrt(sizes / (sizes.sum(axis=1, keepdims=True) + TINY))
    return roots


def _pooling(length: int) -> Array:
    """The weight of each pixel along a side in each cell: a Gaussian whose standard deviation is half a cell."""
    cells = min(CELLS, length)
    pixel_centres = (np.arange(length)[:, None] + 0.5) / length * cells
    cell_centres = np.arange(cells) + 0.5
    weights: Array = np.exp(-2 * (pixel_centres - cell_centres) ** 2).astype(np.float32)
    return weights


def moved(pixels: Array, shape: tuple[int, ...], shift: float, turn: float, random: np.random.Generator) -> Array:
    """Each image shifted by up to `shift` of its side, stretched about as much, and turned by up to `turn` degrees."""
    height, width = shape[:2]
    channels = pixels.shape[1] // (height * width)
    centre = np.array([[height - 1], [width - 1]]) / 2
    from_centre = np.indices((height, width)).reshape(2, -1) - centre
    warp_of_image, result = random.integers(WARPS, size=len(pixels)), np.empty_like(pixels)
    for warp in range(WARPS):
        angle = np.radians(random.uniform(-turn, turn))
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        stretch = random.uniform(-STRETCH_PER_SHIFT * shift, STRETCH_PER_SHIFT * shift, (2, 2))
        offset = random.uniform(-shift, shift, (2, 1)) * [[height], [width]]
        sources = (rotation + stretch) @ from_centre + centre + offset
        resampling = sparse.kron(_bilinear(sources, height, width), sparse.eye(channels)).astype(np.float32)
        chosen = warp_of_image == warp
        result[chosen] = (resampling @ pixels[chosen].T).T
    return result


def _bilinear(sources: Array, height: int, width: int) -> sparse.coo_matrix:
    """The matrix that interpolates an image at these (row, column) points. Beyond its edge, the edge repeats."""
    top_left, size = np.floor(sources).astype(np.int64), height * width
    corners = ([[0], [0]], [[0], [1]], [[1], [0]], [[1], [1]])
    weights, neighbours = [], []
    for corner in corners:
        weights.append(np.prod(1 - np.abs(sources - top_left - corner), axis=0))
        neighbours.append(np.ravel_multi_index(tuple(top_left + corner), (height, width), mode="clip"))
    places = (np.tile(np.arange(size), len(corners)), np.concatenate(neighbours))
    return sparse.coo_matrix((np.concatenate(weights), places), shape=(size, size))
