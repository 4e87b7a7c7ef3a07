"""Results too large to compute at once, as pyramids of which only what is on screen is solved."""

import math
import weakref
from typing import Any

import numpy as np
from napari.settings import get_settings

from napari_srr.layers.display import displayable
from napari_srr.layers.inputs import LayerInput
from srr_core import Job, free_memory, is_lazy

NOTICE = (
    "This result is solved only where you look at it from close by. "
    "Zoomed out, the layer shows the input."
)
MAX_EAGER = 2**30
"""Bytes of result, past which an input that is not in memory gets a lazy one."""
CHUNK = 512

_in_background: weakref.WeakSet[Any] = weakref.WeakSet()


def is_huge(source: LayerInput, job: Job, one_plane: bool) -> bool:
    """Return whether the result should be lazy."""
    axes = job.image.axes
    values = math.prod((*job.grid.fine_shape, *axes.samples, 1 if one_plane else axes.count))
    needed = 4 * values * (1 + job.recipe.uncertainty)
    most = free_memory() / 3
    return bool(
        source.coarser or needed > (min(most, MAX_EAGER) if is_lazy(source.image.pixels) else most)
    )


def pyramid(source: LayerInput, job: Job, kind: str, data: Any) -> list[Any]:
    """Return levels of which only the first is solved. The others show the input, or nothing."""
    import dask.array as da

    if kind == "image":
        coarser = job.multiscale(source.coarser)[1:]
        return [data, *(displayable(level, source.image) for level in coarser)]
    levels = [data]
    while len(levels) == 1 or max(levels[-1].shape[-2:]) > CHUNK:
        shape = (*data.shape[:-2], *(-(-side // 2) for side in levels[-1].shape[-2:]))
        levels.append(
            da.zeros(shape, dtype=np.float32, chunks=(*[1] * (data.ndim - 2), 2048, 2048))
        )
    return levels


def slice_in_background(viewer: Any, layer: Any) -> None:
    """Turn on napari's asynchronous rendering for as long as `layer` is in the viewer.

    Otherwise the window would wait for each chunk to be solved.
    """
    settings, removed = get_settings(), viewer.layers.events.removed
    if settings.experimental.async_ and not _in_background:
        return
    # What is listed here is never written to the user's preferences.
    unsaved = settings.env_settings.setdefault("experimental", {})

    def restore(event: Any) -> None:
        if event.value is layer:
            removed.disconnect(restore)
            _in_background.discard(layer)
            if not _in_background:
                settings.experimental.async_ = False
                del unsaved["async_"]

    unsaved["async_"] = settings.experimental.async_ = True
    _in_background.add(layer)
    removed.connect(restore)
