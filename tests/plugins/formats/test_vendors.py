"""Each vendor's format gives the pixels, sizes and optics that were put into a small file."""

import sys
from types import SimpleNamespace

import cloudpickle
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from vendor_files import write_czi, write_lif, write_lsm

import srr_core
from srr_core import SrrError

mrc, mrcfile, nd2 = map(pytest.importorskip, ("mrc", "mrcfile", "nd2"))


def counts(*shape):
    return np.random.default_rng(0).integers(100, 4000, shape, np.uint16)


def assert_reads(image, axes, pixels):
    """Whole, in parts, on a worker, and with no file left open."""
    assert image.axes == axes
    assert_array_equal(np.asarray(image.pixels), pixels)
    sent = cloudpickle.loads(cloudpickle.dumps(image.pixels))
    for box in (np.s_[..., 1:6, 1::2], np.s_[1], np.s_[::2, 1:2], np.s_[..., 2:2]):
        assert_array_equal(sent[box], pixels[box])
    suffixes = (".czi", ".lif", ".lsm", ".dv", ".mrc")
    assert not [file for file in psutil.Process().open_files() if file.path.endswith(suffixes)]


CZI = """
<Information><Image><ComponentBitCount>12</ComponentBitCount><Dimensions><Channels>
<Channel Id="0" Name="DAPI"><EmissionWavelength>461</EmissionWavelength><Color>#FF0010FF</Color>
<AcquisitionMode>LaserScanningConfocalMicroscopy</AcquisitionMode>
<PinholeSizeAiry>0.8</PinholeSizeAiry></Channel>
<Channel Id="1" Name="ChA"><AcquisitionMode>LaserScanningConfocalMicroscopy</AcquisitionMode>
<ChannelType>AiryScanFast3D</ChannelType><PinholeSizeAiry>8</PinholeSizeAiry></Channel>
</Channels><S><Scenes><Scene Index="1" Name="B2"/></Scenes></S></Dimensions></Image>
<Instrument><Objectives><Objective><LensNA>1.2</LensNA><Immersion>Water</Immersion></Objective>
</Objectives></Instrument></Information>
<Scaling><Items><Distance Id="X"><Value>1e-7</Value></Distance>
<Distance Id="Y"><Value>2e-7</Value></Distance><Distance Id="Z"><Value>5e-7</Value></Distance>
</Items></Scaling>
"""


@pytest.fixture
def czi(tmp_path):
    """Two scenes far from the stage's origin, each a mosaic of two tiles."""
    pixels = counts(2, 2, 3, 10, 16)
    tiles = [
        (
            pixels[s, c, z, :, 8 * m :][:, :8].copy(),
            {"S": s, "C": c, "Z": z + 4, "M": m, "X": 500 * s + 8 * m - 70, "Y": 30},
        )
        for s, c, z, m in np.ndindex(2, 2, 3, 2)
    ]
    write_czi(tmp_path / "plate.czi", tiles, CZI)
    return tmp_path / "plate.czi", pixels


def test_czi(czi):
    path, pixels = czi
    images = srr_core.open_images(path)
    assert [image.name for image in images] == ["scene 1", "B2"]
    for image, scene in zip(images, pixels, strict=True):
        assert_reads(image, "CZYX", scene)
    assert image.spacing == pytest.approx({"Z": 0.5, "Y": 0.2, "X": 0.1})
    assert (image.channel_names, image.channel_colors) == (("DAPI", "ChA"), ("#0010FF", ""))
    lens = {"numerical_aperture": 1.2, "refractive_index": 1.333}
    assert image.optics == (lens | {"mode": "confocal", "wavelength": 461, "pinhole": 0.8}, lens)
    assert image.saturation == 4095


def test_each_scene_gets_a_calibrated_result(czi, tmp_path):
    plain = {"prior": "tikhonov", "degradation": "camera"}
    outcomes = srr_core.run_files(czi[0], tmp_path / "out", 2, **plain)
    assert [outcome.status for outcome in outcomes] == ["written"] * 2
    result = srr_core.read_image(tmp_path / "out/plate.ome.tif")
    assert result.sizes == {"C": 2, "Z": 3, "Y": 20, "X": 32}
    assert result.spacing == pytest.approx({"Z": 0.5, "Y": 0.1, "X": 0.05})
    assert result.channel_names == ("DAPI", "ChA")


