"""Results as layers that lie on their input and look like it."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils import Colormap

from napari_srr.layers.geometry import layer_geometry, placement
from napari_srr.layers.inserting import insert
from napari_srr.layers.lazy import slice_in_background
from napari_srr.layers.parts import LayerData, LayerResult
from srr_core import Array, ImageFile, SrrError

RESIDUAL_LIMIT = 4  # standard deviations of the noise
_STYLE = ("colormap", "contrast_limits", "gamma", "interpolation2d")
_SAVED = ("", "uncertainty")
_DIVERGING = ["#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b"]


@dataclass(frozen=True)
class _Origin:
    source: Callable[[], Any]
    """A weak reference to the input layer."""
    part: str
    run: object


_origins: weakref.WeakKeyDictionary[Any, _Origin] = weakref.WeakKeyDictionary()


def scaled_name(layer: Any, sign: str, scale: tuple[float, ...]) -> str:
    """Return a name such as "cells ×2"."""
    factors = scale[:1] if len(set(scale)) == 1 else scale
    return f"{layer.name} " + "".join(f"{sign}{factor:.3g}" for factor in factors)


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


def add_part(viewer: Any, solved: LayerResult, part: LayerData, run: object) -> Iterator[None]:
    """Put one part of a result above its input and the input's earlier results.

    It yields between steps, each of which is short enough not to stall the window.
    """
    layer = solved.source.layer
    if layer not in viewer.layers:
        return
    made = _hidden_layer(solved, part)
    family = [layer, *(other for other in viewer.layers if made_from(other, layer))]
    _origins[made] = _Origin(weakref.ref(layer), part.name, run)
    yield
    insert(viewer, made, family)
    yield
    if part.lazy and made in viewer.layers:
        slice_in_background(viewer, made)
    made.visible = part.kind in ("image", "labels", "points")
    if part.kind in ("image", "labels"):
        for other in family if _shows_through(layer) else ():
            other.visible = False
        yield
        if made in viewer.layers:
            viewer.layers.selection.active = made


def _hidden_layer(solved: LayerResult, part: LayerData) -> Any:
    layer = solved.source.layer
    settings = placement(layer, part.origin, part.step) | {
        "name": f"{scaled_name(layer, '×', solved.scale)} {part.name}".strip(),
        "metadata": dict(part.metadata),
        "visible": False,
    }
    if isinstance(layer, Labels):
        multiscale = isinstance(part.data, list)
        return Labels(part.data, colormap=layer.colormap, multiscale=multiscale, **settings)
    if part.kind == "points":
        return _points(part.data, settings)
    if part.kind in ("image", "labels"):
        settings |= {"blending": layer.blending, "opacity": layer.opacity}
    elif part.kind == "residual":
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
    if isinstance(layer, Labels):
        return True
    mixing = layer.blending not in ("translucent", "translucent_no_depth", "opaque")
    return bool(mixing or layer.opacity < 1 or (layer.rgb and layer.data.shape[-1] == 4))


def cover_of(viewer: Any, layer: Any) -> Any:
    """Return an image that hides some of `layer` and of its results, if there is one."""
    low, high = layer.extent.world[:, -2:]
    for other in list(viewer.layers)[viewer.layers.index(layer) + 1 :]:
        opaque = isinstance(other, Image) and other.visible and not _shows_through(other)
        if opaque and not made_from(other, layer) and not _is_psf(other):
            first, last = other.extent.world[:, -2:]
            if (first < high).all() and (low < last).all():
                return other
    return None


def _is_psf(layer: Any) -> bool:
    return layer in _origins and _origins[layer].run is None


def is_result(layer: Any) -> bool:
    """Return whether this layer is part of a result, or a PSF."""
    return layer in _origins


def made_from(layer: Any, source: Any, part: str | None = None) -> bool:
    """Return whether `layer` is a result of `source`, or its part of that name."""
    origin = _origins.get(layer)
    return origin is not None and origin.source() is source and part in (None, origin.part)


def saved_together(viewer: Any) -> list[Any]:
    """Return the images and error bars of the selected result's run, or else of the latest."""
    results = [layer for layer in _origins if layer in viewer.layers and not _is_psf(layer)]
    selected = [layer for layer in results if layer in viewer.layers.selection]
    if not results:
        raise SrrError("there is no result yet; press Run first")
    last = _origins[(selected or results)[-1]]
    parts = [a for a in results if _origins[a].run is last.run and _origins[a].part in _SAVED]
    # Images that were run together need not be the channels of one.
    anchor = next((a for a in parts if _origins[a].source() is last.source()), None)
    if anchor is None:
        raise SrrError("this result's image was removed; select another result")
    return [a for a in parts if np.array_equal(a.extent.world, anchor.extent.world)]


def add_psf(viewer: Any, name: str, psf: ImageFile, shift: float = 0) -> Any:
    """Show a PSF at its true size, `shift` micrometres or pixels right of the view's middle."""
    where, ndim = layer_geometry(psf), psf.pixels.ndim
    centre = [*viewer.dims.point[:-2], *viewer.scene.camera.center[-2:]][-ndim:]
    if units := viewer.dims.units:
        pairs = zip(centre, units[-ndim:], where["units"], strict=False)
        centre = [(at * u).m_as(own) if u.is_compatible_with(own) else at for at, u, own in pairs]
    where["translate"] = centre - (np.array(psf.pixels.shape) - 1) / 2 * where["scale"]
    where["translate"][-1] += shift
    layer = Image(psf.pixels, name=name, rgb=False, colormap="magma", gamma=0.5, **where)
    _origins[layer] = _Origin(lambda: None, "PSF", None)
    insert(viewer, layer)
    return layer
