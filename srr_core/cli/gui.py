"""`srr gui`."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from srr_core.errors import SrrError

MAX_LOADED = 2**28  # bytes
MAX_SHOWN = 2**25  # pixels of a plane that napari is given without a pyramid


def gui(file: Annotated[Path | None, Argument(help="An image to open.")] = None) -> None:
    """Open napari with the Super-resolve widget."""
    layers = None if file is None else layer_arguments(file)
    try:
        import napari
        import qtpy  # noqa: F401 - fails if there is no Qt
    except ImportError as error:
        raise SrrError(
            "napari is missing; install it with: pip install 'napari-srr[gui]'"
        ) from error
    viewer = napari.Viewer()
    if layers:
        viewer.add_image(**layers)
    viewer.window.add_plugin_dock_widget("napari-srr", "Super-resolve")
    napari.run()


def layer_arguments(file: Path) -> dict[str, Any]:
    """Return what `add_image` needs. napari's own reader would lose calibration and rotation."""
    from srr_core.io.reading import load, naming, open_images

    with naming(file):
        image = open_images(file)[0]
        rows, axis, size = image.axes.index("Y"), image.channel_axis, image.pixel_size
        large = image.pixels.part and image.size * image.pixels.dtype.itemsize > MAX_LOADED
        levels = _lazy_levels(image.pixels, rows) if large else [load(image).pixels]
    if image.color and levels[0].shape[-1] == 2:
        levels = [level[..., [0, 0, 0, 1]] for level in levels]
    leading = rows - (axis is not None)
    metadata: Any = {"path": str(file.resolve())}
    if axis is not None:
        metadata = [metadata | {"channel": k} for k in range(levels[0].shape[axis])]
    named = axis is not None and image.channel_names
    return {
        "data": levels if len(levels) > 1 else levels[0],
        "multiscale": len(levels) > 1,
        "rgb": image.color,
        "channel_axis": axis,
        "name": list(image.channel_names) if named else file.stem,
        "scale": size and (1,) * leading + size,
        "units": size and ("pixel",) * leading + ("µm", "µm"),
        "metadata": metadata,
        "cache": False,  # napari's cache is a global callback of dask's, which threads trip over.
    }


def _lazy_levels(unread: Any, rows: int) -> list[Any]:
    """Return a dask array or, for large planes, a pyramid that starts with the file's own."""
    from srr_core.io.lazy import decoding
    from srr_core.pipeline.lazy.overview import chunked, thumbnails

    if math.prod(unread.shape[rows : rows + 2]) <= MAX_SHOWN:
        return [chunked(unread, rows)]
    with decoding():
        # The widget takes every level to have all planes, and some pyramids thin z too.
        own = [level for level in unread.coarser() if level.shape[:rows] == unread.shape[:rows]]
    levels = [chunked(level, rows) for level in (unread, *own)]
    return levels + thumbnails(levels[-1], rows, unread.dtype)
