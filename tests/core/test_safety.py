"""No light, no result and no file of the user's is lost."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from skimage import data

import srr_core
from srr_core import ImageFile, read_image, run_files, write_image
from srr_core.cli import main
from srr_core.io.writing import locked

QUICK = {"prior": "tikhonov", "degradation": "bicubic", "noise": 3.0}
FLAGS = ["--scale", "2", "--prior", "tikhonov", "--degradation", "bicubic", "--noise", "3"]
SCENE = data.camera()[100:132, 200:240].astype(np.uint16) + 230


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("a.tif", SCENE)


def run(*given, **options):
    return run_files(*given, **QUICK | options)[0]


def listed(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("output", "dtype", "written"),
    [
        ("b.tif", None, "f4"),
        ("b.zarr", None, "f4"),
        ("b.png", None, "u2"),
        ("b.tif", "uint8", "u1"),
    ],
)
def test_a_quarter_of_a_photon_keeps_its_light(output, dtype, written):
    photons = np.random.default_rng(0).poisson(0.25, (64, 64)).astype("u2")
    write_image("dim.tif", photons)
    assert "faint" in run("dim.tif", output, 2, dtype=dtype).notices[-1]
    result = read_image(output).pixels
    assert result.dtype == written
    assert result.mean() == pytest.approx(photons.mean(), rel=0.03)


def test_a_faint_signal_on_an_offset_keeps_its_contrast():
    signal = 1000 + 0.4 * np.sin(np.arange(128) / 12) * np.ones((128, 1))
    write_image("faint.tif", np.random.default_rng(0).normal(signal, 1).round().astype("u2"))
    run("faint.tif", "b.tif", 1, noise=1.0)
    np.testing.assert_allclose(read_image("b.tif").pixels.mean(0), signal[0], atol=0.25)


def test_doubles_on_a_large_offset_keep_their_signal():
    write_image("high.tif", SCENE + 1e9)
    run("high.tif", "high_out.tif", 2)
    run("a.tif", "low_out.tif", 2, dtype="float32")
    high, low = (read_image(f"{name}_out.tif").pixels for name in ("high", "low"))
    np.testing.assert_allclose(high - 1e9, low, atol=0.5)


@pytest.mark.parametrize("source", ["a.tif", "s.zarr"])
def test_two_runs_into_one_folder_write_each_result_once(source):
    zarr.save_array("s.zarr", SCENE)
    with ThreadPoolExecutor(2) as pool:
        twins = list(pool.map(lambda _: run(source, "out", 2), range(2)))
    assert sorted(outcome.status for outcome in twins) == ["skipped", "written"]
    assert listed("out") == [source]
    assert read_image(f"out/{source}").pixels.mean() == pytest.approx(SCENE.mean(), rel=0.01)


def test_waiting_for_another_run_can_be_cancelled():
    held, release = threading.Event(), threading.Event()

    def hold():
        with locked(Path("b.tif")):
            held.set()
            release.wait()

    def cancel(step):
        if "waiting" in step.note:
            raise InterruptedError

    threading.Thread(target=hold).start()
    held.wait()
    try:
        with pytest.raises(InterruptedError):
            run("a.tif", "b.tif", 2, progress=cancel)
    finally:
        release.set()


def test_overwrite_spares_what_is_not_a_result():
    zarr.open_group("project.zarr", mode="w").create_array("raw/day1", data=np.arange(9))
    tifffile.imwrite("theirs.tif", SCENE)
    tifffile.imwrite("b.residual.tif", SCENE)
    for output in ("project.zarr", "theirs.tif", "b.tif"):
        outcome = run("a.tif", output, 2, overwrite=True, residual=True)
        assert "no result of srr" in str(outcome.error)
    assert zarr.open_array("project.zarr/raw/day1")[8] == 8
    assert (
        tifffile.imread("theirs.tif").shape == tifffile.imread("b.residual.tif").shape == (32, 40)
    )


def test_overwrite_keeps_what_users_added_to_a_result():
    run("a.tif", "b.zarr", 2, residual=True)
    group = zarr.open_group("b.zarr")
    group.create_array("labels/cells", data=np.arange(9))
    group.attrs["note"] = "mine"
    Path("b.zarr/notes.txt").write_text("mine")
    assert run("a.tif", "b.zarr", 3, overwrite=True).status == "written"
    assert read_image("b.zarr").plane_shape == (96, 120)
    group = zarr.open_group("b.zarr")
    assert (group["labels/cells"][8], group.attrs["note"]) == (8, "mine")
    assert Path("b.zarr/notes.txt").read_text() == "mine"
    assert listed() == ["a.tif", "b.zarr"]


def test_overwrite_removes_the_earlier_results_companions():
    run("a.tif", "b.tif", 2, residual=True)
    run("a.tif", "b.tif", 3, overwrite=True)
    assert listed() == ["a.tif", "b.tif"]


def test_a_residual_and_a_result_never_take_each_others_name():
    write_image("a.residual.tif", SCENE[:20])
    outcomes = run_files(".", "out", 2, residual=True, **QUICK)
    assert len({path for outcome in outcomes for path in outcome.files}) == len(listed("out")) == 4
    assert "goes with" in str(run("a.residual.tif", "out", 2, overwrite=True).error)
    run("a.residual.tif", "other", 2)
    assert "another image" in str(run("a.tif", "other", 2, residual=True, overwrite=True).error)


@pytest.mark.parametrize("source", ["a.tif", "p.png", "s.zarr"])
def test_a_result_that_was_cut_short_is_not_done(source):
    zarr.save_array("s.zarr", SCENE)
    write_image("p.png", SCENE)
    result = run(source, "out", 2).files[0]
    if result.is_dir():
        (result / "0/c/0/0").unlink()
    else:
        result.write_bytes(result.read_bytes()[: int(0.6 * result.stat().st_size)])
    assert run(source, "out", 2).status == "failed"
    assert run(source, "out", 2, overwrite=True).status == "written"


def test_an_edited_plugin_or_redo_makes_a_result_again(monkeypatch):
    plugin = Path("edited_plugin.py")
    plugin.write_text(
        "import srr_core\nclass Mine(srr_core.registry().lookup('prior', 'tikhonov')): ..."
    )
    monkeypatch.syspath_prepend(Path.cwd())
    prior = __import__("edited_plugin").Mine()
    monkeypatch.setitem(sys.modules, "edited_plugin", sys.modules["edited_plugin"])
    statuses = [run("a.tif", "out", 2, prior=prior, overwrite=True).status for _ in range(2)]
    plugin.write_text(plugin.read_text() + "\n# edited")
    statuses.append(run("a.tif", "out", 2, prior=prior, overwrite=True).status)
    statuses.append(run("a.tif", "out", 2, prior=prior, redo=True).status)
    assert statuses == ["written", "skipped", "written", "written"]


@pytest.mark.parametrize(
    ("names", "size", "group_by"),
    [
        ("A01_s1_w1 A01_s1_w2 B01_s1_w1 B01_s1_w2", 0.3, None),
        ("r01c01-ch1sk1 r01c01-ch2sk1 r02c01-ch1sk1 r02c01-ch2sk1", None, "channel"),
        ("a_DAPI a_GFP b_DAPI b_GFP", None, "channel"),
        ("1-blue 1-red 2-blue 2-red", None, r"-(\w+)\.tif"),
    ],
)
def test_a_plates_files_share_estimates_by_channel(names, size, group_by):
    for number, name in enumerate(names.split()):
        noisy = np.random.default_rng(number).normal(SCENE + 500, 40 if number % 2 else 4)
        write_image(f"plate/{name}.tif", ImageFile.of(noisy.astype("u2"), pixel_size=size))
    outcomes = run_files("plate", "out", 2, group_by=group_by, **QUICK | {"noise": "auto"})
    first, second, third, fourth = (outcome.recipe.estimates[0].unit for outcome in outcomes)
    assert (first, second) == (third, fourth) and second > 3 * first


def test_json_is_one_line_for_each_input_and_nothing_else(capsys, monkeypatch):
    Path("bad.tif").write_text("no image")
    solve = srr_core.Job.run
    monkeypatch.setattr(srr_core.Job, "run", lambda *given: print("chatter") or solve(*given))
    for status in ("written", "skipped"):
        assert main(["run", ".", "-o", "out", "--json", *FLAGS]) == 1
        bad, good = map(json.loads, capsys.readouterr().out.splitlines())
        assert (bad["input"], bad["status"], bad["outputs"]) == ("bad.tif", "failed", [])
        assert (good["status"], good["outputs"]) == (status, [str(Path("out/a.tif"))])
        assert good["estimates"][0]["noise"]["sd"] == 3
        assert (good["seconds"] > 0) == (status == "written")


def test_quiet_debug_and_strict(capsys):
    assert main(["run", "a.tif", "-o", "b.tif", "--quiet", "--strict", *FLAGS]) == 0
    assert capsys.readouterr() == ("", "")
    clipping = ["run", "a.tif", "-o", "out", "--dtype", "uint8", *FLAGS]
    assert main([*clipping, "--strict", "--debug"]) == 1 and listed("out") == []
    assert "Traceback" in (said := capsys.readouterr().err) and "clipped" in said
    assert [main(clipping), main([*clipping, "--strict"])] == [0, 1]


def test_control_characters_reach_neither_the_terminal_nor_the_xml(capsys):
    names = ("\x1b[2Jred", "bell\x07")
    write_image("c.tif", ImageFile(np.stack([SCENE] * 2), "CYX", channel_names=names))
    assert main(["run", "c.tif", "-o", "d.ome.tif", *FLAGS]) == 0
    assert r"\x1b[2Jred" in (said := capsys.readouterr().out) and "\x1b" not in said
    assert read_image("d.ome.tif").channel_names == ("[2Jred", "bell")
