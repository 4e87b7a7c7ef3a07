import threading
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import srr_core
from napari_srr.layers import display, planner
from napari_srr.widgets.resolve import SuperResolve
from srr_core import IDENTITY, Prior, Term


def solved(image, scale=2, **options):
    return srr_core.super_resolve(image, scale, **{"prior": "tikhonov", **options})


def world_centroid(layer):
    weights = np.asarray(layer.data, float)
    return layer.data_to_world(
        [(weights * axis).sum() / weights.sum() for axis in np.indices(weights.shape)]
    )


def test_one_press_gives_the_default_result_in_the_inputs_style(viewer, dock, run, image):
    source = viewer.add_image(
        image, name="cells", colormap="green", contrast_limits=(30, 200), gamma=0.8
    )
    widget = dock(prior="gcrf")
    (made,) = run(widget)
    assert_array_equal(made.data, srr_core.super_resolve(image, 2).image)
    assert (made.name, made.colormap.name, made.contrast_limits, made.gamma) == (
        "cells ×2",
        "green",
        [30, 200],
        0.8,
    )
    assert widget.chooser.layers == [source]


@pytest.mark.parametrize(("scale", "align"), [((3, 2.5), "center"), (2, "corner")])
def test_a_spot_keeps_its_place_in_the_world(viewer, dock, run, scale, align):
    rows, cols = np.indices((30, 36))
    spot = np.exp(-((rows - 13.3) ** 2 + (cols - 20.6) ** 2) / 12)
    source = viewer.add_image(
        spot, scale=(0.13, -0.2), translate=(5, -7), rotate=30, shear=[0.2], units="um",
        affine=[[1.1, 0.1, 3], [0, 0.9, 4], [0, 0, 1]],
    )  # fmt: skip
    widget = dock()
    widget.form.scale.set(scale)
    widget.form.degradation.set({"name": "camera", "blur": 0.3, "align": align})
    (made,) = run(widget)
    assert_allclose(world_centroid(made), world_centroid(source), atol=0.001)
    assert made.units == source.units
    if align == "center":
        for corner in ([0, 0], [0, 1], [1, 1]):
            edges = [
                a.data_to_world(np.multiply(corner, a.data.shape) - 0.5) for a in (made, source)
            ]
            assert_allclose(*edges)


def test_one_slice_is_that_slice_of_the_whole_stack(viewer, dock, run, image):
    noise = np.random.default_rng(1).normal(0, 1, (8, 1, 1)) * np.random.default_rng(2).normal(
        0, 5, image.shape
    )
    stack = image + noise
    source = viewer.add_image(
        da.from_array(stack, (1, 20, 20)), scale=(5, 1, 1), translate=(100, 0, 0)
    )
    viewer.dims.set_point(0, 115)
    widget = dock()
    widget.slices.editors["slices"].set("only the one on screen")
    widget.residual.setChecked(True)
    made, residual = run(widget)
    whole = solved(stack)
    assert_allclose(made.data, whole.image[3:4], atol=1e-3)
    assert_allclose(residual.data, whole.residual[3:4], atol=1e-3)
    assert_allclose(residual.data_to_world((0, 4, 5)), source.data_to_world((3, 4, 5)))
    assert made.data_to_world((0, 0, 0))[0] == 115
    assert residual.contrast_limits == [-4, 4]
    widget.slices.editors["slices"].set("all")
    assert_array_equal(run(widget)[0].data, whole.image)


