"""A layer as the core's image, with its axes, spacing and optics."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_srr.layers.geometry import calibration, pixels
from srr_core import Array, ImageFile, SrrError, open_images

HEADER = "srr_header"
"""The metadata key of all that a layer's file says of it."""

_AXES = {"t": "T", "time": "T", "frame": "T", "z": "Z", "c": "C", "channel": "C"}
_FINGERPRINT = 4093  # values; a prime, so that they do not line up in a few columns


@dataclass(frozen=True, eq=False)
class LayerInput:
    """What a thread needs of a layer, which only the main thread may touch."""

    layer: Any
    name: str
    image: ImageFile
    coarser: tuple[Any, ...]
    """The other levels of a multiscale layer."""
    path: Path | None
    fingerprint: bytes
    """Some of the values. They show an edit in place, for which napari has no event."""

    @classmethod
    def of(cls, layer: Any, labels: bool | None = None) -> LayerInput:
        """Return the layer as it is now. `labels` overrides whether it counts as a label image."""
        data, fingerprint = pixels(layer), b""
        if type(data) is np.ndarray and data.size:
            places = np.linspace(0, data.size - 1, _FINGERPRINT).astype(int)
            fingerprint = data.flat[places].tobytes()
        coarser = tuple(layer.data[1:]) if layer.multiscale else ()
        image = image_of(layer)
        if labels is not None and not isinstance(layer, Labels):
            image = replace(image, labels=labels)
        return cls(layer, layer.name, image, coarser, _path(layer), fingerprint)

    def same(self, other: LayerInput) -> bool:
        """Return whether estimates made of `other` hold for this."""
        facts = [
            (s.fingerprint, s.image.axes, s.image.spacing, s.image.optics, s.image.labels)
            for s in (self, other)
        ]
        return self.image.pixels is other.image.pixels and facts[0] == facts[1]


def header_of(image: ImageFile) -> ImageFile:
    """Return an image without its pixels, to be kept in a layer's metadata."""
    return replace(image, pixels=SimpleNamespace(shape=tuple(image.pixels.shape)))


def image_of(layer: Any) -> ImageFile:
    """Return a layer's image, unread. What the layer states overrides what its file did."""
    data, color = pixels(layer), getattr(layer, "rgb", False)
    header = _header(layer) or ImageFile.of(data, color=color)
    steps, origin, kinds = calibration(layer)
    axes = ""
    for axis in reversed(range(layer.ndim - 2)):
        options = _AXES.get(layer.axis_labels[axis].lower()), header.axes[axis], kinds[axis]
        axes = next((a for a in options if a and a not in f"QI{axes}"), "Q") + axes
    axes += "YX"
    known = {
        axis: step
        for axis, step, kind in zip(axes, steps, kinds, strict=True)
        if kind == ("T" if axis == "T" else "Z")
    }
    size = (known["Y"], known["X"]) if {"Y", "X"} <= known.keys() else None
    # Without units on the layer, the file's own origin goes with the file's own spacing.
    places = {a: at for a, at in zip(axes, origin, strict=True) if at and a in "TZYX"}
    optics = layer.metadata.get("optics")
    return replace(
        header,
        pixels=data,
        axes=axes + "S" * color,
        pixel_size=size or header.pixel_size,
        z_step=known.get("Z", header.z_step),
        time_step=known.get("T", header.time_step),
        origin=places if size or not header.pixel_size else header.origin,
        optics=header.optics if optics is None else (dict(optics),),
        labels=isinstance(layer, Labels) or header.labels,
    )


def _path(layer: Any) -> Path | None:
    path = layer.metadata.get("path", layer.source.path)
    return Path(path) if isinstance(path, str | Path) else None


def _header(layer: Any) -> ImageFile | None:
    """Return what the layer's file says, if it fits the data. Other readers drop most of it."""
    if HEADER not in layer.metadata and (path := _path(layer)):
        layer.metadata[HEADER] = None
        with suppress(SrrError):
            layer.metadata[HEADER] = header_of(open_images(path)[0])
    header: ImageFile | None = layer.metadata.get(HEADER)
    facts = pixels(layer).shape, getattr(layer, "rgb", False)
    return header if header and (header.pixels.shape, header.color) == facts else None


def channels_of(layer: Any, layers: Sequence[Any]) -> list[Any]:
    """Return those of `layers`, from the bottom up, that are channels of `layer`'s image."""

    def identity(other: Any) -> tuple[Any, ...]:
        scene = getattr(other.metadata.get(HEADER), "name", "")
        place = (*pixels(other).shape, *other.scale, *other.translate)
        return getattr(other, "rgb", True), _path(other), scene, place

    own, groups = identity(layer), list[list[Any]]([[]])
    for other in layers if getattr(layer, "rgb", True) is False else ():
        if identity(other) == own:
            # Where napari splits channels, it makes all but the lowest additive.
            if other.blending not in ("additive", "minimum"):
                groups.append([])
            groups[-1].append(other)
    return next((group for group in groups if layer in group), [layer])


def lengths(image: ImageFile) -> tuple[Array, str]:
    """Return a pixel's height and width, and their unit: nanometres, or pixels if unknown."""
    return (np.multiply(image.pixel_size, 1000), "nm") if image.pixel_size else (np.ones(2), "px")


def length_text(length: float, unit: str) -> str:
    """Return a length to three figures, in a unit that suits it."""
    for larger in ("µm", "mm", "m") if unit == "nm" else ():
        if length >= 1000:
            length, unit = length / 1000, larger
    return f"{float(f'{length:.3g}'):g} {unit}" if np.isfinite(length) else "none"


def channel_of(image: ImageFile, axis: int, number: int) -> ImageFile:
    """Return one channel of an image, as a view."""
    own = slice(number, number + 1)
    return replace(
        image,
        pixels=image.pixels[(slice(None),) * axis + (number,)],
        axes=image.axes[:axis] + image.axes[axis + 1 :],
        channel_names=image.channel_names[own],
        channel_colors=image.channel_colors[own],
        optics=image.optics[own],
        native={},  # It describes all channels together.
    )


def stacked(images: Sequence[ImageFile], axis: int = 0) -> ImageFile:
    """Return grey images of one shape as the channels of one, lazily."""
    first = images[0]
    if len(images) == 1:
        return first
    return replace(
        first,
        pixels=np.stack([image.as_dask() for image in images], axis),
        axes=f"{first.axes[:axis]}C{first.axes[axis:]}",
        channel_names=tuple((image.channel_names or ("",))[0] for image in images),
        channel_colors=tuple((image.channel_colors or ("",))[0] for image in images),
        optics=tuple((image.optics or ({},))[0] for image in images),
        native={},
    )


def can_stack(images: Sequence[ImageFile]) -> bool:
    """Return whether images lie on one grid, and none has channels or colour of its own."""
    grids = [(image.pixels.shape, image.axes, image.spacing, image.origin) for image in images]
    return all(grid == grids[0] for grid in grids) and not set(images[0].axes) & set("CS")
