import subprocess
import sys
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import srr_core
from srr_core import IDENTITY, Extra, Prepared, Prior, Recipe, Schedule, SrrError, Term
from srr_core.io.image_file import ImageFile
from srr_core.model.grid import Grid
from srr_core.pipeline import tiles
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.lazy.chunks import Layout

FIXED = {"degradation": "bicubic", "noise": 2.0}


def scene(rows=70, cols=90):
    grain = np.random.default_rng(0).normal(0, 2, (rows, cols))
    return (data.camera()[100 : 100 + rows, 200 : 200 + cols] + grain).astype(np.float32)


@dataclass(frozen=True)
class TowardsMean(Prior):
    """Needs the whole plane, as a reference or a face does."""

    name = "towards-mean"

    def prepare(self, observation):
        mean = float(observation.read(observation.grid).observed.mean())
        return Prepared(values={"mean": mean}, extras={"mean": Extra("table", {"mean": [mean]})})

    def schedule(self, observation, prepared):
        return Schedule(reach=12)

    def terms(self, context):
        return [
            Term(IDENTITY, 0.3, np.full_like(context.estimate, context.prepared.values["mean"]))
        ]

    def uncertainty(self, context):
        return np.abs(context.estimate) / 100


@pytest.fixture
def solves(monkeypatch):
    seen, solve = [], tiles.TileSolver.solve
    monkeypatch.setattr(
        tiles.TileSolver, "solve", lambda s, t, *a: seen.append(t) or solve(s, t, *a)
    )
    return seen


def endless(shape, chunks, reads):
    def block(block_info=None):
        reads.append(block_info[None]["chunk-location"])
        rng = np.random.default_rng(block_info[None]["chunk-location"])
        return rng.normal(100, 2, block_info[None]["chunk-shape"]).astype(np.float32)

    chunks = da.core.normalize_chunks(chunks, shape)
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0,) * len(shape), np.float32))


@pytest.mark.parametrize(
    ("prior", "scale", "chunks"),
    [
        ("tikhonov", 2, (7, 90)),
        ("welsch", 3, (70, 90)),
        ("welsch", (1.37, 2.5), ((1, 60, 9), (45, 45))),
        ("gcrf", 2, "zarr"),
    ],
)
def test_a_lazy_result_equals_the_one_in_memory(prior, scale, chunks):
    image = scene()
    source = (
        zarr.array(image, chunks=(32, 32)) if chunks == "zarr" else da.from_array(image, chunks)
    )
    whole = srr_core.super_resolve(image, scale, prior=prior)
    lazy = srr_core.super_resolve(source, scale, prior=prior, tile=40)
    assert lazy.image.npartitions == 6
    assert (lazy.recipe, lazy.scale, lazy.offset) == (whole.recipe, whole.scale, whole.offset)
    fine, residual, misfit = dask.compute(lazy.image, lazy.residual, lazy.misfit)
    assert fine.dtype == np.float32
    np.testing.assert_allclose(fine, whole.image, atol=0.5, rtol=0)
    np.testing.assert_allclose(residual, whole.residual, atol=0.1)
    assert misfit == pytest.approx(whole.misfit, rel=0.01)


