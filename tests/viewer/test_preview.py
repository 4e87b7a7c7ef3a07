import dask.array as da
import numpy as np
import pytest
from dense import photo, psnr
from numpy.testing import assert_allclose
from scipy import ndimage

import srr_core
from napari_srr.widgets import preview


@pytest.fixture
def stack():
    return np.stack([photo(), photo().T, photo()[::-1]]) + np.random.default_rng(0).normal(
        0, 2, (3, 96, 96)
    )


@pytest.fixture
def check(viewer, until):
    """Compare the preview with a full run at the same places in the world, and return its box."""

    def compare(widget, source, whole, scale):
        until(lambda: widget.preview.settled)
        shown = widget.preview.layers[source]
        place = source.world_to_data(shown.data_to_world([0, 0, 0]))
        corner = [place[0], *((place[1:] + 0.5) * scale - 0.5)]
        assert_allclose(corner, np.round(corner), atol=1e-6)
        box = tuple(
            slice(round(k), round(k) + n) for k, n in zip(corner, shown.data.shape, strict=True)
        )
        assert_allclose(shown.data, whole[box], atol=0.5)
        return box

    return compare


@pytest.mark.parametrize("multiscale", [False, True])
def test_it_follows_the_view_and_the_form_and_equals_the_run(
    viewer, dock, check, stack, multiscale
):
    data = [da.from_array(stack, 32), da.from_array(stack[:, ::2, ::2])] if multiscale else stack
    source = viewer.add_image(
        data, scale=(1, 2, 1), translate=(0, 30, 40), contrast_limits=(0, 255)
    )
    widget, camera = dock(), viewer.scene.camera
    widget.form.scale.set(2.5)
    whole = srr_core.super_resolve(stack, 2.5, prior="tikhonov").image
    camera.zoom, camera.center = 14, (30 + 2 * 31, 40 + 31)
    widget.preview.switch.setChecked(True)
    first = check(widget, source, whole, 2.5)
    assert all(20 < span.start < 31 * 2.5 < span.stop < 140 for span in first[1:])
    camera.center = (30 + 2 * 70, 40 + 31)
    assert check(widget, source, whole, 2.5)[1].start > first[1].stop
    viewer.dims.set_point(0, 2)
    assert check(widget, source, whole, 2.5)[0] == slice(2, 3)
    for scale in (4, 3, 2):
        widget.form.scale.set(scale)
    check(widget, source, srr_core.super_resolve(stack, 2, prior="tikhonov").image, 2)
    assert len(viewer.layers) == 2 and widget.chooser.box.count() == 1
    source.contrast_limits = (10, 90)
    assert viewer.layers[-1].contrast_limits == [10, 90]


def test_it_finds_the_view_among_layers_of_other_units(viewer, dock, check, stack):
    viewer.add_image(np.zeros((4, 4)), units="nm")
    source = viewer.add_image(stack, units=("s", "um", "um"))
    widget = dock()
    viewer.scene.camera.zoom, viewer.scene.camera.center = 0.02, (60_000, 30_000)
    widget.preview.switch.setChecked(True)
    _, rows, cols = check(
        widget, source, srr_core.super_resolve(stack, 2, prior="tikhonov").image, 2
    )
    assert_allclose([rows.start + rows.stop, cols.start + cols.stop], [242, 122], atol=3)


def test_a_wide_view_is_cut_to_its_middle(viewer, dock, check, stack, monkeypatch):
    monkeypatch.setattr(preview, "MAX_PIXELS", 64**2)
    source, widget = viewer.add_image(stack), dock()
    viewer.reset_view()
    widget.preview.switch.setChecked(True)
    box = check(widget, source, srr_core.super_resolve(stack, 2, prior="tikhonov").image, 2)
    assert box[1:] == (slice(64, 128),) * 2
    assert "zoom in" in widget.preview.state.text()


def test_no_stale_preview_stays(viewer, dock, until, run, image):
    source, widget = viewer.add_image(image), dock()

    def count():
        until(lambda: widget.preview.settled)
        until(lambda: True)
        return sum(layer.visible for layer in viewer.layers)

    widget.preview.switch.setChecked(True)
    assert count() == 2
    widget.form.degradation.set("kernel")
    assert count() == 1 and widget.status.tone == "error"
    widget.form.degradation.set("camera")
    assert count() == 2 and not widget.status.text()
    shown = widget.preview.layers[source]
    (made,) = run(widget)
    assert [layer for layer in viewer.layers if layer.visible] == [source, made]
    assert shown in viewer.layers  # To remove it would stall the window.
    viewer.layers.remove(made)
    widget.preview.switch.setChecked(True)
    assert count() == 2
    viewer.layers.pop()
    assert count() == 1 and not widget.preview.switch.isChecked()
    widget.preview.switch.setChecked(True)
    assert count() == 2
    viewer.window.remove_dock_widget(widget)
    viewer.scene.camera.zoom *= 2
    count()
    assert list(viewer.layers) == [source]


def test_it_shows_the_current_plane_of_a_volume_that_needed_no_settings(viewer, dock, run, until):
    rng = np.random.default_rng(0)
    spots = ndimage.gaussian_filter(3e4 * (rng.random((8, 24, 24)) < 0.004), 1.3)
    stack = rng.poisson(spots + 20).astype(np.uint16)
    optics = {"mode": "confocal", "numerical_aperture": 1.2, "wavelength": 520}
    source = viewer.add_image(
        stack, scale=(0.2, 0.1, 0.1), units="um", metadata={"optics": optics}, rgb=False
    )
    widget = dock(prior="auto")
    widget.form.scale.set(1)
    widget.form.isotropic.set(True)
    viewer.dims.set_point(0, 0.6)
    viewer.scene.camera.zoom = 30
    widget.preview.switch.setChecked(True)
    until(lambda: widget.preview.settled)
    shown = widget.preview.layers[source]
    (made,) = run(widget)
    whole = srr_core.super_resolve(
        stack, (2, 1, 1), axes="ZYX", pixel_size=(0.2, 0.1, 0.1), optics=[optics]
    ).image
    assert_allclose(made.data, whole, atol=1e-3)
    assert_allclose(made.scale, 0.1)
    assert_allclose(*(a.data_to_world((-0.5,) * 3) for a in (made, source)))
    assert_allclose(shown.data, whole[6:8], atol=0.02 * whole.max())
    assert_allclose(shown.data_to_world((0, 0, 0)), made.data_to_world((6, 0, 0)))


def test_a_burst_is_fused_and_shows_at_every_frame(viewer, dock, run, until):
    burst, truth = viewer.open_sample("napari-srr", "burst")
    burst.data, sharp = burst.data[:, 8:56, 40:104], truth.data[16:112, 80:208]
    widget = dock()
    (apart,) = run(widget)
    widget.form.fuse.set("all")
    viewer.reset_view()
    widget.preview.switch.setChecked(True)
    until(lambda: widget.preview.settled)
    shown = widget.preview.layers[burst]
    (fused,) = run(widget)
    assert_allclose(shown.data, fused.data, atol=0.5)
    assert psnr(fused.data[0], sharp) > psnr(apart.data[0], sharp) + 2
    for frame in (0, 7):
        viewer.dims.set_point(0, frame)
        assert fused.get_value((frame, 9, 9), world=True) == fused.data[0, 9, 9]
    widget.form.fuse.set(3)
    widget.slices.set({"slices": "only the one on screen"})
    expected = srr_core.super_resolve(burst.data, 2, prior="tikhonov", fuse=3).image
    assert_allclose(run(widget)[0].data, expected[7:], atol=1e-3)
