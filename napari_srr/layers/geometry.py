"""Where a layer's pixels lie in the world, and which of them are on screen."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core import Array, Grid, ImageFile, SrrError


@dataclass(frozen=True)
class Region:
    """Some rows and columns of one plane of a layer."""

    index: tuple[int, ...]
    rows: range
    cols: range
    cropped: bool = False
    """Whether more than this is on screen."""

    def covers(self, other: Region) -> bool:
        """Return whether `other` lies within this region."""
        return self.index == other.index and all(
            own.start <= part.start and part.stop <= own.stop
            for own, part in ((self.rows, other.rows), (self.cols, other.cols))
        )

    def middle(self, most: float) -> Region:
        """Return this region, or its middle if it has more than `most` pixels."""
        side = max(int(most // min(len(self.rows), len(self.cols), math.sqrt(most))), 1)
        rows, cols = Grid((self.rows, self.cols), (1, 1)).middle(side, side).spans
        return Region(
            self.index, rows, cols, self.cropped or (rows, cols) != (self.rows, self.cols)
        )


def pixels(layer: Any) -> Any:
    """Return a layer's array at full resolution, without reading it."""
    return layer.data[0] if layer.multiscale else layer.data


def placement(
    layer: Any, origin: Sequence[float] | Array, step: Sequence[float] | Array
) -> dict[str, Any]:
    """Return the geometry of a layer that lies on `layer`, on a grid of its own.

    Its first pixel is centred on `origin`, and its pixels are `step` apart, both in `layer`'s
    pixels. Leading axes that these leave out start at 0 and keep their step.
    """
    start, scale = np.zeros(layer.ndim), np.array(layer.scale, float)
    start[-len(origin) :] = origin
    scale[-len(step) :] *= step
    return {
        "scale": scale,
        "translate": layer.affine.inverse(layer.data_to_world(start)),
        "rotate": layer.rotate,
        "shear": layer.shear,
        "affine": layer.affine.affine_matrix,
        "units": layer.units,
        "axis_labels": layer.axis_labels,
    }


def layer_geometry(image: ImageFile) -> dict[str, Any]:
    """Return the geometry of a layer that shows `image`."""
    axes, steps = image.axes.removesuffix("S"), image.spacing
    labels = [a.lower() if a in "TZYX" else str(k - len(axes)) for k, a in enumerate(axes)]
    return {
        "axis_labels": labels,
        "scale": [steps.get(axis, 1) for axis in axes],
        "translate": [image.origin.get(axis, 0) for axis in axes],
        "units": [("s" if axis == "T" else "µm") if axis in steps else "pixel" for axis in axes],
    }


def calibration(layer: Any) -> tuple[list[float], list[float], list[str]]:
    """Return each axis's step, its first pixel's place, and "Z" for a length or "T" for a time.

    Lengths are in micrometres and times in seconds. Along other axes the place is in pixels.
    """
    kinds, factors = [], []
    for unit in layer.units:
        kind, base = ("Z", "um") if unit.is_compatible_with("um") else ("T", "s")
        kinds.append(kind * unit.is_compatible_with(base))
        factors.append((1.0 * unit).m_as(base) if kinds[-1] else 1.0)
    start, *ends = (
        np.multiply(layer.data_to_world(point), factors)
        for point in (np.zeros(layer.ndim), *np.eye(layer.ndim))
    )
    steps = np.linalg.norm(ends - start, axis=1)
    origin = np.where(np.array(kinds) == "", start / steps, start)
    # Rounding undoes the error of the subtraction, so that 0.13 stays 0.13.
    return [float(f"{v:.9g}") for v in steps], origin.round(9).tolist(), kinds


def to_pixels(viewer: Any, layer: Any, world: Array) -> Array:
    """Return a position in the viewer's world as one among `layer`'s pixels."""
    padded = np.concatenate([viewer.dims.point, world])[-layer.ndim :]
    return np.asarray(layer.world_to_data(padded / _unit_sizes(viewer, layer)))


def _unit_sizes(viewer: Any, layer: Any) -> Array:
    """Return each of the layer's units in the world's. `world_to_data` leaves them out."""
    units = viewer.dims.units
    if units is None:
        return np.ones(layer.ndim)
    pairs = zip(layer.units, units[-layer.ndim :], strict=True)
    return np.array([(1.0 * own).m_as(common) for own, common in pairs])


def points_on(viewer: Any, points: Any, layer: Any) -> Array:
    """Return a Points layer as rows of (row, column) in `layer`. Of a stack, the shown slice's."""
    sizes, shown = _unit_sizes(viewer, points), np.array(viewer.dims.point)
    found = []
    for point in points.data:
        world = shown.copy()
        world[-points.ndim :] = np.asarray(points.data_to_world(point)) * sizes
        found.append(to_pixels(viewer, layer, world))
    places = np.reshape(found, (-1, layer.ndim))
    here = np.round(places[:, :-2]) == np.round(to_pixels(viewer, layer, shown)[:-2])
    return np.asarray(places[here.all(axis=1), -2:])


def shown_plane(viewer: Any, layer: Any) -> Region:
    """Return the whole of the plane that is on screen."""
    last_two = {viewer.dims.ndim - 2, viewer.dims.ndim - 1}
    if viewer.dims.ndisplay == 3 or set(viewer.dims.displayed) != last_two:
        raise SrrError("this needs a 2D view of the last two axes; switch the view back to them")
    place = np.round(to_pixels(viewer, layer, np.array(viewer.dims.point))[:-2]).astype(int)
    *leading, height, width = pixels(layer).shape[: layer.ndim]
    if not all(0 <= k < n for k, n in zip(place, leading, strict=True)):
        raise SrrError(f"{layer.name} has no slice here; move the slider to one that it has")
    return Region(tuple(place.tolist()), range(height), range(width))


def field_of_view(viewer: Any, layer: Any) -> Region:
    """Return what is on screen of `layer`."""
    plane = shown_plane(viewer, layer)
    height, width = viewer.canvas.viewbox_size(viewer.layers)
    corners = np.array(
        [
            to_pixels(viewer, layer, viewer.canvas_to_world(corner))[-2:]
            for corner in itertools.product((0, height), (0, width))
        ]
    )
    shape = len(plane.rows), len(plane.cols)
    first = np.floor(corners.min(axis=0) + 0.5).clip(0, shape).astype(int)
    last = np.ceil(corners.max(axis=0) + 0.5).clip(0, shape).astype(int)
    rows, cols = map(range, first.tolist(), last.tolist(), strict=True)
    if not (rows and cols):
        raise SrrError(f"{layer.name} is out of view; pan back to it")
    return Region(plane.index, rows, cols)
