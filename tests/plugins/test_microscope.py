from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal

from srr_core import Sample, SrrError
from srr_plugins.degradations.microscope import Microscope

WIDEFIELD = Microscope("widefield", 1.25, (500,), (0.02, 0.02))  # 20 pixels to a wavelength / NA


def sample(**known):
    return Sample([], [], (2.0, 2.0), **known)


def through_pupil(radius, side=1024, reach=64):
    """The image of a point, from the Fourier transform of a round pupil."""
    frequency = np.fft.fftfreq(side)
    pupil = np.hypot(frequency[:, None], frequency) <= radius
    middle = slice(side // 2 - reach, side // 2 + reach + 1)
    return np.fft.fftshift(np.abs(np.fft.fft2(pupil)) ** 2)[middle, middle]


def middle_row(psf, radius=24):
    row = psf[len(psf) // 2]
    row = np.pad(row, radius) / row.max()
    return row[len(row) // 2 :][:radius]


def test_widefield_is_the_image_of_a_round_pupil():
    row = middle_row(WIDEFIELD.psf((1, 1)))
    on_pixels = ndimage.uniform_filter(through_pupil(1 / 100, 2048, 324), 5)[4::5, 4::5]
    np.testing.assert_allclose(row, middle_row(on_pixels), atol=2e-3)
    assert row[:16].argmin() == round(0.61 * 20)


def test_widefield_passes_nothing_past_abbes_limit():
    otf = np.abs(np.fft.rfft2(WIDEFIELD.psf((1, 1)), (400, 400)))[0]
    assert otf[20] == pytest.approx(0.391 / 0.938, abs=0.01)  # 93.8% lies within three rings
    assert otf[36] > 0.03 and otf[42:].max() < 0.003


@pytest.mark.parametrize("pinhole", [0, 1, 3])
def test_confocal_is_excitation_times_detection_through_the_pinhole(pinhole):
    disc = np.hypot(*np.indices((129, 129)) - 64) <= pinhole * 0.61 * 20
    expected = through_pupil(1 / 18) * signal.fftconvolve(through_pupil(1 / 20), disc, "same")
    psf = replace(WIDEFIELD, mode="confocal", pinhole=pinhole).psf((1, 1))
    ours, truth = (np.abs(np.fft.rfft2(p / p.sum(), (256, 256))) for p in (psf, expected))
    assert np.abs(ours - truth).max() < 0.035


def test_very_coarse_pixels_leave_little_but_the_sensor():
    psf = replace(WIDEFIELD, pixel_size=(5, 5)).psf((2, 3))
    assert np.sort(psf, None)[-6:] == pytest.approx(1 / 6, rel=0.1)


def test_coarse_pixels_keep_the_blur_of_airys_rings():
    line = Microscope("widefield", 0.45, (520,), (1.3, 1.3)).psf((1, 1)).sum(0)
    contrast = line @ np.cos(np.pi / 2 * (np.arange(len(line)) - len(line) // 2))
    share = 1 / (4 * 1.3) / (2 * 0.45 / 0.52)  # half Nyquist, over Abbe's limit
    theory = 2 / np.pi * (np.arccos(share) - share * np.sqrt(1 - share**2))
    assert theory <= contrast < theory + 0.04


def test_open_fields_come_from_the_file_and_given_ones_win():
    optics = {"mode": "confocal", "numerical_aperture": 1.4, "wavelength": 610}
    known = sample(pixel_size=(0.1, 0.2), optics=optics, channel=1)
    assert Microscope().prepare(known) == Microscope("confocal", 1.4, (610,), (0.1, 0.2))
    ready = Microscope(numerical_aperture=0.8, wavelength=(450, 520)).prepare(known)
    assert ready == Microscope("confocal", 0.8, (520,), (0.1, 0.2)) == ready.prepare(known)


@pytest.mark.parametrize(
    ("microscope", "known", "cause"),
    [
        (Microscope("confocal", 1.4), {}, r"Give: wavelength \(nm\), pixel_size"),
        (replace(WIDEFIELD, mode=None), {}, "Give: mode"),
        (replace(WIDEFIELD, wavelength=(450, 520)), {"channel": 2}, "one for each channel"),
        (replace(WIDEFIELD, wavelength=None), {"optics": {"wavelength": 0.52}}, "cannot be 0.52"),
        (replace(WIDEFIELD, pixel_size=None), {"pixel_size": (1e-7, 1e-7)}, "in µm"),
    ],
)
def test_what_is_missing_or_impossible_is_named(microscope, known, cause):
    with pytest.raises(SrrError, match=cause):
        microscope.prepare(sample(**known))


def test_a_notice_comes_at_nyquists_pixel_size():
    fine, coarse = (replace(WIDEFIELD, pixel_size=(size, size)) for size in (0.1, 0.11))
    assert "finely enough" in fine.notices(sample())[0]
    assert not coarse.notices(sample())
    assert not replace(fine, mode="confocal").notices(sample())
