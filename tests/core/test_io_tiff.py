import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from srr_core import ImageFile, SrrError, read_image, write_image

RNG = np.random.default_rng(0)


def noise(*shape, dtype=np.uint16, top=200):
    return RNG.integers(0, top, shape).astype(dtype)


def doubled(folder, dtype=None, name="b.tif"):
    """Read a.tif, write it at twice the size, and open that with tifffile."""
    image = read_image(folder / "a.tif")
    rows = image.axes.index("Y")
    pixels = image.pixels.repeat(2, rows).repeat(2, rows + 1).astype(dtype or image.pixels.dtype)
    write_image(folder / name, image.resampled(pixels, (2, 2)), overwrite=True)
    return tifffile.TiffFile(folder / name)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["YX", "YXS", "TYX", "CYX", "ZCYX", "TZCYX", "CZYX", "QYX", "TYXS"]),
    st.sampled_from(["u1", "u2", "i2", "u4", "f4", "f8"]),
    st.integers(2, 4),
    st.sampled_from([None, (0.13, 0.2)]),
)
def test_what_is_written_is_read(tmp_path_factory, axes, dtype, length, pixel_size):
    path = tmp_path_factory.mktemp("tiff") / "a.tif"
    pixels = noise(*[length] * len(axes), dtype=dtype)
    write_image(path, ImageFile(pixels, axes, pixel_size, recipe="σ = 1", stamp="s"))
    image = read_image(path)
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert (image.axes, image.recipe, image.stamp) == (axes, "σ = 1", "s")
    assert image.pixel_size == pytest.approx(pixel_size)


@pytest.mark.parametrize(("photometric", "color"), [("minisblack", False), ("rgb", True)])
def test_the_tags_and_not_the_shape_decide_what_is_colour(tmp_path, photometric, color):
    planar = "separate" if color else None
    tifffile.imwrite(
        tmp_path / "a.tif", noise(3, 10, 11), photometric=photometric, planarconfig=planar
    )
    assert read_image(tmp_path / "a.tif").color is color
    with doubled(tmp_path) as result:
        assert result.series[0].shape == (3, 20, 22)
        assert result.pages.first.photometric.name == photometric.upper()


@pytest.mark.parametrize(("unit", "size"), [(r"\u00B5m", 1), ("micron", 1), ("nm", 1e-3)])
def test_a_hyperstack_keeps_its_calibration_names_and_colours(tmp_path, unit, size):
    luts = [np.outer(color, np.arange(256)).astype(np.uint8) for color in ([0, 1, 0], [1, 0, 1])]
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 0.5, "finterval": 3, "xorigin": 4}
    metadata |= {"mode": "composite", "LUTs": luts, "Labels": ["GFP", "µ-DAPI"] * 6}
    metadata |= {"Info": " BitsPerPixel = 12\n"}
    pixels = noise(2, 3, 2, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(5, 8), metadata=metadata)
    image = read_image(tmp_path / "a.tif")
    assert image.pixel_size == pytest.approx((size / 8, size / 5))
    assert (image.channel_axis, image.channel_names) == (2, ("GFP", "µ-DAPI"))
    assert image.saturation == 4095
    with doubled(tmp_path) as result:
        assert (result.series[0].axes, result.pages.first.resolution) == ("TZCYX", (10, 16))
        kept = result.imagej_metadata
    np.testing.assert_array_equal(kept["LUTs"], luts)
    for key in ("unit", "spacing", "finterval", "mode", "Labels"):
        assert kept[key] == metadata[key]
    assert kept["xorigin"] == 8


def test_a_stated_depth_that_the_pixels_exceed_is_not_believed(tmp_path):
    metadata = {"Info": "BitsPerPixel = 12"}
    tifffile.imwrite(tmp_path / "a.tif", noise(6, 7) + 5000, imagej=True, metadata=metadata)
    assert read_image(tmp_path / "a.tif").saturation == 65535


