"""The bare call on what cameras give: processed noise, few photons, defects and odd planes."""

from dataclasses import replace

import dask.array
import numpy as np
import pytest
import tifffile
from dense import bicubic, photo, psnr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

import srr_core
from srr_core import DataTerm, Grid, Recipe, Sensor, degrade, plan, super_resolve
from srr_core.model.floor import above_floor
from srr_plugins.degradations.camera import Camera

LENS = Camera(0.5)
QUICK = {"prior": "tikhonov"}


def seen(noise, truth=None):
    return degrade(photo(256) if truth is None else truth, 2, degradation=LENS, noise=noise, rng=0)


@pytest.mark.parametrize(
    ("sensor", "sign"),
    [
        (Sensor(read=14, smoothing=(0.7, 0.7)), lambda shape: shape.high_both < 0.4),
        pytest.param(
            Sensor(read=10, mosaic="quarter"),
            lambda shape: shape.high_both < 0.4,
            marks=pytest.mark.xfail(strict=True, reason="gains less than 0.4 dB over bicubic"),
        ),
        (Sensor(read=2, stripes=(5, 0)), lambda shape: shape.row_stripes > 0.3),
        (Sensor(white=255, jpeg=40), lambda shape: shape.compression > 0.5),
    ],
    ids=["smoothed", "demosaiced", "striped", "compressed"],
)
def test_processed_noise_is_recognised_and_not_sharpened(sensor, sign):
    image = seen(sensor)
    result = super_resolve(image, 2)
    assert sign(result.recipe.estimates[0].shape)
    assert psnr(result.image, photo(256)) > psnr(bicubic(image, 2), photo(256)) + 0.4
    assert Recipe.from_toml(result.recipe.to_toml()).estimates == result.recipe.estimates


def test_noise_that_is_given_is_trusted():
    assert plan(seen(5), 2, noise=5).recipe.estimates[0].shape is None


@pytest.mark.parametrize("blur", [0, 0.5, 1])
def test_the_blur_is_found_and_errs_low(blur):
    image = degrade(data.camera(), 2, degradation=Camera(blur), noise=2, rng=0)
    found = plan(image, 2).recipe.estimates[0].degradation["blur"]
    assert 0.7 * blur <= found < blur + 0.2


def test_the_cameras_sharpening_is_a_three_tap_filter():
    taps = [-0.3, 1.6, -0.3]
    plain = ndimage.correlate(seen(0), np.outer(taps, taps))
    sharpened = degrade(photo(256), 2, degradation=Camera(0.5, sharpening=0.3))
    np.testing.assert_allclose(sharpened[1:-1, 1:-1], plain[1:-1, 1:-1], atol=0.02)


@given(st.floats(0, 2), st.sampled_from([2, 3, 4]))
def test_a_footprint_has_the_width_and_the_contrast_of_its_gaussian(blur, scale):
    footprint = Camera(blur).footprint(Grid.of((1, 1), scale))
    variance = (blur * scale) ** 2 + (scale**2 + 1) / 12
    assert footprint.sigmas() ** 2 == pytest.approx([variance] * 2, abs=0.17 + 0.01 * variance)
    expected = np.sinc(0.1) * np.exp(-2 * (np.pi * blur * 0.1) ** 2)
    assert footprint.contrast([0.1], [0]).item() == pytest.approx(expected, abs=0.01)


def test_bright_stars_leave_no_pixel_below_zero_and_keep_their_light():
    rng, sky = np.random.default_rng(0), np.zeros((192, 192))
    sky[tuple(rng.integers(20, 172, (2, 30)))] = 10 ** rng.uniform(3, 6, 30)
    image = seen(Sensor(gain=1), 5 + ndimage.gaussian_filter(sky, 1))
    whole, tiled = (super_resolve(image, 2, tile=tile) for tile in (None, 48))
    assert whole.recipe.estimates[0].floor is not None
    assert min(whole.image.min(), tiled.image.min()) >= 0
    assert whole.image.mean() == pytest.approx(image.mean(), rel=0.01)


def on_a_flat_ground(height):
    point = np.zeros((128, 128))
    point[60, 70] = height
    lens, truth = Camera(0.9), 500 + ndimage.gaussian_filter(point, 0.7)
    return truth, degrade(truth, 2, degradation=lens, noise=5, rng=0), {"degradation": lens}


