import dataclasses
import subprocess
import sys
import threading
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import srr_core
from srr_core import SrrError, read_image, read_recipe, run_files
from srr_core.batch.names import result_paths
from srr_core.pipeline import calibration

QUICK = {"prior": "tikhonov"}


def scene(seed=0, noise=5, side=48):
    rng = np.random.default_rng(seed)
    sharp = data.camera()[100 : 100 + side, 200 : 200 + side] + 200.0
    return (sharp + rng.normal(0, noise, sharp.shape)).astype(np.uint16)


def save(path, pixels, size=None, axes="YX"):
    path.parent.mkdir(exist_ok=True)
    metadata = {"axes": axes} | ({"unit": "um"} if size else {})
    resolution = size and (1 / size, 1 / size)
    tifffile.imwrite(path, pixels, imagej=True, resolution=resolution, metadata=metadata)
    return path


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate("abc"):
        save(tmp_path / "in" / f"{name}.tif", scene(seed, noise=10 + seed / 2), size=0.2)
    return tmp_path / "in"


def statuses(folder, scale=2, **options):
    return [o.status for o in run_files(folder, folder.parent / "out", scale, **QUICK | options)]


def test_a_file_gives_what_its_array_does(tmp_path):
    source = save(tmp_path / "a.tif", scene(), size=0.2)
    run_files(source, tmp_path / "b.tif", (2, 3), dtype="float32", residual=True, **QUICK)
    expected = srr_core.super_resolve(scene(), (2, 3), **QUICK)
    result, residual = read_image(tmp_path / "b.tif"), read_image(tmp_path / "b.residual.tif")
    np.testing.assert_array_equal(result.pixels, expected.image)
    np.testing.assert_array_equal(residual.pixels, expected.residual)
    assert result.pixel_size == pytest.approx((0.1, 0.2 / 3))
    assert residual.pixel_size == pytest.approx((0.2, 0.2))
    assert read_recipe(tmp_path / "b.tif").estimates == expected.recipe.estimates


def test_a_bad_file_is_named_and_the_rest_go_on(folder):
    (folder / "b.tif").write_bytes((folder / "b.tif").read_bytes()[:2000])
    first, bad, last = run_files(folder, folder.parent / "out", 2, **QUICK)
    assert (first.status, bad.status, last.status) == ("written", "failed", "written")
    assert "b.tif" in str(bad.error)
    assert sorted(path.name for path in (folder.parent / "out").iterdir()) == ["a.tif", "c.tif"]


@pytest.mark.parametrize(
    ("size", "estimates", "different"),
    [
        (0.2, "auto", 1),
        (0.3, "auto", 2),
        (None, "auto", 2),
        (None, "shared", 1),
        (0.2, "separate", 3),
    ],
)
def test_files_of_one_kind_share_their_estimates(folder, size, estimates, different):
    save(folder / "c.tif", scene(3, noise=11), size)
    outcomes = run_files(folder, folder.parent / "out", 2, estimates=estimates, **QUICK)
    assert len({o.recipe.estimates[0].unit for o in outcomes}) == different


@pytest.mark.parametrize(("estimates", "count"), [("shared", 1), ("auto", 4)])
def test_no_file_is_estimated_more_often_than_need_be(folder, monkeypatch, estimates, count):
    save(folder / "c.tif", scene(3, noise=40), 0.2)
    monkeypatch.setattr(calibration, "_estimates", spy := Mock(wraps=calibration._estimates))
    outcomes = run_files(folder, folder.parent / "out", 2, estimates=estimates, **QUICK)
    assert spy.call_count == count
    assert all(outcome.shared for outcome in outcomes) == (estimates == "shared")


def test_colour_without_a_whole_pixel_is_refused_under_shared_estimates(tmp_path):
    pixels = np.stack([scene(seed) for seed in range(3)], -1).astype(np.float32)
    srr_core.write_image(tmp_path / "in/a.tif", srr_core.ImageFile(pixels, "YXS"))
    pixels[::2, :, 0] = pixels[1::2, :, 1] = np.nan
    srr_core.write_image(tmp_path / "in/b.tif", srr_core.ImageFile(pixels, "YXS"))
    good, bad = run_files(tmp_path / "in", tmp_path / "out", 2, estimates="shared", **QUICK)
    assert good.status == "written" and "NaN in some band" in str(bad.error)


@pytest.mark.parametrize(("axes", "estimates"), [("TYX", 1), ("ZYX", 1), ("CYX", 2)])
def test_only_channels_have_estimates_of_their_own(tmp_path, axes, estimates):
    source = save(tmp_path / "a.tif", np.stack([scene(noise=2), scene(noise=30)]), axes=axes)
    (outcome,) = run_files(source, tmp_path / "out", 2, **QUICK)
    assert len(outcome.recipe.estimates) == estimates


