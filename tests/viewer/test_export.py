import runpy
import shlex
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtWidgets import QApplication

import srr_core
from srr_core.cli import main


@pytest.fixture
def press(until, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def pressed(widget, text):
        (widget.export.buttons.get(text) or widget.export.save_button).click()
        until(lambda: not widget.export.runner.busy)
        assert widget.status.tone != "error", widget.status.text()
        return QApplication.clipboard().text()

    return pressed


def test_the_copied_script_gives_the_same_pixels(viewer, dock, run, press, answer, image, tmp_path):
    srr_core.write_image(tmp_path / "細胞's µ.tif", image)
    viewer.open(tmp_path / "細胞's µ.tif")
    widget = dock(prior=[{"name": "tikhonov"}, "welsch"])
    widget.form.scale.set((2, 2.5))
    (made,) = run(widget)
    answer(None)
    (tmp_path / "run.py").write_text(press(widget, "Copy as Python"), "utf-8")
    assert_array_equal(runpy.run_path("run.py")["result"].image, made.data)
    assert_array_equal(srr_core.read_image("細胞-s-µ-srr.tif").pixels, made.data)


def test_layers_without_files_are_kept_in_a_folder(
    viewer, dock, run, press, answer, image, tmp_path
):
    viewer.add_image(np.stack([image, image[::-1] * 20]), name="$(a) b")
    widget = dock()
    psf = viewer.add_image(np.outer([1.0, 3, 2], [1, 2, 1]))
    widget.form.degradation.set({"name": "kernel", "psf": psf, "grid": "output"})
    (made,) = run(widget)
    answer(tmp_path / "my kit")
    (tmp_path / "run.py").write_text(press(widget, "Copy as Python"), "utf-8")
    assert_array_equal(runpy.run_path("run.py")["result"].image, made.data)
    assert main(shlex.split(press(widget, "Copy as command…"))[1:]) == 0
    assert_array_equal(srr_core.read_image("my kit/a-b-srr.tif").pixels, made.data)


def test_a_recipe_repeats_its_estimates_only_when_asked(
    viewer, dock, run, press, answer, image, tmp_path
):
    viewer.add_image(image)
    widget = dock()
    widget.form.scale.set(3)
    saved = run(widget)[0].metadata["recipe"]
    answer(tmp_path / "mine.toml")
    press(widget, "Save recipe…")
    assert srr_core.read_recipe("mine.toml") == saved
    press(widget, "Restore defaults")
    assert widget.form.get() == srr_core.Recipe(2)
    press(widget, "Load recipe…")
    widget.chooser.set([viewer.add_image(image * 10)])
    fresh = run(widget)[0].metadata["recipe"]
    assert replace(fresh, estimates=saved.estimates) == saved and fresh != saved
    widget.form.frozen.click()
    assert run(widget)[0].metadata["recipe"] == saved
    widget.form.noise.set(5)
    assert run(widget)[0].metadata["recipe"].estimates[0].unit == 5
    assert widget.form.frozen.isHidden()


def test_a_saved_result_keeps_its_pixel_size_and_recipe(
    viewer, dock, run, press, answer, image, tmp_path
):
    viewer.add_image(image, scale=(0.13, 0.2), units="um")
    widget = dock()
    (made,) = run(widget)
    answer(tmp_path / "out.tif")
    press(widget, "Save result…")
    file = srr_core.read_image("out.tif")
    assert_array_equal(file.pixels, made.data)
    assert_allclose(file.pixel_size, (0.065, 0.1))
    assert srr_core.read_recipe("out.tif") == made.metadata["recipe"]
