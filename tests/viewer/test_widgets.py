import importlib.util
import os
import pickle
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import resources

import numpy as np
import pytest
from dense import photo, psnr
from npe2 import PluginManifest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import srr_core
from napari_srr import samples
from napari_srr.widgets.resolve import SuperResolve


def test_the_manifest_is_valid_and_finding_it_imports_nothing_heavy():
    PluginManifest.from_file(resources.files("napari_srr") / "napari.yaml").validate_imports()
    code = (
        "import sys, npe2; npe2.PluginManifest.from_distribution('napari-srr');"
        "import napari_srr.samples; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "onnxruntime", "qtpy", "napari", "srr_plugins"} & set(loaded)


@pytest.mark.parametrize("name", ["cameraman", "motorcycle", "astronaut"])
def test_samples_lie_on_their_truth(viewer, dock, name):
    coarse, *_, truth = viewer.open_sample("napari-srr", name)
    assert_allclose(*(layer.data_to_world((-0.5, -0.5)) for layer in (coarse, truth)))
    assert abs(coarse.data.mean() - truth.data.mean()) < 1
    assert dock().chooser.layers == [coarse]


def test_the_simulated_sample_has_the_noise_that_it_was_given():
    background = samples.filaments()[1][0]
    assert background.shape == (4, 256, 256)
    assert_allclose(np.quantile(background, [0.16, 0.5]), [110 - np.sqrt(14), 110], atol=1)


def test_a_widget_that_was_deleted_with_its_window_stops_listening(viewer, image):
    widget = SuperResolve(viewer)
    listeners = len(viewer.layers.events.inserted.callbacks)
    widget.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert len(viewer.layers.events.inserted.callbacks) == listeners - 1
    viewer.add_image(image)


def test_degrade_lays_an_observation_on_the_sharp_image(viewer, dock, run, image):
    source = viewer.add_image(image, scale=(1, 2), rotate=15)
    widget = dock("Degrade")
    widget.form.editors["scale"].set(4)
    (made,) = run(widget)
    assert_allclose(made.data, image.reshape(10, 4, 12, 4).mean((1, 3)), atol=1e-3)
    assert_allclose(made.data_to_world((1, 2)), source.data_to_world((5.5, 9.5)))
    widget.form.editors["noise"].set(3)
    assert 2.4 < np.std(run(widget)[0].data - made.data) < 3.6
    sensor = {"gain": 2, "defects": 0.05, "sharpening": 1}
    widget.form.editors["noise"].choose("real camera", sensor)
    expected = srr_core.degrade(image, 4, noise=srr_core.Sensor(**sensor), rng=0)
    assert_array_equal(run(widget)[0].data, expected)


def test_compare_shows_scores_and_a_profile_and_tidies_up(viewer, dock, run, qtbot):
    truth = photo(64)
    source = viewer.add_image(
        srr_core.degrade(truth, 2, noise=1, rng=0), scale=(2, 2), translate=(0.5, 0.5)
    )
    widget = dock("Compare", ["tikhonov", "welsch"])
    sharp = viewer.add_image(truth, name="sharp", visible=False)
    widget.judges.editors["truth"].set(sharp)
    viewer.reset_view()
    made = run(widget)
    assert [layer.name for layer in made] == [
        "bicubic",
        "Richardson-Lucy",
        "tikhonov",
        "welsch",
        "truth",
    ]
    assert viewer.canvas.grid.enabled and not source.visible
    assert_allclose(
        made[3].data, srr_core.super_resolve(source.data, 2, prior="welsch").image, atol=1e-3
    )
    assert_allclose(made[3].extent.world, sharp.extent.world)
    assert_allclose(
        widget.trials[3].scores.rmse, 255 / 10 ** (psnr(made[3].data, truth) / 20), 1e-5
    )
    middle = widget.picker.width() // 2
    qtbot.mousePress(widget.picker, Qt.MouseButton.LeftButton, pos=QPoint(middle, 0))
    qtbot.mouseRelease(widget.picker, Qt.MouseButton.LeftButton, pos=QPoint(middle, 999))
    profile = widget.plot.curves["truth"][1][:, 1]
    assert np.corrcoef(profile[::4], truth[:, 31:33].mean(1))[0, 1] > 0.99
    assert not widget.grab().isNull()
    widget.leave_button.click()
    assert list(viewer.layers) == [source, sharp] and not viewer.canvas.grid.enabled
    assert source.visible and not sharp.visible


def test_compare_measures_a_fibres_width_and_ring_correlation(viewer, dock, run):
    rng = np.random.default_rng(0)
    fibre = np.tile(500 * np.exp(-((np.arange(64) - 31.5) ** 2) / (2 * 1.5**2)), (64, 1))
    frames = fibre + 100 * ndimage.gaussian_filter(rng.normal(size=(64, 64)), 2)
    frames = frames + rng.normal(0, 3, (2, 64, 64))
    layer = viewer.add_image(frames, scale=(1, 0.1, 0.1), units=("s", "um", "um"))
    widget = dock("Compare")
    widget.form.degradation.set({"name": "camera", "blur": 1})
    viewer.reset_view()
    run(widget)
    before, _, after = (float(text.removesuffix(" nm")) for text in widget.table.columns["FWHM"])
    assert before == pytest.approx(2.355 * 150, 0.04) and after < 0.9 * before
    assert "FRC" not in widget.table.columns
    widget.judges.editors["next_frame_as_second_capture"].set(True)
    run(widget)
    raw = srr_core.frc_resolution(*frames, (100, 100))
    assert float(widget.table.columns["FRC"][0].removesuffix(" nm")) == pytest.approx(raw, 0.1)
    widget.judges.editors["second_capture"].set(layer)
    run(widget)
    assert "two independent captures" in widget.status.text()


def test_the_psf_is_shown_and_measured_in_nanometres(viewer, dock, until, image):
    def press(button):
        button.click()
        until(lambda: not widget.runner.busy)
        return [float(width) for width in re.findall(r"(\d+) nm", widget.psf.widths.text())]

    grid = {"scale": (0.05, 0.05), "units": "um"}
    cells, widget = viewer.add_image(image, name="cells", **grid), dock()
    optics = {"mode": "widefield", "numerical_aperture": 1.0, "wavelength": 500}
    widget.form.degradation.set({"name": "microscope", **optics})
    assert_allclose(press(widget.psf.show_button), [0.514 * 500] * 2, 0.03)  # Airy's pattern
    assert viewer.layers[-1].name == "cells PSF" and tuple(viewer.layers[-1].scale) == (0.025,) * 2
    points = np.zeros((96, 96))
    points[24::48, 24::48] = 1e5
    beads = ndimage.gaussian_filter(points, (2.2, 1.8)) + np.random.default_rng(0).normal(
        100, 2, (96, 96)
    )
    widget.psf.beads.editors["beads"].set(viewer.add_image(beads, name="beads", **grid))
    assert_allclose(press(widget.psf.measure_button), 2.355 * 50 * np.array([1.8, 2.2]), 0.04)
    assert_array_equal(widget.form.get().degradation["psf"], viewer.layers["beads PSF"].data)
    assert widget.chooser.layers == [cells]


def test_beads_in_a_stack_give_a_psf_with_its_own_voxel_size(viewer, dock, until, image):
    viewer.add_image(np.stack([image] * 4), scale=(0.4, 0.1, 0.1), units="um", rgb=False)
    widget, point = dock(), np.zeros((31, 48, 48))
    point[15, 24, 24] = 1e6
    beads = ndimage.gaussian_filter(point, (2.5, 2, 2)) + np.random.default_rng(0).normal(
        100, 2, point.shape
    )
    widget.psf.beads.editors["beads"].set(
        viewer.add_image(beads, scale=(0.1, 0.05, 0.05), units="um")
    )
    widget.psf.measure_button.click()
    until(lambda: not widget.runner.busy)
    widths = [float(width) for width in re.findall(r"(\d+) nm", widget.psf.widths.text())]
    assert_allclose(widths, 2.355 * np.array([100, 100, 250]), 0.04)
    assert_allclose(widget.form.get().degradation["spacing"], (0.25, 0.5, 0.5))


def test_batch_names_a_bad_file_and_goes_on(dock, run, image, tmp_path):
    for name in ("a.tif", "c.png"):
        srr_core.write_image(tmp_path / "in" / name, image)
    (tmp_path / "in" / "b.tif").write_bytes(b"II*")
    widget = dock("Batch")
    widget.top.editors["images"].control.value = f'"{tmp_path / "in"}"'
    widget.top.editors["results"].set(tmp_path / "out")
    run(widget)
    assert widget.status.text() == "2 written, 1 failed." and "b.tif" in widget.log.toPlainText()
    expected = srr_core.super_resolve(image, 2, prior="tikhonov").image
    assert_allclose(srr_core.read_image(tmp_path / "out" / "a.tif").pixels, expected, atol=0.5)
    run(widget)
    assert widget.status.text() == "2 skipped, 1 failed."


def test_train_teaches_any_trainable_prior_and_stops(
    viewer, dock, run, until, install, image, tmp_path
):
    @dataclass(frozen=True)
    class Learner(srr_core.Prior):
        name = "learner"
        steps: int = 3

        def terms(self, context):
            return []

        def train(self, lesson):
            (tmp_path / "examples").write_bytes(pickle.dumps(lesson.examples))
            print("no message")
            try:
                for step in range(1, self.steps + 1):
                    time.sleep(0.005)
                    yield srr_core.TrainingStep(step / self.steps, 1 / step, {"gain (dB)": 1.5})
            finally:
                lesson.output.write_text(str(step))

    install(Learner)
    srr_core.write_image(tmp_path / "in" / "a.tif", image)
    widget = dock("Train")
    assert widget.prior.box.findText("tikhonov") < 0
    widget.prior.set("learner")
    widget.examples.set(
        [
            viewer.add_image(image.T, scale=(2, 2)),
            viewer.add_image(np.stack([image] * 2)),
            tmp_path / "in",
        ]
    )
    widget.examples.editors[0].landmarks.set(viewer.add_points([[4, 6]]))
    widget.top.editors["output"].set(tmp_path / "model")
    run(widget)
    examples = pickle.loads((tmp_path / "examples").read_bytes())
    assert [example.image.shape for example in examples] == [(48, 40), *[(40, 48)] * 3]
    assert_array_equal(examples[0].points, [[2, 3]])
    assert_allclose(widget.plot.curves["loss"][1][:, 1], [1, 1 / 2, 1 / 3])
    assert widget.figures.text() == "gain (dB): 1.50"
    widget.prior.set({"name": "learner", "steps": 100_000})
    widget.top.editors["output"].set(tmp_path / "stopped")
    widget.run_button.click()
    until(widget.figures.text)
    widget.cancel_button.click()
    until(widget.run_button.isEnabled)
    assert int((tmp_path / "stopped").read_text()) < 100_000


@pytest.mark.parametrize(
    ("fault", "message"), [("dies", "Training crashed"), ("refuses", "Too few images.")]
)
def test_a_fault_in_training_leaves_the_viewer_working(
    viewer, dock, run, install, image, tmp_path, fault, message
):
    @dataclass(frozen=True)
    class Faulty(srr_core.Prior):
        name = "faulty"

        def terms(self, context):
            return []

        def train(self, lesson):
            yield srr_core.TrainingStep(0.5, 1.0)
            if fault == "dies":
                os.kill(os.getpid(), 9)
            raise srr_core.SrrError("too few images")

    install(Faulty)
    widget = dock("Train")
    widget.prior.set("faulty")
    widget.examples.set(viewer.add_image(image))
    widget.top.editors["output"].set(tmp_path / "model")
    run(widget)
    assert widget.status.text().startswith(message) and widget.status.tone == "error"
    assert widget.plot.curves and widget.action.currentWidget() is widget.run_button


def test_a_gcrf_that_was_stopped_can_be_used_and_trained_on(
    viewer, dock, run, until, image, tmp_path
):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    viewer.add_image(image)
    resolve, widget = dock(), dock("Train")
    widget.prior.set({"name": "gcrf", "model": "linear"})
    widget.examples.set(viewer.add_image(photo(192), visible=False))
    widget.top.editors["output"].set(tmp_path / "mine")
    widget.more.set({"scale": 2, "noise": 2, "degradation": "bicubic", "fresh": True})
    mine, results = {"name": "gcrf", "model": tmp_path / "mine"}, []
    resolve.form.prior.set(mine)
    for _ in range(2):
        widget.run_button.click()
        until(lambda: widget.plot.curves or not widget.runner.busy)
        widget.cancel_button.click()
        until(widget.run_button.isEnabled)
        assert "The model so far is saved" in widget.status.text()
        results += run(resolve)
        assert_array_equal(results[-1].data, srr_core.super_resolve(image, 2, prior=mine).image)
    assert not np.array_equal(results[0].data, results[1].data)