def test_ome_gives_optics_and_keeps_its_instrument(tmp_path):
    channels = {
        "Name": ["DAPI", "α-tubulin"],  # noqa: RUF001
        "EmissionWavelength": [461, 0.52],
        "EmissionWavelengthUnit": ["nm", "µm"],
        "AcquisitionMode": ["WideField", "SpinningDiskConfocal"],
    }
    metadata = {"axes": "CZYX", "Channel": channels, "SignificantBits": 12, "PhysicalSizeZ": 0.4}
    metadata |= {"PhysicalSizeX": 200, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.13}
    tifffile.imwrite(tmp_path / "a.tif", noise(2, 5, 6, 7), ome=True, metadata=metadata)
    lens = '<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.4"/></Instrument>'
    xml = tifffile.tiffcomment(tmp_path / "a.tif").replace("<Image ", lens + "<Image ")
    tifffile.tiffcomment(tmp_path / "a.tif", xml.encode())
    image = read_image(tmp_path / "a.tif")
    assert image.optics == (
        {"numerical_aperture": 1.4, "wavelength": 461, "mode": "widefield"},
        {"numerical_aperture": 1.4, "wavelength": 520, "mode": "confocal"},
    )
    assert (image.pixel_size, image.saturation) == (pytest.approx((0.13, 0.2)), 4095)
    with doubled(tmp_path, np.float32) as result:
        series, ome = result.series[0], tifffile.xml2dict(result.ome_metadata)["OME"]
        assert (series.kind, series.axes, series.shape) == ("ome", "CZYX", (2, 5, 12, 14))
        np.testing.assert_array_equal(series.asarray()[..., ::2, ::2], image.pixels)
    pixels = ome["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == [100, 0.065, 0.4]
    assert [channel["Name"] for channel in pixels["Channel"]] == channels["Name"]
    assert (pixels["Type"], ome["Instrument"]["Objective"]["LensNA"]) == ("float", 1.4)


def test_planes_that_an_ome_file_lacks_are_not_made_up(tmp_path):
    pixels = noise(5, 6, 7)
    tifffile.imwrite(tmp_path / "a.tif", pixels, ome=True, metadata={"axes": "TYX"})
    xml = tifffile.tiffcomment(tmp_path / "a.tif").replace('SizeT="5"', 'SizeT="9"')
    tifffile.tiffcomment(tmp_path / "a.tif", xml.encode())
    image = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.pixels, pixels)
    assert "part of a larger" in image.notices[0]


@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True}, {"metadata": None}, {}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_truncated_stack_is_not_taken_for_a_shorter_one(tmp_path, dialect, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(6, 40, 40), compression=compression, **dialect)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SrrError, match="damaged"):
        read_image(path)


def test_palette_indices_become_colours(tmp_path):
    picture = Image.fromarray(noise(20, 30, 3, dtype=np.uint8)).quantize(256)
    picture.save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, picture.convert("RGB"))


def test_a_look_up_table_leaves_intensities_alone(tmp_path):
    green, pixels = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16), noise(6, 7, dtype="u1")
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, colormap=green)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, pixels)
    with doubled(tmp_path) as result:
        np.testing.assert_array_equal(result.pages.first.colormap, green)
    with doubled(tmp_path, np.float32) as result:
        assert result.series[0].dtype == np.float32


def test_premultiplied_alpha_is_made_straight(tmp_path):
    pixels = np.full((5, 6, 4), [50, 25, 0, 51], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert read_image(tmp_path / "a.tif").pixels[0, 0].tolist() == [250, 125, 0, 51]


def test_inks_depth_and_orientation_are_passed_on(tmp_path):
    options = {"bitspersample": 12, "extratags": [(274, "H", 1, 6, False)]}
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 6, 4), photometric="separated", **options)
    image = read_image(tmp_path / "a.tif")
    assert (image.color, image.channel_axis, image.saturation) == (False, 0, 4095)
    with doubled(tmp_path) as result:
        page = result.pages.first
        assert (page.photometric.name, page.shape) == ("SEPARATED", (10, 12, 4))
        assert (page.bitspersample, page.tags.valueof(274)) == (12, 6)


def test_a_stack_appended_page_by_page_is_one_image(tmp_path):
    pixels = noise(5, 6, 7)
    for plane in pixels:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((6, 7, 1), {}, (12, 14, 1)),
        ((1, 1, 6, 7), {}, (1, 1, 12, 14)),
        ((6, 7, 2), {"metadata": {"axes": "YXC"}}, (12, 14, 2)),
        ((6, 7, 3), {"metadata": {"axes": "YXC"}, "photometric": "rgb"}, (12, 14, 3)),
        ((6, 7, 5), {"photometric": "minisblack", "planarconfig": "contig"}, (12, 14, 5)),
        ((6, 7), {"imagej": True, "photometric": "miniswhite"}, (12, 14)),
        ((6, 7), {"imagej": True, "byteorder": ">"}, (12, 14)),
        ((2, 6, 7, 3), {"imagej": True}, (2, 12, 14, 3)),
        (
            (2, 3, 6, 7),
            {"ome": True, "photometric": "rgb", "planarconfig": "separate"},
            (2, 3, 12, 14),
        ),
    ],
)
@pytest.mark.parametrize("dtype", [None, np.float32])
def test_unusual_layouts_come_back_as_they_were(tmp_path, shape, options, expected, dtype):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape, dtype="u1"), **options)
    with doubled(tmp_path, dtype) as result, tifffile.TiffFile(tmp_path / "a.tif") as source:
        assert result.asarray().shape == expected
        assert result.asarray().sum() == 4 * source.asarray().sum()
        assert result.pages.first.photometric == source.pages.first.photometric
