"""From a file to layers, and from layers to a file."""

import napari
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import srr_core
from napari_srr import reader
from srr_core.cli import main

OPTICS = [
    {"mode": "widefield", "numerical_aperture": 1.2, "wavelength": colour} for colour in (460, 610)
]


@pytest.fixture
def cells(image):
    frames = np.stack([[image, image[::-1] * 3]] * 2)
    return srr_core.ImageFile(
        frames + np.random.default_rng(0).integers(0, 4, frames.shape, np.uint16),
        "TCYX", (0.1, 0.2), ("nuclei", "actin"), tuple(OPTICS),
        time_step=5, origin={"Y": 30, "X": -4}, channel_colors=("#0000FF", "#FF0000"),
    )  # fmt: skip


def opened(viewer, path, image):
    srr_core.write_image(path, image)
    return viewer.open(path, plugin="napari-srr")


def test_srr_gui_opens_calibrated_channels_and_the_widget(viewer, cells, tmp_path, monkeypatch):
    srr_core.write_image(tmp_path / "cells.ome.tif", cells)
    monkeypatch.setattr(napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    assert main(["gui", str(tmp_path / "cells.ome.tif")]) == 0
    assert [layer.name for layer in viewer.layers] == ["cells nuclei", "cells actin"]
    for number, layer in enumerate(viewer.layers):
        assert_array_equal(layer.data, cells.pixels[:, number])
        assert_allclose([layer.scale, layer.translate], [(5, 0.1, 0.2), (0, 30, -4)])
        assert list(map(str, layer.units)) == ["second", "micrometer", "micrometer"]
        assert layer.axis_labels == ("t", "y", "x") and layer.metadata["optics"] == OPTICS[number]
    assert_allclose(viewer.layers[1].colormap.colors[-1], (1, 0, 0, 1))
    (widget,) = viewer.window.dock_widgets.values()
    found = " ".join(widget.form.found.text().split())
    assert "widefield, NA 1.2, emission 460 / 610 nm" in found and "x 200 nm, y 100 nm" in found


def test_a_hot_pixel_does_not_set_the_contrast(viewer, image, tmp_path):
    spoilt = image.copy()
    spoilt[20, 20] = 65535
    (layer,) = opened(viewer, tmp_path / "a.tif", spoilt)
    assert np.quantile(image, 0.9) < layer.contrast_limits[1] <= image.max()


def test_each_scene_gets_layers_and_only_the_first_shows(viewer, dock, image, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as file:
        for name in ("left", "right"):
            file.write(np.stack([image, image // 2]), metadata={"axes": "CYX", "Name": name})
    layers = viewer.open(tmp_path / "a.ome.tif", plugin="napari-srr")
    assert [layer.visible for layer in layers] == [True, True, False, False]
    widget = dock()
    assert widget.chooser.layers == layers[:2]
    viewer.layers.selection.active = layers[2]
    assert widget.chooser.layers == layers[2:]


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_a_large_file_opens_as_a_lazy_pyramid(viewer, image, tmp_path, monkeypatch, name):
    for limit in ("srr_core.io.reading.MAX_LOADED", "napari_srr.reader.MAX_SHOWN"):
        monkeypatch.setattr(limit, 0)
    monkeypatch.setattr(reader, "_SAMPLED_SIDE", 8)
    (layer,) = opened(viewer, tmp_path / name, image)
    assert layer.data.shapes == ((40, 48), (20, 24), (10, 12))
    assert all(map(srr_core.is_lazy, layer.data))
    assert_array_equal(layer.data[0], image)
    assert_allclose(layer.data[1], image.reshape(20, 2, 24, 2).mean((1, 3)), atol=0.5)


@pytest.mark.parametrize("name", ["out.ome.tif", "out.ome.zarr"])
def test_saved_channels_keep_their_calibration_and_a_recipe_that_repeats_them(
    viewer, dock, run, until, answer, cells, tmp_path, name
):
    opened(viewer, tmp_path / "cells.ome.tif", cells)
    widget = dock()
    made = run(widget)
    answer(tmp_path / name)
    widget.export.save_button.click()
    until(lambda: not widget.export.runner.busy)
    file = srr_core.read_image(tmp_path / name)
    assert (file.axes, file.channel_colors) == ("TCYX", cells.channel_colors)
    assert file.spacing == pytest.approx({"T": 5, "Y": 0.05, "X": 0.1})
    assert (file.origin["Y"], file.origin["X"]) == pytest.approx((30 - 0.025, -4 - 0.05))
    assert_array_equal(file.pixels, np.stack([layer.data for layer in made], 1))
    again = srr_core.super_resolve(cells, recipe=srr_core.read_recipe(tmp_path / name))
    assert_allclose(again.image, file.pixels, atol=1e-3)


def test_napari_saves_a_result_with_its_error_bars(viewer, dock, run, image, tmp_path):
    source = viewer.add_image(image, name="a")
    widget = dock(prior="gcrf")
    widget.form.options.editors["uncertainty"].set(True)
    viewer.layers.selection = made = run(widget)
    viewer.layers.save(str(tmp_path / "a.ome.tif"), selected=True)
    file = srr_core.read_image(tmp_path / "a.ome.tif")
    assert file.channel_names == ("a ×2", "a ×2 uncertainty")
    assert_array_equal(file.pixels, [layer.data for layer in made])
    assert srr_core.read_recipe(tmp_path / "a.ome.tif") == made[0].metadata["recipe"]
    viewer.layers.selection.add(source)
    with pytest.raises(OSError, match="save them apart"):
        viewer.layers.save(str(tmp_path / "b.ome.tif"), selected=True)


def test_a_stack_keeps_its_z_step_through_the_viewer(viewer, image, tmp_path):
    stack = srr_core.ImageFile(np.stack([image] * 3), "ZYX", (0.1, 0.1), z_step=0.4)
    opened(viewer, tmp_path / "a.tif", stack)
    viewer.layers.save(str(tmp_path / "b.ome.tif"))
    file = srr_core.read_image(tmp_path / "b.ome.tif")
    assert (file.axes, file.spacing) == ("ZYX", pytest.approx(stack.spacing))