def test_the_layer_says_what_is_colour(viewer, dock, run, image):
    data = (
        np.stack([image, image[::-1], image // 2, image * 0 + 255], -1)
        .clip(0, 255)
        .astype(np.uint8)
    )
    colour, stack = viewer.add_image(data, rgb=True), viewer.add_image(data[:3], rgb=False)
    widget = dock()
    widget.residual.setChecked(True)
    widget.chooser.set([colour])
    made, residual = run(widget)
    assert made.rgb and made.data.dtype == np.uint8 and residual.data.shape == (40, 48)
    assert_allclose(made.data, solved(data, color=True).image.clip(0, 255), atol=0.5)
    assert np.isfinite(residual.data).all()
    widget.chooser.set([stack])
    assert run(widget)[0].data.shape == (3, 96, 8)


def test_all_channels_run_together_and_do_not_add_to_their_inputs(viewer, dock, run, image):
    channels = viewer.add_image(np.stack([image, image[::-1] * 9]), channel_axis=0)
    widget = dock()
    assert widget.chooser.all_channels.text() == "All 2 channels"
    made = run(widget)
    for source, result in zip(channels, made, strict=True):
        assert_array_equal(result.data, solved(source.data).image)
        assert (result.colormap, result.blending) == (source.colormap, source.blending)
    assert [layer.visible for layer in viewer.layers] == [True, True, False, True]
    assert widget.chooser.layers == list(channels)


def test_the_widget_follows_clicks_but_not_to_results_or_references(viewer, dock, run, image):
    first, second = viewer.add_image(image), viewer.add_image(image.T)
    widget, selection = dock(), viewer.layers.selection
    selection.active = first
    assert widget.chooser.layers == [first]
    selection.active = run(widget)[0]
    sharp = viewer.add_image(image.repeat(2, 0))
    assert widget.chooser.layers == [sharp]
    widget.form.reference.set(sharp)
    selection.clear()
    selection.active = sharp
    viewer.add_image(image, visible=False)
    assert widget.chooser.layers == [first]
    widget.form.reference.set(None)
    selection.clear()
    selection.update([first, second])
    assert [layer.data.shape for layer in run(widget)] == [(80, 96), (96, 80)]


def test_each_channel_takes_its_own_wavelength(viewer, dock, run, image):
    cells = np.stack([image, image[::-1]])
    viewer.add_image(cells, channel_axis=0, scale=(0.1, 0.1), units="um")
    optics = {"mode": "widefield", "numerical_aperture": 1.2, "wavelength": [450, 700]}
    widget, microscope = dock(), {"name": "microscope", **optics}
    widget.form.degradation.set(microscope)
    expected = solved(cells, degradation=microscope, axes="CYX", pixel_size=0.1).image
    assert_allclose([layer.data for layer in run(widget)], expected, atol=1e-3)
    widget.chooser.all_channels.setChecked(False)
    assert len(run(widget)) == 1


def test_the_front_fits_a_laptop_and_its_slider_sets_the_strength(viewer, dock, until, image):
    viewer.add_image(np.stack([[image] * 3] * 2), channel_axis=0)
    widget = dock()
    until(lambda: widget.preview.settled)
    assert widget.widget().heightForWidth(340) < 520
    slider = widget.form.strength
    widget.form.prior.set("auto")
    assert slider.label.text() == "1" and widget.form.get().prior == "auto"
    slider.slider.setValue(slider.slider.maximum())
    assert widget.form.get().prior == {"name": "auto", "strength": 4}
    widget.form.prior.set("tikhonov")
    assert slider.label.text() == "auto"
    slider.slider.setValue(4)
    assert widget.form.get().prior["strength"] == 1
    widget.form.prior.set({"name": "clone", "base": {"name": "welsch", "strength": 0.01}})
    assert (slider.slider.value(), slider.label.text()) == (-4, "0.01")
    slider.restore.click()
    assert widget.form.get().prior["base"]["strength"] is None


def test_an_old_napari_is_named(viewer, monkeypatch):
    monkeypatch.setattr("napari.__version__", "0.9.1")
    with pytest.raises(
        srr_core.SrrError, match=r"needs napari 0\.10 or later, and this is 0\.9\.1"
    ):
        SuperResolve(viewer)


def test_uncertainty_is_a_layer_on_the_result(viewer, dock, run, image):
    viewer.add_image(image)
    widget = dock(prior="gcrf")
    widget.form.options.editors["uncertainty"].set(True)
    made, doubt = run(widget)
    assert_array_equal(doubt.data, srr_core.super_resolve(image, 2, uncertainty=True).uncertainty)
    assert_allclose(doubt.extent.world, made.extent.world)
    assert (doubt.colormap.name, doubt.contrast_limits[0]) == ("magma", 0)


def test_a_large_result_is_a_pyramid_that_saves_in_full(
    viewer, dock, run, image, monkeypatch, tmp_path
):
    monkeypatch.setattr(display, "MAX_PLAIN", 1000)
    monkeypatch.setattr(display, "_COARSEST", 30)
    viewer.add_image(image)
    (made,) = run(dock())
    whole = solved(image).image
    assert made.data.shapes == ((80, 96), (40, 48), (20, 24))
    assert_allclose(made.data[2], whole.reshape(20, 4, 24, 4).mean((1, 3)), atol=1e-3)
    made.save(str(tmp_path / "saved.tif"))
    assert_array_equal(tifffile.imread(tmp_path / "saved.tif"), whole)


def test_estimates_are_shown_reused_and_overridden(viewer, dock, run, until, image, monkeypatch):
    reused, plan = [], planner.plan
    monkeypatch.setattr(
        planner, "plan", lambda *a, **k: reused.append(bool(k["recipe"].estimates)) or plan(*a, **k)
    )
    layer = viewer.add_image(image.copy())
    widget = dock()
    widget.form.degradation.set("camera")
    until(lambda: widget.preview.settled)
    estimate = srr_core.plan(image, 2).recipe.estimates[0]
    blur = f"{estimate.degradation['blur']:.3g}"
    assert f"noise {estimate.unit:.3g}" in " ".join(widget.preview.estimates.text().split())
    assert blur in widget.form.degradation.form.editors["blur"].line.placeholderText()
    widget.form.prior.set("welsch")
    run(widget)
    assert reused[0] is False and set(reused[1:]) == {True}
    widget.form.prior.set("tikhonov")
    layer.data[:] *= 3
    assert_array_equal(run(widget)[0].data, solved(image * 3).image)
    widget.form.noise.set(7)
    assert_array_equal(run(widget)[0].data, solved(image * 3, noise=7).image)


def test_a_labels_layer_is_a_mask(viewer, dock, run, image):
    viewer.add_image(image, name="cells")
    labels = viewer.add_labels(np.where(np.indices(image.shape)[1] < 30, 7, 0), name="objects")
    widget = dock()
    widget.form.degradation.set("kernel")
    mask, psf = widget.form.options.editors["mask"], widget.form.degradation.form.editors["psf"]
    assert psf.box.findText("objects") < 0 <= mask.box.findText("objects")
    widget.form.degradation.set("camera")
    mask.set(labels)
    assert_array_equal(run(widget)[0].data, solved(image, mask=labels.data > 0).image)
    labels.paint((5, 5), 0)
    assert_array_equal(run(widget)[0].data, solved(image, mask=labels.data > 0).image)
    viewer.layers.remove(labels)
    assert not run(widget)
    assert widget.status.text() == "The layer objects was removed; choose another for mask."
    mask.set(None)
    assert_array_equal(run(widget)[0].data, solved(image).image)


@pytest.mark.parametrize("add", ["add_labels", "add_image"])
def test_labels_are_enlarged_without_blending(viewer, dock, run, add):
    labels = np.zeros((40, 48), np.uint16)
    labels[5:20, 5:20], labels[5:20, 20:31], labels[25:36, 8:40] = 7, 900, 31
    source, widget = getattr(viewer, add)(labels, scale=(2, 1)), dock()
    (made,) = run(widget)
    assert type(made) is type(source) and "without blending" in widget.notices.text()
    assert_array_equal(made.data, labels.repeat(2, 0).repeat(2, 1), strict=True)
    assert_allclose(*(a.data_to_world((-0.5, -0.5)) for a in (made, source)))
    widget.chooser.labels.set({"labels": False})
    assert (run(widget)[0].data.dtype.kind == "f") == (add == "add_image")


def test_the_pixel_size_and_the_files_header_reach_the_core(viewer, dock, run, image, tmp_path):
    optics = {
        "name": "microscope",
        "mode": "widefield",
        "numerical_aperture": 1.2,
        "wavelength": 520,
    }
    expected = solved(image, degradation=optics, pixel_size=(0.13, 0.1)).image
    srr_core.write_image(tmp_path / "a.tif", srr_core.ImageFile(image, pixel_size=(0.13, 0.1)))
    widget = dock()
    widget.form.degradation.set(optics)
    viewer.add_image(image, scale=(130, 100), units="nm")
    assert_allclose(run(widget)[0].data, expected, atol=0.01)
    viewer.layers.clear()
    viewer.add_image(image, units="um", affine=[[0, 0.1, 3], [-0.13, 0, 4], [0, 0, 1]])
    assert_allclose(run(widget)[0].data, expected, atol=0.01)
    viewer.layers.clear()
    viewer.open(tmp_path / "a.tif")
    assert_allclose(run(widget)[0].data, expected, atol=0.01)


def test_errors_are_plain_sentences(viewer, dock, run, image):
    widget = dock()
    run(widget)
    assert widget.status.text().startswith("There is no image; open one")
    viewer.add_image(image)
    assert not widget.status.text()
    widget.form.scale.line.setText("9")
    widget.form.scale.box.editingFinished.emit()
    assert not run(widget)
    assert widget.status.text() == "Scale must be at least 1 and at most 8, not 9.0."
    widget.form.scale.set(2)
    widget.form.degradation.set("kernel")
    assert not run(widget)
    assert "psf must be given" in widget.status.text()
    assert (widget.status.tone, widget.action.currentWidget()) == ("error", widget.run_button)


def test_a_result_under_another_image_is_pointed_out(viewer, dock, run, image):
    viewer.add_image(image)
    widget = dock()
    viewer.add_image(image, name="aside", translate=(0, 100))
    viewer.layers.selection.active = viewer.layers[0]
    run(widget)
    assert "Hide" not in widget.status.text()
    viewer.add_image(image, name="sharp")
    viewer.layers.selection.active = viewer.layers[0]
    run(widget)
    assert widget.status.text().endswith("Hide sharp to see the result under it.")


def test_closing_the_widget_loses_no_finished_result(viewer, dock, until, image):
    viewer.add_image(image, name="cells")
    widget = dock()
    widget.residual.setChecked(True)
    widget.run_button.click()
    until(lambda: len(viewer.layers) > 1)
    viewer.window.remove_dock_widget(widget)
    shown = {layer.name: layer.visible for layer in viewer.layers}
    assert shown == {"cells": True, "cells ×2": True, "cells ×2 residual": False}


@pytest.mark.parametrize("end", ["cancel", "remove the layer", "close the widget"])
def test_a_run_can_be_ended_in_the_middle(viewer, dock, until, install, image, end):
    entered, release, rounds = threading.Event(), threading.Event(), []

    @dataclass(frozen=True)
    class Slow(Prior):
        name = "slow"

        def schedule(self, observation, prepared):
            return srr_core.Schedule(rounds=10_000)

        def terms(self, context):
            rounds.append(threading.current_thread())
            entered.set()
            release.wait(0.02)
            return [Term(IDENTITY, 0.1)]

    install(Slow)
    layer, widget = viewer.add_image(image), dock(prior="slow")
    widget.run_button.click()
    until(entered.is_set)
    assert widget.cancel_button.isVisible()
    if end == "cancel":
        widget.cancel_button.click()
    elif end == "remove the layer":
        viewer.layers.remove(layer)
    else:
        viewer.window.remove_dock_widget(widget)
    assert not widget.runner.busy
    until(lambda: not widget.runner.working and not rounds[-1].is_alive())
    assert threading.main_thread() not in rounds and len(rounds) < 1000
    assert list(viewer.layers) == [layer] * (end != "remove the layer")
