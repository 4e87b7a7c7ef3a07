"""What files say besides their pixels is read as their formats define it, and reaches results."""

import json

import dask.array
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from srr_core import ImageFile, SrrError, find_images, read_image, run_files, write_image

RNG = np.random.default_rng(0)
GREY = RNG.integers(20, 200, (12, 16), np.uint8)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def doubled(source, result, dtype=None, offset=None):
    image = read_image(source)
    y = image.axes.index("Y")
    pixels = image.pixels.repeat(2, y).repeat(2, y + 1).astype(dtype or image.pixels.dtype)
    write_image(result, image.resampled(pixels, (2, 2), offset), overwrite=True)


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize("result", ["b.png", "b.tif"])
def test_a_photograph_keeps_its_record_but_not_its_position(source, result, tmp_path):
    exif = Image.Exif()
    exif.update({Base.Make: "Maker", Base.Copyright: "© Zoë".encode()})
    exposure = {Base.DateTimeOriginal: "2020:01:02 03:04:05", Base.FNumber: IFDRational(28, 10)}
    exif.get_ifd(IFD.Exif).update(exposure | {Base.MakerNote: b"SECRET"})
    exif.get_ifd(IFD.GPSInfo).update({1: "N", 27: b"SECRET"})
    xmp = b'<x:xmpmeta><d e:GPSLatitude="SECRET" dc:by="Zoe"><e:GPSLongitude>SECRET</e:GPSLongitude></d></x:xmpmeta>'  # noqa: E501
    Image.fromarray(GREY).save(source, exif=exif, xmp=xmp)
    doubled(source, result)
    with Image.open(result) as picture:
        found = {**picture.getexif(), **picture.getexif().get_ifd(IFD.Exif)}
    assert found[Base.Make] == "Maker" and exposure.items() <= found.items()
    content = (tmp_path / result).read_bytes()
    assert "© Zoë".encode() in content and b"SECRET" not in content and IFD.GPSInfo not in found
    assert b'<d dc:by="Zoe"></d>' in content or source == "a.png"


def test_a_scan_keeps_its_tags():
    tags = [(315, "s", 0, "Zoë".encode()), (33432, "s", 0, "CC0"), (700, "B", 4, b"<x/>")]
    words = {"description": "Folio 3", "datetime": "2020:01:02 03:04:05", "metadata": None}
    tifffile.imwrite("a.tif", GREY, extratags=tags, **words)
    doubled("a.tif", "b.tif")
    with tifffile.TiffFile("a.tif") as source, tifffile.TiffFile("b.tif") as result:
        for code in (270, 306, 315, 700, 33432):
            assert result.pages[0].tags[code].value == source.pages[0].tags[code].value


