"""Masks and label images keep their numbers, and nothing measured is taken for one."""

import dask.array
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data, measure, morphology, segmentation

from srr_core import Grid, ImageFile, run_files, super_resolve
from srr_core.io.labels import enlarged_labels

RNG = np.random.default_rng(0)
OBJECTS = measure.label(ndimage.gaussian_filter(data.coins(), 3) > 120)
SEEDS = np.zeros((96, 96), np.uint16)
SEEDS[tuple(RNG.integers(0, 96, (2, 40)))] = RNG.integers(1, 5000, 40)
CELL = data.cell()[200:500, 250:550] / 255
GLOW = np.exp(-(np.hypot(*np.mgrid[-40:40, -40:40]) ** 2) / 200)

LABELS = {
    "numbered": OBJECTS.astype("u2"),
    "sparse numbers": OBJECTS * 1000,
    "saved as floats": OBJECTS.astype("f4"),
    "1 bit": OBJECTS > 0,
    "0 and 255": (OBJECTS > 0) * np.uint8(255),
    "1 and 2": (OBJECTS > 0) + np.uint8(1),
    "nested classes": (OBJECTS > 0).astype("u1") + ndimage.binary_erosion(OBJECTS, iterations=8),
    "noisy threshold": (data.coins() > 100).astype("u1"),
    "skeleton": morphology.skeletonize(OBJECTS > 0).astype("u1"),
    "numbered points": measure.label(SEEDS > 0),
    "small discs": segmentation.expand_labels(SEEDS, 2),
    "no background": segmentation.expand_labels(SEEDS, 99),
    "superpixels": segmentation.slic(data.astronaut()[:128, :128], 60),
    "one corner of a slide": np.pad(OBJECTS[:100, :100], (1500, 0)).astype("u1"),
    "a stack": np.stack([0 * OBJECTS, OBJECTS, np.roll(OBJECTS, 3)]),
}
INTENSITIES = {
    **{f"{rate} photons": RNG.poisson(rate * CELL) for rate in (0.003, 0.05, 0.5, 3)},
    "photons with gain": 16 * RNG.poisson(0.4 * CELL),
    "photons in objects": RNG.poisson(1.5 * (OBJECTS > 0)),
    "median filtered": ndimage.median_filter(RNG.poisson(4 * CELL), 3),
    "background subtracted": (RNG.poisson(300 * CELL) - 120).clip(0),
    "few grey levels": (CELL * 9).astype("u1"),
    "a clean spot": (200 * GLOW).astype("u1"),
    "magnified pixels": data.camera()[100:160, 200:260].repeat(4, 0).repeat(4, 1),
    "ramp": np.tile(np.arange(300) // 10, (50, 1)),
    "halftone": np.asarray(Image.fromarray(data.camera()).convert("1")),
    "a mask beside its image": np.stack([OBJECTS > 0, data.coins()]),
    "text": data.text(),
    "blank": np.zeros((9, 9), "u1"),
}


@pytest.mark.parametrize("name", LABELS | INTENSITIES)
def test_labels_are_told_from_intensities(name):
    image = ImageFile.of((LABELS | INTENSITIES)[name], color=False)
    assert image.holds_labels() == (name in LABELS)


def test_enlarged_labels_keep_their_values_and_places():
    labels = np.arange(48).reshape(2, 2, 3, 4) + 2**40
    image = ImageFile(labels, "ZCYX", (1.0, 1.0), z_step=4.0)
    enlarged = enlarged_labels(image, Grid.of((2, 3, 4), (4, 3, 2)))
    np.testing.assert_array_equal(enlarged.pixels, np.kron(labels, np.ones((4, 1, 3, 2), int)))
    assert enlarged.z_step == 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".gif", ".bmp"])
def test_an_indexed_mask_keeps_its_indices_and_palette(tmp_path, suffix):
    mask = Image.fromarray(OBJECTS.astype("u1"))
    mask.putpalette(RNG.integers(0, 256, 768, "u1").tobytes())
    mask.save(tmp_path / f"a{suffix}", optimize=False)
    (outcome,) = run_files(tmp_path / f"a{suffix}", tmp_path / "out", 2)
    with Image.open(outcome.files[0]) as result:
        np.testing.assert_array_equal(result, OBJECTS.repeat(2, 0).repeat(2, 1))
        assert result.getpalette() == mask.getpalette()
    assert "label image" in outcome.notices[0]


def test_a_one_bit_png_is_a_mask_and_a_scanned_page_is_not(tmp_path):
    page = Image.new("1", (64, 32), 1)
    ImageDraw.Draw(page).text((4, 4), "Scan 42", font_size=16)
    page.save(tmp_path / "mask.png")
    page.save(tmp_path / "page.tif", compression="group4", dpi=(300, 300))
    run_files(tmp_path, tmp_path / "out", 2, prior="tikhonov")
    with Image.open(tmp_path / "out/mask.png") as mask:
        np.testing.assert_array_equal(mask, 255 * np.asarray(page).repeat(2, 0).repeat(2, 1))
    greys = tifffile.imread(tmp_path / "out/page.tif")
    assert greys.dtype == np.uint8 and len(np.unique(greys)) > 20
    assert greys.mean() == pytest.approx(255 * np.mean(page), rel=0.02)


@pytest.mark.parametrize("wrap", [np.asarray, dask.array.from_array])
def test_super_resolve_copies_labels_unless_told_otherwise(wrap):
    labels = OBJECTS[:100, :120].astype(np.int64) * (2**40 + 1)
    result = super_resolve(wrap(labels), 2)
    np.testing.assert_array_equal(result.image, labels.repeat(2, 0).repeat(2, 1))
    assert "labels=False" in result.notices[0]
    assert super_resolve(labels[30:50, 20:40] > 0, 2, labels=False).image.dtype == np.float32
