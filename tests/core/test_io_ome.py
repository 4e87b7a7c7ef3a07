"""OME-TIFF by the standard's own rules, and the editing of its XML."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from srr_core import ImageFile, SrrError, open_images, read_image, write_image

SCHEMA = 'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
PLANES = np.arange(6, dtype="u2")[:, None, None] + np.zeros((4, 5), "u2")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image_xml(data, z=3, c=2, t=1, size=0.1, more=""):
    channels = "".join(f'<Channel ID="Channel:{k}" Name="c{k}"/>' for k in range(c))
    return (
        f'<Image ID="Image:{size}"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
        f'SizeX="5" SizeY="4" SizeZ="{z}" SizeC="{c}" SizeT="{t}" PhysicalSizeX="{size}" '
        f'PhysicalSizeY="{size}" PhysicalSizeZ="1">{channels}{data}</Pixels>{more}</Image>'
    )


def save(name, planes, body, uuid="own"):
    xml = f'<OME {SCHEMA} UUID="urn:uuid:{uuid}">{body}</OME>'
    tifffile.imwrite(
        name, planes, description=xml.encode(), metadata=None, photometric="minisblack"
    )


def held(uuid, **attributes):
    text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f'<TiffData {text}><UUID FileName="{uuid}.tif">urn:uuid:{uuid}</UUID></TiffData>'


@pytest.mark.parametrize("binary_only", [False, True])
def test_a_file_is_tied_to_its_image_by_uuid(binary_only):
    body = image_xml(held("other", PlaneCount=6)) + image_xml(held("own", PlaneCount=6), size=0.4)
    if binary_only:
        Path("set.companion.ome").write_text(f"<OME {SCHEMA}>{body}</OME>")
        body = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:set"/>'
    save("renamed.tif", PLANES, body)
    (image,) = open_images("renamed.tif")
    assert (image.axes, image.pixel_size, image.notices) == ("ZCYX", (0.4, 0.4), ())


def test_one_channels_file_keeps_its_axes_and_its_name():
    data = [
        held(n, FirstC=c, FirstZ=z, IFD=z) for c, n in enumerate(["a", "own"]) for z in range(3)
    ]
    save("own.tif", PLANES[:3], image_xml("".join(data)))
    image = read_image("own.tif")
    assert (image.axes, image.channel_names, image.z_step) == ("ZYX", ("c1",), 1)
    write_image("b.tif", image)
    np.testing.assert_array_equal(tifffile.imread("b.tif"), PLANES[:3])


def test_a_missing_plane_is_nan_and_the_axes_stay():
    save("a.tif", PLANES[:5], image_xml("<TiffData/>"))
    image = read_image("a.tif")
    assert image.axes == "ZCYX" and "never written" in image.notices[0]
    np.testing.assert_array_equal(image.pixels[..., 0, 0], [[0, 1], [2, 3], [4, np.nan]])


@pytest.mark.parametrize(
    "data",
    [
        "".join(f'<TiffData FirstC="{k % 2}" FirstZ="{k // 2}" IFD="{k}"/>' for k in range(6)),
        '<TiffData PlaneCount="3"/>',
        "<TiffData/>",
    ],
)
def test_planes_beyond_the_stated_size_are_not_dropped(data):
    save("a.tif", PLANES, image_xml(data, c=1))
    np.testing.assert_array_equal(read_image("a.tif").pixels.reshape(PLANES.shape), PLANES)


def test_each_image_keeps_only_its_own_annotations():
    notes = "".join(f'<TagAnnotation ID="A:{k}"><Value>n{k}</Value></TagAnnotation>' for k in "01")
    images = (
        image_xml(f'<TiffData IFD="{k}"/>', 1, 1, size=k + 1, more=f'<AnnotationRef ID="A:{k}"/>')
        for k in range(2)
    )
    body = f"{''.join(images)}<StructuredAnnotations>{notes}</StructuredAnnotations>"
    save("a.tif", PLANES[:2], body)
    write_image("b.tif", open_images("a.tif")[1])
    assert re.findall("<Value>(..)", tifffile.tiffcomment("b.tif")) == ["n1"]


def test_a_file_of_many_images_is_parsed_once(monkeypatch):
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for plane in PLANES:
            tiff.write(plane)
    images = open_images("a.ome.tif")
    monkeypatch.delattr(tifffile, "TiffFile")
    np.testing.assert_array_equal([np.asarray(image.pixels) for image in images], PLANES)


def test_finer_slices_and_fused_frames_are_stated():
    records = "".join(f'<Plane TheZ="{k % 3}" TheT="{k // 3}" TheC="0"/>' for k in range(6))
    save("a.tif", PLANES, image_xml(f"<TiffData/>{records}", c=1, t=2))
    image = read_image("a.tif")
    fused = image.resampled(image.pixels[0].repeat(2, 0), (2, 1, 1))
    write_image("b.tif", replace(fused, axes="ZYX"))
    pixels = tifffile.xml2dict(tifffile.tiffcomment("b.tif"))["OME"]["Image"]["Pixels"]
    assert [pixels[key] for key in ("SizeZ", "SizeT", "PhysicalSizeZ")] == [6, 1, 0.5]
    assert pixels["Plane"] == {"TheZ": 0, "TheT": 0, "TheC": 0}


def test_axes_that_the_user_renamed_are_stated():
    save("a.tif", PLANES, image_xml("<TiffData/>", z=1, c=2, t=3))
    write_image("b.tif", ImageFile.of(read_image("a.tif"), "ZCYX"))
    image = read_image("b.tif")
    assert (image.axes, image.channel_names, image.z_step) == ("ZCYX", ("c0", "c1"), 1)
    np.testing.assert_array_equal(image.pixels.reshape(PLANES.shape), PLANES)


def test_a_plain_stack_and_a_palette_get_xml_that_fits():
    write_image("a.ome.tif", PLANES)
    palette = np.random.default_rng(0).integers(0, 65535, (3, 256), "u2")
    tifffile.imwrite("p.ome.tif", PLANES[:2].astype("u1"), colormap=palette)
    write_image("b.ome.tif", read_image("p.ome.tif"))
    write_image("c.ome.tif", ImageFile(PLANES.reshape(2, 3, 4, 5), "ZQYX"))
    for name, shape in {"a": (6, 4, 5), "b": (2, 4, 5, 3), "c": (2, 3, 4, 5)}.items():
        with tifffile.TiffFile(f"{name}.ome.tif") as tiff:
            assert (tiff.series[0].kind, tiff.series[0].shape) == ("ome", shape)


RICH = (
    '<Instrument ID="I"><Objective ID="O" LensNA="1.4" Immersion="Oil"/></Instrument>'
    + image_xml(
        "".join(held("own", FirstC=k % 2, FirstZ=k // 2, FirstT=0, IFD=k) for k in range(4))
        + '<TiffData IFD="4" FirstZ="2" PlaneCount="2"/><Plane TheZ="1" TheC="1" TheT="0"/>',
        more='<ObjectiveSettings ID="O" RefractiveIndex="1.5"/><AnnotationRef ID="A"/>',
    )
    .replace('Name="c0"', 'Name="c0" Color="-1" SamplesPerPixel="1" EmissionWavelength="500"')
    .replace('Type="', 'SignificantBits="12" TimeIncrement="2" PhysicalSizeXUnit="µm" Type="')
    + '<StructuredAnnotations><TagAnnotation ID="A"><AnnotationRef ID="A"/></TagAnnotation>'
    + "</StructuredAnnotations>"
)
ODD = ["", "0", "-1", "2", "3", "7", "1.5", "nan", "inf", "1e300", "9" * 11, "9" * 30, "x", "XYTZC"]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from([*ODD, None, ...])), max_size=4))
def test_any_damaged_xml_gives_all_planes_or_a_message(tmp_path_factory, changes):
    root = ElementTree.fromstring(f"<OME>{RICH}</OME>")
    for place, value in changes:
        attributes = [(element, key) for element in root.iter() for key in element.attrib]
        children = [(parent, child) for parent in root.iter() for child in parent]
        if value is ... and children:
            parent, child = children[place % len(children)]
            parent.remove(child)
        elif attributes and value is not ...:
            element, key = attributes[place % len(attributes)]
            element.attrib.pop(key) if value is None else element.set(key, value)
    folder = tmp_path_factory.mktemp("ome")
    save(folder / "a.tif", PLANES, "".join(ElementTree.tostring(e, "unicode") for e in root))
    image = None
    with suppress(SrrError):
        image = read_image(folder / "a.tif")
    if image:
        assert set(np.unique(image.pixels)) >= set(range(6))
        finer = image.pixels.repeat(2, -1)
        write_image(folder / "b.ome.tif", image.resampled(finer, (1, 2)))
        np.testing.assert_array_equal(tifffile.imread(folder / "b.ome.tif").ravel(), finer.ravel())
