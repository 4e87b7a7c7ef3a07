"""z-stacks through the whole pipeline."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import srr_core
from srr_core import Grid, ImageFile, Recipe, SrrError, plan, super_resolve
from srr_core.cli import main
from srr_core.pipeline.volume_tiles import MAX_VOXELS, tile_counts

SIGMAS = (1.6, 1.3, 1.3)
LENS = {"mode": "confocal", "numerical_aperture": 1.2, "wavelength": 520, "refractive_index": 1.333}
STATED = {"pixel_size": (0.2, 0.1, 0.1), "optics": [LENS]}


def kernel(shape=(13, 11, 11)):
    point = np.zeros(shape)
    point[tuple(side // 2 for side in shape)] = 1
    return {"name": "kernel", "psf": ndimage.gaussian_filter(point, SIGMAS), "grid": "output"}


def scene(shape=(18, 40, 44)):
    """Spots, some of them beyond the stack: the truth, and what is recorded."""
    rng, wider = np.random.default_rng(0), np.add(shape, 12)
    points = (rng.random(wider) < 1 / 700) * 6000.0
    truth = ndimage.gaussian_filter(points, 0.9) + 8
    inside = np.s_[6:-6, 6:-6, 6:-6]
    return truth[inside], rng.poisson(ndimage.gaussian_filter(truth, SIGMAS))[inside].astype("u2")


TRUTH, STACK = scene()


def gain(result, rival=STACK):
    return 10 * np.log10(np.mean((rival - TRUTH) ** 2) / np.mean((result - TRUTH) ** 2))


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 6),
        ({"nonnegative": True}, 6),
        ({"prior": "tikhonov"}, 1),
        ({"prior": "lorentzian"}, 1),
        ({"solver": "richardson-lucy"}, 4),
        ({"solver": {"name": "richardson-lucy", "iterations": 8, "accelerated": True}}, 4),
    ],
)
def test_a_volume_comes_nearer_to_the_truth_and_keeps_its_light(options, least):
    result = super_resolve(STACK, 1, degradation=kernel(), **options)
    assert result.scale == (1, 1, 1) and gain(result.image) > least
    assert result.image.mean() == pytest.approx(TRUTH.mean(), rel=0.02)


def test_more_strength_is_smoother():
    results = (
        super_resolve(STACK, 1, degradation=kernel(), prior={"name": "auto", "strength": strength})
        for strength in (0.4, 1, 3)
    )
    rough, usual, smooth = (np.abs(np.diff(result.image)).mean() for result in results)
    assert rough > usual > smooth


def test_skipped_planes_are_modelled():
    result = super_resolve(STACK[1::3], (3, 1, 1), degradation=kernel())
    assert gain(result.image, STACK[1::3].repeat(3, 0)) > 4


def test_a_bright_end_neither_wraps_around_nor_rings():
    profile = np.interp(np.arange(16), (3, 12), (2000, 100))
    seen = ndimage.gaussian_filter(profile, SIGMAS[0], mode="nearest")[:, None, None]
    observed = np.random.default_rng(0).poisson(seen, (16, 24, 24))
    result = super_resolve(observed, 1, degradation=kernel((41, 11, 11))).image
    np.testing.assert_allclose(result.mean((1, 2)), profile, atol=60)


def test_an_offset_and_a_gain_change_nothing_but_the_units():
    plain = super_resolve(STACK, 1, degradation=kernel()).image
    signed = super_resolve(STACK * 4.0 - 30_000, 1, degradation=kernel()).image
    assert gain((signed + 30_000) / 4) > gain(plain) - 3


def test_a_camera_s_offset_is_found_under_a_sparse_stack():
    sparse = np.random.default_rng(0).poisson(8, STACK.shape)
    sparse[..., :10] = STACK[..., :10]
    floor = plan(sparse + 1000, 1, degradation=kernel()).recipe.estimates[0].floor
    assert 998 < floor < 1008


def test_a_part_that_is_darker_than_the_recipe_s_floor_stays_as_dark():
    recipe = plan(STACK + 1000, 1, degradation=kernel()).recipe
    darker = STACK + np.interp(np.arange(44), (10, 34), (900, 1000))
    result = super_resolve(darker, recipe=recipe).image
    assert result[..., :10].mean() == pytest.approx(TRUTH[..., :10].mean() + 900, abs=3)


def test_tiles_dask_and_a_preview_agree_with_the_whole():
    stack = scene((44, 72, 24))[1]
    job = plan(stack, 1, degradation=kernel(), tile=None)
    whole, tenth = job.run().image, 0.1 * job.recipe.estimates[0].unit
    lazy = super_resolve(da.from_array(stack, 16), recipe=job.recipe, tile=24).image
    assert lazy.numblocks == (2, 3, 1)
    np.testing.assert_allclose(lazy.compute(), whole, atol=tenth, rtol=0.005)
    part = job.region((30,), range(37, 50), range(3, 20)).image
    np.testing.assert_allclose(part, whole[30:31, 37:50, 3:20], atol=tenth, rtol=0.005)


@pytest.mark.parametrize("shape", [(64, 4096, 4096), (1000, 1000, 1000), (5, 30_000, 30_000)])
def test_tiles_stay_bounded_however_large_the_stack(shape):
    grid, halo = Grid.of(shape, (1, 1, 1)), (28, 47, 47)
    padded = grid.grown(5, 23, 23)
    sides = np.ceil(np.divide(shape, tile_counts(grid, padded, halo))) + np.multiply(halo, 2)
    assert MAX_VOXELS / 2 < np.minimum(sides, padded.shape).prod() <= MAX_VOXELS


@pytest.mark.parametrize(
    ("options", "scale", "degradation", "prior"),
    [
        (STATED, (1, 2, 2), "microscope", "volume"),
        (STATED | {"isotropic": True}, (4, 2, 2), "microscope", "volume"),
        (STATED | {"prior": {"name": "auto", "strength": 2}}, (1, 2, 2), "microscope", "volume"),
        (STATED | {"volume": False}, (2, 2), "microscope", "gcrf"),
        (STATED | {"prior": "gcrf"}, (2, 2), "microscope", "gcrf"),
        (STATED | {"pixel_size": (3, 0.1, 0.1)}, (2, 2), "microscope", "gcrf"),
        (STATED | {"pixel_size": 0.1}, (2, 2), "microscope", "gcrf"),
        (STATED | {"axes": "TYX"}, (2, 2), "microscope", "gcrf"),
        ({"pixel_size": (0.2, 0.1, 0.1)}, (2, 2), "camera", "gcrf"),
        (STATED | {"recipe": Recipe.from_toml("format = 1")}, (2, 2), "camera", "gcrf"),
        (
            STATED | {"recipe": Recipe.from_toml('format = 1\ndegradation = "microscope"')},
            (2, 2),
            "microscope",
            "gcrf",
        ),
    ],
)
def test_what_is_left_to_the_image(options, scale, degradation, prior):
    recipe = plan(STACK, 2, **options).recipe
    assert (recipe.scale, recipe.degradation.name, recipe.prior.name) == (scale, degradation, prior)
    again = plan(STACK, **options | {"recipe": Recipe.from_toml(recipe.to_toml())}).recipe
    assert again.scale == scale and again == recipe


def test_a_recipe_without_its_estimates_chooses_anew():
    ran = plan(STACK, 2, **STATED).recipe
    assert Recipe(2).with_estimates_of(ran).estimates
    assert not Recipe(2, "camera").with_estimates_of(ran).estimates
    for choices in (ran.without_estimates(), Recipe.from_toml(ran.without_estimates().to_toml())):
        other = plan(STACK[0], recipe=choices).recipe
        assert (other.scale, other.degradation.name) == ((2, 2), "camera")


@pytest.mark.parametrize(
    ("image", "scale", "options", "cause"),
    [
        (STACK, (2, 1, 1), {}, "camera is 2-D only.*optics"),
        (STACK, 1, {"degradation": kernel(), "prior": "gcrf"}, "gcrf is 2-D only"),
        (STACK, (1, 1, 1), STATED | {"prior": ["tikhonov", "face"]}, "face is 2-D only"),
        (STACK, (1, 1, 1), STATED | {"solver": "fft"}, "fft is 2-D only"),
        (STACK, (1, 1, 1), {"degradation": kernel() | {"psf": np.ones((3, 3))}}, "one plane"),
        (STACK[0], 1, {"prior": "volume"}, "volumes only"),
        (STACK[0], (1, 1, 1), STATED, "axis Z"),
        (STACK, 1, {"isotropic": True}, "voxel's size"),
        (STACK, 1, STATED | {"prior": "welsch", "solver": "richardson-lucy"}, "takes no prior"),
    ],
)
def test_what_cannot_be_solved_says_why(image, scale, options, cause):
    with pytest.raises(SrrError, match=cause):
        super_resolve(image, scale, **options)


def test_robust_priors_smooth_less_along_z_where_planes_lie_far_apart():
    def roughness(z_step):
        options = {"prior": "tikhonov", "pixel_size": (z_step, 0.1, 0.1)}
        result = super_resolve(STACK, 1, degradation=kernel(), **options).image
        return np.square(np.diff(result, axis=0)).mean() / np.square(np.diff(result)).mean()

    assert roughness(0.4) > 1.1 * roughness(0.1)


def test_missing_voxels_harm_no_others():
    holed = STACK.astype(float)
    holed[:, :, :9] = holed[8, 20, 30] = np.nan
    result = super_resolve(holed, 1, degradation=kernel()).image
    assert np.isnan(result[:, :, :7]).all() and np.isfinite(result[:, :, 7:]).all()
    assert gain(np.where(np.arange(44) < 9, TRUTH, result)) > 6


def test_a_tzcyx_file_goes_to_zarr_with_a_wavelength_for_each_channel(tmp_path):
    pixels = np.stack([np.stack([STACK[:8, :24, :24]] * 2, 1)] * 2)
    optics = [LENS, LENS | {"wavelength": 670}]
    source, output = tmp_path / "cells.ome.tif", tmp_path / "sharp.ome.zarr"
    image = ImageFile.of(pixels, "TZCYX", pixel_size=(0.2, 0.1, 0.1), optics=optics)
    srr_core.write_image(source, image)
    assert (
        main(["run", str(source), "-o", str(output), "--scale", "2x1x1", "--dtype", "float32"]) == 0
    )
    stored = ImageFile.of(srr_core.read_image(output))
    assert stored.sizes["Z"] == 16 and stored.z_step == pytest.approx(0.1)
    recipe = srr_core.read_recipe(output)
    assert [list(e.degradation["wavelength"]) for e in recipe.estimates] == [[520], [670]]
    alone = super_resolve(pixels[0, :, 1], (2, 1, 1), **STATED | {"optics": optics[1:]}).image
    values = np.moveaxis(np.asarray(stored.pixels), stored.axes.index("C"), 0)
    assert np.abs(values[1, 1] - alone).max() < 0.05 * alone.max()


def test_srr_psf_measures_a_stack_that_then_serves_volumes_and_planes(tmp_path):
    points = np.zeros((21, 48, 48))
    points[10, 24, 24] = 400_000
    beads = np.random.default_rng(0).poisson(ndimage.gaussian_filter(points, SIGMAS) + 50)
    image = ImageFile.of(beads.astype("u2"), "ZYX", pixel_size=(0.2, 0.1, 0.1))
    srr_core.write_image(tmp_path / "beads.tif", image)
    assert main(["psf", str(tmp_path / "beads.tif"), "-o", str(tmp_path / "psf.tif")]) == 0
    measured = {"name": "kernel", "psf": tmp_path / "psf.tif"}
    assert gain(super_resolve(STACK, 1, degradation=measured, pixel_size=(0.2, 0.1, 0.1)).image) > 6
    plane = super_resolve(STACK[9], 1, degradation=measured, pixel_size=0.1, prior="tikhonov")
    assert "plane in focus" in " ".join(plane.notices)
