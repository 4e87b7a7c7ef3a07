"""Write the files under `0.1.0/`, which hold later releases to what that one stored and documented.

    CHECKOUT/.venv/bin/python tests/released/make.py CHECKOUT

CHECKOUT is release 0.1.0 (commit 495e7b5) with the extra `train`. The files are never made again
with newer code: this script is the record of how they came to be.
"""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import typer
from PIL import Image
from scipy import ndimage
from skimage import data

import srr_core as srr
from srr_core.cli import app, main
from srr_plugins.learning.fit import Fit

RELEASE = Path(sys.argv[1]).resolve()
HERE = Path(__file__).resolve().parent / srr.Recipe(2).checked().versions["napari-srr"]
sys.path.append(str(RELEASE / "tests"))

import doc_inputs  # noqa: E402 - the release's own

CAMERA = {"name": "camera", "blur": 0.4}
PSF = np.outer([1, 3, 1], [1, 2, 4, 2, 1]).astype(np.float32)
SHARP = data.camera()[100:164, 200:264]
POINTS = np.array([[4.0, 5], [5, 27], [26, 6], [27, 26]])
OPTICS = {"mode": "confocal", "numerical_aperture": 1.2, "pixel_size": 0.1, "pinhole": 0.8}
# These recipes leave nothing to a shipped model or to an estimator, so their results must last.
PINNED = ("tikhonov", "corner", "bicubic", "arrays", "files", "sum", "robust", "channels")


def make_inputs():
    """Return the observations by name, and write the files that recipes refer to."""
    rng = np.random.default_rng(0)
    grey = srr.degrade(SHARP, 2, degradation=CAMERA, noise=3, rng=0)
    colour = data.astronaut()[80:128, 180:228]
    tifffile.imwrite("psf.tif", PSF)
    tifffile.imwrite("noise.tif", np.linspace(2, 4, 1024, dtype=np.float32).reshape(32, 32))
    Image.fromarray(np.uint8(255) * (rng.random((32, 32)) > 0.05)).save("mask.png")
    Image.fromarray(SHARP).save("reference.png")
    Path("album").mkdir()
    Image.fromarray(SHARP).save("album/view.png")
    rows = [",".join(map(str, row)) for row in np.c_[POINTS, 2 * POINTS + 0.5]]
    Path("pairs.csv").write_text("\n".join(["row,column,reference_row,reference_column", *rows]))
    return {
        "grey": grey,
        "channels": np.stack([grey, 4 * grey.T + rng.normal(0, 30, grey.shape)]),
        "colour": srr.degrade(colour, 2, degradation=CAMERA, noise=3, color=True, rng=0),
        "photons": rng.poisson(data.camera()[100:164, 200:264] / 2) * 2.0 + 100,
        "correlated": correlated(rng),
        "object": srr.degrade(doc_inputs.sharp(), 4, degradation=CAMERA, noise=2, rng=0),
    }


def correlated(rng):
    scene = data.camera()[:256, :256].reshape(128, 2, 128, 2).mean((1, 3))
    return ndimage.gaussian_filter(scene + rng.normal(0, 12, scene.shape), 0.8)


def make_models():
    """Train each kind for one step. The weights are then rounded, so that the files compress."""
    step = Fit._step

    def rounded_step(fit, *arguments):
        loss = step(fit, *arguments)
        for weights in fit.average.parameters():
            if weights.numel() > 2000:
                unit = weights.std()
                weights.copy_((weights / unit).round() * unit + 0)
        return loss

    Fit._step = rounded_step
    sharp = [srr.Example("camera", data.camera()), srr.Example("coins", data.coins())]
    for prior, name in (
        ("gcrf", "cascade"),
        ({"name": "gcrf", "model": "linear"}, "linear"),
        ("clone", "clone"),
    ):
        list(srr.train(prior, sharp, f"{name}.npz", minutes=1e-5))
    with tempfile.TemporaryDirectory() as scratch:
        doc_inputs.objects(Path(scratch, "objects"))
        list(srr.train("aam", Path(scratch, "objects"), "aam.npz", minutes=0.01))


