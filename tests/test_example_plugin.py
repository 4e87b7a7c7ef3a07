"""docs/example-plugin, installed. tests/viewer/test_example_plugin.py finds it in napari."""

import ast
import subprocess
from pathlib import Path

import numpy as np
import pytest
from dense import bicubic, photo, psnr

import srr_core
from srr_core import testing

SOURCE = Path(__file__).parents[1] / "docs" / "example-plugin" / "srr_example.py"
TRUTH = photo()
CHOICES = {"degradation": "tent", "prior": "denoised", "solver": "heavy-ball", "noise": 5}


def test_it_uses_public_names_only():
    nodes = list(ast.walk(ast.parse(SOURCE.read_text("utf-8"))))
    imports = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "srr" in line] == ["import srr_core as srr"]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    assert not [node.attr for node in attributes if node.attr.startswith("_")]
    used = {node.attr for node in attributes if ast.unparse(node.value) == "srr"}
    assert {"Prior", "hookimpl"} <= used <= set(srr_core.__all__)


def test_its_environment_lists_all_four(scratch_environment, tmp_path):
    command = [scratch_environment.python, "-m", "srr_core.cli", "plugins"]
    listed = subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()
    names = {line.split()[0] for line in listed if "(from srr-example)" in line}
    assert names == {"tent", "denoised", "heavy-ball", "same-field"}


@pytest.mark.parametrize("denoiser", ["median", "nl-means"])
def test_its_prior_beats_bicubic_with_either_denoiser(example_plugin, denoiser):
    seen = srr_core.degrade(TRUTH, 2, degradation="tent", noise=5, rng=0)
    prior = {"name": "denoised", "denoiser": denoiser}
    result = srr_core.super_resolve(seen, 2, **CHOICES | {"prior": prior})
    assert psnr(result.image, TRUTH) > psnr(bicubic(seen, 2), TRUTH) + 0.5


def test_all_four_work_together_and_a_saved_recipe_repeats_them(example_plugin, tmp_path):
    seen = srr_core.degrade(TRUTH, 2, degradation="tent", noise=5, rng=0)
    source = {"name": "same-field", "picture": TRUTH / 7 + 100}
    result = srr_core.super_resolve(seen, 2, reference=source, **CHOICES)
    assert psnr(result.image, TRUTH) > psnr(bicubic(seen, 2), TRUTH) + 6
    srr_core.save_recipe(tmp_path / "recipe.toml", result.recipe)
    recipe = srr_core.read_recipe(tmp_path / "recipe.toml")
    assert recipe.versions["srr-example"] == "1.0"
    assert np.array_equal(srr_core.super_resolve(seen, recipe=recipe).image, result.image)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("degradation", "tent"),
        ("prior", "denoised"),
        ("solver", "heavy-ball"),
        ("source", {"name": "same-field", "picture": testing.scene()}),
    ],
)
def test_each_passes_the_checks(example_plugin, kind, spec):
    testing.assert_sound(srr_core.registry().create(kind, spec))


def test_its_reader_makes_npy_files_inputs(example_plugin, tmp_path):
    np.save(tmp_path / "a.npy", TRUTH[:20, :30])
    (outcome,) = srr_core.run_files(tmp_path / "a.npy", tmp_path / "out", 2, prior="tikhonov")
    assert srr_core.read_image(outcome.files[0]).pixels.shape == (40, 60)
