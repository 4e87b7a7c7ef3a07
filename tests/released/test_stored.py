"""Recipes, results and models that release 0.1.0 wrote open whole. `make.py` made them."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import srr_core
from srr_core.cli import main

STORED = Path(__file__).parent / "0.1.0"
CASES = json.loads((STORED / "recipes.json").read_text())
INPUTS = dict(np.load(STORED / "inputs.npz"))
EXPECTED = dict(np.load(STORED / "expected.npz"))
# Registration and landmark fitting are free to improve, so these pin their results less tightly.
REFINING = ("model-clone", "model-aam")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SRR_CACHE", str(tmp_path / "cache"))


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def repeat(name, **changes):
    case, recipe = CASES[name], srr_core.read_recipe(STORED / f"{name}.toml")
    image = INPUTS[case["input"]].astype(np.float32)
    return srr_core.super_resolve(image, recipe=recipe, **case["options"], **changes)


def assert_holds(now, stored, place="recipe"):
    """Assert that every stored value is still there. New keys may have joined them."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in now, f"{place}.{key} is lost"
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        for index, (item, value) in enumerate(zip(now, stored, strict=True)):
            assert_holds(item, value, f"{place}.{index}")
    else:
        assert now == stored, place


@pytest.mark.parametrize("name", CASES)
def test_a_recipe_loses_nothing_and_runs(name):
    stored = tomllib.loads((STORED / f"{name}.toml").read_text("utf-8"))
    del stored["format"], stored["versions"]
    result = repeat(name)
    for old, estimate in zip(stored.get("estimates", ()), result.recipe.estimates, strict=False):
        # The smoothing of the noise has become its spectrum, at 2.1 radians per pixel.
        shape = estimate.shape or srr_core.NoiseShape()
        passed = np.exp(-np.multiply(old.pop("smoothing"), 2.1**2 / 2))
        np.testing.assert_allclose((shape.high_y, shape.high_x), passed)
    assert_holds(tomllib.loads(result.recipe.to_toml()), stored)
    assert list(result.image.shape) == CASES[name]["shape"]
    assert np.isfinite(result.image).all()


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() & CASES.keys() - set(REFINING)))
def test_stored_estimates_and_models_give_the_stored_result(name):
    result = repeat(name)
    noise = rms([estimate.unit for estimate in result.recipe.estimates])
    assert rms(result.image - EXPECTED[name]) < 0.03 * noise


def test_a_stored_cascade_gives_the_stored_error_bars():
    bars = repeat("model-cascade").uncertainty
    assert rms(bars / EXPECTED["model-cascade-uncertainty"] - 1) < 0.02


@pytest.mark.parametrize("name", REFINING)
def test_a_stored_model_refines_its_base_as_it_did(name):
    recipe = srr_core.read_recipe(STORED / f"{name}.toml")
    known = {key: getattr(recipe, key) for key in ("scale", "degradation", "noise")}
    image = INPUTS[CASES[name]["input"]].astype(np.float32)
    base = srr_core.super_resolve(image, prior="tikhonov", **known).image
    assert rms(repeat(name).image - EXPECTED[name]) < 0.3 * rms(base - EXPECTED[name])


@pytest.mark.parametrize(
    ("prior", "model"), [("gcrf", "cascade"), ("gcrf", "linear"), ("clone", "clone")]
)
def test_a_stored_model_can_be_trained_on(prior, model, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("srr_plugins.priors.gcrf.training._HELD_OUT", 8)
    sharp = [srr_core.Example("camera", data.camera()), srr_core.Example("coins", data.coins())]
    start, tuned = {"name": prior, "model": STORED / f"{model}.npz"}, tmp_path / "tuned.npz"
    list(srr_core.train(start, sharp, tuned, minutes=1e-5))
    chosen = start | {"model": tuned} | ({"base": "tikhonov"} if prior == "clone" else {})
    before, after = repeat(f"model-{model}").image, repeat(f"model-{model}", prior=chosen).image
    assert 0 < rms(after - before) < 0.5, "one step moves the model, but not far"


@pytest.mark.parametrize(
    ("source", "name", "axes", "pixel_size"),
    [
        ("photo.png", "photo.png", "YX", None),
        ("cells.ome.tif", "cells.ome.tif", "CYX", (0.1, 0.1)),
        ("cells.ome.tif", "cells.ome.zarr", "CYX", (0.1, 0.1)),
    ],
)
def test_a_result_opens_and_its_recipe_repeats_it(source, name, axes, pixel_size, tmp_path):
    path = shutil.copytree(STORED / "results", tmp_path / "results") / name
    stored = srr_core.read_image(path)
    assert (stored.axes, stored.pixel_size) == (axes, pytest.approx(pixel_size))
    assert len(srr_core.read_recipe(path).estimates) == len(axes) - 1

    again = tmp_path / name
    words = ["run", STORED / source, "-o", again, "--recipe", path, "--estimates", "recipe"]
    assert main(list(map(str, words))) == 0
    pixels = np.asarray(srr_core.read_image(again).pixels, float)
    assert np.abs(pixels - np.asarray(stored.pixels)).max() <= 1