def recipes():
    """Return, by name, each recipe's input and its arguments of `super_resolve`."""
    plain = {"degradation": CAMERA, "noise": 3, "prior": "tikhonov"}
    robust = {"strength": 0.05, "c": 3, "rounds": 3}
    mask = np.ones((32, 32), bool)
    mask[10:12, 20:23] = False
    box = np.array([[2.0, 2], [30, 30]])
    on_grey = {
        "defaults": {"degradation": "camera", "noise": "auto", "prior": "gcrf"},
        "tikhonov": {"noise": "auto"},
        "corner": {"scale": (2, 1.5), "degradation": CAMERA | {"align": "corner", "doubt": 0.1}},
        "bicubic": {"degradation": "bicubic", "solver": {"name": "fft", "refinements": 3}},
        "arrays": {
            "degradation": {"name": "kernel", "psf": PSF, "grid": "output"},
            "noise": tifffile.imread("noise.tif").round(),
            "mask": mask,
        },
        "files": {
            "degradation": {"name": "kernel", "psf": Path("psf.tif"), "spacing": 0.5},
            "noise": Path("noise.tif"),
            "mask": Path("mask.png"),
        },
        "switches": {"prior": "gcrf", "nonnegative": True, "remove_hot_pixels": True}
        | {"uncertainty": True},
        "sum": {
            "prior": [{"name": "lorentzian", **robust}, {"name": "tikhonov", "strength": 0.01}]
        },
        "welsch": {"prior": {"name": "welsch", "rule": "mad"}, "solver": "cg"},
        "robust": {"prior": {"name": "robust", "norm": "tukey", **robust}}
        | {"solver": {"name": "gradient", "steps": 30, "rate": 1.2}},
        "shipped-linear": {"prior": {"name": "gcrf", "model": "linear"}}
        | {"solver": {"name": "chebyshev", "steps": 9}},
        "reference": {"reference": Path("reference.png")},
        "folder": {"reference": {"name": "folder", "folder": Path("album"), "count": 1}},
        "points": {
            "reference": {"name": "image", "images": [Path("reference.png")], "points": POINTS}
            | {"reference_points": 2 * POINTS + 0.5}
        },
        "pairs": {
            "prior": {"name": "clone", "base": "tikhonov", "form": "robust"}
            | {"source": {"name": "image", "images": Path("reference.png"), "pairs": "pairs.csv"}}
        },
        "face": {"prior": {"name": "face", "base": "tikhonov", "box": box, "steps": 1}},
        "mean-face": {"reference": {"name": "mean-face", "box": box}},
        "model-cascade": {"prior": {"name": "gcrf", "model": Path("cascade.npz")}}
        | {"uncertainty": True},
        "model-linear": {"prior": {"name": "gcrf", "model": Path("linear.npz")}},
        "model-clone": {
            "prior": {"name": "clone", "base": "tikhonov", "model": Path("clone.npz")},
            "reference": Path("reference.png"),
        },
    }
    microscope = {"name": "microscope", "wavelength": (460, 520), **OPTICS}
    aam = {"name": "aam", "base": "tikhonov", "model": Path("aam.npz")}
    others = {
        "channels": ("channels", {"noise": "auto", "channel_axis": 0}),
        "microscope": ("channels", {"degradation": microscope, "channel_axis": 0}),
        "colour": ("colour", {"color": True}),
        "shot-noise": ("photons", {"noise": {"gain": 2, "read": 1.5, "offset": 100}}),
        "smoothing": ("correlated", {"degradation": "camera", "noise": "auto"}),
        "model-aam": ("object", {"scale": 4, "noise": 2, "prior": aam}),
    }
    cases = {name: ("grey", given) for name, given in on_grey.items()} | others
    return {name: (seen, {"scale": 2} | plain | given) for name, (seen, given) in cases.items()}


def make_recipes(inputs):
    cases, expected = {}, {}
    for name, (seen, given) in recipes().items():
        result = srr.super_resolve(inputs[seen], **given)
        srr.write_recipe(f"{name}.toml", result.recipe)
        options = {key: given[key] for key in ("color", "channel_axis") if key in given}
        cases[name] = {"input": seen, "options": options, "shape": result.image.shape}
        if name in PINNED or name.startswith("model-"):
            expected[name] = result.image.astype(np.float16)
        if name == "model-cascade":
            expected["model-cascade-uncertainty"] = result.uncertainty.astype(np.float16)
    assert srr.read_recipe("smoothing.toml").estimates[0].smoothing
    Path("recipes.json").write_text(json.dumps(cases, indent=1) + "\n")
    np.savez_compressed("expected.npz", **expected)


def make_results(inputs):
    Image.fromarray(inputs["grey"].clip(0, 255).astype(np.uint8)).save("photo.png")
    counts = (inputs["channels"] + 200).astype(np.uint16)
    sizes = {"axes": "CYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2}
    tifffile.imwrite("cells.ome.tif", counts, metadata=sizes | {"Channel": {"Name": ["a", "b"]}})
    Path("results").mkdir()
    for source, result in (
        ("photo.png", "photo.png"),
        ("cells.ome.tif", "cells.ome.tif"),
        ("cells.ome.tif", "cells.ome.zarr"),
    ):
        words = ["run", source, "-o", f"results/{result}", "--scale", "2", "--prior", "tikhonov"]
        assert main(words) == 0


def make_manual():
    """Keep the manual's programs, its example plugin, and every name that it shows."""
    block = re.compile(r"(?:<!-- not run: [^\n]+ -->\n+)?```(?:python|sh)\n.*?```", re.DOTALL)
    Path("manual").mkdir()
    example = (RELEASE / "docs/example-plugin/srr_example.py").read_text()
    Path("manual/released_example.py").write_text(example)
    shown = set(re.findall(r"\bsrr\.(\w+)", example))
    for page in [RELEASE / "README.md", *RELEASE.glob("docs/*.md")]:
        text = page.read_text()
        if page.stem not in ("benchmarks", "timing") and re.search(r"^srr |```python", text, re.M):
            Path("manual", page.name).write_text("\n\n".join(block.findall(text)) + "\n")
        shown |= set(re.findall(r"\bsrr(?:_core)?\.(\w+)", text))
        if page.stem == "api":
            shown |= set(re.findall(r"`(\w+)`", text))
    registry, commands = srr.registry(), typer.main.get_command(app).commands
    names = {
        "public": sorted(shown & set(srr.__all__)),
        "keywords": list(srr.Options.__annotations__),
        "commands": {
            name: [o for p in command.params for o in p.opts + p.secondary_opts if o[0] == "-"]
            for name, command in commands.items()
        },
        "components": {
            f"{kind} {name}": [p.name for p in srr.parameters(registry.lookup(kind, name))]
            for kind in ("degradation", "prior", "solver", "source")
            for name in registry.classes(kind)
        },
    }
    Path("names.json").write_text(json.dumps(names, indent=1) + "\n")


if __name__ == "__main__":
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    with contextlib.chdir(HERE):
        make_manual()
        inputs = {name: image.astype(np.float16) for name, image in make_inputs().items()}
        np.savez_compressed("inputs.npz", **inputs)
        inputs = {name: image.astype(np.float32) for name, image in inputs.items()}
        make_results(inputs)
        make_models()
        make_recipes(inputs)
