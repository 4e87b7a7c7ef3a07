"""What people hold goes in, and the result comes back in the same form."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import xarray
from skimage import data

import srr_core
from srr_core import IDENTITY, ImageFile, Prior, Recipe, Solver, SrrError, Term, super_resolve

QUICK = {"prior": "tikhonov", "degradation": "bicubic"}
RNG = np.random.default_rng(0)
BANDS = np.stack([data.camera()[100:130, 200:236] + RNG.normal(0, s, (30, 36)) for s in (2, 4, 9)])


@pytest.fixture(scope="module")
def expected():
    return super_resolve(BANDS, 2, channel_axis=0, **QUICK)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    ("place", "options"),
    [
        (2, {"channel_axis": -1}),
        (1, {"channel_axis": 1}),
        (2, {"axes": "YXC"}),
        (0, {"axes": "CYX"}),
    ],
)
def test_channels_may_lie_on_any_axis(expected, place, options, wrap):
    result = super_resolve(wrap(np.moveaxis(BANDS, 0, place)), 2, **options, **QUICK)
    np.testing.assert_allclose(result.image, np.moveaxis(expected.image, 0, place), atol=1e-3)
    np.testing.assert_allclose(result.residual, np.moveaxis(expected.residual, 0, place), atol=1e-3)


def test_a_mask_has_the_images_own_order():
    mask = np.ones((30, 36, 3), bool)
    mask[:15, :, 1] = False
    result = super_resolve(np.moveaxis(BANDS, 0, -1), 2, channel_axis=-1, mask=mask, **QUICK)
    np.testing.assert_array_equal(np.isfinite(result.residual), mask)


def test_an_xarray_keeps_its_names_and_gets_finer_coordinates(expected):
    coords = {"x": 10 + np.arange(36.0), "band": list("gri")}
    image = xarray.DataArray(np.moveaxis(BANDS, 0, -1), coords, ("y", "x", "band"))
    result = super_resolve(image, 2, **QUICK)
    assert result.image.dims == image.dims and list(result.image.band) == list("gri")
    np.testing.assert_allclose(result.image.x[:3], [9.75, 10.25, 10.75])
    np.testing.assert_allclose(result.image.sel(band="r"), expected.image[1], atol=1e-3)
    np.testing.assert_allclose(result.residual.x, image.x)


def test_whatever_has_an_array_inside_is_taken(expected):
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return BANDS

    result = super_resolve(Holder(), 2, channel_axis=0, **QUICK)
    np.testing.assert_array_equal(result.image, expected.image)


def test_a_file_carries_its_spacing_and_optics_to_the_result(tmp_path):
    optics = ({"wavelength": 520.0},)
    image = ImageFile(BANDS.astype("f4"), "ZYX", (0.2, 0.1), optics=optics, z_step=0.5)
    made = super_resolve(image, 2, **QUICK).to_file()
    assert (made.spacing, made.optics) == ({"Z": 0.5, "Y": 0.1, "X": 0.05}, optics)
    srr_core.write_image(tmp_path / "a.ome.tif", made)
    again = super_resolve(srr_core.read_image(tmp_path / "a.ome.tif"), 2, **QUICK).to_file()
    assert again.axes == "ZYX" and again.pixel_size == pytest.approx((0.05, 0.025))


def test_each_band_may_have_its_own_psf_and_noise():
    cameras, levels = [{"name": "camera", "blur": b} for b in (0.2, 0.5, 0.9)], [2, 4, {"read": 9}]
    result = super_resolve(BANDS, 2, degradation=cameras, noise=levels, prior="tikhonov")
    for band, camera, noise, found in zip(BANDS, cameras, levels, result.image, strict=True):
        alone = super_resolve(band, 2, degradation=camera, noise=noise, prior="tikhonov")
        np.testing.assert_array_equal(found, alone.image)
    again = super_resolve(BANDS, recipe=Recipe.from_toml(result.recipe.to_toml()))
    np.testing.assert_array_equal(again.image, result.image)
    assert (
        result.recipe.with_setting("degradation.1.blur", "1").checked().degradation.parts[1].blur
        == 1
    )
    with pytest.raises(SrrError, match="given for 2 channels"):
        super_resolve(BANDS, 2, noise=[1, 2])


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_signal_on_a_large_offset_survives(wrap):
    plain = super_resolve(BANDS[0], 2, **QUICK).image
    raised = super_resolve(wrap(BANDS[0] + 1e11), 2, **QUICK).image
    assert (plain.dtype, raised.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(raised - 1e11, plain, atol=0.01)


def test_the_colour_under_transparent_pixels_is_kept_and_stays_out_of_the_rest():
    rgba = np.full((20, 20, 4), (200, 30, 30, 255), "u1")
    rgba[:, 10:] = (10, 90, 250, 0)
    image = super_resolve(rgba, 2, color=True, **QUICK).image
    np.testing.assert_allclose(image[image[..., 3] > 0][:, :3] - (200, 30, 30), 0, atol=0.5)
    np.testing.assert_allclose(image[:, 24:] - rgba[0, -1], 0, atol=1e-3)


def test_colour_without_one_complete_pixel_is_refused():
    mosaic = np.moveaxis(BANDS, 0, -1).copy()
    mosaic[::2, :, 0] = mosaic[1::2, :, 2] = np.nan
    with pytest.raises(SrrError, match="NaN in some band"):
        super_resolve(mosaic, 2, color=True)
    assert np.isfinite(super_resolve(mosaic, 2, channel_axis=-1, **QUICK).image).all()


def test_a_prior_that_gives_nan_is_named():
    @dataclass(frozen=True)
    class Broken(Prior):
        name = "broken"

        def terms(self, context):
            return [Term(IDENTITY, 1.0, context.estimate * np.nan)]

    with pytest.raises(SrrError, match=r"prior broken .* not finite"):
        super_resolve(BANDS[0], 2, prior=Broken())


@pytest.mark.parametrize("nonnegative", [False, True])
def test_a_solver_sees_the_estimate_and_the_floor(nonnegative):
    @dataclass(frozen=True)
    class ToFloor(Solver):
        name = "to-floor"

        def solve(self, problem, residual):
            assert (problem.floor is not None) == nonnegative
            yield (problem.floor or 0) - problem.estimate

    image = BANDS[0] - 10  # With its noise given, no floor is estimated.
    result = super_resolve(image, 2, solver=ToFloor(), nonnegative=nonnegative, noise=2, **QUICK)
    level = 0 if nonnegative else result.recipe.estimates[0].level
    np.testing.assert_allclose(result.image, level, atol=1e-3)


def test_the_estimators_notices_come_again_with_the_recipe():
    class Chatty(srr_core.registry().lookup("degradation", "bicubic")):
        def notices(self, sample):
            return ["It looked at the pixels."] * bool(sample.patches)

    first = super_resolve(BANDS[0], 2, degradation=Chatty(), prior="tikhonov")
    again = super_resolve(BANDS[0], recipe=Recipe.from_toml(first.recipe.to_toml()))
    assert "It looked at the pixels." in first.notices and again.notices == first.notices
