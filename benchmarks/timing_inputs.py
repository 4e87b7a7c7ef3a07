"""The files that the timing benchmark reads, made from the pictures that scikit-image bundles."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage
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
    return seen.clip(0, 255).round().astype(np.uint8)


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


def _volume(side):
    """Return a widefield z-stack of scattered points, with its optics."""
    rng, shape = np.random.default_rng(0), (32 if side < 512 else 64, side, side)
    light = ndimage.gaussian_filter(np.float32(2e5) * (rng.random(shape) < 2e-4), (2.5, 1.3, 1.3))
    lens = {"numerical_aperture": 1.4, "refractive_index": 1.515}
    optics = (lens | {"mode": "widefield", "wavelength": 520},)
    counts = rng.poisson(light + 100).astype(np.uint16)
    return srr_core.ImageFile(counts, "ZYX", (0.08, 0.08), optics=optics, z_step=0.2)


def _burst(side, count):
    """Return frames of one scene, each shifted at random."""
    shifts, sharp = np.random.default_rng(0).uniform(-4, 4, (count, 2)), scene(2 * side)
    views = [sharp.rotate(0.2, Image.BICUBIC, translate=tuple(shift)) for shift in shifts]
    return srr_core.ImageFile(observed(np.stack(views)).astype(np.uint16), "TYX")


def _write_series(path, image):
    """Write frames in the format that the name gives. The tests have a writer of CZI."""
    if path.suffix == ".czi":
        writers = runpy.run_path(str(Path(__file__).parents[1] / "tests/vendor_files.py"))
        writers["write_czi"](path, [(frame, {"T": k}) for k, frame in enumerate(image.pixels)])
    elif path.suffix == ".dv":
        import mrc

        mrc.save(image.pixels, str(path), zAxisOrder="t")
    else:
        srr_core.write_image(path, image)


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
    kind, side = path.name.partition(".")[0].split("-")
    if kind == "references":
        _references(path, int(side))
    elif kind == "volume":
        srr_core.write_image(path, _volume(int(side)))
    elif kind == "burst":
        srr_core.write_image(path, _burst(int(side), 8 if int(side) < 512 else 32))
    elif kind == "series":
        _write_series(path, _burst(int(side), 8))
    elif path.suffix == ".png":
        Image.fromarray(_pixels(kind, int(side))).save(path)
    else:
        tifffile.imwrite(path, _pixels(kind, int(side)))
