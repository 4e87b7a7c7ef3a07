import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import srr_core
from srr_core.estimation.saturation import declipping

SHARE = np.exp(-0.5 / 1.2**2)
CAMERA = {"name": "camera", "blur": 1.15}


def disc(height):
    return 20 + height * ndimage.gaussian_filter(
        1.0 * (np.hypot(*np.indices((60, 60)) - 30) < 9), 1.2
    )


def test_a_plateau_loses_the_detail_that_the_psf_cannot_pass():
    plane = np.minimum(disc(600), 255)
    lost = declipping(plane, plane == 255, SHARE)
    stopped = np.hypot(*np.meshgrid(*[np.fft.fftfreq(60)] * 2)) > 0.33  # contrast under 5%
    before, after = (np.sum(np.abs(np.fft.fft2(p)[stopped]) ** 2) for p in (plane, plane + lost))
    assert after < before / 6
    assert not lost[plane < 255].any() and lost.min() == 0


def test_a_tile_agrees_with_the_whole_away_from_its_edge():
    plane = np.minimum(ndimage.gaussian_filter(1.6 * data.camera()[60:200, 150:300], 1.2), 255)
    whole, tile = (declipping(p, p == 255, SHARE) for p in (plane, plane[:, :80]))
    assert whole[:, 50:64].max() > 10
    np.testing.assert_allclose(tile[:, :64], whole[:, :64], atol=0.2)


def test_white_paper_and_sharp_optics_are_left_alone():
    page = ndimage.gaussian_filter(255.0 * (data.page() > 110), 1.2).round()
    assert declipping(page, page == 255, SHARE).mean() < 0.5
    assert not declipping(np.minimum(disc(600), 255), disc(600) >= 255, 0.01).any()


def test_missing_pixels_do_not_spread():
    plane = np.minimum(disc(600), 255)
    plane[25:28, 18:24] = np.nan
    assert np.isfinite(declipping(plane, plane >= 255, SHARE)).all()


@pytest.mark.parametrize("prior", ["gcrf", "lorentzian"])
def test_a_saturated_disc_has_no_dark_rings_inside(prior):
    image = np.minimum(disc(600), 255).round().astype(np.uint8)
    options = {"degradation": CAMERA, "noise": 1, "prior": prior}
    inside = np.hypot(*np.indices((120, 120)) - 60.5) < 17
    known = srr_core.super_resolve(image, 2, **options).image
    unknown = srr_core.super_resolve(image.astype(float), 2, **options).image
    assert 255 - known[inside].min() < 0.5 * (255 - unknown[inside].min())


def test_a_drawing_on_white_does_not_ring():
    shade = ndimage.gaussian_filter(np.random.default_rng(0).normal(120, 1500, (200, 200)), 16)
    truth = np.where(np.hypot(*np.indices(shade.shape) - 100) < 60, shade.clip(0, 220), 255)
    image = truth.reshape(100, 2, 100, 2).mean((1, 3)).round().astype(np.uint8)
    result = srr_core.super_resolve(image, 2)
    assert result.recipe.estimates[0].degradation["blur"] < 0.1
    assert (result.image - truth).std() < 0.7 * (image.repeat(2, 0).repeat(2, 1) - truth).std()
