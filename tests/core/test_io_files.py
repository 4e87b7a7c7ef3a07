"""Finding, casting, whole-or-nothing writing, and label images."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, measure

from srr_core import Grid, ImageFile, SrrError, find_images, write_image
from srr_core.io.casting import cast
from srr_core.io.labels import enlarge_labels, looks_like_labels
from srr_core.io.writing import replacing


def test_folders_patterns_and_files_give_each_image_once(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ["a b.TIF", "w[1].png", "細胞 µ.png", "._a b.TIF", "notes.txt", "sub/c.jpg"]:
        (tmp_path / name).touch()

    def names(*places):
        return [path.name for path in find_images([tmp_path / place for place in places])]

    assert names("", "*.png", "sub/../a b.TIF") == ["a b.TIF", "w[1].png", "細胞 µ.png"]
    assert names("w[1].png") == ["w[1].png"]
    assert names("**/*.jpg") == ["c.jpg"]
    for nothing in ("*.tiff", "absent.png"):
        with pytest.raises(SrrError, match="no "):
            names(nothing)


@settings(deadline=None, derandomize=True)
@given(st.floats(width=32), st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8"]))
def test_integers_round_and_saturate(value, dtype):
    limits = np.iinfo(dtype)
    exact = 0 if np.isnan(value) else round(min(max(value, -1e30), 1e30))
    result, clipped = cast(np.float32([value]), np.dtype(dtype))
    assert int(result[0]) == pytest.approx(min(max(exact, limits.min), limits.max), rel=1e-15)
    assert clipped == (not limits.min <= exact <= limits.max)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.png", overwrite=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "pixels", "words"),
    [
        ("old.png", np.zeros((2, 2), np.uint8), "exists"),
        ("a.png", np.zeros((2, 2), np.float32), "cannot hold float32"),
        ("a.png", np.zeros((2, 2, 3), np.uint8), "cannot hold the axes"),
        ("a.jpg", np.zeros((2, 2), np.uint8), ".png or .tif"),
    ],
)
def test_a_write_that_would_lose_something_is_refused(tmp_path, name, pixels, words):
    (tmp_path / "old.png").touch()
    with pytest.raises(SrrError, match=words):
        write_image(tmp_path / name, pixels)


def test_labels_are_told_from_intensities():
    objects = measure.label(ndimage.gaussian_filter(data.coins(), 3) > 120)
    for labels in (objects.astype("u2"), objects * 1000, objects > 0, (objects > 0).astype("u1")):
        assert looks_like_labels(ImageFile(labels))
    drawn = np.where(objects, 255, 0).astype("u1")
    assert looks_like_labels(ImageFile(drawn), "coins_mask")
    counts = np.random.default_rng(0).poisson(0.05 + 0.5 * (objects > 0)).astype("u2")
    ramp = np.tile(np.arange(300) // 10, (50, 1)).astype("u1")
    for intensities in (drawn, counts, counts // 2, ramp, data.coins(), 0 * ramp):
        assert not looks_like_labels(ImageFile(intensities))


def test_enlarged_labels_keep_their_values_and_places():
    labels = np.arange(12).reshape(3, 4) + 2**40
    enlarged = enlarge_labels(ImageFile(labels), Grid.of(labels.shape, (3, 2)))
    np.testing.assert_array_equal(enlarged, np.kron(labels, np.ones((3, 2), int)))
