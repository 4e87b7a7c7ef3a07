import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import ndimage
from skimage import data

from srr_core import NoiseModel, degrade, estimate_noise, super_resolve

quick = settings(max_examples=25, deadline=None, derandomize=True)


def halved(image):
    return image[:512, :512].reshape(256, 2, 256, 2).mean((1, 3))


PHOTO = ndimage.gaussian_filter(halved(data.camera()), 0.5)


def noisy(truth, gain=0, read=0):
    rng = np.random.default_rng(0)
    light = gain * rng.poisson(truth / gain) if gain else truth
    return light + rng.normal(0, read, truth.shape)


@pytest.mark.parametrize("sd", [2, 5, 25])
def test_white_noise_is_found_and_stays_white(sd):
    model = estimate_noise([noisy(PHOTO, read=sd)])
    assert model.gain == 0 and model.read == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize(("gain", "read"), [(0.3, 1), (2, 4), (20, 0)])
def test_shot_noise_is_found_over_an_offset(gain, read):
    model, light = estimate_noise([noisy(PHOTO, gain, read) + 1000]), np.array([30, 100, 200])
    np.testing.assert_allclose(model.sd(light + 1000), np.sqrt(read**2 + gain * light), rtol=0.07)


def test_single_photons_on_zeros():
    model = estimate_noise([noisy(PHOTO / 500, gain=1)])
    assert model.sd(0.3) == pytest.approx(np.sqrt(0.3), rel=0.15)


@pytest.mark.parametrize("texture", [data.grass, data.gravel, data.brick])
def test_texture_is_not_noise(texture):
    image = halved(texture())
    diagonal = np.diff(np.diff(image, axis=0), axis=1) / 2
    assert estimate_noise([image]).sd(image.mean()) < 0.4 * diagonal.std()


def test_a_drawing_and_a_lone_pixel_are_not_removed_as_noise():
    lone = np.zeros((40, 40))
    lone[17, 22] = 255
    for image in (255.0 * data.horse()[::3, ::3], lone):
        result = super_resolve(image, 2)
        camera = {"name": "camera", **result.recipe.estimates[0].degradation}
        assert np.std(degrade(result.image, 2, degradation=camera) - image) < 0.02 * 255


@pytest.mark.parametrize("spoil", ["padding", "hot pixels", "holes"])
def test_spoiled_pixels_change_little(spoil):
    image, chance = noisy(PHOTO, read=5), np.random.default_rng(1).random(PHOTO.shape)
    spoiled = {
        "padding": np.pad(image, 77),
        "hot pixels": np.where(chance < 0.002, 5000, image),
        "holes": np.where(chance < 0.2, np.nan, image),
    }[spoil]
    assert estimate_noise([spoiled]).sd(120) == pytest.approx(5, rel=0.1)


def test_a_picture_with_crushed_blacks_is_still_denoised():
    truth = np.maximum(PHOTO - 40, 0)
    image = np.maximum(noisy(PHOTO - 40, read=6), 0)
    result = super_resolve(image, 1, degradation={"name": "camera", "blur": 0}).image
    assert np.std((result - truth)[truth > 20]) < 0.6 * 6


@quick
@given(st.floats(-9, 9), st.floats(-2000, 2000), st.sampled_from([0, 0.02, 2]))
def test_units_and_rounding_do_not_matter(exponent, shift, gain):
    image, factor, light = noisy(PHOTO[:128], gain, 3), 10**exponent, np.array([20, 200])
    moved = estimate_noise([(factor * (image + shift)).astype(np.float32)])
    expected = estimate_noise([image]).sd(light)
    np.testing.assert_allclose(moved.sd(factor * (light + shift)) / factor, expected, rtol=1e-3)


def test_a_small_hole_changes_almost_nothing():
    image = noisy(PHOTO, 2, 3)
    before = estimate_noise([image]).sd(100)
    image[100:104, 100:104] = np.nan
    assert estimate_noise([image]).sd(100) == pytest.approx(before, rel=2e-3)


@settings(quick, max_examples=150)
@given(
    st.lists(
        arrays.arrays(
            float,
            arrays.array_shapes(min_dims=2, max_dims=2, max_side=24),
            elements=st.floats(-1e6, 1e6, width=32) | st.sampled_from([np.nan, np.inf, 0, 1]),
        ),
        max_size=3,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_patches_give_a_finite_model_and_map(patches):
    model = estimate_noise(patches)
    assert model.gain >= 0 and model.read >= 0 and np.isfinite(model.sd(1))
    assert all(np.isfinite(model.map(patch)).all() for patch in patches)


def test_the_map_follows_the_light():
    image = noisy(np.full((300, 300), 10.0), 2, 2)
    assert np.mean(NoiseModel(2, 2).map(image) ** 2) == pytest.approx(24, rel=0.01)


def test_weights_from_the_map_keep_the_mean_of_a_dim_image():
    image = noisy(PHOTO[:128, 64:192] / 10, 2, 2)
    result = super_resolve(image, 2, noise={"gain": 2, "read": 2, "offset": 0})
    assert result.image.mean() == pytest.approx(image.mean(), rel=0.005)


def test_the_map_reaches_two_pixels():
    image, model = noisy(PHOTO, 2, 2), NoiseModel(2, 2)
    np.testing.assert_array_equal(
        model.map(image[50:90, 60:99])[2:-2, 2:-2], model.map(image)[52:88, 62:97]
    )


@pytest.mark.parametrize("levels", [2, 256])
def test_a_pattern_of_random_pixels_is_not_wiped_out_as_noise(levels):
    rng = np.random.default_rng(0)
    pattern = rng.integers(levels, size=(64, 64)) * 255 / (levels - 1)
    shrunk = super_resolve(pattern, 2).image.reshape(64, 2, 64, 2).mean((1, 3))
    assert np.corrcoef(shrunk.ravel(), pattern.ravel())[0, 1] > 0.95
    assert estimate_noise([rng.normal(0, 70, (64, 64))]).read == pytest.approx(70, rel=0.1)
