"""Finding, casting, whole-or-nothing writing, and label images."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from srr_core import SrrError, find_images, write_image
from srr_core.io.casting import cast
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
