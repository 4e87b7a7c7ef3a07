import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from srr_core import SrrError, frc_resolution, fwhm


@given(st.floats(2, 6), st.floats(-5, 5), st.sampled_from([-30, 0.01, 4000]), st.floats(-1e3, 1e3))
def test_a_gaussian_has_its_closed_form_width_on_any_background(sigma, centre, height, level):
    profile = level + height * np.exp(-((np.arange(-40, 41) - centre) ** 2) / (2 * sigma**2))
    assert fwhm(profile, 0.1) == pytest.approx(0.1 * sigma * math.sqrt(8 * math.log(2)), 0.03)


@pytest.mark.parametrize("profile", [[1] * 9, range(9), [0, 0, 0, 5, 5, 5], [0, np.nan, 0], [1]])
def test_a_profile_without_a_peak_has_no_width(profile):
    assert math.isnan(fwhm(profile))


def test_the_peak_that_is_pointed_at_is_measured():
    profile = [0, 0, 9, 0, 0, -2, -4, -2, 0, 0, 0]
    assert (fwhm(profile), fwhm(profile, at=5)) == (1, 2)


def captures(noise, sigma=2.0, shape=(256, 320)):
    rng = np.random.default_rng(0)
    scene = ndimage.gaussian_filter(rng.normal(size=shape), sigma, truncate=8)
    return [100 + scene + rng.normal(0, noise, shape) for _ in range(2)]


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
def test_ring_correlation_crosses_where_the_signal_has_a_sixth_of_the_noises_power(noise):
    # S / (S + N) = 1/7, with S = exp(-(2 pi sigma f)^2) and N = noise^2.
    period = 2 * np.pi * 2.0 / math.sqrt(-math.log(noise**2 / 6))
    assert frc_resolution(*captures(noise), (65, 65)) == pytest.approx(65 * period, 0.06)


def test_sharpening_both_captures_gains_no_resolution():
    pair = captures(0.1)
    sharpened = [3 * image - 2 * ndimage.gaussian_filter(image, 1.5) for image in pair]
    assert frc_resolution(*sharpened) == pytest.approx(frc_resolution(*pair), 0.02)


def test_enlarging_claims_nothing_past_the_captures_pixels():
    enlarged = [ndimage.zoom(image, 2, order=1) for image in captures(0.01, sigma=0.5)]
    assert frc_resolution(*enlarged, (0.5, 0.5), finest=2) == 2


def test_one_capture_given_twice_is_refused():
    first = captures(0.1)[0]
    with pytest.raises(SrrError, match="independent"):
        frc_resolution(first, first.copy())