def test_files_added_later_take_the_estimates_of_those_done(folder):
    statuses(folder)
    save(folder / "d.tif", scene(4, noise=11), 0.2)
    assert statuses(folder) == ["skipped"] * 3 + ["written"]
    assert read_recipe(folder.parent / "out/d.tif") == read_recipe(folder.parent / "out/a.tif")


def test_results_with_unshared_estimates_are_not_done(folder):
    for name in "ab":
        statuses(folder / f"{name}.tif")
    (folder / "out").rename(folder.parent / "out")
    assert statuses(folder) == ["skipped", "failed", "written"]


@pytest.mark.parametrize(
    "other",
    [
        {"scale": 3},
        {"noise": 9},
        {"dtype": "float32"},
        {"estimates": "separate"},
        {"residual": True},
    ],
)
def test_other_settings_are_not_taken_for_done(folder, other):
    statuses(folder)
    before = (folder.parent / "out/a.tif").read_bytes()
    assert statuses(folder, **other) == ["failed"] * 3
    assert (folder.parent / "out/a.tif").read_bytes() == before
    assert statuses(folder, **other, overwrite=True) == ["written"] * 3


def test_a_changed_input_is_not_taken_for_done(folder):
    statuses(folder)
    save(folder / "b.tif", scene(7), 0.2)
    assert statuses(folder, overwrite=True) == ["skipped", "written", "skipped"]


def test_a_killed_batch_leaves_no_half_file_and_goes_on(folder):
    die_in_the_second_write = f"""
import itertools, os, srr_core
writes = itertools.count()
os.fsync = lambda _: next(writes) and os._exit(9)
srr_core.run_files({str(folder)!r}, {str(folder.parent / "out")!r}, 2, workers=1, **{QUICK})
"""
    assert subprocess.run([sys.executable, "-c", die_in_the_second_write]).returncode == 9
    assert [path.name for path in (folder.parent / "out").glob("[!.]*")] == ["a.tif"]
    assert statuses(folder) == ["skipped", "written", "written"]
    assert sorted(path.name for path in (folder.parent / "out").iterdir()) == [
        "a.tif",
        "b.tif",
        "c.tif",
    ]


def test_progress_rises_on_the_callers_thread_and_can_cancel(folder):
    heard = []
    statuses(folder, workers=2, progress=lambda s: heard.append((s, threading.current_thread())))
    done = [step.done for step, _ in heard]
    assert done == sorted(done) and done[-1] == heard[-1][0].total
    assert {thread for _, thread in heard} == {threading.current_thread()}

    def cancel(step):
        if step.source:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_files(folder, folder.parent / "other", 2, workers=1, progress=cancel, **QUICK)
    assert not (folder.parent / "other/c.tif").exists()


def test_inputs_are_never_overwritten(folder):
    (folder.parent / "link").symlink_to(folder)
    before = [path.read_bytes() for path in sorted(folder.iterdir())]
    for source, output, options in [
        (folder, folder, {}),
        (folder, folder.parent / "link", {}),
        (folder / "a.tif", folder / "b.tif", {"mask": folder / "b.tif"}),
    ]:
        with pytest.raises(SrrError, match="is an input"):
            run_files(source, output, 2, overwrite=True, **QUICK, **options)
    assert [path.read_bytes() for path in sorted(folder.iterdir())] == before


def test_an_input_at_the_output_is_not_passed_over(folder):
    with pytest.raises(SrrError, match="must be a folder"):
        run_files(folder / "*.tif", folder / "b.tif", 2, overwrite=True, **QUICK)
    other = save(folder.parent / "d.tif", scene())
    with pytest.raises(SrrError, match="is an input"):
        run_files([folder / "*.tif", other], folder, 2, overwrite=True, **QUICK)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("shape", "size"), [((1, 1), (3, 3)), ((1, 50), (3, 125)), ((45, 45), (113, 113))]
)
def test_odd_sizes(tmp_path, suffix, shape, size):
    srr_core.write_image(tmp_path / f"a{suffix}", scene(side=50)[: shape[0], : shape[1]])
    run_files(tmp_path / f"a{suffix}", tmp_path / "out", 2.5, tile=64, **QUICK)
    assert read_image(tmp_path / f"out/a{suffix}").pixels.shape == size


def test_a_pattern_passes_over_its_own_results(folder):
    for _ in range(2):
        outcomes = run_files(folder / "**/*.tif", folder / "out", 2, **QUICK)
    assert [outcome.status for outcome in outcomes] == ["skipped"] * 3


