"""`srr gui`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from srr_core.errors import SrrError


def gui(file: Annotated[Path | None, Argument(help="An image to open.")] = None) -> None:
    """Open napari with the Super-resolve widget."""
    from srr_core.io.reading import naming, open_images

    try:
        import napari
        import qtpy  # noqa: F401 - fails if there is no Qt
    except ImportError as error:
        raise SrrError(
            "napari is missing; install it with: pip install 'napari-srr[gui]'"
        ) from error
    if file:
        with naming(file):
            open_images(file)  # A bad file is named before a window opens.
    viewer = napari.Viewer()
    if file:
        viewer.open(file, plugin="napari-srr")
    viewer.window.add_plugin_dock_widget("napari-srr", "Super-resolve")
    napari.run()
