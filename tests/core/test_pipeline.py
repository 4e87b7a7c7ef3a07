import gc
import math
import threading
import time
import weakref
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np
import pytest
from dense import bicubic, photo, psnr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from srr_core import IDENTITY, Prior, Schedule, SrrError, Term, degrade, plan, super_resolve

KNOWN = {"degradation": {"name": "camera", "blur": 0.4}, "noise": 3}
both = pytest.mark.parametrize("prior", ["gcrf", "welsch"])


@pytest.fixture(scope="module")
def seen():
    return degrade(photo(192), 2, rng=0, **KNOWN)


@given(st.sampled_from([(1, 1), (1, 50), (7, 9), (10, 2)]), st.floats(1, 8), st.floats(1, 8))
def test_any_size_and_scale_give_the_exact_output_size(shape, down, across):
    image = np.random.default_rng(0).random(shape)
    result = super_resolve(image, (down, across), tile=64)
    sides = [math.ceil(round(n * s, 6)) for n, s in zip(shape, (down, across), strict=True)]
    assert result.image.shape == tuple(sides)
    assert result.image.dtype == np.float32
    assert np.isfinite(result.image).all()


@both
@pytest.mark.parametrize("scale", [1, 2, 2.5, (4, 1.3)])
def test_tiles_leave_no_seams(seen, prior, scale):
    whole, tiled = (super_resolve(seen, scale, prior=prior, tile=t, **KNOWN) for t in (None, 32))
    assert np.abs(whole.image - tiled.image).max() < 0.5
    assert np.abs(whole.residual - tiled.residual).max() < 0.1


def test_the_number_of_threads_changes_nothing(seen):
    one, three = (super_resolve(seen, 2.5, prior="welsch", tile=40, workers=n) for n in (1, 3))
    np.testing.assert_array_equal(one.image, three.image)


def test_a_region_equals_that_part_of_the_full_run(seen):
    job = plan(np.stack([seen.T, seen]), 2.5)
    part = job.region((1,), range(21, 50), range(60, 96))
    assert np.abs(part.image - job.run().image[1, 53:125, 150:240]).max() < 0.5
    assert part.offset == (21.5 * 2.5 - 0.5 - 53, 60.5 * 2.5 - 0.5 - 150)


@both
@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (3, -4000), (1e12, 1e15)])
def test_results_do_not_depend_on_units(seen, prior, gain, offset):
    plain = super_resolve(seen, 2, prior=prior).image
    other = super_resolve(seen.astype(float) * gain + offset, 2, prior=prior).image
    assert np.std((other.astype(float) - offset) / gain - plain) < 0.02


@both
@pytest.mark.parametrize(("scale", "align"), [(2, "center"), (2.5, "center"), (3, "corner")])
def test_a_spot_keeps_its_place_and_flux(prior, scale, align):
    rows, cols = np.mgrid[:31, :33]
    spot = 1000 * np.exp(-((rows - 14.3) ** 2 + (cols - 17.6) ** 2) / 8)
    camera = {"name": "camera", "align": align}
    result = super_resolve(spot, scale, prior=prior, noise=1, degradation=camera)
    offset = (scale - 1) / 2 if align == "center" else 0
    assert result.offset == (offset, offset)
    centre = (np.array(ndimage.center_of_mass(result.image)) - offset) / scale
    np.testing.assert_allclose(centre, (14.3, 17.6), atol=0.02)
    assert result.image.sum() / scale**2 == pytest.approx(spot.sum(), rel=0.01)


@both
def test_borders_neither_ring_nor_darken_where_the_scene_goes_on(prior):
    scene = np.tile(np.linspace(280, -20, 160), (96, 1))
    camera = {"name": "camera", "blur": 1.2}
    cropped = degrade(scene, 2, degradation=camera)[:, 8:-8]
    result = super_resolve(cropped, 2, prior=prior, degradation=camera, noise=0.5)
    assert np.abs(result.image - scene[:, 16:-16]).max() < 2


