import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from srr_core import Grid, ImageFile, Sample, SrrError, as_image, cubic_kernel, write_image
from srr_plugins.degradations.convolution import psf_operator
from srr_plugins.degradations.kernel import Kernel


def gaussian(sigma, side=21):
    line = np.exp(-(((np.arange(side) - (side - 1) / 2) / sigma) ** 2) / 2)
    return np.outer(line, line).astype(np.float32)


def sample(pixel_size=None):
    return Sample([], [], (2.0, 2.0), pixel_size=pixel_size)


def width(kernel):
    """The PSF's standard deviation in output pixels, from its response to a parabola."""
    grid = Grid.of((81, 81), 2)
    parabola = np.tile((np.arange(162) - 80.5) ** 2, (162, 1)).astype(np.float32)
    return float(np.sqrt(kernel.operator(grid).forward(parabola)[40, 40]))


@pytest.fixture
def calibrated(tmp_path):
    path = tmp_path / "psf µ.tif"
    write_image(path, ImageFile(gaussian(6, 61), pixel_size=(0.025, 0.025)))
    return path


def test_the_grid_decides_the_width():
    assert width(Kernel(gaussian(1.5), "output")) == pytest.approx(1.5, rel=0.02)
    assert width(Kernel(gaussian(1.5), "input")) == pytest.approx(3, rel=0.03)


def test_a_calibrated_file_gives_its_own_spacing(calibrated):
    kernel = Kernel(calibrated).prepare(sample((0.1, 0.1)))
    assert kernel.spacing == pytest.approx((0.25, 0.25))
    assert width(kernel) == pytest.approx(3, rel=0.02)
    assert not kernel.notices(sample((0.1, 0.1)))


def test_a_calibrated_file_needs_a_calibrated_image_or_a_grid(calibrated):
    with pytest.raises(SrrError, match="image's is unknown"):
        Kernel(calibrated).prepare(sample())
    (notice,) = Kernel(calibrated, "input").notices(sample((0.1, 0.1)))
    assert "0.025 µm" in notice


def test_a_rim_of_zeros_or_noise_is_cropped_and_a_faint_halo_is_not():
    noise = np.random.default_rng(0).normal(0, 0.01, (65, 65))
    noisy = Kernel(gaussian(2, 65) + noise, "output")
    assert max(noisy.reach((2, 2))) <= 12 and width(noisy) == pytest.approx(2, rel=0.05)
    # No pixel of this halo stands above the noise, but it holds a third of the light.
    assert (
        min(Kernel(gaussian(2, 65) + gaussian(14, 65) / 100 + noise, "output").reach((2, 2))) > 24
    )
    assert Kernel(np.pad(np.eye(21), 600), "output").reach((2, 2)) == (12, 12)


@pytest.mark.parametrize("scale", [2, 2.5, (3, 1)])
@pytest.mark.parametrize("side", [16, 17])
def test_a_measured_psf_acts_as_if_redrawn_on_the_output_grid(scale, side):
    rng, grid = np.random.default_rng(0), Grid.of((40, 40), scale)
    psf = gaussian(2, side) * rng.uniform(0.5, 1, (side, side))
    scene = rng.random(grid.fine_shape, np.float32)
    # A spacing that is a hair off the input's takes the general route.
    quick, general = (Kernel(psf, spacing=(s, s)).operator(grid) for s in (1, 1.0005))
    inner = np.s_[13:-13, 13:-13]
    np.testing.assert_allclose(
        quick.forward(scene)[inner], general.forward(scene)[inner], atol=1e-3
    )


@given(
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.tuples(st.integers(14, 17), st.integers(14, 17)),
    st.sampled_from(["center", "corner"]),
)
def test_a_wide_psf_is_convolved_and_then_sampled_at_any_whole_scale(scale, sides, align):
    rng, grid = np.random.default_rng(0), Grid((range(-3, 22), range(5, 32)), scale, align)
    psf, scene = rng.dirichlet(np.ones(np.prod(sides))).reshape(sides), rng.random(grid.fine_shape)
    blurred = signal.convolve2d(scene, psf)
    rows, cols = (
        cubic_kernel(grid.centres(k)[:, None] + (sides[k] - 1) / 2 - np.arange(blurred.shape[k]))
        for k in (0, 1)
    )
    operator, inner = psf_operator(psf, grid), np.s_[10:-10, 10:-10]
    seen, other = operator.forward(as_image(scene)), rng.random(grid.shape, np.float32)
    np.testing.assert_allclose(seen[inner], (rows @ blurred @ cols.T)[inner], atol=1e-5)
    assert np.vdot(seen, other) == pytest.approx(np.vdot(scene, operator.adjoint(other)), rel=1e-5)


def test_an_off_centre_psf_is_reported():
    (notice,) = Kernel(np.pad(gaussian(1), [(0, 16), (0, 0)]), "output").notices(sample())
    assert "4.0 input pixels" in notice


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (Kernel(gaussian(1)), "whose pixels"),
        (Kernel(gaussian(1), "input", spacing=(2, 2)), "not both"),
        (Kernel(np.ones(5), "input"), "a plane or a stack"),
        (Kernel(np.ones((5, 5, 3)), "input"), "colour"),
        (Kernel(np.ones((0, 5)), "input"), "a plane or a stack"),
        (Kernel(np.ones((3, 3), complex), "input"), "real numbers"),
        (Kernel(np.full((3, 3), np.nan), "input"), "NaN"),
        (Kernel(np.zeros((3, 3)), "input"), "no light"),
        (Kernel(gaussian(1) - 0.1, "input"), "negative"),
        (Kernel(1000 * gaussian(1) + 100, "input"), "background of about 100"),
        (Kernel(np.fft.ifftshift(gaussian(1)), "input"), "corners"),
        (Kernel(np.ones((3, 600)), "input"), "limit is 1025"),
    ],
)
def test_a_faulty_psf_is_refused_with_its_cause(kernel, cause):
    with pytest.raises(SrrError, match=cause):
        kernel.prepare(sample())
