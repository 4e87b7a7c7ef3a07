import threading

import dask.array as da
import numpy as np
import pytest
from dense import photo
from napari.settings import get_settings
from numpy.testing import assert_allclose

import srr_core
from napari_srr.layers import lazy
from srr_core.pipeline.tiles import TileSolver


@pytest.fixture
def gate():
    """While this is closed, no tile is solved."""
    gate = threading.Event()
    gate.set()
    yield gate
    gate.set()


@pytest.fixture
def solves(monkeypatch, gate):
    """The size of each tile that is solved."""
    sizes, solve = [], TileSolver.solve

    def counted(self, tile, *report):
        assert gate.wait(60), "the window waited for a tile"
        sizes.append(np.prod(tile.shape))
        return solve(self, tile, *report)

    monkeypatch.setattr(TileSolver, "solve", counted)
    return sizes


def test_only_what_is_on_screen_is_solved(viewer, dock, run, until, solves, gate, tmp_path):
    pattern = photo(512)[:256, :256].astype(np.uint8)
    levels = [da.tile(da.from_array(pattern[::k, ::k]), (32, 32)) for k in (1, 4, 16)]
    source = viewer.add_image(levels, multiscale=True, scale=(0.5, 0.5), contrast_limits=(0, 255))
    widget, camera = dock(), viewer.scene.camera
    widget.residual.setChecked(True)
    made, residual = run(widget)

    def drawn():
        viewer.screenshot(flash=False)
        until(lambda: made.loaded and residual.loaded)

    assert made.data.shape == (16384, 16384) and lazy.NOTICE in widget.notices.text()
    assert_allclose(made.data_to_world((-0.5, -0.5)), source.data_to_world((-0.5, -0.5)))
    solves.clear()
    residual.visible = True
    drawn()
    assert made.data_level > 0 and not solves
    residual.visible = False
    gate.clear()
    camera.center, camera.zoom = (1088, 1088), 16
    viewer.screenshot(flash=False)
    assert not made.loaded
    gate.set()
    drawn()
    assert made.data_level == 0 and 0 < sum(solves) <= 4 * 256**2
    job = srr_core.plan(levels[0], recipe=made.metadata["recipe"])
    expected = job.region((), range(2176, 2177), range(2176, 2177)).image[0, 0]
    assert_allclose(made.get_value((4352, 4352))[1], expected, atol=0.5)
    solves.clear()
    viewer.reset_view()
    drawn()
    assert not solves
    settings = get_settings()
    settings.save(tmp_path / "preferences.yaml")
    assert "async" not in (tmp_path / "preferences.yaml").read_text()
    viewer.layers.remove(made)
    assert settings.experimental.async_
    viewer.layers.remove(residual)
    assert not settings.experimental.async_


def test_a_large_dask_layer_in_colour_is_lazy_too(viewer, dock, run, image, monkeypatch):
    monkeypatch.setattr(lazy, "MAX_EAGER", 1000)
    data = np.stack([image, image[::-1], image // 2], -1).clip(0, 255).astype(np.uint8)
    viewer.add_image(da.from_array(data), rgb=True)
    (made,) = run(dock())
    assert isinstance(made.data[0], da.Array) and made.dtype == np.uint8
    expected = srr_core.super_resolve(data, 2, prior="tikhonov", color=True).image.clip(0, 255)
    assert_allclose(made.data[0].compute(), expected, atol=0.51)
