"""One real viewer for all these tests. On Linux without a display it gets an Xvfb of its own."""

import gc
import importlib.util
import os
import shutil
import subprocess
import sys
import time

import pytest

HEADLESS = sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()


def lack():
    if not all(importlib.util.find_spec(name) for name in ("napari", "qtpy", "pytestqt")):
        return "napari or pytest-qt is not installed"
    if not any(importlib.util.find_spec(name) for name in ("PySide6", "PyQt6", "PyQt5")):
        return "no Qt binding is installed"
    return (
        "there is no display, and Xvfb is not installed"
        if HEADLESS and not shutil.which("Xvfb")
        else ""
    )


class Unable(pytest.Module):
    def collect(self):
        if os.environ.get("CI"):
            pytest.fail(f"the viewer's tests must run in CI, but {lack()}", pytrace=False)
        pytest.skip(lack())


def pytest_pycollect_makemodule(module_path, parent):
    return Unable.from_parent(parent, path=module_path) if lack() else None


@pytest.fixture(scope="session")
def window(request, tmp_path_factory):
    if HEADLESS:
        # With -terminate it ends after this process does. Qt would crash if it ended sooner.
        command = [
            "Xvfb",
            "-displayfd",
            "1",
            "-terminate",
            "-nolisten",
            "tcp",
            "-screen",
            "0",
            "1400x900x24",
        ]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        number = server.stdout.readline().decode().strip()
        assert number, "Xvfb did not start"
        os.environ |= {"DISPLAY": f":{number}", "QT_QPA_PLATFORM": "xcb", "LP_NUM_THREADS": "0"}
    os.environ["NAPARI_CONFIG"] = str(tmp_path_factory.mktemp("napari") / "settings.yaml")
    request.getfixturevalue("qapp")
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1000, 560)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window, qtbot):
    from qtpy.QtCore import QEvent
    from qtpy.QtWidgets import QApplication

    # napari collects garbage whenever a layer goes. That is quick if it sees only this test's.
    gc.freeze()
    yield window
    window.window.remove_dock_widget("all")
    with window.layers.batched_update():
        window.layers.clear()
    window.dims.ndisplay = 2
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.unfreeze()


@pytest.fixture
def until(viewer):
    """Let the window work until something holds. The limit only ends a test that hangs."""
    from qtpy.QtWidgets import QApplication

    def wait(condition):
        limit = time.monotonic() + 180
        while QApplication.processEvents() or not condition():
            assert time.monotonic() < limit
            time.sleep(0.01)

    return wait


@pytest.fixture
def dock(viewer):
    """Open a widget as the menu does, and give it a prior that is quick."""

    def opened(name="Super-resolve", prior="tikhonov"):
        widget = viewer.window.add_plugin_dock_widget("napari-srr", name)[1]
        if name in ("Super-resolve", "Compare", "Batch"):
            widget.form.prior.set(prior)
        return widget

    return opened


@pytest.fixture
def run(viewer, until):
    """Press a widget's button, wait, and return the new layers."""

    def press(widget):
        before = list(viewer.layers)
        widget.run_button.click()
        until(lambda: getattr(widget, "idle", not widget.runner.busy))
        return [layer for layer in viewer.layers if layer not in before]

    return press


@pytest.fixture
def answer(monkeypatch):
    """Say what the next file dialogs return."""
    from napari_srr.forms import controls

    return lambda path: monkeypatch.setattr(controls, "ask_path", lambda *a, **k: path)


@pytest.fixture
def install(monkeypatch):
    """Register components as a stranger's plugin would, for one test."""
    from types import SimpleNamespace

    import srr_core

    registry = srr_core.registry()
    monkeypatch.setattr(registry, "_classes", {k: dict(v) for k, v in registry._classes.items()})
    monkeypatch.setattr(registry, "origins", dict(registry.origins))

    def add(*classes):
        hook = srr_core.hookimpl(lambda: list(classes))
        registry.add(SimpleNamespace(srr_components=hook), "stranger", "1.0")
        assert all(cls in registry.origins for cls in classes), registry.faults

    return add


@pytest.fixture
def image():
    import numpy as np
    from dense import photo

    return (photo(48) + np.random.default_rng(0).normal(20, 2, (48, 48)))[:40].astype(np.uint16)
