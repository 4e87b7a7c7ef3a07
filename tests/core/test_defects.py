import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from srr_core.estimation.defects import hot_pixels


def noise(shape=(64, 64)):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("sharpest", "height"), [(0, 80), (0.6, 14)])
def test_hot_pixels_are_found_on_a_slope_at_the_border_and_beside_nan(sharpest, height):
    plane, hot = noise() + np.arange(64) / 3, ([0, 20, 40, 63], [0, 30, 11, 20])
    plane[hot] += height
    plane[39:42, 12:20] = np.nan
    excess = hot_pixels(plane, 1, sharpest)
    np.testing.assert_array_equal(np.nonzero(excess), hot)
    np.testing.assert_allclose(excess[hot], height, atol=3)


@pytest.mark.parametrize("sigma", [0.5, 0.7, 1.5])
@pytest.mark.parametrize("height", [5, 10, 30, 1000])
def test_points_seen_through_the_psf_are_left_alone(sigma, height):
    points = np.zeros((300, 300))
    points[5::10, 5::10] = 1
    spots = ndimage.gaussian_filter(points, sigma)
    plane = height * spots / spots.max() + noise(points.shape)
    assert np.count_nonzero(hot_pixels(plane, 1, np.exp(-0.5 / sigma**2))) <= 3  # of 900


@pytest.mark.parametrize("photo", [data.camera, data.grass, data.text, data.coins])
def test_detail_in_photographs_is_left_alone(photo):
    assert np.count_nonzero(hot_pixels(photo(), 0.5, 0.1)) <= 2


def test_a_tile_agrees_with_the_whole_two_pixels_in():
    plane = noise() + 200 * (np.random.default_rng(1).random((64, 64)) < 0.02)
    whole, sd = hot_pixels(plane, 1, 0.3), np.ones((30, 30))
    assert whole[12:38, 22:48].any()
    np.testing.assert_array_equal(
        hot_pixels(plane[10:40, 20:50], sd, 0.3)[2:-2, 2:-2], whole[12:38, 22:48]
    )


@pytest.mark.parametrize("plane", [[[9.0]], [[0, 99, 0.0]], [[np.nan] * 5] * 5, [[np.inf] * 5] * 5])
def test_too_few_neighbours_decide_nothing(plane):
    assert not hot_pixels(np.array(plane), 1, 0.3).any()


def test_a_few_photons_in_the_dark_are_no_defect():
    plane = 50.0 * np.random.default_rng(0).poisson(0.02, (64, 64))
    plane[10, 10], plane[40, 40] = 400, 60000
    assert np.argwhere(hot_pixels(plane, 17, 0.5, gain=50)).tolist() == [[40, 40]]