def test_without_the_extra_the_message_gives_the_command(czi, monkeypatch):
    monkeypatch.delitem(sys.modules, "srr_plugins.formats.czi", raising=False)
    monkeypatch.setitem(sys.modules, "czifile", None)
    with pytest.raises(SrrError, match=r"CZI needs czifile.*pip install.*\[formats\]"):
        srr_core.read_image(czi[0])


def scan(detector, band):
    return (
        f'<ATLConfocalSettingDefinition><Detector Channel="{detector}" IsActive="1"/>'
        f'<Detector Channel="3" IsActive="0"/><MultiBand Channel="1" LeftWorld="{band[0]}" '
        f'RightWorld="{band[1]}"/></ATLConfocalSettingDefinition>'
    )


@pytest.fixture
def lif(tmp_path):
    tiles = counts(2, 3, 2, 10, 12)  # tile, z, channel
    sequence = (
        '<ATLConfocalSettingDefinition NumericalAperture="1.4" RefractionIndex="1.518" '
        'PinholeAiry="1.5"/><LDM_Block_Sequential><LDM_Block_Sequential_List>'
        f"{scan(1, (500, 540))}{scan(100, (0, 0))}"
        "</LDM_Block_Sequential_List></LDM_Block_Sequential>"
    )
    plane = {1: (12, 11e-7, 2), 2: (10, 9e-7, 24)}
    colour = counts(9, 8, 3).astype(np.uint8)  # Seven columns, and one of padding.
    series = {
        "tiles": (
            tiles.tobytes(),
            plane | {3: (3, -1e-6, 480), 10: (2, 1, 1440)},
            [(0, 12, "Green", 0), (0, 12, "Gray", 240)],
            sequence,
        ),
        "sweep": (tiles[0, 0].tobytes(), plane | {5: (2, 6e-7, 240)}, [(0, 12, "Red", 0)], ""),
        "side view": (bytes(240), {1: plane[1], 3: plane[2]}, [(0, 12, "Red", 0)], ""),
        "stain": (
            colour[..., ::-1].tobytes(),
            {1: (7, 0, 3), 2: (9, 0, 24)},
            [(3, 8, "Blue", 0), (2, 8, "Green", 1), (1, 8, "Red", 2)],
            "",
        ),
    }
    write_lif(tmp_path / "project.lif", series)
    return tmp_path / "project.lif", tiles, colour[:, :7]


def test_lif(lif):
    path, tiles, colour = lif
    first, second, sweep, stain = srr_core.open_images(path)
    assert (first.name, second.name) == ("tiles M1", "tiles M2")
    assert "side view" in first.notices[0]
    assert_reads(second, "CZYX", tiles[1].swapaxes(0, 1))
    assert second.spacing == pytest.approx({"Z": 0.5, "Y": 0.1, "X": 0.1})
    lens = {"numerical_aperture": 1.4, "refractive_index": 1.518}
    assert second.optics == (lens | {"mode": "confocal", "wavelength": 520, "pinhole": 1.5}, lens)
    assert second.channel_colors == ("#00FF00", "#FFFFFF")
    assert_reads(sweep, "CYX", tiles[0, 0])
    assert sweep.channel_names == ("0 nm", "600 nm")
    assert_reads(stain, "YXS", colour)
    assert stain.pixel_size is None


def test_lsm(tmp_path):
    pixels = counts(2, 4, 3, 10, 12)
    sizes = {"VoxelSizeX": 1e-7, "VoxelSizeY": 2e-7, "VoxelSizeZ": 5e-7}
    write_lsm(tmp_path / "a.lsm", pixels, DataType=2, **sizes)
    for image, position in zip(srr_core.open_images(tmp_path / "a.lsm"), pixels, strict=True):
        assert_reads(image, "CZYX", position.swapaxes(0, 1))
    assert image.spacing == pytest.approx({"Z": 0.5, "Y": 0.2, "X": 0.1})
    assert image.saturation == 4095


