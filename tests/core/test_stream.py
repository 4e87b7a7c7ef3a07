import errno
import itertools
import json
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
import yaozarrs
import zarr
from skimage import data

import srr_core
from srr_core import SrrError, read_image, run_files
from srr_core.cli import main
from srr_core.io.casting import Conversion
from srr_core.io.lazy import LazyPixels
from srr_core.io.reading import open_images
from srr_core.pipeline.tiles import TileSolver

QUICK = {"prior": "tikhonov", "degradation": "bicubic", "noise": 40.0, "tile": 20, "workers": 1}


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch, tmp_path):
    monkeypatch.setattr("srr_core.io.reading.MAX_LOADED", 0)
    monkeypatch.setattr("srr_core.io.pyramid._STORED_SIDE", 16)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def solved(monkeypatch):
    """Holds an entry for each chunk that was solved."""
    seen, cast = [], Conversion.__call__
    monkeypatch.setattr(Conversion, "__call__", lambda *given: seen.append(1) or cast(*given))
    return seen


def scene(*leading, rows=37, cols=50):
    planes = [
        data.camera()[100 + 9 * k :][:rows, 200 : 200 + cols]
        for k in range(np.prod(leading, dtype=int))
    ]
    return (np.reshape(planes, (*leading, rows, cols)) * 16.0 + 1000).astype(np.uint16)


def ome_zarr(
    path, pixels, version="0.5", names="cyx", scale=(1, 200, 130), shift=(0, 5, -7), **more
):
    """Write the metadata by hand, as the specification has it."""
    kinds = {"t": ("time", "second"), "c": ("channel", None)}
    axes = [
        {
            k: v
            for k, v in zip(
                ("name", "type", "unit"), (n, *kinds.get(n, ("space", "nanometer"))), strict=True
            )
            if v
        }
        for n in names
    ]
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
    pyramid = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    group.create_array("s0", data=pixels, chunks=(*[1] * (pixels.ndim - 2), 16, 24))
    if version == "0.4":
        group.attrs.put({"multiscales": [pyramid | {"version": version}], **more})
    else:
        group.attrs.put({"ome": {"version": version, "multiscales": [pyramid], **more}})
    return path


