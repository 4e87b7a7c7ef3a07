"""Noise that neighbouring pixels share is found and removed, and texture is left alone."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import srr_core
from srr_core import Recipe
from srr_core.estimation.dither import dither

SCENE = 40 + 150 * ndimage.gaussian_filter(1.0 * data.horse()[::2, ::2], 1)
FLAT = ndimage.binary_erosion(SCENE > 189.9, iterations=4)


def smoothed(sigma, sd=8):
    noise = np.random.default_rng(1).normal(0, sd, SCENE.shape)
    return ndimage.gaussian_filter(SCENE + noise, sigma)


@pytest.mark.parametrize("sigma", [0.5, 0.7, 1, (0, 0.8)])
def test_smoothed_noise_is_reported_and_removed_rather_than_sharpened(sigma):
    image = smoothed(sigma)
    result = srr_core.super_resolve(image, 2)
    (estimate,) = result.recipe.estimates
    assert 0.5 * 8 < estimate.noise.sd(190) < 1.1 * 8
    np.testing.assert_allclose(np.sqrt(estimate.smoothing), sigma, atol=0.2)
    assert any("share their noise" in notice for notice in result.notices)
    assert result.image[::2, ::2][FLAT].std() < 0.75 * image[FLAT].std()


def test_white_noise_and_noise_that_is_given_get_no_dither():
    for job in (srr_core.plan(smoothed(0), 2), srr_core.plan(smoothed(0.7), 2, noise=3)):
        assert job.recipe.estimates[0].smoothing == (0, 0) and not job.notices


@pytest.mark.parametrize("texture", [data.grass, data.gravel, data.brick])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_texture_is_not_grain(texture, scale):
    image = srr_core.degrade(texture(), scale)
    assert srr_core.plan(image, 2).recipe.estimates[0].smoothing == (0, 0)


def test_padding_and_units_do_not_hide_it():
    image = smoothed(0.7)
    level = srr_core.estimate_noise([image]).sd(190)
    assert srr_core.estimate_noise([np.pad(image, 37)]).sd(190) == pytest.approx(level, rel=0.1)
    moved = srr_core.estimate_noise([1e-6 * (image + 3000)]).sd(1e-6 * 3190)
    assert moved == pytest.approx(1e-6 * level, rel=1e-3)


def test_dither_makes_smoothed_noise_white():
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(256, 256)), (1, 0.7))
    whole = noise + dither((1, 0.49), range(-100, 156), range(300, 556))
    power = np.abs(np.fft.fft2(whole, norm="ortho")) ** 2
    np.testing.assert_allclose(power.reshape(8, 32, 8, 32).mean((1, 3)), 1, atol=0.2)


def test_the_dither_shows_in_neither_seams_nor_the_residual():
    image, options = smoothed(0.7), {"prior": "lorentzian", "degradation": "bicubic"}
    whole, tiled = (srr_core.super_resolve(image, 2, tile=t, **options) for t in (None, 70))
    np.testing.assert_allclose(tiled.image, whole.image, atol=0.5)
    sd = whole.recipe.estimates[0].noise.map(image)
    left = (image - srr_core.degrade(whole.image, 2, degradation="bicubic")) / sd
    np.testing.assert_allclose(whole.residual[3:-3, 3:-3], left[3:-3, 3:-3], atol=0.01)


def test_a_recipe_keeps_the_smoothing_and_opens_without_it():
    recipe = srr_core.plan(smoothed(0.7), 2).recipe
    assert Recipe.from_toml(recipe.to_toml()).estimates == recipe.estimates
    older = "format = 1\n[[estimates]]\nlevel = 1\nunit = 2\ncontrast = 3\nnoise = {read = 2}"
    assert Recipe.from_toml(older).estimates[0].smoothing == (0, 0)