def test_a_star_gets_no_dark_ring_under_white_noise():
    truth, image, known = on_a_flat_ground(4e5)
    result = super_resolve(image, 2, noise=5, **known).image
    assert result.min() > 500 - 15 * 5
    assert np.sum(result[50:71, 60:81] - 500) == pytest.approx(np.sum(truth - 500), rel=0.005)


@pytest.mark.parametrize("height", [-3e3, -4e4])
def test_a_dark_spot_is_not_held_to_the_background_of_a_sample_that_missed_it(height):
    _, flat, known = on_a_flat_ground(0)
    image, recipe = on_a_flat_ground(height)[1], plan(flat, 2, noise=5, **known).recipe
    free = replace(recipe, estimates=(replace(recipe.estimates[0], background=None),))
    held, expected = (super_resolve(image, recipe=each).image for each in (recipe, free))
    assert held.min() == pytest.approx(expected.min(), abs=5)


def test_a_reused_background_does_not_brighten_a_darker_field():
    _, flat, known = on_a_flat_ground(0)
    recipe = plan(flat, 2, noise=5, **known).recipe
    for below in (0.2, 0.5, 1, 3):
        darker = flat - 500 + recipe.estimates[0].background - 5 * below
        result = super_resolve(darker, recipe=recipe).image
        assert result.mean() == pytest.approx(darker.mean(), abs=0.25 * 5)


@given(st.integers(0, 99), st.floats(0.3, 3))
def test_the_floor_moves_light_and_adds_none(seed, level):
    image = np.random.default_rng(seed).normal(level, 1, (60, 60)).astype(np.float32)
    grid = Grid.of((30, 30), 2)
    term = DataTerm(grid, LENS.operator(grid), np.full(grid.shape, level), np.ones(grid.shape))
    raised = above_floor(image, term, 0)
    assert raised.min() >= 0 and raised.mean() == pytest.approx(image.mean(), rel=0.01)


def test_the_floor_gives_way_where_the_data_lie_far_below_it():
    grid, observed = Grid.of((30, 30), 2), np.full((30, 30), 5.0)
    observed[:, :10] = -50
    image = np.kron(observed, np.ones((2, 2))).astype(np.float32)
    term = DataTerm(grid, LENS.operator(grid), observed, np.ones(grid.shape))
    np.testing.assert_allclose(above_floor(image, term, 0), image, atol=1e-4)


@pytest.mark.parametrize("value", [0, 1e9, np.finfo(np.float32).min])
def test_one_odd_pixel_spoils_nothing_else(value):
    image = seen(2) + 3000
    before, image[40, 90] = super_resolve(image, 2).image, value
    change = np.abs(super_resolve(image, 2).image - before)
    change[80:82, 180:182] = 0
    assert change.max() < 10 and change.mean() < 0.5


def test_planes_of_unlike_noise_each_get_their_own_estimates():
    stack = np.stack([seen(sd)[:96, :96] for sd in (1, 1, 1, 1, 1, 1, 20)])
    result = super_resolve(stack, 2, **QUICK)
    assert any("estimates of their own" in notice for notice in result.notices)
    np.testing.assert_allclose(result.image[-1], super_resolve(stack[-1], 2, **QUICK).image)
    lazy = super_resolve(dask.array.from_array(stack, (1, 48, 96)), 2, **QUICK).image
    np.testing.assert_allclose(lazy.compute(), result.image, atol=0.5)


def test_planes_that_differ_only_in_their_light_share_an_estimate():
    stack = np.stack(
        [seen(Sensor(gain=1, read=1), k * photo(256)) for k in np.geomspace(0.1, 2, 7)]
    )
    assert not plan(stack, 2).calibration.channels[0].odd_planes


def test_files_share_an_estimate_only_if_they_agree(tmp_path):
    (tmp_path / "in").mkdir()
    for name, sd in zip("abcd", (3, 3, 3, 20), strict=True):
        tags = {"imagej": True, "resolution": (5, 5), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"in/{name}.tif", seen(sd), **tags)
    outcomes = srr_core.run_files(tmp_path / "in", tmp_path / "out", 2, **QUICK)
    units = {outcome.source.stem: outcome.recipe.estimates[0].unit for outcome in outcomes}
    assert units["a"] == units["b"] == units["c"] and units["d"] == pytest.approx(20, rel=0.15)
    again = srr_core.run_files(tmp_path / "in", tmp_path / "out", 2, **QUICK)
    assert {outcome.status for outcome in again} == {"skipped"}


