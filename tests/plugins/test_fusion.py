import dask.array
import numpy as np
import pytest
import zarr
from dense import psnr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

import srr_core
from srr_core import Grid, Recipe, SrrError, as_image
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.kernel import Kernel
from srr_plugins.fusion.fused import REPEATED, STILL, UNREGISTERED
from srr_plugins.fusion.samples import Samples

KNOWN = {"degradation": {"name": "camera", "blur": 0}, "noise": 2}
WHOLE = data.camera()[60:252, 180:372].astype(float)
INNER = np.s_[32:160, 32:160]
TRUTH = WHOLE[INNER]
SHIFTS = np.array([(0, 0), (0.5, 1.1), (-1.9, 0.5), (1.45, -2.5), (0.25, 0.7), (-0.7, -1.25)])


def seen(scene, seed=0, noise=2):
    """Bin by 2, and add noise."""
    binned = scene.reshape(len(scene) // 2, 2, -1, 2, *scene.shape[2:]).mean((1, 3))
    return binned + np.random.default_rng(seed).normal(0, noise, binned.shape)


def shifted(scene, shift):
    by = [*2 * np.asarray(shift), *[0] * (scene.ndim - 2)]
    return ndimage.shift(scene, by, mode="reflect")[INNER]


def burst(scenes):
    return np.array([seen(shifted(x, SHIFTS[k]), k) for k, x in enumerate(scenes)])


def run(frames, fuse="all", **options):
    return srr_core.super_resolve(frames, 2, fuse=fuse, **KNOWN | options)


FRAMES = burst([WHOLE] * 6)


@pytest.fixture(scope="module")
def alone():
    return psnr(run(FRAMES[0], None).image, TRUTH)


@pytest.fixture(scope="module")
def fused():
    return run(FRAMES)


@settings(max_examples=8)
@given(st.sampled_from([1, 2, 2.5, 3]), st.sampled_from(["center", "corner"]), st.booleans())
def test_samples_on_the_input_pixels_give_the_frames_own_equations(scale, align, skewed):
    psf = np.array([[1, 2, 0], [0, 5, 1], [0, 3, 4.0]])
    degradation = Kernel(psf=psf, grid="output", align=align) if skewed else Camera(0.4, align)
    grid, rng = Grid((range(3, 27), range(-2, 20)), (scale, scale), align), np.random.default_rng(0)
    weight = as_image(np.pad(rng.random((12, 10)), 6))
    values = as_image(rng.normal(size=grid.shape))
    image = as_image(ndimage.gaussian_filter(rng.normal(size=grid.fine_shape), 1))
    samples = Samples(degradation, grid)
    samples.add(np.array(np.meshgrid(*grid.spans, indexing="ij")), values, weight)
    own = srr_core.DataTerm(grid, degradation.operator(grid), values, weight)
    wanted = own.back_projected_residual(image)
    found = samples.finished().back_projected_residual(image)
    # Between output pixels, the degradation interpolates in a way of its own.
    assert np.linalg.norm(found - wanted) < (0.1 if scale % 1 else 0.01) * np.linalg.norm(wanted)


def test_the_normal_matrix_is_symmetric_and_within_its_bound():
    grid, rng = Grid.of((6, 5), 2), np.random.default_rng(0)
    samples = Samples(Camera(0.2), grid)
    samples.add(rng.uniform(-1, 6, (2, 9, 9)), np.zeros((9, 9)), rng.random((9, 9)))
    samples.finished()
    matrix = np.array([samples.normal(e.reshape(12, 10)).ravel() for e in np.eye(120, dtype="f4")])
    assert np.allclose(matrix, matrix.T, atol=1e-6) and np.linalg.eigvalsh(matrix)[0] > -1e-6
    assert (np.abs(matrix).sum(1) <= samples.bound(np.ones((12, 10), "f4")).ravel() + 1e-5).all()


def test_a_burst_gains_and_reports_its_motion(fused, alone):
    assert psnr(fused.image, TRUTH) > alone + 4
    assert fused.residual.shape == (64, 64) and fused.misfit < 1.2 and not fused.notices
    motion = fused.extras["motion"].data
    assert np.abs(np.transpose([motion["shift y"], motion["shift x"]]) - SHIFTS).max() < 0.03
    assert Recipe.from_toml(fused.recipe.to_toml()).fuse == "all"


def resampled(change):
    rows, cols = np.indices(WHOLE.shape) - 95.5
    return ndimage.map_coordinates(WHOLE, np.add(change(rows, cols), 95.5), mode="reflect")


MOTIONS = {
    "rotation": lambda k: ndimage.rotate(WHOLE, 3 * k, reshape=False, mode="reflect"),
    "large rotation": lambda k: ndimage.rotate(WHOLE, 35 * k, reshape=False, mode="reflect"),
    "far": lambda k: np.roll(WHOLE, (6 * k, -4 * k), (0, 1)),
    "homography": lambda k: resampled(lambda y, x: np.array([y, x]) / (1 + 2e-4 * k * x)),
    "local": lambda k: resampled(lambda y, x: (y + (k > 0) * 2 * np.sin(x / 14 + k), x)),
}


@pytest.mark.parametrize("motion", MOTIONS)
def test_each_kind_of_motion_is_followed(motion, alone):
    result = run(burst(map(MOTIONS[motion], range(6))))
    assert psnr(result.image, TRUTH) > alone + (1.5 if motion == "local" else 3)


def test_bleaching_is_allowed_for(alone):
    gains = 0.88 ** np.arange(6)
    frames = burst(gain * WHOLE + 5 * k for k, gain in enumerate(gains))
    assert psnr((run(frames).image - 12.5) / gains.mean(), TRUTH) > alone + 3
    assert psnr(run(frames, 6).image[0], TRUTH) > alone + 3


def test_a_noisy_frame_counts_for_less(fused):
    frames = FRAMES.copy()
    frames[3] += np.random.default_rng(9).normal(0, 8, frames[3].shape)
    result = run(frames)
    assert result.extras["motion"].data["noise"][3] > 2
    assert psnr(result.image, TRUTH) > psnr(run(np.delete(FRAMES, 3, 0)).image, TRUTH) - 0.1


def test_other_frames_fill_what_the_first_one_masks():
    frames, mask = FRAMES.copy(), np.ones(FRAMES.shape, bool)
    mask[0, 20:34, 20:34] = mask[2, :, 40:] = False
    frames[~mask] = 255
    result = run(frames, mask=mask)
    assert np.abs(result.image - TRUTH)[42:66, 42:66].mean() < 5
    assert np.isnan(result.residual[20:34, 20:34]).all()


def test_an_event_stays_in_its_frame_at_its_height():
    scenes = np.array([WHOLE] * 5)
    scenes[2, 40:48, 144:152] -= 30
    result = run(burst(scenes), 5).image
    for k, image in enumerate(result):
        thing = shifted(scenes[2] - WHOLE, SHIFTS[k])
        share = np.sum((image - shifted(WHOLE, SHIFTS[k])) * thing) / np.sum(thing**2)
        assert abs(share - (k == 2)) < 0.12


def test_a_thing_that_moves_leaves_no_ghost():
    scenes = np.array([WHOLE] * 6)
    for k, scene in enumerate(scenes):
        scene[40 + 18 * k : 56 + 18 * k, 130:146] = data.gravel()[:16, :16]
    frames, path = burst(scenes), np.s_[4:120, 94:118]
    ours, single = run(frames).image, run(frames[0], None).image
    assert psnr(ours[path], scenes[0][INNER][path]) > psnr(single[path], scenes[0][INNER][path])


@pytest.mark.parametrize(
    ("other", "notice"),
    [
        (seen(data.gravel()[:128, :128].astype(float)), UNREGISTERED),
        (np.full((64, 64), np.nan), UNREGISTERED),
        (np.zeros((64, 64)), UNREGISTERED),
        (FRAMES[0], REPEATED),
    ],
)
def test_frames_that_add_nothing_leave_one_frames_result(other, notice, alone):
    result = run(np.array([FRAMES[0], other, other]))
    assert notice in result.notices and psnr(result.image, TRUTH) > alone - 0.02


def test_still_frames_are_solved_as_their_mean():
    frames = np.array([seen(TRUTH, k) for k in range(4)])
    result = run(frames)
    assert result.notices == [STILL]
    assert psnr(result.image, TRUTH) > psnr(run(frames.mean(0), None, noise=1).image, TRUTH) - 0.05


@pytest.mark.parametrize("dimming", [40, 1000])
def test_few_photons_keep_their_light_and_repeat_no_frame(dimming):
    light = TRUTH[::2, ::2] / dimming
    frames = np.random.default_rng(0).poisson(light, (12, 64, 64))
    result = srr_core.super_resolve(frames, 1, fuse="all", noise={"gain": 1})
    assert abs(result.image.mean() / frames.mean() - 1) < 0.01
    assert REPEATED not in result.notices


@pytest.mark.parametrize("prior", ["tikhonov", "welsch"])
@pytest.mark.parametrize("solver", ["chebyshev", "cg", "gradient"])
def test_other_priors_and_solvers_gain_too(prior, solver):
    ours, single = (run(f, n, prior=prior, solver=solver) for f, n in ((FRAMES, 6), (FRAMES, 1)))
    assert psnr(ours.image[0], TRUTH) > psnr(single.image[0], TRUTH) + 1.5


def test_colour():
    whole = data.astronaut()[30:222, 130:322].astype(float)
    frames = burst([whole] * 6)
    ours, single = run(frames, color=True).image, run(frames[0], None, color=True).image
    assert np.std(ours - whole[INNER]) < 0.75 * np.std(single - whole[INNER])


def test_tiles_leave_no_seams(fused):
    assert np.abs(run(FRAMES, tile=24).image - fused.image).max() < 0.6


@pytest.mark.parametrize("fuse", ["all", 3])
@pytest.mark.parametrize("lazy", [dask.array.from_array, zarr.array])
def test_a_lazy_series_gives_the_same(lazy, fuse):
    ours, wanted = (run(f, fuse, prior="tikhonov").image for f in (lazy(FRAMES), FRAMES))
    assert np.abs(ours.compute() - wanted).max() < 0.05


def test_each_channel_is_fused_along_t():
    stack = np.stack([FRAMES, FRAMES[:, ::-1]], -1)
    result = run(stack, axes="TYXC", prior="tikhonov")
    wanted = run(FRAMES, prior="tikhonov").image
    assert result.image.shape == (128, 128, 2) and result.to_file().axes == "CYX"
    assert np.abs(result.image[..., 0] - wanted).max() < 1e-3


@pytest.mark.parametrize("shape", [(1, 9, 9), (3, 1, 1), (3, 1, 50), (2, 9, 8), (3, 12, 40)])
def test_tiny_series_work(shape):
    assert np.isfinite(run(np.resize(FRAMES, shape)).image).all()


@pytest.mark.parametrize(
    ("shape", "fuse", "message"),
    [
        ((9, 9), "all", "needs frames"),
        ((2, 2, 9, 9), 2, "name its axes"),
        ((2, 9, 9), "some", "'all' or a number"),
        ((2, 9, 9), 0, "'all' or a number"),
        ((2, 9, 9), True, "'all' or a number"),
    ],
)
def test_bad_requests_are_explained(shape, fuse, message):
    with pytest.raises(SrrError, match=message):
        run(np.zeros(shape), fuse)
