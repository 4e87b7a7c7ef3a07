"""What the pipeline makes of the estimates: floors, lone pixels and shared values."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import srr_core


def noise(shape, sd=1):
    return np.random.default_rng(0).normal(0, sd, shape)


def test_the_floor_has_no_jump_where_noise_sets_in():
    image = ndimage.gaussian_filter(data.camera()[:200, 100:300].astype(float), 1.5)
    units = [
        srr_core.plan(image + noise(image.shape, sd), 2).recipe.estimates[0].unit
        for sd in np.geomspace(1e-4, 2, 30)
    ]
    assert min(units) > 0.05 and np.abs(np.diff(np.log(units))).max() < 0.4


def test_a_deep_image_keeps_its_quiet_background():
    image = noise((128, 128), 2) + ndimage.gaussian_filter(np.pad(np.full((12, 12), 2e4), 58), 2)
    assert srr_core.plan(image, 2).recipe.estimates[0].unit == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("blur", [0, 0.8])
def test_a_hot_pixel_stays_one_block_or_goes_on_request(blur):
    image = 100 + noise((40, 40))
    image[20, 13] = 5000
    options = {"degradation": {"name": "camera", "blur": blur}}
    kept = srr_core.super_resolve(image, 2, **options).image
    np.testing.assert_allclose(kept[40:42, 26:28], 5000, atol=5)
    kept[40:42, 26:28] = 100
    removed = srr_core.super_resolve(image, 2, remove_hot_pixels=True, **options).image
    assert np.abs(kept - 100).max() < 4 and np.abs(removed - 100).max() < 4


@pytest.mark.parametrize("scale", [2, 3])
def test_points_seen_through_the_camera_are_not_hot_pixels(scale):
    points = np.zeros((64, 64))
    points[8::16, 8::16] = 3000
    image = ndimage.gaussian_filter(points, 0.55) + noise(points.shape)
    camera = {"name": "camera", "blur": 0.45}
    cleaned, kept = (
        srr_core.super_resolve(
            image, scale, degradation=camera, prior="lorentzian", remove_hot_pixels=remove
        ).image
        for remove in (True, False)
    )
    np.testing.assert_array_equal(cleaned, kept)
    assert cleaned.mean() == pytest.approx(image.mean(), rel=0.002)
