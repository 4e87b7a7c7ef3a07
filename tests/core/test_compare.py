import numpy as np
import pytest
from skimage import data, metrics

from srr_core import SrrError, score, side_by_side

TRUTH = data.astronaut()[100:160, 200:250]
NOISY = TRUTH + np.random.default_rng(0).normal(0, 5, TRUTH.shape)


def test_scores_agree_with_scikit_image():
    scores = score(TRUTH, NOISY, color=True, border=4)
    a, b = TRUTH[4:-4, 4:-4].astype(float), NOISY[4:-4, 4:-4]
    wang = {"gaussian_weights": True, "use_sample_covariance": False}
    ssim = metrics.structural_similarity(a, b, data_range=255, channel_axis=-1, **wang)
    assert scores.ssim == pytest.approx(ssim)
    assert scores.psnr == pytest.approx(metrics.peak_signal_noise_ratio(a, b, data_range=255))
    assert scores.rmse == pytest.approx(5, rel=0.03)


def test_nan_counts_for_nothing():
    holed = NOISY[..., 0].copy()
    holed[40:] = np.nan
    cut = score(TRUTH[:40, :, 0], NOISY[:40, :, 0])
    assert vars(score(TRUTH[..., 0], holed)) == pytest.approx(vars(cut))


def test_different_shapes_are_named():
    with pytest.raises(SrrError, match=r"\(60, 50, 3\).*\(30, 50, 3\)"):
        score(TRUTH, TRUTH[:30])


def test_panels_are_shown_pixel_for_pixel():
    picture = side_by_side({"a": TRUTH, "b": TRUTH[::-1]}, color=True)
    np.testing.assert_array_equal(picture[28:88, 8:58], TRUTH)
    np.testing.assert_array_equal(picture[28:88, 66:116], TRUTH[::-1])


@pytest.mark.parametrize("first", [np.eye(8, dtype=bool), np.full((8, 8), np.nan)])
def test_any_first_panel_can_set_the_contrast(first):
    assert side_by_side({"a": first, "b": np.ones((8, 8))}).dtype == np.uint8
