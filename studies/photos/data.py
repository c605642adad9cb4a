"""Draws small parts: upright on white for the catalogue, and at any angle on a stained bench for deployment."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

FOLDER = Path(__file__).parent / "runs" / "pictures"
PARTS = ("bolt", "gear", "nut", "spring", "washer")
SIDE = 160
CENTRE = SIDE // 2


def outline(part, random):
    """A mask that is white where the part is."""
    mask = Image.new("L", (SIDE, SIDE))
    pen, radius = ImageDraw.Draw(mask), random.uniform(0.2, 0.34) * SIDE
    top, bottom = CENTRE - radius, CENTRE + radius
    if part == "bolt":
        pen.rectangle([CENTRE - radius / 5, top, CENTRE + radius / 5, bottom], fill=255)
        pen.rectangle([CENTRE - radius / 2, top, CENTRE + radius / 2, top + radius / 3], fill=255)
        return mask
    if part == "spring":
        heights = np.linspace(top, bottom, random.integers(8, 14))
        pen.line([(CENTRE + (-1) ** turn * radius / 2.5, y) for turn, y in enumerate(heights)], fill=255, width=4)
        return mask
    corners = {"gear": 4 * random.integers(8, 13), "nut": 6, "washer": 60}[part]
    reach = np.where((np.arange(corners) % 4 < 2) & (part == "gear"), 0.78 * radius, radius)
    angles = np.arange(corners) * 2 * np.pi / corners
    pen.polygon(list(zip(CENTRE + reach * np.cos(angles), CENTRE + reach * np.sin(angles), strict=True)), fill=255)
    hole = random.uniform(0.3, 0.5) * radius
    pen.ellipse([CENTRE - hole, CENTRE - hole, CENTRE + hole, CENTRE + hole], fill=0)
    return mask


def photo(part, on_bench, random):
    mask, background = outline(part, random), Image.new("RGB", (SIDE, SIDE), "white")
    if on_bench:
        mask = mask.rotate(
            random.uniform(0, 360), Image.Resampling.BILINEAR, translate=list(random.uniform(-22, 22, 2))
        )
        stains = random.normal((150, 115, 80), 12, 3) + random.normal(0, 28, (5, 14, 1))
        background = Image.fromarray(stains.clip(0, 255).astype(np.uint8)).resize((SIDE, SIDE))
    metal = Image.new("RGB", (SIDE, SIDE), tuple(random.integers(10, 110, 3).tolist()))
    return Image.composite(metal, background, mask)


def table(name, rows, on_bench, seed):
    random = np.random.default_rng(seed)
    FOLDER.mkdir(parents=True, exist_ok=True)
    parts, paths = random.choice(PARTS, rows), [FOLDER / f"{name}-{row}.jpg" for row in range(rows)]
    for part, path in zip(parts, paths, strict=True):
        photo(part, on_bench, random).save(path)
    return pd.DataFrame({"photo": [str(path.absolute()) for path in paths], "part": parts})


def catalogue():
    return table("catalogue", 200, on_bench=False, seed=0)


def workbench():
    return table("workbench", 100, on_bench=True, seed=1)


def later_workbench():
    return table("later", 150, on_bench=True, seed=2)
