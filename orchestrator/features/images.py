"""For tables whose leading columns are pixels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ngauto.data.rows import Rows
from ngauto.features.storable import Storable
from ngauto.utils.arrays import Array

DIRECTIONS = 8
CELLS = 6  # along each side
POSES = 24  # distinct shifts and turns; each is one sparse matrix product


@dataclass(frozen=True)
class Gradients(Storable, kind="image_gradients"):
    """Replaces the pixels by how much edge of each direction lies in each cell of a coarse grid."""

    shape: tuple[int, ...]

    def __call__(self, rows: Rows) -> Rows:
        pixels = int(np.prod(self.shape))
        parts = [self._histograms(rows.x[start : start + 256, :pixels]) for start in range(0, max(len(rows), 1), 256)]
        x = np.hstack([np.vstack(parts), rows.x[:, pixels:]])
        joint = x.shape[1] - (rows.x.shape[1] - pixels)
        return replace(rows, x=x, levels=np.concatenate([np.zeros(joint, np.int64), rows.levels[pixels:]]), joint=joint)

    def _histograms(self, pixels: Array) -> Array:
        height, width = self.shape[:2]
        channels = pixels.shape[1] // (height * width)
        images = np.nan_to_num(pixels).reshape(len(pixels), height, width, channels)
        padded = np.pad(images.mean(axis=3), ((0, 0), (1, 1), (1, 1)), mode="edge")
        down, across = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
        inverse_strength = 1 / (np.sqrt(down * down + across * across) + 1e-9)
        pooling = np.kron(_pooling(height), _pooling(width))
        cells = []
        for angle in np.arange(DIRECTIONS, dtype=np.float32) * (2 * np.pi / DIRECTIONS):
            along = np.maximum(down * np.sin(angle) + across * np.cos(angle), 0)
            for _ in range(2):  # narrows the response around its direction
                along *= along * inverse_strength
            cells.append(along.reshape(len(pixels), height * width) @ pooling)
        edges = np.hstack(cells)
        found = [edges]
        if channels > 1:  # colour says what edges cannot
            found.append(
                np.hstack([images[..., c].reshape(len(pixels), height * width) @ pooling for c in range(channels)])
            )
        return np.hstack([np.sqrt(np.abs(part) / (np.abs(part).sum(axis=1, keepdims=True) + 1e-9)) for part in found])


def _pooling(length: int) -> Array:
    cells = min(CELLS, length)
    distance = (np.arange(length)[:, None] + 0.5) / length * cells - (np.arange(cells) + 0.5)
    weights: Array = np.exp(-2 * distance**2).astype(np.float32)
    return weights


def moved(pixels: Array, shape: tuple[int, ...], shift: float, turn: float, random: np.random.Generator) -> Array:
    """Each image shifted by up to `shift` of its side, stretched as much, and turned by up to `turn` degrees."""
    height, width = shape[:2]
    centre = np.array([[height - 1], [width - 1]]) / 2
    grid = np.indices((height, width)).reshape(2, -1) - centre
    pose, result = random.integers(POSES, size=len(pixels)), np.empty_like(pixels)
    for number in range(POSES):
        angle = np.radians(random.uniform(-turn, turn))
        warp = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        warp += random.uniform(-1.5 * shift, 1.5 * shift, (2, 2))
        origin = warp @ grid + centre + random.uniform(-shift, shift, (2, 1)) * [[height], [width]]
        reading = sparse.kron(_bilinear(origin, height, width), sparse.eye(pixels.shape[1] // (height * width)))
        result[pose == number] = (reading.astype(np.float32) @ pixels[pose == number].T).T
    return result


def _bilinear(origin: Array, height: int, width: int) -> sparse.coo_matrix:
    corner, size = np.floor(origin).astype(np.int64), height * width
    weights, sources = [], []
    for offset in ([[0], [0]], [[0], [1]], [[1], [0]], [[1], [1]]):
        weights.append(np.prod(1 - np.abs(origin - corner - offset), axis=0))
        sources.append(np.ravel_multi_index(tuple(corner + offset), (height, width), mode="clip"))
    places = (np.tile(np.arange(size), 4), np.concatenate(sources))
    return sparse.coo_matrix((np.concatenate(weights), places), shape=(size, size))
