"""FITS results, judged by Astropy's WCS: each point of the sky stays where it was."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import srr_core

fits, wcs = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.wcs")

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 83.6, "CRVAL2": 22.0}
SKY |= {"CRPIX1": 11.5, "CRPIX2": 7.0}
CD = {"CD1_1": -2e-4, "CD1_2": 5e-5, "CD2_1": 4e-5, "CD2_2": 3e-4}
STEPS = {"CDELT1": -2e-4, "CDELT2": 3e-4}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2}
SYSTEMS = {
    "CD": CD,
    "CD beside CDELT": CD | STEPS,
    "PC": STEPS | {"PC1_1": 0.8, "PC1_2": 0.6, "PC2_1": -0.6, "PC2_2": 0.8},
    "PC alone": {key.replace("CD", "PC"): value for key, value in CD.items()},
    "CROTA": STEPS | {"CROTA2": 30.0},
    "SIP": CD | SIP | {"A_2_0": 3e-3, "A_1_1": -2e-3, "B_0_2": 4e-3, "B_2_0": 1e-3},
}
LINEAR = {"prior": "tikhonov", "noise": 1, "degradation": {"name": "camera", "blur": 0.3}}


def star():
    rows, cols = np.mgrid[:32, :36]
    return 5000 * np.exp(-((rows - 17.3) ** 2 + (cols - 20.6) ** 2) / 8, dtype=np.float32)


def resolved(path, scale=2, **options):
    (outcome,) = srr_core.run_files(path, path.parent / "out", scale, **LINEAR | options)
    assert outcome.status == "written", outcome.error
    return outcome.files[0]


@pytest.mark.filterwarnings("ignore:cdelt will be ignored")
@pytest.mark.parametrize("align", ["center", "corner"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_a_star_keeps_its_place_and_its_flux(tmp_path, system, align):
    before = fits.Header(SKY | SYSTEMS[system] | {"OBJECT": "M1", "PIXAR_SR": 6.0})
    fits.writeto(tmp_path / "a.fits", star(), before)
    camera = {"name": "camera", "blur": 0.3, "align": align}
    pixels, after = fits.getdata(
        resolved(tmp_path / "a.fits", (2, 3), degradation=camera), 0, header=True
    )
    found = wcs.WCS(after).all_pix2world([ndimage.center_of_mass(pixels)[::-1]], 0)
    assert_allclose(wcs.WCS(before).all_world2pix(found, 0), [[20.6, 17.3]], atol=0.01)
    assert pixels.sum() / after["SRRAREA"] == pytest.approx(star().sum(), 1e-3)
    assert (after["OBJECT"], after["PIXAR_SR"]) == ("M1", 1)


def test_a_result_holds_its_recipe_and_is_not_made_twice(tmp_path):
    fits.writeto(tmp_path / "a.fits", (star() + 40000).astype(np.uint16), checksum=True)
    result = resolved(tmp_path / "a.fits")
    assert result.name == "a.fits"
    assert srr_core.read_recipe(result).estimates
    with fits.open(result) as file:
        file.verify("exception")
        assert file[0].data.dtype == np.uint16
        assert file[0].data[0, 0] == 40000
        assert "CHECKSUM" not in file[0].header
    (again,) = srr_core.run_files(tmp_path / "a.fits", tmp_path / "out", 2, **LINEAR)
    assert again.status == "skipped"


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_extensions_are_scaled_and_their_companions_left_out(tmp_path, name):
    stored = np.arange(120, dtype=np.int16).reshape(1, 2, 6, 10)
    scaled = fits.ImageHDU(stored, name="SCI", ver=1)
    scaled.header.update(BSCALE=0.5, BZERO=10, BLANK=7)
    units = [
        fits.PrimaryHDU(header=fits.Header({"TELESCOP": "HST"})),
        scaled,
        fits.ImageHDU(stored, name="DQ"),
        fits.CompImageHDU(stored[0, 1], name="SCI"),
    ]
    fits.HDUList(units).writeto(tmp_path / name)
    cube, compressed = srr_core.open_images(tmp_path / name)
    assert cube.axes == "QQYX"
    assert_array_equal(cube.pixels, np.where(stored == 7, np.nan, stored / 2 + 10))
    assert_array_equal(compressed.pixels[1:4, 2:], stored[0, 1, 1:4, 2:])
    assert "HST" in cube.native["fits"]
    for outcome in srr_core.run_files(tmp_path / name, tmp_path / "out", 2, **LINEAR):
        assert outcome.files[0].suffix == ".fits"
        assert fits.getval(outcome.files[0], "TELESCOP") == "HST"


@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_a_file_that_was_cut_short_is_refused(tmp_path):
    fits.writeto(tmp_path / "a.fits", star())
    (tmp_path / "a.fits").write_bytes((tmp_path / "a.fits").read_bytes()[:5000])
    with pytest.raises(srr_core.SrrError, match="damaged"):
        srr_core.open_images(tmp_path / "a.fits")
