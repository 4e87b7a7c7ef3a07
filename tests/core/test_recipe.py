import numpy as np
import pytest
from dense import photo

from srr_core import Recipe, SrrError, plan, super_resolve, write_image
from srr_core.pipeline.options import Choices

# As the first release wrote it. It must open in every later one.
FORMAT_1 = """
format = 1
scale = [2.0, 3.0]
noise = "auto"
nonnegative = true
remove_hot_pixels = false
uncertainty = false
prior = [{ name = "welsch", c = 0.75, rule = "auto", rounds = 3 }, { name = "tikhonov" }]

[degradation]
name = "kernel"
grid = "output"
align = "corner"
psf = { array = [[1, 2], [3, 4]], dtype = "int64" }

[solver]
name = "cg"
steps = 7

[[estimates]]
level = 100.0
unit = 5.0
contrast = 12.0
noise = { gain = 0.16, read = 3.0, offset = 0.0 }
degradation = {}

[versions]
napari-srr = "0.0.9"
"""


def test_format_1_opens_whole():
    result = super_resolve(photo(20), recipe=Recipe.from_toml(FORMAT_1))
    recipe = result.recipe
    assert (recipe.scale, recipe.nonnegative, recipe.solver.steps) == ((2, 3), True, 7)
    assert (recipe.prior.priors[0].c, recipe.estimates[0].noise.gain) == (0.75, 0.16)
    assert recipe.degradation.psf.tolist() == [[1, 2], [3, 4]]
    assert "another version of napari-srr" in result.notices[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": ["lorentzian", "gcrf"], "noise": {"gain": 0.5, "read": 1}},
        {"noise": np.linspace(1, 3, 24) * np.ones((24, 1)), "mask": ~np.eye(24, dtype=bool)},
    ],
)
def test_a_saved_recipe_repeats_the_run(options):
    first = super_resolve(photo(24), 2.5, **options)
    saved = Recipe.from_toml(first.recipe.to_toml())
    assert saved == first.recipe
    again = super_resolve(photo(24), recipe=saved)
    np.testing.assert_array_equal(again.image, first.image)
    assert again.notices == first.notices


def test_estimates_are_frozen_until_a_choice_that_they_depend_on_changes():
    recipe = plan(photo(40), 2).recipe
    other = photo(40) * 7
    assert plan(other, 2, recipe=recipe, prior="welsch").recipe.estimates == recipe.estimates
    assert plan(other, recipe=recipe, noise=9).recipe.estimates[0].unit == 9
    fresh = plan(other, recipe=recipe.without_estimates()).recipe
    assert fresh.estimates[0].level == pytest.approx(7 * recipe.estimates[0].level)


def test_a_file_is_named_by_its_hash_and_a_missing_or_changed_one_is_reported(tmp_path):
    path = tmp_path / "spot.tif"
    write_image(path, np.float32([[0, 1, 0], [1, 4, 1], [0, 1, 0]]))
    kernel = {"name": "kernel", "psf": path, "grid": "output"}
    text = plan(photo(16), 2, degradation=kernel).recipe.to_toml()
    assert tmp_path.name not in text
    assert Recipe.from_toml(text, [tmp_path]).checked().degradation.psf == path
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(SrrError, match=r"spot\.tif, has changed"):
        Recipe.from_toml(text, [tmp_path]).checked()
    with pytest.raises(SrrError, match=r"spot\.tif, is missing"):
        Recipe.from_toml(text).checked()
    assert Recipe.from_toml(text).to_toml() == text


def test_a_large_array_must_be_given_again():
    mask = np.ones((140, 140), bool)
    recipe = plan(photo(140), 1, mask=mask).recipe
    saved = Recipe.from_toml(recipe.to_toml())
    with pytest.raises(SrrError, match="mask was an array too large"):
        plan(photo(140), recipe=saved)
    assert plan(photo(140) * 2, recipe=saved, mask=mask).recipe == recipe


def test_settings_reach_nested_and_listed_components():
    recipe = Recipe(2, prior=["welsch", "robust"])
    for key, text in [("prior.1.norm", "tukey"), ("degradation.blur", "0.5"), ("noise.gain", "2")]:
        recipe = recipe.with_setting(key, text)
    recipe = recipe.checked()
    assert (recipe.prior.priors[1].norm, recipe.degradation.blur) == ("tukey", 0.5)
    assert recipe.noise == {"gain": 2}
    with pytest.raises(SrrError, match=r"prior\.0\.c"):
        recipe.with_setting("prior.c", "1")
    with pytest.raises(SrrError, match="choose from scale"):
        recipe.with_setting("priors.c", "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scale = 2", "format = 2"),
        ("format = 3", "upgrade"),
        ("format = 1\nscale = 2,5", "not valid TOML.*line 2"),
        ("format = 1\nscael = 2", "no 'scael'"),
        ("format = 1\n[[estimates]]\nlevel = 1", "estimates"),
        ("format = 1\nmask = {array = [[1], [1, 2]]}", "mask is not a proper array"),
    ],
)
def test_a_faulty_recipe_names_its_fault(text, message):
    with pytest.raises(SrrError, match=message):
        Recipe.from_toml(text)


def test_the_choices_of_a_run_are_the_keys_of_a_recipe():
    given = {"scale", "estimates", "versions", "borrowed", "asked", *Choices.__annotations__}
    assert given == set(vars(Recipe()))