@both
def test_masked_pixels_count_for_nothing(seen, prior):
    mask = np.random.default_rng(0).random(seen.shape) > 0.1
    forms = [
        {"image": np.where(mask, seen, 1e9), "mask": mask},
        {"image": np.where(mask, seen, np.nan)},
        {"image": np.where(mask, seen, -np.inf)},
        {"image": np.ma.masked_array(np.where(mask, seen, 0), ~mask)},
    ]
    first, *others = (super_resolve(scale=2, prior=prior, **form, **KNOWN) for form in forms)
    for other in others:
        np.testing.assert_array_equal(other.image, first.image)
    np.testing.assert_array_equal(np.isnan(first.residual), ~mask)
    assert psnr(first.image, photo(192)) > psnr(bicubic(seen, 2), photo(192))


def test_nan_stays_only_far_from_all_data():
    image = np.full((20, 21), np.nan)
    image[:, 10] = 50
    result = super_resolve(image, 2).image
    np.testing.assert_allclose(result[:, 16:26], 50, atol=1e-3)
    assert np.isnan(np.delete(result, np.s_[16:26], 1)).all()
    assert np.isnan(super_resolve(np.full((5, 5), np.nan), 2).image).all()


@both
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float16, ">f8"])
def test_zeros_and_one_bright_pixel_stay_finite(prior, dtype):
    image = np.zeros((16, 16), dtype)
    assert np.abs(super_resolve(image, 2, prior=prior).image).max() < 0.05
    image[8, 8] = 100
    assert np.isfinite(super_resolve(image, 2, prior=prior).image).all()


def test_the_residual_is_the_misfit_in_units_of_the_noise(seen):
    result = super_resolve(seen, 2, degradation={"name": "camera", "blur": 0}, noise=3)
    expected = (seen - result.image.reshape(96, 2, 96, 2).mean((1, 3))) / 3
    np.testing.assert_allclose(result.residual, expected, atol=1e-3)
    assert result.misfit == pytest.approx(np.sqrt(np.mean(expected**2)), rel=1e-3)


@both
def test_a_wrong_psf_is_reported_and_a_right_one_is_not(seen, prior):
    assert not super_resolve(seen, 2, prior=prior, **KNOWN).notices
    wrong = super_resolve(seen, 2, prior=prior, noise=3, degradation={"name": "camera", "blur": 2})
    assert any("contradict the PSF" in notice for notice in wrong.notices)


def test_a_noise_map_makes_noisy_pixels_count_less():
    truth = photo()
    spread = np.where(np.random.default_rng(0).random((48, 48)) < 0.1, 60.0, 2.0)
    camera = KNOWN["degradation"]
    noisy = degrade(truth, 2, degradation=camera, noise=spread, rng=1)
    told, averaged = (
        psnr(super_resolve(noisy, 2, prior="lorentzian", degradation=camera, noise=n).image, truth)
        for n in (spread, 19)
    )
    assert told > averaged + 1


def test_nonnegative_results_add_less_light_than_clipping():
    image = np.random.default_rng(0).normal(0, 1, (48, 48))
    image[20:24, 20:24] += 60
    image = ndimage.gaussian_filter(image, 0.5)
    free, held = (
        super_resolve(image, 2, prior="tikhonov", nonnegative=n, **KNOWN | {"noise": 0.5}).image
        for n in (False, True)
    )
    near = np.s_[30:58, 30:58]
    assert held.min() == 0 > free.min()
    assert held[near].sum() - free[near].sum() < 0.7 * (free[near].clip(0) - free[near]).sum()


@dataclass(frozen=True)
class Towards(Prior):
    name = "towards"
    value: float
    weight: float
    rounds: int = 1

    def schedule(self, observation, prepared):
        return Schedule(self.rounds, 60)

    def terms(self, context):
        assert context.round < self.rounds
        return [Term(IDENTITY, self.weight, np.full_like(context.estimate, self.value))]


def test_priors_in_a_list_add_their_terms():
    priors = [Towards(6, 1), Towards(-1, 2, rounds=3)]
    result = super_resolve(np.zeros((4, 4)), 1, noise=1, prior=priors, degradation="bicubic")
    np.testing.assert_allclose(result.image, (6 * 1 - 1 * 2) / (1 + 1 + 2), atol=1e-3)


def test_progress_rises_to_the_total_on_the_callers_thread(seen):
    steps = []
    super_resolve(
        seen, 2, tile=24, progress=lambda s: steps.append((s, threading.current_thread()))
    )
    done = [step.done for step, _ in steps]
    assert done == sorted(done)
    assert len(set(done)) > 3
    assert done[-1] == steps[-1][0].total > done[-2]
    assert {thread for _, thread in steps} == {threading.current_thread()}


