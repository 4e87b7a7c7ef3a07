import numpy as np
import pytest
from dense import bicubic, photo, psnr
from skimage import data

from srr_core import degrade, estimate, super_resolve


def noisy(image, sd, seed=0):
    return image + np.random.default_rng(seed).normal(0, sd, image.shape)


def test_colour_beats_interpolation_and_its_residual_is_per_band():
    truth = data.astronaut()[60:188, 160:288].astype(float)
    seen = degrade(truth, 2, color=True, noise=5, rng=0)
    told = {"degradation": {"name": "camera", "blur": 0}, "noise": 5}
    result = super_resolve(seen, 2, color=True, uncertainty=True, **told)
    plain = np.stack([bicubic(seen[..., k], 2) for k in range(3)], -1)
    assert psnr(result.image, truth) > psnr(plain, truth) + 2
    shrunk = result.image.reshape(64, 2, 64, 2, 3).mean((1, 3))
    np.testing.assert_allclose(result.residual, (seen - shrunk) / 5, atol=2e-3)
    assert 0.88 < np.mean(np.abs(result.image - truth) < 1.96 * result.uncertainty) < 0.99


def test_grey_edges_grow_no_colour_fringes():
    seen = noisy(np.repeat(photo(64)[..., None], 3, -1), 4)
    result = super_resolve(seen, 3, color=True).image
    assert np.ptp(result, axis=-1).std() < 0.25 * np.ptp(seen, axis=-1).std()
    assert np.ptp(result, axis=-1).max() < np.ptp(seen, axis=-1).max() / 2


@pytest.mark.parametrize("ink", [(200, 0, 0), (40,)])
def test_a_disc_on_transparent_white_has_no_pale_rim(ink):
    alpha = np.clip(9.5 - np.hypot(*np.mgrid[-16:16, -16:16]), 0, 1) * 255
    image = np.dstack([np.where(alpha[..., None] > 0, ink, 255), alpha]).astype(np.uint8)
    result = super_resolve(image, 2.5, color=True).image
    assert np.abs(result[result[..., -1] > 0.5][:, :-1] - ink).max() < 1
    assert (result[..., -1].min(), result[..., -1].max()) == (0, 255)
    assert result[..., -1].sum() == pytest.approx(alpha.sum() * 2.5**2, rel=0.01)


def test_a_last_axis_of_four_can_be_the_width():
    assert super_resolve(np.ones((5, 6, 4)), 2, color=False).image.shape == (5, 12, 8)


def test_frames_share_one_estimate_and_are_solved_one_by_one():
    series = noisy(np.stack([photo(48), photo(48).T] * 3).reshape(3, 2, 48, 48), 6)
    result = super_resolve(series, 2)
    assert len(result.recipe.estimates) == 1
    alone = super_resolve(series[2, 1], recipe=result.recipe)
    np.testing.assert_allclose(result.image[2, 1], alone.image, atol=1e-3)


@pytest.mark.parametrize("axis", [1, -3, "auto"])
def test_each_channel_has_its_own_noise(axis):
    frames = np.stack([photo()] * 3)
    stack = np.stack([noisy(frames, 5), noisy(frames * 40, 600, 1)], 1)
    result = super_resolve(stack, 2, channel_axis=axis, prior="tikhonov")
    assert [e.unit for e in result.recipe.estimates] == pytest.approx([5, 600], rel=0.2)
    again = super_resolve(stack, recipe=result.recipe)
    np.testing.assert_array_equal(again.image, result.image)


def test_several_images_can_share_an_estimate():
    recipe = estimate((noisy(photo(), 8, seed) for seed in range(40)), 2)
    assert recipe.estimates[0].unit == pytest.approx(8, rel=0.1)


def test_degrade_averages_blocks_and_draws_shot_noise():
    image = photo(31)
    blocks = image[:30, :30].reshape(10, 3, 10, 3).mean((1, 3))
    np.testing.assert_allclose(degrade(image, 3), blocks, atol=1e-3)
    model = {"gain": 4, "read": 3, "offset": 100}
    flat = degrade(np.full((300, 300), 200), 1, noise=model, rng=0)
    assert (flat.mean(), flat.var()) == pytest.approx((200, 4 * 100 + 9), rel=0.02)
