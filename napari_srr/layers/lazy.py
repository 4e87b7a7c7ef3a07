"""Results too large to compute at once, as pyramids of which only what is on screen is solved."""

import math
import weakref
from typing import Any

import numpy as np
import psutil
from napari.settings import get_settings

from napari_srr.layers.display import displayable, measures
from napari_srr.layers.planner import LayerInput
from srr_core import Job, Result, is_lazy

NOTICE = (
    "This result is solved only where you look at it from close by. "
    "Zoomed out, the layer shows the input."
)
MAX_EAGER = 2**30
"""Bytes of result, past which an input that is not in memory gets a lazy one."""
_CHUNK = 512

_in_background: weakref.WeakSet[Any] = weakref.WeakSet()


def is_huge(source: LayerInput, job: Job, one_plane: bool) -> bool:
    """Return whether the result should be lazy."""
    planes = job.image
    values = math.prod((*job.grid.fine_shape, *planes.samples, 1 if one_plane else planes.count))
    needed = 4 * values * (1 + job.recipe.uncertainty)
    most = psutil.virtual_memory().available / 3
    return bool(source.coarser or needed > (min(most, MAX_EAGER) if is_lazy(source.data) else most))


def lazy_result(
    source: LayerInput, job: Job, residual: bool
) -> tuple[Result, dict[str, list[Any]]]:
    """Return the result, and a pyramid for its image, its residual and its uncertainty."""
    result, levels = job.lazy(_CHUNK), job.multiscale(source.coarser)
    others = {
        name: _blank_from_afar(data) for name, data in measures(result, residual, source.color)
    }
    return result, {"image": [displayable(level, source) for level in levels], **others}


def _blank_from_afar(data: Any) -> list[Any]:
    import dask.array as da

    levels = [data]
    while len(levels) == 1 or max(levels[-1].shape[-2:]) > _CHUNK:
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
