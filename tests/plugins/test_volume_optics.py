"""The 3-D operator and PSFs, against direct convolution and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import srr_core
from srr_core import DataTerm, Filter, Grid, ImageFile, Problem, Sample, SrrError, Term, enlarge
from srr_plugins.degradations.diffraction import Optics
from srr_plugins.degradations.kernel import Kernel
from srr_plugins.degradations.microscope import Microscope
from srr_plugins.degradations.volume import VolumeConvolution

quick = settings(max_examples=25, deadline=None, derandomize=True)
triples = lambda each: st.tuples(each, each, each)  # noqa: E731


def random(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def gaussian(shape, sigmas, centre=None):
    centre = (np.array(shape) - 1) / 2 if centre is None else centre
    axes = zip(np.indices(shape), centre, sigmas, strict=True)
    return np.exp(-sum(((place - at) / sigma) ** 2 for place, at, sigma in axes) / 2)


def moments(volume):
    """The centroid and the standard deviation along each axis."""
    weights, places = volume / volume.sum(), np.indices(volume.shape)
    mean = (places * weights).sum((1, 2, 3))
    return mean, np.sqrt((places**2 * weights).sum((1, 2, 3)) - mean**2)


@quick
@given(
    triples(st.integers(1, 9)), triples(st.sampled_from([1, 1.5, 2, 2.31, 3])), st.integers(-5, 5)
)
def test_the_adjoint_is_the_transpose(sides, scale, start):
    grid = Grid((range(start, start + 4), range(6), range(start, 7)), scale)
    operator = VolumeConvolution(random(sides) / np.prod(sides), grid)
    x, y = random(grid.fine_shape, 1), random(grid.shape, 2)
    assert np.vdot(operator.forward(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)), 1e-4)
    assert (operator.magnitude().forward(x) >= np.abs(operator.forward(x)) - 1e-5).all()


@quick
@given(st.integers(0, 4), st.integers(4, 9), st.sampled_from([1, 1.5, 3]))
def test_planes_without_weight_are_skipped_and_nothing_else_changes(first, end, scale):
    grid = Grid.of((9, 6, 7), (scale, 1, 2))
    operator, x = VolumeConvolution(random((6, 3, 3)), grid), random(grid.fine_shape)
    weight = np.zeros(grid.shape, np.float32)
    weight[first:end] = random(grid.shape, 1)[first:end]
    expected = operator.adjoint(weight * operator.forward(x))
    np.testing.assert_allclose(operator.normal(weight)(x), expected, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("planes", [3, 21])
def test_it_convolves_and_skips_planes_and_the_end_planes_go_on(planes):
    psf, grid = random((planes, 5, 3)), Grid.of((3, 12, 12), (3, 1, 1))
    x = random(grid.fine_shape, 1)
    expected = ndimage.convolve(x, psf, mode="nearest")[1::3]
    seen = VolumeConvolution(psf, grid).forward(x)
    np.testing.assert_allclose(seen[:, 2:-2, 1:-1], expected[:, 2:-2, 1:-1], rtol=1e-4)


@pytest.mark.parametrize("skew", [0, 1e-3, 1])
def test_a_psf_is_applied_alike_whether_or_not_it_is_symmetric(skew):
    half, grid = random((7, 5, 3)), Grid.of((6, 37, 41), (1, 1, 1))
    psf = half + (1 - skew) * half[:, ::-1, ::-1]
    operator, (x, y) = VolumeConvolution(psf, grid), random((2, *grid.shape), 1) - 0.5
    seen, inner = operator.forward(x), np.s_[:, 2:-2, 1:-1]
    expected = ndimage.convolve(x, psf, mode="nearest")
    np.testing.assert_allclose(seen[inner], expected[inner], atol=1e-4)
    assert np.vdot(seen, y) == pytest.approx(np.vdot(x, operator.adjoint(y)), 1e-4)


@pytest.mark.parametrize("scale", [(2, 1, 1), (2.4, 2, 1.5), (1, 3, 3)])
def test_sampling_and_enlarging_keep_a_spot_in_place(scale):
    grid = Grid.of((16, 16, 16), scale)
    centre = np.array([7.2, 8.1, 7.6])
    fine = centre * scale + grid.offset
    spot = gaussian(grid.fine_shape, np.multiply(scale, 1.5), fine).astype(np.float32)
    seen = Kernel(np.ones((2, 3, 2)), "output").operator(grid).forward(spot)
    assert moments(seen)[0] == pytest.approx(centre, abs=0.01)
    assert moments(enlarge(seen, grid))[0] == pytest.approx(fine, abs=0.03)


def test_terms_in_a_volume_are_the_gradient_of_their_energy():
    grid = Grid.of((5, 6, 7), (1, 1, 1))
    x, step = random(grid.shape), random(grid.shape, 1) - 0.5
    data = DataTerm(grid, VolumeConvolution(random((3, 3, 3)) / 13, grid), x**2, x)
    stencils = [random((3, 1, 1)), random((2, 3, 2)), random((3, 2))]
    for stencil in stencils:
        full = np.reshape(stencil, (-1, *stencil.shape[-2:]))
        expected, valid = np.zeros_like(x), Filter(stencil).valid(x.shape)
        expected[valid] = ndimage.correlate(x, full)[valid]
        np.testing.assert_allclose(Filter(stencil)(x), expected, atol=1e-5)
    weights = (2.0, random(grid.shape, 2), 0.5)
    terms = [Term(Filter(s), w, x / 2) for s, w in zip(stencils, weights, strict=True)]
    problem = Problem(data, terms, 1)
    slope = (problem.energy(x + step) - problem.energy(x - step)) / 2
    assert slope == pytest.approx(-2 * np.vdot(problem.residual(x), step), rel=1e-3)


def test_on_the_axis_a_weak_lens_gives_the_square_of_a_sinc():
    optics = Optics("widefield", 0.2, 0.5, 0.45, 1.333)
    depths = np.linspace(0, 2.5, 26) * 2 * 1.333 * 0.5 / 0.2**2
    line = optics.profile(depths, np.array([0, 0.1]))[:, 0]
    np.testing.assert_allclose(line / line[0], np.sinc(depths / depths[10]) ** 2, atol=0.01)


def test_widefield_planes_hold_equal_light_and_the_others_section():
    def light(mode, pinhole=1.0):
        optics = Optics(mode, 1.0, 0.5, 0.9 if mode == "two-photon" else 0.45, 1.333, pinhole)
        planes = optics.psf(np.array([0, 1.5]), 6, (0.1, 0.1), (1, 1)).sum((1, 2))
        return planes[1] / planes[0]

    assert light("widefield") == pytest.approx(1, abs=0.02)
    assert light("confocal", 0.5) < light("confocal") < light("confocal", 3) < 0.7
    assert light("two-photon") < 0.25


def test_an_index_below_the_aperture_and_a_missing_z_step_are_named():
    lens = {"mode": "confocal", "numerical_aperture": 1.4, "wavelength": (520,)}
    sample = Sample((), (), (1, 1, 1), pixel_size=(0.2, 0.1, 0.1))
    with pytest.raises(SrrError, match="refractive index above"):
        Microscope(**lens, refractive_index=1.333).prepare(sample)
    with pytest.raises(SrrError, match="z step"):
        Microscope(**lens).prepare(Sample((), (), (1, 1, 1), pixel_size=(0.1, 0.1)))
    assert "1.518" in Microscope(**lens).prepare(sample).notices(sample)[0]


def test_a_psf_file_with_other_voxels_is_resampled(tmp_path):
    psf = gaussian((41, 33, 33), (5, 3, 3)).astype(np.float32)
    srr_core.write_image(
        tmp_path / "psf.tif", ImageFile.of(psf, "ZYX", pixel_size=(0.1, 0.05, 0.05))
    )
    sample = Sample((), (), (1.0, 1.0, 1.0), pixel_size=(0.25, 0.1, 0.1))
    point = np.zeros((25, 25, 25), np.float32)
    point[12, 12, 12] = 1
    kernel = Kernel(tmp_path / "psf.tif").prepare(sample)
    centre, sigmas = moments(kernel.operator(Grid.of(point.shape, sample.scale)).forward(point))
    assert centre == pytest.approx(12, abs=0.01) and sigmas == pytest.approx([2, 1.5, 1.5], 0.03)


@pytest.mark.parametrize("peak", [7, 7.5, 8])
def test_an_even_psf_is_centred_on_its_peak(peak):
    point = np.zeros((21, 21, 21), np.float32)
    point[10, 10, 10] = 1
    psf = gaussian((16, 16, 16), (1.5, 1.5, 1.5), (peak, peak, 8))
    seen = Kernel(psf, "input").operator(Grid.of(point.shape, (1, 1, 1))).forward(point)
    assert moments(seen)[0] == pytest.approx(10, abs=0.01)
    flat = Kernel(psf[8], "input").operator(Grid.of((21, 21), 1)).forward(point[10])
    assert moments(flat[None])[0][1:] == pytest.approx(10, abs=0.01)


def test_a_sharp_and_lopsided_even_psf_is_not_interpolated():
    line, point = np.array([0, 0, 0.02, 0.4, 1, 0.05, 0, 0]), np.zeros((9, 9), np.float32)
    point[4, 4] = 1
    seen = Kernel(np.outer(line, line), "output").operator(Grid.of((9, 9), 1)).forward(point)
    np.testing.assert_allclose(seen[:8, :8], np.outer(line, line) / line.sum() ** 2, atol=1e-5)


def test_beads_give_their_psf_in_three_dimensions():
    centres = [(11.3, 20.2, 20.7), (12.5, 22.5, 60.5), (10.8, 60.1, 40.4), (1, 62, 12)]
    light = sum(2000 * gaussian((24, 84, 84), (2.5, 1.5, 1.5), centre) for centre in centres)
    beads = np.random.default_rng(0).poisson(light + 100)
    psf = srr_core.measure_psf(beads, volume=True)
    truth = gaussian(psf.shape, (2.5, 1.5, 1.5))
    assert np.abs(psf - truth / truth.sum()).max() < 0.05 * psf.max()
    with pytest.raises(SrrError, match="out of focus"):
        srr_core.measure_psf(beads[10:14], volume=True)