def listed(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def levels_of(path):
    group = zarr.open_group(path, mode="r")
    pyramid = group.attrs.get("ome", group.attrs)["multiscales"][0]
    for dataset in pyramid["datasets"]:
        scale, shift = dataset["coordinateTransformations"]
        yield group[dataset["path"]][...], np.array(scale["scale"]), np.array(shift["translation"])


def written(*given, **options):
    outcomes = run_files(*given, **QUICK | options)
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return outcomes[0]


def expected(pixels, scale=2, **options):
    return srr_core.super_resolve(pixels, scale, **QUICK | {"tile": None} | options)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_goes_in_and_comes_out(version):
    window = {"min": 0, "max": 9000, "start": 1000, "end": 5000}
    omero = {"channels": [{"label": n, "color": "00FF00", "window": window} for n in ("DAPI", "µ")]}
    ome_zarr("in.ome.zarr", scene(2), version, omero=omero)
    options = ["--prior", "tikhonov", "--degradation", "bicubic", "--noise", "40", "--tile", "20"]
    assert (
        main(["run", "in.ome.zarr", "-o", "out.ome.zarr/", "--scale", "2", "--residual", *options])
        == 0
    )
    assert listed() == ["in.ome.zarr", "out.ome.zarr", "out.residual.ome.zarr"]
    for name in ("out.ome.zarr", "out.residual.ome.zarr"):
        yaozarrs.validate_zarr_store(name)
        assert read_image(name).native["ngff"]["version"] == version
    result, truth = read_image("out.ome.zarr"), expected(scene(2), channel_axis=0)
    assert (result.axes, result.channel_names, result.pixels.dtype) == ("CYX", ("DAPI", "µ"), "u2")
    assert result.pixel_size == pytest.approx((0.1, 0.065))
    assert result.native["omero"] == omero
    np.testing.assert_allclose(result.pixels, truth.image, atol=2)
    np.testing.assert_allclose(
        read_image("out.residual.ome.zarr").pixels, truth.residual, atol=0.05
    )
    assert len(srr_core.read_recipe("out.ome.zarr").estimates) == 2
    levels = [level for level, *_ in levels_of("out.ome.zarr")]
    assert [level.shape[1:] for level in levels] == [(74, 100), (37, 50), (19, 25), (10, 13)]
    for finer, level in itertools.pairwise(levels):
        even = np.pad(finer, [(0, 0), *((0, n % 2) for n in finer.shape[1:])], "edge")
        means = even.reshape(2, level.shape[1], 2, level.shape[2], 2).mean((2, 4))
        np.testing.assert_allclose(level, means, atol=0.5)


@pytest.mark.parametrize(("scale", "align"), [(2, "center"), ((3, 1.37), "center"), (2, "corner")])
def test_every_level_lies_over_the_input(scale, align):
    rows, cols = np.mgrid[:48, :48]
    spot = 1000 * np.exp(-((rows - 21.3) ** 2 + (cols - 25.6) ** 2) / 32).astype("f4")
    ome_zarr("in.zarr", spot, names="yx", scale=(200, 130), shift=(5000, -700))
    written(
        "in.zarr", "out.zarr", scale, degradation={"name": "camera", "blur": 0.3, "align": align}
    )
    # In coarser levels the spot is narrower than a pixel, and has no exact centroid.
    for level, step, shift in list(levels_of("out.zarr"))[:4]:
        centre = (np.indices(level.shape) * level).sum((1, 2)) / level.sum()
        place = (centre * step + shift - (5000, -700)) / (200, 130)
        np.testing.assert_allclose(place, (21.3, 25.6), atol=0.02)


def test_axes_and_calibration_cross_between_tiff_and_zarr():
    pixels = scene(2, 3, 2, rows=9, cols=11)
    metadata = {"axes": "TZCYX", "spacing": 0.7, "unit": "um", "finterval": 4.0}
    tifffile.imwrite("in.tif", pixels, imagej=True, resolution=(5, 4), metadata=metadata)
    written("in.tif", "out.zarr", 2)
    yaozarrs.validate_zarr_store("out.zarr")
    (level, step, shift), *_ = levels_of("out.zarr")
    assert read_image("out.zarr").axes == "TCZYX"
    np.testing.assert_allclose(step, (4, 1, 0.7, 0.125, 0.1))
    np.testing.assert_allclose(shift, (0, 0, 0, -0.0625, -0.05))
    np.testing.assert_allclose(level.swapaxes(1, 2), expected(pixels, channel_axis=2).image, atol=1)
    written("out.zarr", "back.tif", 1)
    with tifffile.TiffFile("back.tif") as tiff:
        known = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [
        known[key] for key in ("PhysicalSizeZ", "PhysicalSizeY", "TimeIncrement")
    ] == pytest.approx([0.7, 0.125, 4])


def test_a_given_pixel_size_overrides_the_zarrs():
    ome_zarr("in.zarr", scene(1))
    written("in.zarr", "out.zarr", 2, pixel_size=3)
    assert read_image("out.zarr").pixel_size == pytest.approx((1.5, 1.5))


def test_colour_becomes_three_channels():
    picture = data.astronaut()[100:130, 200:240]
    zarr.save_array("in.zarr", picture)
    written("in.zarr", "results", 2, noise=2.0, dtype="float32")
    result = read_image("results/in.zarr")
    assert result.channel_names == ("red", "green", "blue")
    truth = expected(picture, noise=2.0, color=True).image
    np.testing.assert_allclose(np.moveaxis(result.pixels, 0, -1), truth, atol=0.5)
    assert written("in.zarr", "results", 2, noise=2.0, dtype="float32").status == "skipped"


TIFFS = {
    "tiles": (
        scene(2),
        {
            "tile": (16, 16),
            "compression": "zlib",
            "ome": True,
            "metadata": {
                "axes": "CYX",
                "PhysicalSizeX": 0.2,
                "PhysicalSizeY": 0.4,
                "Channel": {"Name": ["a", "b"]},
            },
        },
    ),
    "imagej": (
        scene(2),
        {
            "imagej": True,
            "byteorder": ">",
            "resolution": (5, 5),
            "metadata": {"axes": "ZYX", "unit": "um"},
        },
    ),
    "planar": (
        scene(3),
        {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 5, "compression": "lzw"},
    ),
    "unnamed": (scene(2, 2), {"photometric": "minisblack"}),
    "palette": (
        scene().astype("u1"),
        {"colormap": np.random.default_rng(0).integers(0, 65535, (3, 256), "u2"), "tile": (16, 16)},
    ),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_too_large_for_memory_streams_into_a_tiled_one(kind):
    tifffile.imwrite("in.tif", TIFFS[kind][0], **TIFFS[kind][1])
    assert isinstance(open_images("in.tif")[0].loaded(lazily=True).pixels, LazyPixels)
    written("in.tif", "whole.tif", 2, residual=True)
    whole, residual = read_image("whole.tif"), read_image("whole.residual.tif")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("srr_core.io.staging.MAX_UNTILED", 0)
        patch.setattr("srr_core.io.tiff_writer._TILE", 32)
        patch.setattr("srr_core.io.tiff_writer._RUN", 64)
        patch.setattr("srr_core.runtime.memory.free_memory", lambda: 60_000)
        written("in.tif", "out.tif", 2, residual=True)
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.is_bigtiff and tiff.pages[0].is_tiled and len(tiff.series[0].levels) == 4
    result = read_image("out.tif")
    for key in ("axes", "pixel_size", "channel_names", "recipe"):
        assert getattr(result, key) == getattr(whole, key)
    np.testing.assert_allclose(result.pixels, whole.pixels.astype(float), atol=2)
    np.testing.assert_allclose(read_image("out.residual.tif").pixels, residual.pixels, atol=0.05)
    assert not [name for name in listed() if "partial" in name]


@pytest.mark.parametrize("scale", [2, 2.5])
def test_chunks_saturate_as_a_whole_image_does(scale):
    picture = np.kron(np.random.default_rng(0).integers(0, 2, (8, 9, 3)), np.full((5, 5, 1), 254))
    srr_core.write_image("in.png", srr_core.ImageFile(picture.astype("u1"), "YXS"))
    whole, chunked = (
        written("in.png", name, scale, noise=2.0, labels=False) for name in ("a.png", "b.zarr")
    )
    assert any("clipped" in notice for notice in chunked.notices)
    assert chunked.notices == whole.notices
    result = np.moveaxis(read_image("b.zarr").pixels, 0, -1)
    np.testing.assert_allclose(result, 1.0 * read_image("a.png").pixels, atol=1)


def test_labels_are_copied():
    labels = np.kron((np.arange(12, dtype="u2") * 5 % 12).reshape(3, 4), np.ones((13, 11), "u2"))
    ome_zarr("in.zarr", labels[None])
    written("in.zarr", "out.zarr", 3)
    yaozarrs.validate_zarr_store("out.zarr")
    levels = [level[0] for level, *_ in levels_of("out.zarr")]
    np.testing.assert_array_equal(levels[0], labels.repeat(3, 0).repeat(3, 1))
    np.testing.assert_array_equal(levels[2], levels[0][::4, ::4])


def interrupted(solved, output="out.zarr", after=3, **options):
    """Run until some chunks are done, and stop as abruptly as a killed process does."""
    cast = Conversion.__call__

    def dying(*given):
        if len(solved) >= after:
            raise KeyboardInterrupt
        return cast(*given)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Conversion, "__call__", dying)
        written("in.zarr", output, 2, **options)
    solved.clear()


def test_a_stopped_run_goes_on_from_its_finished_chunks(solved, tmp_path):
    ome_zarr("in.zarr", scene(1))
    interrupted(solved)
    assert listed() == ["in.zarr", "out.zarr.partial"]
    assert [path.name for path in srr_core.find_images("**/*")] == ["in.zarr"]
    assert not any("multiscales" in path.read_text() for path in tmp_path.glob("out*/**/*.json"))
    with pytest.raises(SrrError, match="unfinished run of another input or other settings"):
        written("in.zarr", "out.zarr", 3)
    # As after a power cut, one chunk that is noted as done has not reached the disk.
    plane, row, col = next(tmp_path.glob("out*/*/done/*")).name.split(".")
    next(tmp_path.glob(f"out*/*/image/0/c/{plane}/{row}/{col}")).write_bytes(b"")
    written("in.zarr", "out.zarr", 2)
    assert len(solved) == 6 - 3 + 1
    written("in.zarr", "again.zarr", 2)
    for (ours, *_), (theirs, *_) in zip(
        levels_of("out.zarr"), levels_of("again.zarr"), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_a_run_keeps_to_its_threads_and_opens_no_port(monkeypatch):
    def ports():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    def noting(plane, tile, *report):
        threads.add(threading.get_ident())
        opened.update(ports() - before)
        return solve(plane, tile, *report)

    threads, opened, before, solve = set(), set(), ports(), TileSolver.solve
    monkeypatch.setattr(TileSolver, "solve", noting)
    written(ome_zarr("in.zarr", scene(2)), "out.zarr", 2, workers=2)
    assert 1 <= len(threads) <= 2 and not opened


def test_a_changed_input_is_never_mixed_with_old_chunks(solved):
    ome_zarr("in.zarr", scene(1))
    interrupted(solved)
    zarr.open_array("in.zarr/s0")[...] = scene(1)[:, ::-1]
    with pytest.raises(SrrError, match="unfinished run"):
        written("in.zarr", "out.zarr", 2)
    written("in.zarr", "out.zarr", 2, overwrite=True)
    assert len(solved) == 6


def test_a_full_disk_is_named_and_loses_nothing(solved):
    ome_zarr("in.zarr", scene(1))
    written("in.zarr", "out.zarr", 1)
    solved.clear()
    put = zarr.storage.LocalStore.set

    async def filling(self, *given):
        if len(solved) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        await put(self, *given)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SrrError, match=r"disk .* is full"):
        patch.setattr(zarr.storage.LocalStore, "set", filling)
        written("in.zarr", "out.zarr", 2, overwrite=True)
    assert read_image("out.zarr").plane_shape == (37, 50)
    solved.clear()
    written("in.zarr", "out.zarr", 2, overwrite=True)
    assert len(solved) == 4 and read_image("out.zarr").plane_shape == (74, 100)


def test_no_input_and_no_stranger_is_overwritten(tmp_path):
    ome_zarr("in.zarr", scene(1))
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr" / "thesis.txt").touch()
    cases = [
        ("in.zarr", "in.zarr", "is an input"),
        ("in.zarr/s0", "in.zarr", "holds an input"),
        ("in.zarr", "in.zarr/out.zarr", "lies inside"),
        ("in.zarr", "notes.zarr", "is a folder"),
    ]
    for source, output, words in cases:
        with pytest.raises(SrrError, match=words):
            written(source, output, 2, overwrite=True)
    ome_zarr("other.zarr", scene(1))
    with pytest.raises(SrrError, match="exists"):
        written("in.zarr", "other.zarr", 2)


def test_containers_give_their_images():
    zarr.open_group("all.zarr", mode="w").attrs["ome"] = {
        "version": "0.5",
        "bioformats2raw.layout": 3,
    }
    zarr.open_group("plate.zarr", mode="w").attrs["ome"] = {"version": "0.5", "plate": {}}
    for path in ("all.zarr/0", "all.zarr/1", "plate.zarr/A/1/0", "plate.zarr/A/2/0"):
        ome_zarr(path, scene(1, rows=8, cols=8))
    written("all.zarr", "series", 2)
    assert listed("series") == ["all.zarr", "all_image2.zarr"]
    with pytest.raises(SrrError, match=r"plate.zarr/\*/\*/\*"):
        written("plate.zarr", "fields", 2)
    written("plate.zarr/*/*/*", "fields", 2)
    assert read_image("fields/2/0.ome.zarr").plane_shape == (16, 16)


def test_bad_zarrs_say_what_is_wrong(tmp_path):
    ome_zarr("future.zarr", scene(1), "0.6")
    ome_zarr("turned.zarr", scene(2), names="xyz")
    zarr.open_group("bare.zarr", mode="w")
    for name in ("torn.zarr", "cut.zarr"):
        ome_zarr(name, scene(1))
    (tmp_path / "torn.zarr/s0/c/0/1/1").write_bytes(b"not a chunk")
    (tmp_path / "cut.zarr/zarr.json").write_text(json.dumps({"zarr_format": 3})[:-3])
    cases = {
        "future": "0.6",
        "turned": "not y and x",
        "bare": "no OME-Zarr",
        "torn": "damaged",
        "cut": "damaged",
    }
    for name, words in cases.items():
        with pytest.raises(SrrError, match=words):
            written(f"{name}.zarr", "out.zarr", 2)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("name", ["mask.tif", "mask.png", "mask.zarr"])
def test_the_mask_of_a_streamed_image_is_read_in_parts(name, monkeypatch):
    mask, noise = np.ones((37, 50), "u1"), np.tile(np.linspace(20, 60, 50, dtype="f4"), (37, 1))
    mask[10:22, 15:30] = 0
    ome_zarr("in.zarr", scene(2))
    tifffile.imwrite("mask.tif", mask[None], tile=(16, 16), compression="zlib")
    srr_core.write_image("mask.png", srr_core.ImageFile(np.dstack([mask] * 3), "YXS"))
    zarr.save_array("mask.zarr", mask)
    tifffile.imwrite("noise.tif", noise)
    monkeypatch.delattr(tifffile.TiffPageSeries, "asarray")
    written("in.zarr", "out.zarr", 2, mask=name, noise="noise.tif", dtype="float32")
    truth = expected(scene(2), mask=mask, noise=noise, channel_axis=0).image
    assert np.isnan(truth).any()
    np.testing.assert_allclose(read_image("out.zarr").pixels, truth, atol=2)
    ome_zarr("narrow.zarr", scene(1, cols=40))
    with pytest.raises(SrrError, match=r"the mask has shape \(37, 50\)"):
        written("narrow.zarr", "other.zarr", 2, mask=name)
