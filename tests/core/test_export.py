import runpy
import shlex

import numpy as np
import pytest
from dense import photo
from numpy.testing import assert_array_equal

import srr_core
from srr_core import FolderNeeded, Run, as_command, as_script
from srr_core.cli import main

IMAGE = photo(132).astype(np.uint8)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(image, path=None, facts=None, **choices):
    job = srr_core.plan(image, 1.5, **{"prior": "tikhonov", **choices}, **facts or {})
    return Run("a", job, job.file, path)


def assert_repeats(run, folder):
    expected = run.job.run().image
    (folder.parent / "run.py").write_text(as_script([run], folder), "utf-8")
    assert_array_equal(runpy.run_path("run.py")["result"].image, expected)
    assert main(shlex.split(as_command([run], folder))[1:]) == 0
    assert_array_equal(srr_core.read_image(folder / "a-srr.tif").pixels, expected)


@pytest.mark.parametrize(
    ("image", "facts"),
    [
        (np.stack([IMAGE[:20, :24], IMAGE[20:40, :24], IMAGE[40:60, :24]], -1), {"color": True}),
        (np.stack([IMAGE[:20, :3]] * 3) / 7, {"color": False, "channel_axis": 0}),
        (IMAGE[None, :20, :24].astype(np.int64), {"saturation": 200}),
        (IMAGE[:20, :24] > 100, {}),
    ],
)
def test_any_array_is_repeated(image, facts, tmp_path):
    assert_repeats(planned(image, facts=facts), tmp_path / "kit")


def test_files_elsewhere_and_large_arrays_are_found_again(tmp_path):
    psf = tmp_path / "it's \\ '''here" / "p'''sf.tif"
    srr_core.write_image(psf, np.outer([1, 2, 1], [1, 3, 1]).astype(np.float32))
    kernel = {"name": "kernel", "psf": psf, "grid": "output"}
    run = planned(IMAGE, degradation=kernel, mask=IMAGE > 12, noise=1 + IMAGE / 99)
    with pytest.raises(FolderNeeded):
        as_script([run])
    assert_repeats(run, tmp_path / "kit")


def test_a_file_is_used_only_while_it_holds_the_same_pixels(tmp_path):
    srr_core.write_image(tmp_path / "a.png", IMAGE)
    assert "a.png" in as_script([planned(IMAGE, tmp_path / "a.png")])
    with pytest.raises(FolderNeeded):
        as_script([planned(IMAGE[::-1], tmp_path / "a.png")])


def test_a_saved_recipe_brings_its_reference(tmp_path):
    srr_core.save_recipe(tmp_path / "kit" / "r.toml", srr_core.Recipe(2, reference=IMAGE))
    (reference,) = srr_core.read_recipe(tmp_path / "kit" / "r.toml").checked().reference
    assert_array_equal(srr_core.read_grey(reference), IMAGE)