@pytest.mark.parametrize(
    ("sources", "results"),
    [
        ("x/a.jpg y/b.ome.TIF", "a.png b.ome.TIF"),
        ("x/a.jpg x/a.png x/a.tif x/a_jpg.png", "a_jpg_2.png a.png a_tif.tif a_jpg.png"),
        ("x/A.png x/a.png", "A.png a_png.png"),
        ("x/control/a.tif x/treated/a.tif", "control/a.tif treated/a.tif"),
    ],
)
def test_results_never_collide(tmp_path, sources, results):
    paths = [tmp_path / name for name in sources.split()]
    tiff = [path.suffix.lower() == ".tif" for path in paths]
    assert result_paths(paths, tiff, tmp_path) == [tmp_path / name for name in results.split()]


def test_each_image_of_a_tiff_gets_a_result(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for side in (20, 30):
            tiff.write(scene(side=side), metadata={"PhysicalSizeX": side, "PhysicalSizeY": side})
    run_files(tmp_path / "a.ome.tif", tmp_path / "out", 2, **QUICK)
    second = read_image(tmp_path / "out/a_image2.ome.tif")
    assert (second.pixels.shape, second.pixel_size) == ((60, 60), (15, 15))
    assert read_image(tmp_path / "out/a.ome.tif").pixels.shape == (40, 40)


def test_a_png_too_large_for_memory_is_refused_unread(folder, monkeypatch):
    monkeypatch.setattr("srr_core.runtime.memory.free_memory", lambda: 10**5)
    (outcome,) = run_files(folder / "a.tif", folder / "big.png", 8, **QUICK)
    assert "as a PNG, rather than as a .tif, needs" in str(outcome.error)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_colour_keeps_its_depth(tmp_path, suffix):
    ramp = np.broadcast_to(np.arange(1000, 1201, dtype=np.uint16)[:, None], (12, 201, 3))
    srr_core.write_image(tmp_path / f"a{suffix}", srr_core.ImageFile(ramp, "YXS"))
    run_files(tmp_path / f"a{suffix}", tmp_path / "out", 2, **QUICK)
    result = read_image(tmp_path / f"out/a{suffix}").pixels
    assert result.dtype == np.uint16
    np.testing.assert_allclose(result[12, 8:-8, 1], np.arange(8, 394) / 2 + 999.75, atol=0.8)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_overshoot_saturates_and_is_reported(tmp_path, dtype):
    top = np.iinfo(dtype).max
    edge = np.tile(np.where(np.arange(24) < 12, 0, top - 1), (24, 1)).astype(dtype)
    srr_core.write_image(tmp_path / "a.png", edge)
    options = {"degradation": {"name": "camera", "blur": 0.5}, "noise": top / 200, **QUICK}
    (outcome,) = run_files(tmp_path / "a.png", tmp_path / "b.png", 2, labels=False, **options)
    result = read_image(tmp_path / "b.png").pixels
    unclipped = srr_core.super_resolve(edge, 2, **options).image
    assert unclipped.min() < -1 and unclipped.max() > top + 1
    light, kept = (x.reshape(24, 2, 24, 2).mean((1, 3)) for x in (unclipped, result))
    np.testing.assert_allclose(kept, light.clip(0, top), atol=0.51)
    inside = ((unclipped >= 0) & (unclipped <= top)).reshape(24, 2, 24, 2).all((1, 3))
    untouched = inside.repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(result[untouched], unclipped.round()[untouched])
    assert any("clipped" in notice for notice in outcome.notices)


def test_a_turned_jpeg_gives_an_upright_png(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(data.astronaut()[:20, :30]).save(tmp_path / "a.jpg", exif=exif)
    run_files(tmp_path / "a.jpg", tmp_path / "out", 2, **QUICK)
    with Image.open(tmp_path / "out/a.png") as result:
        assert (result.size, result.getexif().get(274, 1)) == ((40, 60), 1)


def test_transparent_white_leaves_no_pale_rim(tmp_path):
    disc = np.hypot(*np.mgrid[-12:12, -12:12]) < 8
    pixels = np.where(disc[..., None], [200, 0, 0, 255], [255, 255, 255, 0]).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    run_files(tmp_path / "a.png", tmp_path / "b.png", 2, **QUICK)
    result = read_image(tmp_path / "b.png").pixels
    assert result[result[..., 3] > 25, 1].max() < 10
    assert result[..., 3].mean() == pytest.approx(pixels[..., 3].mean(), rel=0.03)


def test_labels_are_copied_and_stay_out_of_shared_estimates(folder):
    alone = run_files(folder, folder.parent / "first", 2, **QUICK)[0].recipe
    labels = np.kron([[0, 3, 0], [1, 0, 4], [0, 2, 0]], np.ones((16, 16))).astype(np.uint16)
    save(folder / "0.tif", labels, 0.2)
    outcomes = run_files(folder, folder.parent / "out", 2, **QUICK)
    np.testing.assert_array_equal(
        read_image(folder.parent / "out/0.tif").pixels, labels.repeat(2, 0).repeat(2, 1)
    )
    assert "label image" in outcomes[0].notices[0]
    assert outcomes[1].recipe == alone


def test_extras_are_written_by_kind(tmp_path):
    tikhonov = srr_core.registry().lookup("prior", "tikhonov")

    @dataclasses.dataclass(frozen=True)
    class Chatty(tikhonov):
        def prepare(self, observation):
            extras = {
                "trust": srr_core.Extra("map", np.ones(observation.grid.fine_shape)),
                "marks": srr_core.Extra("points", np.array([[1.5, 2]])),
                "../files": srr_core.Extra("table", {"name": ["=1+1.png"], "score": [-2]}),
            }
            return dataclasses.replace(super().prepare(observation), extras=extras)

    source = save(tmp_path / "a.tif", scene(), 0.2)
    run_files(source, tmp_path / "b.tif", 2, prior=Chatty(), extras=True)
    assert read_image(tmp_path / "b.trust.tif").pixel_size == pytest.approx((0.1, 0.1))
    assert (tmp_path / "b.marks.csv").read_text().split() == ["index,axis-0,axis-1", "0,1.5,2.0"]
    assert (tmp_path / "b.-files.csv").read_text().split() == ["name,score", "'=1+1.png,-2"]


@pytest.mark.parametrize(("fuse", "name"), [("all", "burst.png"), (3, "burst.tif")])
def test_a_folder_of_frames_is_fused_as_their_stack_is(tmp_path, fuse, name):
    frames = np.stack([np.roll(scene(seed, side=40), seed, 1) for seed in range(3)])
    for number, frame in zip((1, 2, 10), frames, strict=True):
        srr_core.write_image(tmp_path / f"burst/frame{number}.png", frame)
    (outcome,) = run_files(tmp_path / "burst", tmp_path / "out", 2, fuse=fuse, **QUICK)
    expected = srr_core.super_resolve(frames, 2, axes="TYX", fuse=fuse, **QUICK).image
    assert outcome.files[0].name == name
    np.testing.assert_allclose(read_image(outcome.files[0]).pixels, expected, atol=0.51)


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.zarr"])
def test_fused_frames_lose_their_axis_in_the_file(tmp_path, name):
    source = save(tmp_path / "a.tif", np.stack([scene(k, side=32) for k in range(3)]), 0.2, "TYX")
    (outcome,) = run_files(source, tmp_path / name, 2, fuse="all", residual=True, **QUICK)
    result, residual = map(read_image, outcome.files)
    assert (result.sizes, residual.sizes) == ({"Y": 64, "X": 64}, {"Y": 32, "X": 32})


def stack(path, seed):
    optics = ({"numerical_aperture": 1.2, "wavelength": 520, "mode": "confocal"},)
    pixels = np.stack([scene(seed + z, noise=10 + seed / 2, side=20) for z in range(4)])
    image = srr_core.ImageFile(pixels, "ZYX", (0.1, 0.1), optics=optics, z_step=0.2)
    srr_core.write_image(path, image)


def test_estimates_are_shared_where_the_optics_choose_the_degradation(tmp_path):
    for seed in range(2):
        stack(tmp_path / f"in/{seed}.tif", seed)
    for _ in ("written", "skipped"):
        first, second = run_files(tmp_path / "in", tmp_path / "out", 1, **QUICK)
        assert first.recipe.estimates == second.recipe.estimates != ()
        assert (first.recipe.degradation.name, first.recipe.scale) == ("microscope", (1, 1, 1))


def test_a_finer_z_step_reaches_the_file_by_each_way(tmp_path):
    stack(tmp_path / "a.tif", 0)
    srr_core.write_image(
        tmp_path / "mask.tif",
        dataclasses.replace(read_image(tmp_path / "a.tif"), labels=True),
    )
    results = []
    for source, name in [("a.tif", "b.tif"), ("a.tif", "b.zarr"), ("mask.tif", "c.tif")]:
        run_files(tmp_path / source, tmp_path / name, 1, isotropic=True, residual=True, **QUICK)
        results.append(image := read_image(tmp_path / name))
        assert image.sizes["Z"] == 8 and image.z_step == pytest.approx(0.1)
        assert image.origin["Z"] == pytest.approx(-0.05)
    np.testing.assert_allclose(results[0].pixels, results[1].pixels.astype(float), atol=1)
