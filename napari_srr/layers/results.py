"""Results as layers that lie on their input and look like it."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Image, Points
from napari.utils import Colormap

from napari_srr.layers.geometry import Region, placement
from napari_srr.layers.inserting import insert
from napari_srr.layers.lazy import slice_in_background
from napari_srr.layers.parts import LayerData, LayerResult
from srr_core import Array, Result

RESIDUAL_LIMIT = 4  # standard deviations of the noise
_STYLE = ("colormap", "contrast_limits", "gamma", "interpolation2d")
_DIVERGING = ["#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b"]

_origins: weakref.WeakKeyDictionary[Any, tuple[weakref.ref[Any], str]] = weakref.WeakKeyDictionary()


def scaled_name(layer: Any, sign: str, scale: tuple[float, float]) -> str:
    """Return a name such as "cells ×2"."""
    return f"{layer.name} " + "".join(f"{sign}{factor:g}" for factor in dict.fromkeys(scale))


def fine_placement(layer: Any, result: Result, region: Region | None) -> dict[str, Any]:
    """Return the geometry of a result's image."""
    corner = (region.rows.start, region.cols.start) if region else (0, 0)
    origin = np.subtract(corner, np.divide(result.offset, result.scale))
    return placement(
        layer, (*(region.index if region else ()), *origin), np.divide(1, result.scale)
    )


def style_of(layer: Any) -> dict[str, Any]:
    """Return what makes another image look like `layer`."""
    return {name: getattr(layer, name) for name in _STYLE}


def image_like(layer: Any, data: Any, **settings: Any) -> Any:
    """Return an image in `layer`'s style. `data` is an array, or the levels of a pyramid."""
    settings = {**style_of(layer), "rgb": layer.rgb, **settings}
    # napari's one dask cache is not safe for two threads, and lazy results are sliced on another.
    made = Image(data, multiscale=isinstance(data, list), cache=False, **settings)
    if tuple(settings["contrast_limits"]) == tuple(layer.contrast_limits):
        made.contrast_limits_range = layer.contrast_limits_range
    return made


def add_part(viewer: Any, solved: LayerResult, part: LayerData) -> Iterator[None]:
    """Put one part of a result above its input and the input's earlier results.

    It yields between steps, each of which is short enough not to stall the window.
    """
    layer = solved.source.layer
    if layer not in viewer.layers:
        return
    made = _hidden_layer(solved, part)
    family = [layer, *(other for other in viewer.layers if made_from(other, layer))]
    _origins[made] = weakref.ref(layer), part.name
    yield
    insert(viewer, made, family)
    yield
    if part.lazy and made in viewer.layers:
        slice_in_background(viewer, made)
    made.visible = part.kind in ("image", "points")
    if part.kind == "image":
        for other in family if _shows_through(layer) else ():
            other.visible = False
        yield
        if made in viewer.layers:
            viewer.layers.selection.active = made


def _hidden_layer(solved: LayerResult, part: LayerData) -> Any:
    layer, result, region = solved.source.layer, solved.result, solved.region
    name = f"{scaled_name(layer, '×', result.scale)} {part.name}".strip()
    settings = fine_placement(layer, result, region) | {"name": name, "visible": False}
    if part.kind == "points":
        return _points(part.data, settings)
    if part.kind == "image":
        about = {"recipe": result.recipe, "notices": list(result.notices)}
        about |= {name: e.data for name, e in result.extras.items() if e.kind == "table"}
        settings |= {"blending": layer.blending, "opacity": layer.opacity, "metadata": about}
    elif part.kind == "residual":
        settings |= placement(layer, (*(region.index if region else ()), 0, 0), (1, 1))
        settings |= _measure(Colormap(_DIVERGING, name="residual"), -RESIDUAL_LIMIT, RESIDUAL_LIMIT)
    elif part.kind == "intensity":
        settings["rgb"] = False
    else:
        settings |= _measure("magma" if part.kind == "uncertainty" else "viridis", 0, part.top)
    return image_like(layer, part.data, **settings)


def _measure(colormap: Any, least: float, most: float) -> dict[str, Any]:
    return {"rgb": False, "gamma": 1, "colormap": colormap, "contrast_limits": (least, most)}


def _points(data: Array, where: dict[str, Any]) -> Any:
    from scipy.spatial import KDTree

    # Dots that overlap cannot be told apart, or dragged.
    gaps = KDTree(data[:, -2:]).query(data[:, -2:], 2)[0][:, 1]
    size = float(np.clip(np.median(gaps) * 0.35, 1, 10))
    return Points(data, size=size, face_color="#00e5ff", border_width=0, **where)


def _shows_through(layer: Any) -> bool:
    """Return whether the input would mix with a result on top of it."""
    mixing = layer.blending not in ("translucent", "translucent_no_depth", "opaque")
    return bool(mixing or layer.opacity < 1 or (layer.rgb and layer.data.shape[-1] == 4))


def cover_of(viewer: Any, layer: Any) -> Any:
    """Return an image that hides some of `layer` and of its results, if there is one."""
    low, high = layer.extent.world[:, -2:]
    for other in list(viewer.layers)[viewer.layers.index(layer) + 1 :]:
        opaque = isinstance(other, Image) and other.visible and not _shows_through(other)
        if opaque and not made_from(other, layer):
            first, last = other.extent.world[:, -2:]
            if (first < high).all() and (low < last).all():
                return other
    return None


def is_result(layer: Any) -> bool:
    """Return whether `add_part` made this layer."""
    return layer in _origins


def made_from(layer: Any, source: Any, part: str | None = None) -> bool:
    """Return whether `layer` is a result of `source`, or its part of that name."""
    origin = _origins.get(layer)
    return origin is not None and origin[0]() is source and part in (None, origin[1])
