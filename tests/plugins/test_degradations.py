"""Every degradation against independent forward maps, and its adjoint against dot products."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from srr_core import Grid
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.kernel import Kernel
from srr_plugins.degradations.microscope import Microscope

quick = settings(max_examples=120, deadline=None, derandomize=True)
aligns = st.sampled_from(["center", "corner"])
factors = st.integers(1, 8).map(float) | st.floats(1, 8)
scales = factors.map(lambda s: (s, s)) | st.tuples(factors, factors)
sides = st.integers(1, 7) | st.integers(14, 30)


@st.composite
def psfs(draw):
    rng, shape = np.random.default_rng(draw(st.integers(0, 99))), (draw(sides), draw(sides))
    if draw(st.booleans()):
        return np.outer(*(rng.random(side) + 0.01 for side in shape))
    psf = rng.random(shape) - 0.05
    psf[shape[0] // 2, shape[1] // 2] = 1
    return psf


degradations = st.one_of(
    st.just(Bicubic()),
    st.builds(Camera, st.floats(0, 3), aligns),
    st.builds(Kernel, psfs(), st.sampled_from(["output", "input"]), aligns),
    st.builds(Kernel, psfs(), st.just("output"), aligns),
    st.builds(
        Microscope,
        st.sampled_from(["widefield", "confocal"]),
        st.floats(0.5, 1.45),
        st.just((520,)),
        st.tuples(st.floats(0.1, 2), st.floats(0.1, 2)),
    ),
)


def random(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def clear_of_edges(degradation, grid):
    """The input pixels that see nothing past the region's edge."""
    rows, cols = (
        (grid.centres(axis) >= reach) & (grid.centres(axis) <= grid.fine_shape[axis] - 1 - reach)
        for axis, reach in enumerate(degradation.reach(grid.scale))
    )
    assert rows.any() and cols.any()
    return np.ix_(rows, cols)


def roomy_grid(degradation, scale):
    shape = [2 * int(r / s) + 7 for r, s in zip(degradation.reach(scale), scale, strict=True)]
    return Grid.of(shape, scale, degradation.align)


@quick
@given(degradations, scales, sides, sides, st.integers(-9, 9))
def test_adjoint_and_normal_agree_with_forward(degradation, scale, height, width, start):
    grid = Grid((range(start, start + height), range(width)), scale, degradation.align)
    operator = degradation.operator(grid)
    x, y = random(grid.fine_shape), random(grid.shape, 1)
    seen, spread = operator.forward(x).astype(float), operator.adjoint(y).astype(float)
    assert np.vdot(seen, y) == pytest.approx(np.vdot(x, spread), abs=1e-5 * y.size**0.5)
    expected = operator.adjoint((y**2 * seen).astype(np.float32))
    np.testing.assert_allclose(operator.normal(y**2)(x), expected, atol=1e-4)
    assert (operator.magnitude().forward(np.abs(x)) >= np.abs(seen) - 1e-5).all()


@quick
@given(degradations, scales)
def test_a_tile_sees_what_the_whole_sees_within_the_stated_reach(degradation, scale):
    tile = roomy_grid(degradation, scale)
    whole = tile.grown(3, 5)
    x = random(whole.fine_shape)
    part = degradation.operator(tile).forward(x[whole.fine_slices(tile)])
    expected = degradation.operator(whole).forward(x)[whole.slices(tile)]
    inner = clear_of_edges(degradation, tile)
    np.testing.assert_allclose(part[inner], expected[inner], atol=2e-3)
    flat = degradation.operator(tile).forward(np.ones(tile.fine_shape, np.float32))
    np.testing.assert_allclose(flat[inner], 1, atol=1e-4)


@quick
@given(psfs(), st.integers(1, 8), st.integers(1, 8), aligns)
def test_kernel_is_convolution_then_picking(psf, down, across, align):
    scale = (float(down), float(across))
    offsets = [0 if align == "corner" else (s - 1) / 2 for s in scale]
    # Pad to the parity at which the PSF's middle falls on a sample without interpolation.
    psf = np.pad(
        psf, [(0, int(n + 1 + 2 * o) % 2) for n, o in zip(psf.shape, offsets, strict=True)]
    )
    kernel = Kernel(psf, "output", align)
    grid = roomy_grid(kernel, scale)
    x = random(grid.fine_shape)
    # SciPy centres an even kernel on element n // 2, so its output lies half a pixel on.
    expected = ndimage.convolve(x.astype(float), psf / psf.sum(), mode="constant")
    expected = expected[int(offsets[0]) :: down, int(offsets[1]) :: across]
    inner = clear_of_edges(kernel, grid)
    np.testing.assert_allclose(kernel.operator(grid).forward(x)[inner], expected[inner], atol=1e-4)


@quick
@given(psfs(), scales, aligns, st.sampled_from(["output", "input"]))
def test_kernel_filters_a_slow_wave_as_its_transform_says(psf, scale, align, drawn_on):
    kernel = Kernel(psf, drawn_on, align)
    grid, zoom = roomy_grid(kernel, scale), scale if drawn_on == "input" else (1, 1)
    rates = np.array([0.15, -0.2]) / zoom

    def wave(rows, cols):
        return np.exp(1j * (rates[0] * rows[:, None] + rates[1] * cols))

    places = [(np.arange(n) - (n - 1) / 2) * z for n, z in zip(psf.shape, zoom, strict=True)]
    response = np.sum(psf * wave(*places).conj()) / psf.sum()
    x = wave(*map(np.arange, grid.fine_shape)).real.astype(np.float32)
    expected = (response * wave(grid.centres(0), grid.centres(1))).real
    inner = clear_of_edges(kernel, grid)
    np.testing.assert_allclose(kernel.operator(grid).forward(x)[inner], expected[inner], atol=0.01)


@pytest.mark.parametrize("blur", [0, 0.4, 1.3])
@pytest.mark.parametrize("scale", [(1.0, 1.0), (2.0, 3.0), (2.5, 1.5)])
def test_camera_matches_a_simulation_on_a_much_finer_grid(blur, scale):
    camera = Camera(blur)
    grid = Grid.of((6, 8), scale)
    x = random(grid.fine_shape)
    light = np.kron(x, np.ones((40, 40)))
    light = ndimage.gaussian_filter(light, [40 * blur * s for s in scale])
    expected = light.reshape(6, int(40 * scale[0]), 8, -1).mean((1, 3))
    np.testing.assert_allclose(camera.operator(grid).forward(x), expected, atol=2e-3)


@pytest.mark.parametrize("scale", [2, 2.5, 3, 8])
def test_bicubic_matches_pillow(scale):
    grid = Grid.of((12, 14), scale)
    x = random(grid.fine_shape)
    expected = np.asarray(Image.fromarray(x).resize((14, 12), Image.Resampling.BICUBIC))
    seen = Bicubic().operator(grid).forward(x)
    np.testing.assert_allclose(seen[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)
