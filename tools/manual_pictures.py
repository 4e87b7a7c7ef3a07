"""Redraw the gallery, the comparisons of methods and the README's picture, as for a new model.

python tools/manual_pictures.py
"""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, signal
from skimage import data

import srr_core
from srr_core.evaluation.demo import write_demo
from srr_core.evaluation.experiment import run_experiment
from srr_plugins.degradations.microscope import Microscope

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
CAMERA = {"name": "camera", "blur": 0.4}
PRIORS = ["tikhonov", "lorentzian", {"name": "gcrf", "model": "linear"}, "gcrf"]
SCALE, ZOOM, COLUMNS = 2, 2, 4
# For each picture of the gallery: its name in skimage.data, and the corner of the part shown.
GALLERY = {
    "cell": ("cell", 325, 370),
    "tissue": ("immunohistochemistry", 130, 190),
    "retina": ("microaneurysms", 0, 0),
    "galaxies": ("hubble_deep_field", 440, 670),
    "astronaut": ("astronaut", 320, 120),
    "coins": ("coins", 150, 286),
}
GALLERY_SCALE, GALLERY_SIDE = 4, 96


def methods(truth, noise):
    """Return the truth, the observation, and what each method makes of that."""
    camera = srr_core.Recipe(SCALE, CAMERA, noise).checked()
    trials = run_experiment(srr_core.ImageFile(truth), camera, PRIORS)
    return {scored(t.name, truth, t.image) if t.scores else t.name: t.image for t in trials}


def before_and_after(sample, top, left):
    """Return a part of a real image, interpolated and restored. All of it gives the estimates."""
    image = getattr(data, sample)()
    job = srr_core.plan(image, GALLERY_SCALE, color=image.ndim == 3)
    part = range(top, top + GALLERY_SIDE), range(left, left + GALLERY_SIDE)
    after = job.region((), *part).image
    box = left, top, left + GALLERY_SIDE, top + GALLERY_SIDE
    before = Image.fromarray(image).resize(after.shape[:2], Image.Resampling.BICUBIC, box)
    # As floats, both are stretched to the contrast of the first.
    return {"bicubic": np.asarray(before, float), "napari-srr": after}


def blurs(truth, noise):
    """Return the default prior's results when it is told too little blur, the truth, too much."""
    seen = srr_core.degrade(truth, SCALE, degradation=CAMERA, noise=noise, rng=0)
    panels = {}
    for name, blur in [("blur 0", 0), ("estimated", None), ("blur 0.4", 0.4), ("blur 0.7", 0.7)]:
        image = srr_core.super_resolve(seen, SCALE, degradation=CAMERA | {"blur": blur}).image
        panels[scored(name, truth, image)] = image
    return panels


def volume():
    """Return an xy above an xz view of generated filaments, through a widefield microscope."""
    rng, scene = np.random.default_rng(4), np.zeros((72, 150, 150))
    headings = rng.normal(0, (2, 8, 8), (36, 1, 3)) + rng.normal(0, 0.25, (36, 500, 3)).cumsum(1)
    steps = headings / np.linalg.norm(headings, axis=2, keepdims=True) * (0.15, 0.4, 0.4)
    paths = (rng.random((36, 1, 3)) * scene.shape + steps.cumsum(1)).astype(int) % scene.shape
    np.add.at(scene, tuple(paths.reshape(-1, 3).T), 3000)
    scene = ndimage.gaussian_filter(scene, (0.7, 1, 1)) + 10
    lens = Microscope("widefield", 1.3, (520,), (0.1, 0.1), z_step=0.25, refractive_index=1.518)
    inside = np.s_[22:-22, 27:-27, 27:-27]
    stack = rng.poisson(signal.fftconvolve(scene, lens.psf((1, 1, 1)), "same")[inside])
    solve = partial(srr_core.super_resolve, stack, 1, degradation=lens)
    volumes = {
        "truth": scene[inside],
        "widefield stack, 3 x brighter": 3 * stack,
        "Richardson-Lucy, 50 steps": solve(
            solver={"name": "richardson-lucy", "iterations": 50}
        ).image,
        "default": solve().image,
    }
    white = np.quantile(scene, 0.9995)
    return {
        caption: np.vstack(
            [v[10:18].max(0), np.full((2, 96), white), v[:, 40:56].max(1).repeat(2, 0)]
        )
        * 255
        / white
        for caption, v in volumes.items()
    }


def scored(name, truth, image):
    """Return a caption."""
    return f"{name}, {srr_core.score(truth, image, peak=255).psnr:.1f} dB"


def save(name, panels):
    """Write panels in rows, all on the grey scale of 0 to 255."""
    shown = {
        caption: image.repeat(ZOOM, 0).repeat(ZOOM, 1).clip(0, 255).round().astype(np.uint8)
        for caption, image in panels.items()
    }
    picture = srr_core.side_by_side(shown, columns=COLUMNS)
    Image.fromarray(picture).save(IMAGES / f"{name}.webp", lossless=True)


if __name__ == "__main__":
    for name, place in GALLERY.items():
        pair = before_and_after(*place)
        picture = srr_core.side_by_side(pair, color=pair["bicubic"].ndim == 3)
        Image.fromarray(picture).save(IMAGES / f"gallery-{name}.webp", quality=95)
    photograph = data.camera()[100:204, 220:324]
    sky = srr_core.read_grey(data.hubble_deep_field())[300:404, 400:504]
    save("methods-photograph", methods(photograph, noise=4))
    save("methods-spots", methods(2 * sky, noise=12))
    save("methods-blur", blurs(photograph, noise=2))
    save("volume", volume())
    write_demo(IMAGES / "demo.png", overwrite=True, progress=lambda step: None)
