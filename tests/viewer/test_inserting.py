import pytest
from napari.layers import Image
from qtpy.QtGui import QOpenGLContext
from vispy.gloo import GLContext

from napari_srr import inserting


@pytest.mark.parametrize("selected", [0, 1, 2])
def test_controls_are_made_once_and_first_and_the_selection_stays(viewer, image, selected):
    below, above = (viewer.add_image(image) for _ in range(2))
    viewer.layers.selection = chosen = [below, above][:selected]
    layer, controls = Image(image), viewer.window._qt_viewer.controls
    count, shown = controls.count(), controls.currentWidget()
    steps = inserting.insert_in_steps(viewer, layer, [below])
    next(steps)
    assert controls.count() == count + 1 and layer not in viewer.layers
    list(steps)
    assert controls.count() == count + 1 and list(viewer.layers) == [below, layer, above]
    assert set(viewer.layers.selection) == set(chosen) and controls.currentWidget() is shown
    viewer.layers.selection.active = layer
    assert controls.currentWidget().layer is layer


def test_shaders_are_freed_in_the_context_that_owns_them(viewer, dock, image, monkeypatch):
    layers = [viewer.add_image(image) for _ in range(2)]
    dock()
    viewer.screenshot(flash=False)
    canvas, finish, contexts = viewer.window._qt_viewer.canvas.native, GLContext.finish, []
    monkeypatch.setattr(
        GLContext, "finish", lambda c: contexts.append(QOpenGLContext.currentContext()) or finish(c)
    )
    canvas.doneCurrent()
    viewer.layers.remove(layers[0])
    canvas.doneCurrent()
    inserting.remove(viewer, layers)
    assert contexts == [canvas.context()] * 2