def test_raising_in_progress_stops_the_workers(seen):
    def cancel(step):
        if step.done:
            raise KeyboardInterrupt

    endless = {"name": "welsch", "rounds": 100}
    with pytest.raises(KeyboardInterrupt):
        super_resolve(seen, 8, prior=endless, solver={"name": "gradient"}, progress=cancel)
    for _ in range(600):
        if not any(thread.name.startswith("srr") for thread in threading.enumerate()):
            return
        time.sleep(0.05)
    pytest.fail("the workers went on")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 9}, "scale must be at least 1 and at most 8"),
        ({"scale": (2, 2, 2, 2)}, "scale"),
        ({"scale": float("nan")}, "scale must be a number"),
        ({"scale": None}, "give a scale"),
        ({"prior": "welsh"}, "choose from .*welsch"),
        ({"prior": []}, "no prior named"),
        ({"prior": {"name": "welsch", "C": 1}}, "no parameter 'C'; it has strength, c"),
        ({"prior": {"name": "robust", "norm": "l2"}}, "one of l1, huber"),
        ({"solver": {"name": "cg", "steps": 2.5}}, "whole number"),
        ({"degradation": "kernel"}, "psf must be given"),
        ({"noise": -1}, "at least 0"),
        ({"noise": "low"}, "'auto', a number"),
        ({"noise": {"sigma": 1}}, "gain, read and offset"),
        ({"noise": -np.ones((8, 8))}, "negative"),
        ({"mask": np.ones((3, 3))}, r"mask has shape \(3, 3\)"),
        ({"tile": 0}, "tile must be at least 1"),
        ({"channel_axis": 0}, "channel_axis"),
        ({"image": np.ones(5)}, "one row and one column"),
        ({"image": np.ones((0, 5))}, "one row and one column"),
        ({"image": np.ones((5, 5), complex)}, "real numbers"),
        ({"image": np.ones((8, 8, 3))}, "color=True"),
        ({"color": True}, "last axis of RGB"),
        ({"image": np.broadcast_to(np.uint8(0), (10**6, 10**6))}, "GB is free"),
    ],
)
def test_wrong_arguments_get_one_line_that_names_the_cause(options, message):
    with pytest.raises(SrrError, match=message) as caught:
        super_resolve(**{"image": np.ones((8, 8)), "scale": 2} | options)
    assert "\n" not in str(caught.value)


def test_cancelling_reaches_a_whole_image_step(seen):
    began, ended = threading.Event(), threading.Event()

    @dataclass(frozen=True)
    class Slow(Prior):
        name = "slow"

        def prepare(self, observation):
            began.set()
            try:
                for _ in range(6000):
                    observation.checkpoint()
                    time.sleep(0.01)
            except CancelledError:
                ended.set()
                raise

        def terms(self, context):
            return []

    def cancel(step):
        if began.is_set():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        super_resolve(seen, 2, prior=Slow(), progress=cancel, **KNOWN)
    assert ended.wait(30)


def test_richardson_lucy_serves_colour_and_signed_values():
    truth, told = data.astronaut()[60:188, 160:288].astype(float), {"solver": "richardson-lucy"}
    told |= {"degradation": {"name": "camera", "blur": 0.6}, "noise": 1}
    seen = degrade(truth, 2, degradation=told["degradation"], noise=1, color=True, rng=0)
    plain = np.std(super_resolve(seen[..., 1], 2, **told).image - truth[..., 1])
    signed = super_resolve(seen[..., 1] - 100, 2, **told).image + 100
    green = super_resolve(seen, 2, color=True, **told).image[..., 1]
    assert max(np.std(image - truth[..., 1]) for image in (signed, green)) < 1.1 * plain


def test_a_solved_tile_is_freed_without_the_garbage_collector():
    tiles = []

    @dataclass(frozen=True)
    class Watched(Prior):
        name = "watched"

        def terms(self, context):
            tiles.append(weakref.ref(context.data))
            return [Term(IDENTITY, 1.0)]

    gc.disable()
    try:
        super_resolve(photo(48), 2, prior=Watched(), tile=16, **KNOWN)
        assert len(tiles) == 9 and not any(data() for data in tiles)
    finally:
        gc.enable()