@pytest.mark.parametrize("noise", ["auto", 2])
def test_too_much_blur_is_named_and_does_not_run_wild(noise):
    right, wrong = (
        super_resolve(seen(2), 2, degradation=Camera(b), noise=noise) for b in (0.5, 1.3)
    )
    assert not right.notices and "contradict the PSF" in wrong.notices[0]
    assert psnr(wrong.image, photo(256)) > 21 and wrong.image.min() > -150


@pytest.mark.parametrize("noise", ["auto", 2])
def test_too_much_blur_overshoots_little(noise):
    wrong = super_resolve(seen(2), 2, degradation=Camera(1.3), noise=noise)
    assert wrong.image.min() > -150 and wrong.image.max() < 400


@pytest.mark.parametrize("name", ["coins", "text", "brick", "clock"])
def test_the_right_blur_is_not_contradicted(name):
    image = degrade(getattr(data, name)(), 2, degradation=Camera(1.3), noise=2, rng=0)
    assert not plan(image, 2, degradation=Camera(1.3)).notices


def test_faint_detail_contradicts_a_psf_if_the_image_looks_far_sharper():
    image = degrade(data.coins(), 2, degradation=Camera(0.5), noise=6, rng=0)
    assert "contradict the PSF" in plan(image, 2, degradation=Camera(1.5)).notices[0]


def test_a_star_does_not_set_the_contrast_of_the_sky():
    sky = np.random.default_rng(0).normal(100, 1, (128, 128))
    star = 5e3 * np.exp(-np.square(np.indices(sky.shape) - 60).sum(0) / 3)
    assert plan(sky + star, 2, noise=1).recipe.estimates[0].contrast < 0.3


@pytest.mark.parametrize("side", [8, 32, 96])
def test_a_pattern_of_flat_colours_is_not_taken_for_noise(side):
    rows, cols = np.indices((side, side)) // 4
    image = np.array([(220, 0, 0), (0, 220, 0), (220, 220, 0), (0, 0, 220.0)])[(rows - cols) % 4]
    result = super_resolve(image, 2, color=True).image
    assert np.abs(result.reshape(side, 2, side, 2, 3).mean((1, 3)) - image).mean() < 3


@pytest.mark.parametrize("photons", [0.1, 0.4, 1])
def test_single_photons_in_an_even_field_are_no_spots(photons):
    counts = 40.0 * np.random.default_rng(1).poisson(photons, (128, 128))
    speck = super_resolve(counts, 2).image.max() - counts.mean()
    assert speck < 1.5 * (ndimage.gaussian_filter(counts, 1.5).max() - counts.mean())


def test_a_mosaic_in_step_with_jpegs_blocks_is_not_taken_for_them():
    rng = np.random.default_rng(3)
    mosaic = np.kron(rng.uniform(0, 200, (10, 10)), np.ones((8, 8))) + rng.normal(0, 3, (80, 80))
    assert plan(mosaic, 2).recipe.estimates[0].unit == pytest.approx(3, rel=0.3)


def test_faint_smooth_noise_in_bytes_is_found_and_a_drawing_in_bytes_has_none():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 3, (200, 200)), 1.3)
    drawing = data.shepp_logan_phantom()[::2, ::2] * 255
    faint, none = (
        plan(image.round().astype(np.uint8), 1).recipe.estimates[0].unit
        for image in (noise + np.linspace(90, 120, 200), drawing)
    )
    assert faint > noise.std() and none == pytest.approx(12**-0.5)


def test_repeated_pixels_are_not_taken_for_smoothed_noise():
    blocks = data.camera()[64:320:4, 128:384:4].repeat(2, 0).repeat(2, 1)
    nearest = blocks.repeat(2, 0).repeat(2, 1)
    assert psnr(super_resolve(blocks, 2).image, nearest) > psnr(bicubic(blocks, 2), nearest) - 0.5
