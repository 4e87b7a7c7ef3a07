import pytest
from napari.layers import Image
from qtpy.QtGui import QOpenGLContext
from vispy.gloo import GLContext

from napari_srr.layers import inserting


@pytest.mark.parametrize("selected", [0, 1, 2])
def test_inserting_keeps_the_selection(viewer, image, selected):
    below, above = (viewer.add_image(image) for _ in range(2))
    viewer.layers.selection = chosen = [below, above][:selected]
    layer = Image(image)
    inserting.insert(viewer, layer, [below])
    assert list(viewer.layers) == [below, layer, above]
    assert set(viewer.layers.selection) == set(chosen)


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
