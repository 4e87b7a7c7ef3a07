import numpy as np
import pytest
from dense import bicubic, photo, psnr
from scipy import ndimage
from skimage import data

from srr_core import SrrError, degrade, super_resolve
from srr_plugins.modelfile import SHIPPED, load_model, save_model

CAMERA = {"name": "camera", "blur": 0.4}
LINEAR = {"name": "gcrf", "model": "linear"}


def errors(truth, seen, scale, priors, **told):
    results = (super_resolve(seen, scale, prior=prior, **told).image for prior in priors)
    return [10 * np.log10(np.mean((image - truth) ** 2)) for image in results]


@pytest.mark.parametrize(("scale", "noise"), [(1, 5), (2, 0), (2, 25), (2.5, 3), (4, 3), (8, 3)])
def test_learning_beats_the_robust_prior(scale, noise):
    truth, told = photo(160), {"degradation": CAMERA, "noise": noise}
    seen = degrade(truth, scale, rng=0, **told)
    cascade, linear, robust = errors(truth, seen, scale, ["gcrf", LINEAR, "lorentzian"], **told)
    assert cascade < min(linear, robust)
    assert linear < robust + 0.3


def strange_scenes():
    rng = np.random.default_rng(0)
    stars = np.zeros((96, 96))
    stars[tuple(rng.integers(4, 92, (2, 25)))] = 10 ** rng.uniform(2, 4, 25)
    disc = np.hypot(*np.mgrid[-48:48, -48:48]) < 20
    shake = {"name": "kernel", "psf": np.eye(13), "grid": "output"}
    return {
        "motion blur": (photo(), shake, 2),
        "line art": (255.0 * (data.text()[30:126, 100:196] > 110), CAMERA, 1),
        "stars": (ndimage.gaussian_filter(stars, 0.8), CAMERA, 1),
        "pure noise": (rng.normal(100, 30, (96, 96)), CAMERA, 3),
        "deep range": (10 ** (6 * photo() / 255), CAMERA, {"gain": 1, "read": 1}),
        "towering edge": (1 + 1e6 * disc, CAMERA, 1),
        "shot noise at an edge": (0.2 + 3e4 * disc, CAMERA, {"gain": 1, "read": 0.3}),
    }


@pytest.mark.parametrize("scene", strange_scenes())
def test_outside_its_range_it_stays_near_the_robust_prior(scene):
    truth, degradation, noise = strange_scenes()[scene]
    told = {"degradation": degradation, "noise": noise}
    seen = degrade(truth, 2, rng=0, **told)
    cascade, linear, robust = errors(truth, seen, 2, ["gcrf", LINEAR, "lorentzian"], **told)
    assert max(cascade, linear) < robust + 1, (cascade, linear, robust)


def test_dim_spots_keep_their_flux_and_noise_makes_none():
    points = np.zeros((256, 256))
    points[16::32, 16::32] = 1
    spots, told = ndimage.gaussian_filter(points, 1.3), {"degradation": CAMERA, "noise": 1}
    spots *= 5 / degrade(spots, 2, degradation=CAMERA).max()
    found, blank = (
        super_resolve(degrade(x, 2, rng=0, **told), 2, **told) for x in (spots, 0 * spots)
    )
    near = ndimage.distance_transform_edt(points == 0) <= 5
    kept = (found.image[near] - found.image[~near].mean()).sum()
    assert kept == pytest.approx(spots.sum(), rel=0.15)
    assert ndimage.label(blank.image > 3)[1] <= 1


@pytest.mark.parametrize("told", [{"degradation": CAMERA, "noise": 4}, {}], ids=["told", "blind"])
def test_error_bars_hold(told):
    truth = photo(256)
    seen = degrade(truth, 2, degradation=CAMERA, noise=4, rng=0)
    result = super_resolve(seen, 2, uncertainty=True, **told)
    assert 0.92 < np.mean(np.abs(result.image - truth) < 1.96 * result.uncertainty) < 0.985
    assert psnr(result.image, truth) > psnr(bicubic(seen, 2), truth) + 1


