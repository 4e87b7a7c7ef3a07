import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data

from srr_core import Sample
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.passband import most_blur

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


@pytest.mark.parametrize("blur", [0.5, 0.8, 1.2])
def test_the_bound_is_the_blur_of_points_and_no_less_for_a_photograph(blur):
    points = 1e6 * (np.random.default_rng(0).random((600, 600)) < 1e-3)
    stars, photo = seen(points, blur, 0.01), seen(SCENES["camera"], blur, 0.001)
    assert most_blur([stars], [np.ones_like(stars)]) == pytest.approx(blur, abs=0.05)
    assert most_blur([photo], [np.ones_like(photo)]) > blur - 0.05


def test_noise_and_one_cosmic_ray_set_no_bound():
    view = seen(np.zeros((600, 600)), 0)
    view[50, 60:63] += 500
    assert most_blur([view], [np.ones_like(view)]) == np.inf


@pytest.mark.parametrize("times", [2, 4])
def test_repeated_pixels_are_not_taken_for_blur(times):
    assert estimate(seen(SCENES["camera"], 1.5, 0.3).repeat(times, 0).repeat(times, 1)) < 0.2


def test_a_faint_outline_on_a_soft_picture_counts_as_sharp():
    soft = seen(SCENES["camera"], 2, 0.2)
    disc = np.hypot(*np.indices(soft.shape) - 85) < 50
    assert estimate(soft) > 1.2
    assert estimate(soft + 50 * disc) < 0.5


def test_a_small_sample_is_trusted_less():
    soft = seen(SCENES["camera"], 1.5)[40:, 60:]
    assert estimate(soft[:12, :12]) == 0
    assert 0 < estimate(soft[:32, :32]) < estimate(*[soft[:32, :32]] * 4) / 2


def test_under_correlated_noise_the_estimate_is_more_cautious():
    view = seen(SCENES["camera"], 1).astype(np.float32)
    sample = Sample([view], [np.ones_like(view)], (2, 2), smoothing=0.3)
    assert 0.5 < Camera().prepare(sample).blur / estimate(view) < 0.8


def test_noise_alone_shows_little_blur():
    assert estimate(seen(np.zeros((400, 400)), 0)) < 0.3


def test_a_given_blur_is_kept():
    assert estimate(seen(SCENES["camera"], 1), camera=Camera(0.2)) == 0.2
