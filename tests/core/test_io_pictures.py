import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from srr_core import ImageFile, SrrError, read_grey, read_image, write_image

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("samples", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_keeps_depth_and_samples(tmp_path, samples, dtype):
    pixels = RNG.integers(0, np.iinfo(dtype).max, (5, 7, *samples), dtype)
    write_image(tmp_path / "a.png", ImageFile(pixels, "YXS" if samples else "YX", recipe="µ = 1"))
    np.testing.assert_array_equal(imagecodecs.imread(tmp_path / "a.png"), pixels, strict=True)
    with Image.open(tmp_path / "a.png") as other_reader:
        assert other_reader.text["srr-recipe"] == "µ = 1"
    image = read_image(tmp_path / "a.png")
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert (image.color, image.recipe) == (bool(samples), "µ = 1")
    assert image.saturation == np.iinfo(dtype).max


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_read_upright(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as picture:
        np.testing.assert_array_equal(read_image(path).pixels, ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("result", ["b.png", "b.tif"])
def test_profile_and_print_size_survive(tmp_path, source, result):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGB).save(tmp_path / source, icc_profile=profile, dpi=(300, 150))
    image = read_image(tmp_path / source)
    assert image.pixel_size is None
    write_image(tmp_path / result, image.resampled(image.pixels.repeat(2, 0), (2, 1)))
    with Image.open(tmp_path / result) as picture:
        assert picture.info["icc_profile"] == profile
        assert tuple(map(float, picture.info["dpi"])) == pytest.approx((300, 300), rel=1e-3)


def test_a_palette_gives_colours_and_alpha_rather_than_indices(tmp_path):
    picture = Image.fromarray(RGB).quantize(16)
    picture.save(tmp_path / "a.png", transparency=3)
    with Image.open(tmp_path / "a.png") as saved:
        np.testing.assert_array_equal(read_image(tmp_path / "a.png").pixels, saved.convert("RGBA"))


def test_cmyk_jpeg_becomes_rgb(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg").pixels[4, 4], [255, 0, 0], atol=2)


def test_the_content_decides_the_format(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg").pixels, RGB)


def test_read_grey_gives_luma_and_refuses_stacks(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    expected = np.asarray(Image.fromarray(RGB).convert("L"))
    np.testing.assert_allclose(read_grey(tmp_path / "a.png"), expected, atol=0.51)
    np.testing.assert_allclose(read_grey(RGB), expected, atol=0.51)
    np.testing.assert_array_equal(read_grey(expected), expected)
    with pytest.raises(SrrError, match="single plane"):
        read_grey(np.zeros((2, 8, 8)))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("share", [0, 0.005, 0.1, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SrrError, match=f"cut{suffix}: ") as caught:
        read_image(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("side", "words"), [(10**6, "promises"), (40_000, "GB of memory")])
def test_a_huge_header_is_refused_before_decoding(tmp_path, monkeypatch, side, words):
    monkeypatch.setattr("srr_core.runtime.memory.free_memory", lambda: 10**9)
    content = bytearray(imagecodecs.png_encode(RGB))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(SrrError, match=words):
        read_image(tmp_path / "a.png")