@pytest.mark.parametrize("prior", ["welsch", LINEAR, ["gcrf", "tikhonov"]], ids=str)
def test_a_prior_without_error_bars_says_so(prior):
    result = super_resolve(photo(20), 2, prior=prior, uncertainty=True)
    assert result.uncertainty is None
    assert any("no calibrated error bars" in notice for notice in result.notices)


def test_faulty_model_files_get_a_clear_error(tmp_path):
    whole = (SHIPPED / "gcrf-linear.npz").read_bytes()
    header, arrays = load_model(SHIPPED / "gcrf-linear.npz", "gcrf")
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text").write_text("hello")
    save_model(tmp_path / "newer", "gcrf", header | {"format": 2}, arrays)
    save_model(tmp_path / "other", "aam", {}, {})
    save_model(
        tmp_path / "garbled", "gcrf", header, arrays | {"graphs/0": np.arange(9, dtype="u1")}
    )
    causes = {"newer": "Upgrade", "other": "not a gcrf model", "absent": "default, ideal, linear"}
    for name in ("cut", "text", "garbled", *causes):
        with pytest.raises(SrrError, match=causes.get(name, "damaged")):
            super_resolve(photo(8), 2, prior={"name": "gcrf", "model": tmp_path / name})


def test_asking_for_a_gpu_that_is_not_there(monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(SrrError, match="no GPU provider"):
        super_resolve(photo(8), 2, prior={"name": "gcrf", "device": "gpu"})


def test_the_shipped_models_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.glob("gcrf-*.npz")) < 5e6


@pytest.mark.parametrize("told", [{"degradation": CAMERA, "noise": 6}, {}], ids=["told", "blind"])
def test_more_strength_is_always_smoother(told):
    seen = degrade(photo(128), 2, degradation=CAMERA, noise=6, rng=0)
    priors = ({"name": "gcrf", "strength": s} for s in (0.25, 0.5, 0.9, 1, 1.1, 2, 4))
    images = [super_resolve(seen, 2, prior=prior, **told).image for prior in priors]
    roughness = [np.square(ndimage.laplace(image)).mean() for image in images]
    assert (np.diff(roughness) < 0).all() and roughness[0] > 1.5 * roughness[-1]


def test_chroma_follows_the_edges_of_the_luma_in_any_tiling():
    truth = data.astronaut()[100:292, 20:212].astype(float)
    seen = degrade(truth, 3, degradation=CAMERA, noise=4, rng=0, color=True)
    guided, tiled = (super_resolve(seen, 3, color=True, tile=t).image for t in (None, 30))
    alone = super_resolve(seen, 3, color=True, prior="lorentzian").image
    errors = [np.std(np.diff(image - truth)) for image in (guided, alone)]
    assert errors[0] < errors[1]
    np.testing.assert_allclose(tiled, guided, atol=0.5)


@pytest.mark.parametrize("prior", ["gcrf", "lorentzian"])
def test_under_a_motion_blur_tiles_agree(prior):
    told = {"degradation": {"name": "kernel", "psf": np.eye(7), "grid": "output"}, "noise": 2}
    seen = degrade(photo(200), 2, rng=0, **told)
    whole, tiled = (super_resolve(seen, 2, prior=prior, tile=t, **told).image for t in (None, 50))
    np.testing.assert_allclose(tiled, whole, atol=0.5)


def test_under_a_motion_blur_more_steps_gain_little():
    told = {"degradation": {"name": "kernel", "psf": np.eye(9), "grid": "output"}, "noise": 2}
    seen, solvers = degrade(photo(), 2, rng=0, **told), ("auto", {"name": "auto", "steps": 200})
    usual, long = (super_resolve(seen, 2, prior="lorentzian", solver=s, **told) for s in solvers)
    assert psnr(usual.image, photo()) > psnr(long.image, photo()) - 0.4
