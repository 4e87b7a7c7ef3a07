"""The simulated camera, against the closed forms of its statistics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage import data

from srr_core import Sensor, SrrError, degrade

FLAT = np.ones((400, 400))


def record(light, **fields):
    return Sensor(**fields).record(light, np.random.default_rng(0))


@pytest.mark.parametrize("photons", [0.01, 1, 100])
@pytest.mark.parametrize("excess", [0, 0.5])
def test_shot_noise_has_the_moments_of_a_compound_poisson_sum(photons, excess):
    seen = (record(7 + 20 * photons * FLAT, gain=20, offset=7, excess=excess) - 7) / 20
    slack = 0.01 + 4 / np.sqrt(photons * FLAT.size)
    assert seen.mean() == pytest.approx(photons, rel=slack)
    assert seen.var() == pytest.approx(photons * (1 + excess), rel=2 * slack)
    third = photons * (1 + excess) * (1 + 2 * excess)
    assert stats.moment(seen.ravel(), 3) == pytest.approx(third, rel=0.25)


def test_stripes_patterns_and_defects_have_their_stated_sizes():
    rows = record(FLAT, stripes=(3, 0))
    assert np.ptp(rows, axis=1).max() == 0 and rows.std() == pytest.approx(3, rel=0.1)
    assert record(200 * FLAT, fixed_pattern=0.05).std() == pytest.approx(10, rel=0.02)
    spoilt = record(100 * FLAT, defects=0.01, white=255)
    assert np.mean(spoilt != 100) == pytest.approx(0.01, rel=0.1)
    assert spoilt.min() == 0 and spoilt.max() > 250


def test_gamma_keeps_the_picture_and_amplifies_the_noise_of_shadows():
    ramp = np.linspace(0, 255, 400) * FLAT
    np.testing.assert_allclose(record(ramp, gamma=2.2, white=255), ramp, atol=1e-3)
    noise = record(ramp, gamma=2.2, white=255, read=0.2) - ramp
    assert noise[:, 50:70].std() > 3 * noise[:, 350:370].std()


@pytest.mark.parametrize(("mosaic", "bands"), [("bayer", ()), ("quarter", ()), ("bayer", (3,))])
def test_demosaicing_reproduces_a_ramp_and_correlates_the_noise(mosaic, bands):
    ramp = np.multiply.outer(np.add.outer(np.arange(80.0), 2 * np.arange(80)), np.ones(bands))
    np.testing.assert_allclose(record(ramp, mosaic=mosaic)[2:-2, 2:-2], ramp[2:-2, 2:-2], atol=1e-3)
    noise = record(0 * ramp, mosaic=mosaic, read=1)
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] > 0.25


@given(st.floats(0, 2), st.floats(0, 2), st.sampled_from(["none", "bayer"]))
def test_processing_is_linear_and_keeps_a_flat_field(smoothing, sharpening, mosaic):
    sensor = Sensor(mosaic=mosaic, smoothing=(smoothing, 0), sharpening=sharpening)
    a, b = np.random.default_rng(0).random((2, 12, 14, 3))
    np.testing.assert_allclose(
        sensor.process(2 * a - b + 5), 2 * sensor.process(a) - sensor.process(b) + 5, atol=1e-4
    )


def test_lower_jpeg_quality_loses_more_in_any_units():
    image = 16.0 * data.camera()[:128, 200:328]
    errors = [np.std(record(image, jpeg=quality, white=4080) - image) for quality in (95, 60, 20)]
    assert 4 < errors[0] < errors[1] < errors[2] < 200


def test_degrade_takes_a_sensor_or_its_fields():
    image = data.camera()[:64, :64]
    smoothed = degrade(image, 2, noise={"smoothing": 1})
    np.testing.assert_allclose(smoothed, ndimage.gaussian_filter(degrade(image, 2), 1), atol=1e-3)
    np.testing.assert_array_equal(smoothed, degrade(image, 2, noise=Sensor(smoothing=(1, 1))))
    for fields, cause in (({"grain": 1}, "no 'grain'"), ({"jpeg": 0}, "at least 1")):
        with pytest.raises(SrrError, match=cause):
            degrade(image, 2, noise=fields)
