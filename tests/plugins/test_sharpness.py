import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data

from srr_core import Sample
from srr_plugins.degradations.camera import Camera

SCENES = {
    "camera": data.camera().astype(float),
    "coffee": 255 * color.rgb2gray(data.coffee()),
    "astronaut": 255 * color.rgb2gray(data.astronaut()),
}


def seen(scene, blur, noise=2):
    """A view through Gaussian optics at a third of the size, in units of the noise."""
    light = ndimage.gaussian_filter(scene, 3 * blur)
    view = ndimage.uniform_filter(light, 3)[1::3, 1::3] / noise
    return view + np.random.default_rng(0).standard_normal(view.shape)


def estimate(*patches, camera=Camera()):  # noqa: B008
    patches = [patch.astype(np.float32) for patch in patches]
    return camera.prepare(Sample(patches, [np.ones_like(p) for p in patches], (2, 2))).blur


@pytest.mark.parametrize("blur", [0, 0.5, 1])
def test_the_estimate_finds_over_half_the_blur_and_hardly_more_than_all(blur):
    estimates = [estimate(seen(scene, blur)) for scene in SCENES.values()]
    assert np.mean(estimates) >= blur / 2 and max(estimates) <= blur + 0.1


def test_the_sharpest_part_decides():
    sharp, soft = seen(SCENES["camera"], 0), seen(SCENES["coffee"], 1.5)
    assert estimate(soft, sharp[30:100, 50:120], soft[::-1]) < 0.25


def test_hot_pixels_holes_offsets_and_transposing_change_little():
    view = seen(SCENES["camera"], 0.8)
    hot, holed = view.copy(), view.copy()
    hot[5::23, 7::19] += 2000
    holed[40:44, 80:84] = np.nan
    blur = estimate(view)
    assert estimate(hot) == pytest.approx(blur, abs=0.15)
    assert estimate(holed) == pytest.approx(blur, abs=0.02)
    assert estimate(view.T + 3000) == pytest.approx(blur, abs=1e-3)


@pytest.mark.parametrize(
    "patches", [[], [np.ones((1, 1))], [np.ones((40, 40))], [np.full((20, 20), np.nan)]]
)
def test_without_detail_the_optics_are_perfect(patches):
    assert estimate(*patches) == 0


def test_noise_alone_shows_little_blur():
    assert estimate(seen(np.zeros((400, 400)), 0)) < 0.3


def test_a_given_blur_is_kept():
    assert estimate(seen(SCENES["camera"], 1), camera=Camera(0.2)) == 0.2