def test_colour_stacks_masks_and_maps_may_all_be_lazy():
    image = np.stack([data.astronaut()[k : k + 40, 200:250] for k in (100, 150)])
    mask = np.ones((40, 50), bool)
    mask[10:22, 15:30] = False
    noise = np.broadcast_to(np.linspace(1, 3, 50), (40, 50))
    options = {"color": True, "prior": "tikhonov", "degradation": "bicubic"}
    whole = srr_core.super_resolve(image, 2, mask=mask, noise=noise, **options)
    options |= {"mask": zarr.array(mask), "noise": da.from_array(noise, 13), "tile": 26}
    lazy = srr_core.super_resolve(da.from_array(image, (2, 16, 16, 1)), 2, **options)
    np.testing.assert_allclose(lazy.image, whole.image, atol=0.5, rtol=0)
    saved = Recipe.from_toml(lazy.recipe.to_toml())
    with pytest.raises(SrrError, match="give it again"):
        srr_core.plan(image, recipe=saved, color=True)
    assert srr_core.plan(image // 2, recipe=saved, **options).recipe.estimates == saved.estimates


def test_the_masked_pixels_of_a_dask_array_are_ignored():
    image = np.ma.masked_greater(scene(30, 30), 40)
    whole = srr_core.super_resolve(image, 2, prior="tikhonov", **FIXED)
    lazy = srr_core.super_resolve(da.from_array(image, 11), 2, prior="tikhonov", **FIXED)
    assert np.isnan(whole.image).any()
    np.testing.assert_allclose(lazy.image, whole.image, atol=0.5, rtol=0)


@pytest.mark.parametrize("wrap", [zarr.array, lambda image: da.from_array(image, (2, 15, 15))])
def test_each_plane_gets_its_own_whole_image_step(wrap):
    image = np.stack([scene(30, 40) + 50 * k for k in range(3)])
    options = {"prior": TowardsMean(), "channel_axis": None, "uncertainty": True, **FIXED}
    whole = srr_core.super_resolve(image, 2, **options)
    lazy = srr_core.super_resolve(wrap(image), 2, tile=20, **options)
    np.testing.assert_allclose(lazy.image, whole.image, atol=0.5, rtol=0)
    np.testing.assert_allclose(lazy.uncertainty, whole.uncertainty, atol=0.01)
    assert any("run one plane" in notice for notice in lazy.notices)
    assert srr_core.super_resolve(wrap(image)[0], 2, **options).extras["mean"].data["mean"]


def test_the_parts_share_their_work(solves):
    options = {"prior": TowardsMean(), "uncertainty": True, "tile": 20, **FIXED}
    lazy = srr_core.super_resolve(da.from_array(scene(40, 40)), 2, **options)
    solves.clear()
    dask.compute(lazy.image, lazy.residual[1:], lazy.uncertainty.max(), lazy.misfit)
    assert len(solves) == 4


def test_a_prior_without_error_bars_says_so():
    lazy = srr_core.super_resolve(da.from_array(scene()), 2, prior="tikhonov", uncertainty=True)
    assert lazy.uncertainty is None
    assert any("no calibrated error bars" in notice for notice in lazy.notices)


def test_a_huge_image_costs_only_what_is_asked_for(solves):
    reads = []
    image = endless((16_000, 16_000), 200, reads)
    lazy = srr_core.super_resolve(image, 4, prior="tikhonov", tile=32, **FIXED)
    assert lazy.image.shape == (64_000, 64_000)
    assert len(reads) <= 4 * 16 and not solves
    assert np.ptp(reads, axis=0).min() == 79
    reads.clear()
    assert lazy.image[20_000:20_010, 30_000:30_010].mean().compute() == pytest.approx(100, abs=2)
    assert len(solves) == 1 and len(reads) <= 4


def test_a_prior_that_needs_too_much_says_so_before_it_is_read():
    reads = []
    with pytest.raises(SrrError, match="needs 100 megapixels"):
        srr_core.super_resolve(
            endless((10_000, 10_000), 250, reads), 2, prior=TowardsMean(), **FIXED
        )
    assert len(reads) <= 4 * 16


def test_an_unknown_size_is_refused():
    image = da.from_array(scene())
    with pytest.raises(SrrError, match="compute_chunk_sizes"):
        srr_core.super_resolve(image[image[:, 0] > 0], 2)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 900), st.floats(1, 8), st.floats(1, 60))
def test_chunks_cover_the_result_and_the_residual_once(size, scale, tile):
    grid = Grid.of((1, size), scale)
    layout = Layout.of(InputImage(ImageFile(np.zeros((1, size)))), grid, [8, tile * scale])
    places = [(0, k) for k in range(layout.counts[1])]
    assert [n for place in places for n in layout.fine(place)[1]] == list(grid.fine[1])
    assert [n for place in places for n in layout.coarse(place)[1]] == list(range(size))
    for place in places:
        region = layout.region(place)
        assert set(layout.fine(place)[1]) <= set(region.owned[1])
        assert set(layout.coarse(place)[1]) <= set(region.cols)


@pytest.mark.parametrize("wrap", [np.asarray, zarr.array, da.from_array])
def test_coarse_levels_show_the_input_and_solve_nothing(wrap, solves):
    image = np.stack([data.astronaut()[:40].repeat(3, axis=1)] * 2)
    job = srr_core.plan(wrap(image), 4, color=True, prior="tikhonov", **FIXED)
    levels = job.multiscale([wrap(image[:, ::2, ::2] // 2)])
    assert [level.shape[2] for level in levels] == [6144, 3072, 1536, 768, 384]
    assert {level.dtype for level in levels} == {np.dtype(np.float32)}
    np.testing.assert_array_equal(levels[1][1], image[1].repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(levels[2][0, 3, 5:900:7], image[0, 3, 5:900:7])
    np.testing.assert_array_equal(levels[3], image[:, ::2, ::2] // 2)
    np.testing.assert_array_equal(levels[4], image[:, 2::4, 2::4] // 2)
    assert not solves


def test_the_thumbnail_of_a_huge_image_reads_a_bounded_part():
    reads = []

    class Counting(zarr.storage.MemoryStore):
        async def get(self, key, *args, **options):
            reads.append(key)
            return await super().get(key, *args, **options)

    shape, chunks = (100_000, 100_000), (1024, 1024)
    image = zarr.create_array(Counting(), shape=shape, chunks=chunks, dtype="u1", fill_value=7)
    levels = srr_core.plan(image, 1, prior="tikhonov", **FIXED).multiscale()
    assert [level.shape[0] for level in levels[:3]] == [100_000, 50_000, 25_000]
    reads.clear()
    assert max(levels[-1].shape) <= 512 and (levels[-1] == 7).all()
    assert 100 <= len(reads) <= 16 * 16


def test_a_run_in_memory_imports_none_of_this(tmp_path):
    code = (
        "import sys, numpy, srr_core\n"
        "srr_core.write_image('a.tif', numpy.eye(8, dtype='f4'))\n"
        "assert srr_core.run_files('a.tif', 'b.tif', 2, prior='tikhonov')[0].status == 'written'\n"
        "assert not {'dask', 'distributed', 'zarr', 'yaozarrs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
