import numpy as np
import pytest

from srr_core import SrrError, measure_psf

CENTRES = [(20.3, 20.8), (22.5, 70.5), (60.9, 40.2), (75.4, 95.6), (100.1, 25.45)]


def spot(shape, centre, sigma):
    rows, cols = np.indices(shape)
    return np.exp(
        -(((rows - centre[0]) / sigma) ** 2 + ((cols - centre[1]) / (1.3 * sigma)) ** 2) / 2
    )


def field(sigma=1.5, centres=CENTRES):
    return sum(3000 * (1.5 / sigma) ** 2 * spot((128, 128), centre, sigma) for centre in centres)


def observed(light):
    return np.random.default_rng(0).poisson(light + 200 + np.arange(128) / 2).astype(np.uint16)


def error(psf, sigma=1.5):
    truth = spot(psf.shape, (len(psf) // 2,) * 2, sigma)
    truth /= truth.sum()
    return np.abs(psf - truth).max() / truth.max()


@pytest.mark.parametrize("sigma", [0.8, 1.5, 2.5])
def test_beads_between_pixels_on_a_sloping_ground_give_their_psf(sigma):
    psf = measure_psf(observed(field(sigma)))
    assert psf.sum() == pytest.approx(1) and error(psf, sigma) < 0.04


def test_the_sharpest_plane_of_a_stack_is_used():
    stack = np.stack([observed(field(sigma)) for sigma in (3, 2, 1.5, 1.9, 2.6)])
    stack[0, 50, 90] = 60000
    assert error(measure_psf(stack)) < 0.03


def test_pairs_cut_and_saturated_beads_and_hot_pixels_are_left_out():
    spoilers = field(centres=[(110, 70), (110, 75), (2, 100), (45, 105), (52, 112)])
    image = observed(np.minimum(field() + spoilers + 9 * field(centres=[(80, 65)]), 9000))
    image[40, 15] = 8000
    assert error(measure_psf(image, saturation=9000)) < 0.03


def test_units_do_not_matter_and_the_radius_can_be_chosen():
    image = observed(field())
    psf = measure_psf(image, radius=6)
    assert psf.shape == (13, 13)
    np.testing.assert_allclose(measure_psf(image * 1e-6 - 3, radius=6), psf, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (observed(np.zeros((128, 128))), "No beads"),
        (np.zeros((30, 30)), "No beads"),
        (np.full((30, 30), np.nan), "No beads"),
        (field().clip(0, 255).astype(np.uint8), "saturated"),
        (np.zeros((30, 30, 3)), "one channel"),
        (np.zeros(30), "one grey plane"),
    ],
)
def test_what_is_no_image_of_beads_is_refused(image, cause):
    with pytest.raises(SrrError, match=cause):
        measure_psf(image)