@pytest.mark.parametrize(("name", "title"), [("a.dv", b""), ("a.mrc", b"DECON3D:  4")])
def test_deltavision(tmp_path, name, title):
    pixels, path = counts(2, 3, 10, 12), tmp_path / name
    stated = {"dx": 0.1, "dy": 0.2, "dz": 0.3, "wave": [525, 632, 0, 0, 0], "LensNum": 10612}
    mrc.save(pixels, str(path), zAxisOrder="wz", metadata=stated)
    with path.open("r+b") as file:
        file.seek(224)
        file.write(title)
    (image,) = srr_core.open_images(path)
    assert_reads(image, "CZYX", pixels)
    assert image.spacing == {"Z": 0.3, "Y": 0.2, "X": 0.1}
    stated = {"numerical_aperture": 1.42, "refractive_index": 1.518, "wavelength": 632}
    assert image.optics[1] == stated | ({} if title else {"mode": "widefield"})
    assert bool(image.notices) == bool(title)


@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
@pytest.mark.parametrize("axes", ["ZYX", "QYX", "YX"])
def test_mrc(tmp_path, axes, dtype):
    pixels = counts(*(3, 10, 12)[-len(axes) :]).astype(dtype)
    with mrcfile.new(tmp_path / "a.mrc", pixels) as file:
        if axes == "QYX":
            file.set_image_stack()
        file.voxel_size = (2, 3, 4)
        file.set_extended_header(np.zeros(40, "V1"))
    (image,) = srr_core.open_images(tmp_path / "a.mrc")
    assert_reads(image, axes, pixels)
    sizes = {"Z": 4e-4, "Y": 3e-4, "X": 2e-4}
    assert image.spacing == pytest.approx({a: size for a, size in sizes.items() if a in axes})


@pytest.mark.parametrize("frames", [6, 5])
def test_nd2(tmp_path, monkeypatch, frames):
    """Nothing writes ND2, so this stands in for the library's file object."""
    pixels = counts(3, 2, 2, 10, 12)

    def channel(name, *flags):
        return SimpleNamespace(
            channel=nd2.structures.ChannelMeta(name, 0, nd2.structures.Color(0, 171, 0), 520),
            microscope=nd2.structures.Microscope(60, "", 1.4, 1, 1.515, None, None, list(flags)),
            volume=SimpleNamespace(axesCalibrated=(True, True, False)),
        )

    class File(SimpleNamespace):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    channels = [channel("GFP", "fluorescence", "camera"), channel("SIM", "fluorescence", "SIM")]
    file = File(
        sizes=dict(zip("TPCYX", pixels.shape, strict=True)),
        dtype=pixels.dtype,
        attributes=SimpleNamespace(sequenceCount=frames, bitsPerComponentSignificant=12),
        metadata=SimpleNamespace(channels=channels),
        experiment=[],
        voxel_size=lambda: (0.1, 0.2, 1.0),
        read_frame=pixels.reshape(6, 2, 10, 12)[:frames].__getitem__,
    )
    monkeypatch.setattr(nd2, "ND2File", lambda path: file)
    (tmp_path / "a.nd2").write_bytes(b"ND2")
    for position, image in enumerate(srr_core.open_images(tmp_path / "a.nd2")):
        assert_reads(image, "TCYX", pixels[: frames // 2, position])
    assert (position, image.pixel_size, bool(image.notices)) == (1, (0.2, 0.1), frames < 6)
    assert [optics.get("mode") for optics in image.optics] == ["widefield", None]
    assert image.channel_colors == ("#00AB00",) * 2


def test_a_file_that_was_cut_short_is_refused(czi, lif, tmp_path):
    mrcfile.write(tmp_path / "a.mrc", counts(30, 10, 12))
    for path in (czi[0], lif[0], tmp_path / "a.mrc"):
        path.write_bytes(path.read_bytes()[:-1500])
        with pytest.raises(SrrError, match="save it again"):
            srr_core.read_image(path)


@pytest.mark.parametrize("suffix", ["czi", "nd2", "lif", "lsm", "dv", "mrc", "fits"])
def test_another_kind_of_file_is_named(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("notes\n" * 600)
    with pytest.raises(SrrError, match=f"a.{suffix}: "):
        srr_core.read_image(tmp_path / f"a.{suffix}")