@pytest.mark.parametrize("name", ["a.webp", "a.bmp", "a.gif"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_other_pictures_are_found_and_read_as_pillow_shows_them(name, mode):
    Image.fromarray(RNG.integers(0, 256, (6, 7, max(len(mode), 3)), "u1")).convert(mode).save(name)
    assert [path.name for path in find_images(".")] == [name]
    with Image.open(name) as picture:
        shown = Image.fromarray(read_image(name).pixels).convert("RGBA")
        np.testing.assert_array_equal(shown, picture.convert("RGBA"))


def test_a_picture_beyond_pillows_limit_is_read(monkeypatch):
    Image.fromarray(GREY).save("a.jpg")
    Image.fromarray(GREY).quantize(9).save("a.png")
    expected = [read_image(name).pixels for name in ("a.jpg", "a.png")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for name, pixels in zip(("a.jpg", "a.png"), expected, strict=True):
        np.testing.assert_array_equal(read_image(name).pixels, pixels)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_png_shows_what_its_tiff_does(orientation):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite("a.tif", GREY, photometric="miniswhite", extratags=tags)
    write_image("b.png", read_image("a.tif"))
    turns = {1: 0, 3: 2, 6: -1}[orientation]
    np.testing.assert_array_equal(read_image("b.png").pixels, np.rot90(255 - GREY, turns))


@pytest.mark.parametrize("point", [False, True])
@pytest.mark.parametrize("matrix", [False, True])
@pytest.mark.parametrize("offset", [0.5, 0.0])
def test_a_geotiff_stays_on_its_ground(point, matrix, offset):
    def ground(name, pixel):
        with tifffile.TiffFile(name) as tiff:
            tags = tiff.pages[0].tags
            raster = np.add(pixel, 0 if point else 0.5)
            assert tags[34735].value == keys
            if matrix:
                return np.reshape(tags[34264].value, (4, 4)) @ [*raster, 0, 1]
            tie, size = np.array(tags[33922].value), np.array(tags[33550].value)
            return tie[3:5] + (raster - tie[:2]) * size[:2] * (1, -1)

    keys = (1, 1, 0, 2, 1025, 0, 1, 1 + point, 3072, 0, 1, 32618)
    place = [(33550, "d", 3, (30, 20, 0)), (33922, "d", 6, (2, 1, 0, 5e5, 4e6, 0))]
    if matrix:
        place = [(34264, "d", 16, (30, 4, 0, 5e5, 3, -20, 0, 4e6, *[0] * 7, 1))]
    tifffile.imwrite("a.tif", GREY, extratags=[*place, (34735, "H", 12, keys)], metadata=None)
    doubled("a.tif", "b.tif", offset=(offset, offset))
    np.testing.assert_allclose(ground("b.tif", np.add((10, 14), offset)), ground("a.tif", (5, 7)))


@pytest.mark.parametrize("output", ["b.tif", "streamed.tif"])
def test_no_data_and_the_notes_on_bands_are_kept(output, tmp_path):
    bands = np.random.default_rng(0).normal(1500, 20, (32, 32, 2)).astype("i2")
    bands[8:24, 8:24] = -9999
    notes = (
        '<GDALMetadata><Item name="DESCRIPTION" sample="1" role="description">nir</Item>'
        '<Item name="SCALE" sample="1" role="scale">0.0001</Item></GDALMetadata>'
    )
    tags = [(42113, "s", 0, "-9999"), (42112, "s", 0, notes)]
    layout = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    tifffile.imwrite("a.tif", bands, extratags=tags, **layout)
    (tmp_path / "streamed.tif.partial").mkdir()
    run_files("a.tif", output, 2, prior="tikhonov", noise=20, degradation="bicubic")
    with tifffile.TiffFile(output) as tiff:
        result, page = tiff.asarray(), tiff.pages[0]
        assert (page.nodata, page.tags[42112].value) == (-9999, notes)
    assert (result[24:40, 24:40] == -9999).all() and (result[:16] != -9999).all()
    assert np.abs(result[result != -9999] - 1500).max() < 100
    assert read_image(output).channel_names == ("", "nir")


@pytest.mark.parametrize(
    "options",
    [
        {"extratags": [(34682, "s", 0, "[Scan]\nPixelWidth=2.5e-007\nPixelHeight=2.5e-007\n")]},
        {"extratags": [(34118, "s", 0, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nSize = 250.0 nm\r\n")]},
        {"extratags": [(50431, "B", 40, b"PixelSizeX=250.0e-9\nPixelSizeY=250.0e-9\n")]},
        {"description": "Aperio Image Library v1\n16x12|AppMag = 40|MPP = 0.25", "tile": (16, 16)},
    ],
)
def test_an_instruments_own_tags_give_the_pixel_size(options):
    tifffile.imwrite("a.tif", GREY, metadata=None, resolution=(72, 72), **options)
    doubled("a.tif", "b.tif")
    assert read_image("b.tif").pixel_size == pytest.approx((0.125, 0.125))


@pytest.mark.parametrize(
    ("metadata", "spacing"),
    [
        ({"unit": "um"}, {"Z": 1, "Y": 0.5, "X": 0.5}),
        ({"unit": "nanometer", "spacing": 300}, {"Z": 0.3, "Y": 5e-4, "X": 5e-4}),
        (
            {"unit": "um", "zunit": "nm", "spacing": 300, "tunit": "msec", "finterval": 50},
            {"T": 0.05, "Z": 0.3, "Y": 0.5, "X": 0.5},
        ),
    ],
)
@pytest.mark.parametrize("result", ["b.tif", "b.ome.tif", "b.zarr"])
def test_imagejs_units_reach_every_format(metadata, spacing, result):
    pixels, metadata = np.tile(GREY, (2, 3, 1, 1)), metadata | {"axes": "TZYX"}
    tifffile.imwrite("a.tif", pixels, imagej=True, resolution=(2, 2), metadata=metadata)
    image = read_image("a.tif")
    assert image.spacing == pytest.approx(spacing)
    write_image(result, image.resampled(pixels.repeat(3, 1), (3, 1, 1)))
    assert read_image(result).spacing == pytest.approx(spacing | {"Z": spacing["Z"] / 3})


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_imagejs_look_up_table_and_calibration_are_kept(dtype):
    fire = RNG.integers(0, 65535, (3, 256), "u2")
    linear = {"cf": 0, "c0": -5.0, "c1": 0.5, "vunit": "OD"}
    tifffile.imwrite("a.tif", GREY.astype("u2"), imagej=True, colormap=fire, metadata=linear)
    doubled("a.tif", "b.tif", dtype)
    with tifffile.TiffFile("b.tif") as tiff:
        np.testing.assert_array_equal(tiff.pages[0].colormap, fire)
        stated = tiff.imagej_metadata
        shown = stated.get("c0", 0) + stated.get("c1", 1) * tiff.asarray()
    assert ("cf" in stated) == (dtype == "u2")
    np.testing.assert_array_equal(shown[::2, ::2], GREY / 2 - 5)


def test_imagejs_signed_pixels_are_signed():
    signed = {"cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite("a.tif", GREY + np.uint16(32668), imagej=True, metadata=signed)
    doubled("a.tif", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif")[::2, ::2], GREY.astype("i2") - 100)


@pytest.mark.parametrize(("label", "wavelength"), [("c:2/2 - cells", 620), ("", 520)])
def test_fijis_info_gives_the_optics(label, wavelength):
    lines = ["Objective|LensNA #1 = 1.4", "Image|RefractiveIndex #1 = 1.518"]
    lines += ["Channel|EmissionWavelength #1 = 520", "Channel|EmissionWavelength #2 = 620"]
    lines += ["Channel|AcquisitionMode #1 = WideField"]
    metadata = {"Info": "\n".join(lines), "Labels": [label]}
    tifffile.imwrite("a.tif", GREY, imagej=True, metadata=metadata)
    lens = {"numerical_aperture": 1.4, "refractive_index": 1.518, "mode": "widefield"}
    assert read_image("a.tif").optics == (lens | {"wavelength": wavelength},)
    metadata["Info"] += (
        "\nScaling|Distance|Value #1 = 7.5e-008\nScaling|Distance|Value #2 = 8.0e-008"
    )
    tifffile.imwrite("a.tif", GREY, imagej=True, metadata=metadata)
    assert read_image("a.tif").pixel_size == pytest.approx((0.08, 0.075))


def test_a_dask_chunk_of_many_planes_is_computed_once():
    import dask.array

    pixels, calls = RNG.random((2, 10, 6, 7), "f4"), []
    lazy = dask.array.from_array(pixels, (1, 5, 6, 7))
    lazy = lazy.map_blocks(lambda chunk: calls.append(1) or chunk, meta=pixels[:0, :0, :0, :0])
    write_image("a.ome.zarr", ImageFile(lazy, "CZYX"))
    np.testing.assert_array_equal(read_image("a.ome.zarr").pixels, pixels)
    assert len(calls) == 4


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize("lazy", [False, True])
def test_all_that_an_image_states_is_read_back(name, lazy, monkeypatch):
    monkeypatch.setattr("srr_core.io.writing.MAX_UNTILED", 0)
    monkeypatch.setattr("srr_core.io.staging.MAX_UNTILED", 0)
    pixels = RNG.random((2, 3, 5, 7), "f4")
    stated = {
        "pixel_size": (0.25, 0.5),
        "z_step": 2.0,
        "origin": {"Z": 4.0, "Y": -1.0, "X": 8.0},
        "channel_names": ("DAPI", "<µ>"),
        "channel_colors": ("#0000FF", "#FF8000"),
        "optics": ({"numerical_aperture": 1.4, "wavelength": 461, "pinhole": 1.0}, {}),
    }
    write_image(
        name, ImageFile(dask.array.from_array(pixels) if lazy else pixels, "CZYX", **stated)
    )
    image = read_image(name)
    np.testing.assert_array_equal(image.pixels, pixels)
    assert {key: getattr(image, key) for key in stated} == stated


@pytest.mark.parametrize("version", ["0.1", "0.2", "0.3"])
def test_old_ome_zarr_is_read(version, tmp_path):
    pixels = np.tile(GREY, (1, 2, 1, 1, 1))
    group = zarr.open_group("a.zarr", mode="w", zarr_format=2)
    keys = {"name": "v2", "separator": "." if version == "0.1" else "/"}
    group.create_array("0", data=pixels, chunk_key_encoding=keys)
    header = json.loads((tmp_path / "a.zarr/0/.zarray").read_text())
    del header["dimension_separator"]  # Zarr had no such key then.
    (tmp_path / "a.zarr/0/.zarray").write_text(json.dumps(header))
    axes = {"axes": list("tczyx")} if version == "0.3" else {}
    group.attrs["multiscales"] = [{"version": version, "datasets": [{"path": "0"}], **axes}]
    image = read_image("a.zarr")
    assert image.axes == "TCZYX"
    np.testing.assert_array_equal(image.pixels, pixels)
    doubled("a.zarr", "b.zarr")
    yaozarrs.validate_zarr_store("b.zarr")


def test_a_zarrs_label_properties_and_companion_xml_are_read(tmp_path):
    properties = {"properties": [{"label-value": 1, "class": "cell"}]}
    write_image("labels.zarr", ImageFile(GREY, labels=True, native={"image-label": properties}))
    zarr.open_group("a.zarr", mode="w").attrs["ome"] = {
        "version": "0.5",
        "bioformats2raw.layout": 3,
    }
    (tmp_path / "labels.zarr").rename(tmp_path / "a.zarr/0")
    optics = ({"numerical_aperture": 0.8, "wavelength": 510, "mode": "confocal"},)
    write_image("x.ome.tif", ImageFile(GREY, optics=optics))
    (tmp_path / "a.zarr/OME").mkdir()
    (tmp_path / "a.zarr/OME/METADATA.ome.xml").write_text(tifffile.tiffcomment("x.ome.tif"))
    assert read_image("a.zarr").optics == optics
    run_files("a.zarr", "b.zarr", 2)
    assert zarr.open_group("b.zarr").attrs["ome"]["image-label"] == properties


@pytest.mark.parametrize("fault", ["no bytes", "larger than its tiles"])
def test_a_tiff_that_lacks_tiles_is_refused(fault):
    tiles = [None if fault == "no bytes" and k else np.ones((16, 16), "u1") for k in range(4)]
    tifffile.imwrite("a.tif", iter(tiles), shape=(32, 32), dtype="u1", tile=(16, 16), metadata=None)
    if fault != "no bytes":
        with tifffile.TiffFile("a.tif", mode="r+") as tiff:
            for name in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[name].overwrite(200_000)
    with pytest.raises(SrrError, match="damaged"):
        read_image("a.tif")
