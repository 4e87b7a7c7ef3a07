"""Redraw the pictures of docs/priors.md and the README's, as after a change of model.

python tools/manual_pictures.py
"""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import srr_core
from srr_core.evaluation.demo import write_demo

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
CAMERA = {"name": "camera", "blur": 0.4}
PRIORS = {
    "tikhonov": "tikhonov",
    "lorentzian": "lorentzian",
    "gcrf, linear": {"name": "gcrf", "model": "linear"},
    "gcrf": "gcrf",
}
SCALE, ZOOM, COLUMNS = 2, 2, 4


def methods(truth, noise):
    """Return the observation, what each method makes of it, and the truth."""
    seen = srr_core.degrade(truth, SCALE, degradation=CAMERA, noise=noise, rng=0)
    whole = map(range, seen.shape)
    recipe = srr_core.Recipe(SCALE, CAMERA, noise)
    trials = srr_core.compare_methods(seen, list(PRIORS.values()), (), *whole, recipe=recipe)
    names = [trial.name for trial in trials[: -len(PRIORS)]] + list(PRIORS)
    made = {scored(name, truth, t.image): t.image for name, t in zip(names, trials, strict=True)}
    return {"observation": zoomed(seen, SCALE), **made, "original": truth}


def blurs(truth, noise):
    """Return the default prior's results when it is told too little blur, the truth, too much."""
    seen = srr_core.degrade(truth, SCALE, degradation=CAMERA, noise=noise, rng=0)
    panels = {}
    for name, blur in [("blur 0", 0), ("estimated", None), ("blur 0.4", 0.4), ("blur 0.7", 0.7)]:
        image = srr_core.super_resolve(seen, SCALE, degradation=CAMERA | {"blur": blur}).image
        panels[scored(name, truth, image)] = image
    return panels


def scored(name, truth, image):
    """Return a caption."""
    return f"{name}, {srr_core.score(truth, image, peak=255).psnr:.1f} dB"


def zoomed(image, factor):
    """Return an image with larger pixels."""
    return image.repeat(factor, 0).repeat(factor, 1)


def save(name, panels):
    """Write panels in rows, all on the grey scale of 0 to 255."""
    shown = [
        (caption, zoomed(image, ZOOM).clip(0, 255).round().astype(np.uint8))
        for caption, image in panels.items()
    ]
    rows = [
        srr_core.side_by_side(dict(shown[k : k + COLUMNS])) for k in range(0, len(shown), COLUMNS)
    ]
    Image.fromarray(np.vstack(rows)).save(IMAGES / f"{name}.webp", lossless=True)


if __name__ == "__main__":
    photograph = data.camera()[100:204, 220:324]
    sky = srr_core.read_grey(data.hubble_deep_field())[300:404, 400:504]
    save("methods-photograph", methods(photograph, noise=4))
    save("methods-spots", methods(2 * sky, noise=12))
    save("methods-blur", blurs(photograph, noise=2))
    write_demo(IMAGES / "demo.png", overwrite=True, progress=lambda step: None)
