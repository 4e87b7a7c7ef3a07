import numpy as np
import pytest
from dense import bicubic, photo, psnr
from scipy import stats

import srr_core
from srr_plugins.priors.norms import MIN_WEIGHT, WEIGHTS, weigh

# Each norm's rho for c = 1, in closed form. Hampel's and Andrews's are the integrals of the
# thesis's psi, which its printed rho are not.
RHO = {
    "welsch": lambda t: (1 - np.exp(-t * t)) / 2,
    "lorentzian": lambda t: np.log1p(t * t) / 2,
    "l1": lambda t: np.hypot(1, t),
    "huber": lambda t: np.where(t <= 1, t * t / 2, t - 0.5),
    "hampel": lambda t: np.select(
        [t <= 1, t <= 2, t <= 4], [t * t / 2, t - 0.5, 2.5 - (4 - t) ** 2 / 4], 2.5
    ),
    "andrews": lambda t: np.where(t <= np.pi, 1 - np.cos(t), 2),
    "geman-mcclure": lambda t: t * t / (2 * (1 + t * t)),
    "tukey": lambda t: np.where(t <= 1, 1 - (1 - t * t) ** 3, 1) / 6,
}
CAMERA = {"name": "camera", "blur": 0.4}


def prior_of(norm):
    return norm if norm in ("welsch", "lorentzian") else {"name": "robust", "norm": norm}


@pytest.mark.parametrize("norm", WEIGHTS)
def test_a_weight_is_the_slope_of_rho_over_the_response(norm):
    t = np.linspace(0.013, 7, 300)
    expected = (RHO[norm](t + 1e-6) - RHO[norm](t - 1e-6)) / 2e-6 / t
    np.testing.assert_allclose(WEIGHTS[norm](t), expected, atol=1e-6)
    looked_up = weigh(np.float32(-3 * t)[None], norm, c=3, strength=2)[0]
    np.testing.assert_allclose(looked_up, 2 * np.maximum(expected, MIN_WEIGHT), rtol=0.015)


@pytest.mark.parametrize(("scale", "noise"), [(2, 1), (2, 25), (4, 1), (4, 25)])
def test_defaults_beat_bicubic_and_are_near_the_best_strength(scale, noise):
    truth = photo(128)
    seen = srr_core.degrade(truth, scale, degradation=CAMERA, noise=noise, rng=0)

    def score(prior):
        result = srr_core.super_resolve(seen, scale, degradation=CAMERA, noise=noise, prior=prior)
        return psnr(result.image, truth)

    for name in ("tikhonov", "welsch", "lorentzian"):
        best = max(score({"name": name, "strength": s}) for s in np.geomspace(1e-4, 1, 7))
        assert score(name) > max(best - 0.5, psnr(bicubic(seen, scale), truth) + 0.5)


@pytest.mark.parametrize("norm", WEIGHTS)
def test_every_norm_keeps_edges_better_than_tikhonov(norm):
    truth = photo()
    seen = srr_core.degrade(truth, 2, degradation=CAMERA, noise=10, rng=0)
    robust, plain = (
        psnr(srr_core.super_resolve(seen, 2, degradation=CAMERA, noise=10, prior=p).image, truth)
        for p in (prior_of(norm), "tikhonov")
    )
    assert robust > plain + 0.5


def test_tikhonov_is_linear_for_given_estimates():
    a, b = photo(32), np.random.default_rng(0).normal(0, 20, (32, 32))
    recipe = srr_core.plan(a, 2, degradation=CAMERA, noise=5, prior="tikhonov").recipe
    fa, fb, both = (srr_core.super_resolve(y, recipe=recipe).image for y in (a, b, a + b))
    np.testing.assert_allclose(fa + fb, both, atol=1e-2)


def test_the_mad_rule_takes_c_from_the_gradient():
    seen = photo(40)
    prior = {"name": "welsch", "rule": "mad"}
    job = srr_core.plan(seen, 2, degradation=CAMERA, noise=2, prior=prior)
    slopes = np.concatenate([np.diff(bicubic(seen, 2), axis=a).ravel() for a in (0, 1)])
    expected = stats.median_abs_deviation(slopes, scale="normal") / 2
    assert job.plane(()).prepared[0].values["c"] == pytest.approx(expected, rel=0.01)
