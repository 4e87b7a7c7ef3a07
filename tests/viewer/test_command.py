import napari
import numpy as np

import srr_core
from srr_core.cli import main


def test_srr_gui_opens_calibrated_channels_and_the_widget(viewer, image, tmp_path, monkeypatch):
    cells = srr_core.ImageFile(np.stack([image, image // 2]), "CYX", pixel_size=(0.1, 0.2))
    srr_core.write_image(tmp_path / "cells.tif", cells)
    monkeypatch.setattr(napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    assert main(["gui", str(tmp_path / "cells.tif")]) == 0
    assert np.array_equal([layer.data for layer in viewer.layers], cells.pixels)
    assert np.allclose([layer.scale for layer in viewer.layers], (0.1, 0.2))
    assert any("Super-resolve" in name for name in viewer.window.dock_widgets)
