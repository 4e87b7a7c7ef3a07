"""The files that the timing benchmark reads, made from the pictures that scikit-image bundles."""

from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps
from skimage import data

import srr_core

CAMERA = {"name": "camera", "blur": 0.5}
FACE = 128  # pixels a side of the portrait, in the sharp scene
_PHOTOS = ("brick", "chelsea", "coffee", "coins", "grass", "gravel", "immunohistochemistry")


@cache
def _photos():
    return [Image.fromarray(getattr(data, name)()).convert("L") for name in _PHOTOS]


def _mosaic(side, cell, rng):
    """Return squares of photographs, each from a random place and at a random angle and zoom."""
    canvas = Image.new("L", (side, side))
    for corner in np.ndindex(2 * (-(-side // cell),)):
        photo = _photos()[rng.integers(len(_PHOTOS))]
        turn = rng.uniform(0.8, 1.2) * np.exp(2j * np.pi * rng.random())
        middle = complex(*(rng.uniform(cell, n - cell) for n in photo.size))
        start = middle - turn * cell * (1 + 1j) / 2
        affine = (turn.real, -turn.imag, start.real, turn.imag, turn.real, start.imag)
        square = photo.transform((cell, cell), Image.AFFINE, affine, Image.BILINEAR)
        canvas.paste(square, (cell * corner[0], cell * corner[1]))
    return canvas


@cache
def scene(side, seed=0):
    """Return a sharp picture with one face in its middle.

    Two mosaics on different grids are blended, so that no part looks like another.
    """
    rng = np.random.default_rng(seed)
    picture = Image.blend(_mosaic(side, 140, rng), _mosaic(side, 101, rng), 0.5)
    picture = ImageOps.autocontrast(picture, 0.1)
    head = Image.fromarray(data.astronaut()[35:195, 145:305]).convert("L")
    if not seed:
        picture.paste(head.resize((FACE, FACE)), 2 * ((side - FACE) // 2,))
    return picture


def observed(sharp, scale=2, degradation=CAMERA, color=False):
    """Return what an 8-bit camera with noise of 3 grey levels records."""
    seen = srr_core.degrade(
        np.asarray(sharp), scale, degradation=degradation, noise=3, rng=0, color=color
    )
    return srr_core.cast(seen, np.dtype(np.uint8))[0]


def measured_psf(side):
    """Return a tilted, elliptical spot with a halo and noise, which no few separable terms fit."""
    rows, cols = np.indices((side, side)) - side // 2
    radius = np.hypot(0.8 * rows + 0.6 * cols, 1.3 * (0.8 * cols - 0.6 * rows))
    spot = (1 + (radius / (0.8 + side / 40)) ** 2) ** -1.8
    return (spot + np.random.default_rng(0).normal(0, 2e-4, spot.shape)).astype(np.float32)


def _references(folder, side):
    """Write a turned, brighter view of the scene, among seven pictures of other things."""
    folder.mkdir()
    view = scene(2 * side).rotate(2, Image.BILINEAR, translate=(5, 3))
    view.point(lambda level: 255 * (level / 255) ** 0.8).save(folder / "view.tif")
    for seed in range(1, 8):
        scene(512, seed).save(folder / f"other-{seed}.tif")


def _pixels(kind, side):
    if kind == "psf":
        return measured_psf(side)
    if kind == "stack":
        frames = observed(scene(2 * 32 * side)).reshape(32, side, 32, side).swapaxes(1, 2)
        return frames.reshape(-1, side, side)[:1000]
    if kind == "rgb":
        return observed(np.dstack([scene(2 * side, seed) for seed in range(3)]), color=True)
    if kind == "blurred":
        psf = {"name": "kernel", "psf": measured_psf(65), "grid": "input"}
        return observed(scene(2 * side), degradation=psf)
    return observed(scene(2 * side))


def make(path: Path):
    """Write the file or folder whose name is KIND-SIDE, such as `grey-64.tif`, unless it exists."""
    if path.exists():
        return
    kind, side = path.stem.split("-")
    if kind == "references":
        _references(path, int(side))
    elif path.suffix == ".png":
        Image.fromarray(_pixels(kind, int(side))).save(path)
    else:
        tifffile.imwrite(path, _pixels(kind, int(side)))
