"""From the arrays that people hold to the fields of an image, and back."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.units import micrometres, seconds
from srr_core.model.arrays import as_dask

_NAMES = {
    "T": "t time times frame frames",
    "Z": "z depth plane planes pln slice slices",
    "C": "c ch channel channels band bands wavelength",
    "Y": "y row rows height lat latitude northing",
    "X": "x col cols column columns width lon longitude easting",
    "S": "s sample samples rgb rgba color colour",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def fields_of(data: Any) -> dict[str, Any]:
    """Return "pixels", "axes" (None if they have no names) and whatever else `data` states."""
    if hasattr(data, "xarray_dask_data"):  # bioio keeps its sizes beside the array.
        z, y, x = data.physical_pixel_sizes
        size = (y, x) if y and x else None
        return _of_xarray(data.xarray_dask_data) | {"pixel_size": size, "z_step": z}
    if hasattr(data, "dims") and hasattr(data, "coords"):
        return _of_xarray(data)
    if hasattr(data, "detach"):  # NumPy refuses a tensor that records gradients.
        data = data.detach().cpu()
    if not (hasattr(data, "shape") and isinstance(getattr(data, "dtype", None), np.dtype)):
        try:
            data = np.asarray(data)
        except ValueError as error:
            raise SrrError("the image must be an array whose rows are of one length") from error
    return {"pixels": data, "axes": None}


def _of_xarray(array: Any) -> dict[str, Any]:
    letters = [_LETTERS.get(str(name).lower(), "Q") for name in array.dims]
    fields: dict[str, Any] = {"pixels": array.data, "axes": None}
    # Only the labels are kept, so that a result does not keep its input's pixels in memory.
    labels = array.dims, array.coords.to_dataset().coords, array.name, array.attrs
    fields["native"] = {"xarray": labels}
    if not {"Y", "X"} <= set(letters):
        return fields
    steps, origin = {}, {}
    for letter, name in zip(letters, array.dims, strict=True):
        if name not in array.coords:
            continue
        values, attributes = array[name].values, array[name].attrs
        convert = seconds if letter == "T" else micrometres
        unit = convert(attributes.get("units", attributes.get("unit")))
        if letter == "C":
            fields["channel_names"] = tuple(map(str, values))
        elif unit and values.dtype.kind in "uif" and len(values) > 1:
            steps[letter] = abs(float(values[-1]) - float(values[0])) / (len(values) - 1) * unit
            origin[letter] = float(values[0]) * unit
    size = (steps["Y"], steps["X"]) if steps.get("Y") and steps.get("X") else None
    known = {"pixel_size": size, "z_step": steps.get("Z"), "time_step": steps.get("T")}
    return fields | known | {"axes": "".join(letters), "origin": origin}


def checked_axes(axes: str | None, shape: tuple[int, ...], color: bool | None) -> str:
    """Return a letter for each axis: those given, or else the picture's on the last axes."""
    if axes is None:
        if color is None and len(shape) > 2 and shape[-1] in (3, 4):
            raise SrrError(
                f"the last axis of an image of shape {shape} could be colour: "
                "pass color=True if it is, or color=False if it is the width"
            )
        if len(shape) < 2:
            raise SrrError(f"an image needs at least one row and one column, not shape {shape}")
        axes = ("YXS" if color else "YX").rjust(len(shape), "Q")
    named = re.sub("[QI]", "", axes := str(axes).upper())
    if color and "S" not in axes and "C" in axes:
        axes = axes.replace("C", "S")
    if color and not (len(axes) == len(shape) and "S" in axes and 1 < shape[axes.index("S")] < 5):
        raise SrrError(
            f"color=True needs a last axis of RGB, RGBA or grey and alpha, not shape {shape}"
        )
    if not (len(axes) == len(shape) and {"Y", "X"} <= set(axes) and len(set(named)) == len(named)):
        raise SrrError(
            f"the axes {axes} do not fit the shape {shape}; give each a letter of its own, "
            "such as ZCYX, with S for colour"
        )
    return axes


def reordered(fields: dict[str, Any]) -> dict[str, Any]:
    """Put the picture's axes last, and after them colour. The given order is remembered."""
    axes, pixels = fields["axes"], fields["pixels"]
    # Samples before the rows are separate channels, as are more than a colour has.
    color = "S" in axes[axes.index("Y") :] and 1 < pixels.shape[axes.index("S")] < 5
    last = [axes.index(axis) for axis in ("YXS" if color else "YX")]
    order = [index for index in range(len(axes)) if index not in last] + last
    if order == sorted(order):
        return fields
    if not hasattr(pixels, "transpose"):
        pixels = as_dask(pixels)
    native = {**fields.get("native", {}), "axes": axes}
    moved = "".join(axes[index] for index in order)
    return fields | {"pixels": pixels.transpose(order), "axes": moved, "native": native}


def given_order(axes: str, given: str) -> list[int]:
    """Return the transposition that takes `axes` to the order of `given`, which may have more."""
    free = list(enumerate(axes))
    order = []
    for letter in given:
        if match := next((pair for pair in free if pair[1] == letter), None):
            free.remove(match)
            order.append(match[0])
    return list(range(len(axes))) if free else order


def restored(
    pixels: Any, axes: str, native: Mapping[str, Any], resampling: Mapping[str, tuple[float, float]]
) -> Any:
    """Undo `reordered` and `fields_of`. An xarray's coordinates follow the resampling."""
    given = native.get("axes", axes)
    if (order := given_order(axes, given)) != sorted(order):
        pixels = pixels.transpose(order)
    if "xarray" not in native:
        return pixels
    import xarray

    dims, coords, name, attributes = native["xarray"]
    if len(dims) > pixels.ndim:  # Frames were fused.
        times = [dim for dim in dims if _LETTERS.get(str(dim).lower()) == "T"]
        unnamed = [dim for dim in dims if str(dim).lower() not in _LETTERS]
        dims = tuple(dim for dim in dims if dim != (times or unnamed)[0])
    letters = {dim: axes[index] for dim, index in zip(dims, order, strict=True)}
    moved = {dim for dim in dims if letters[dim] in resampling}
    kept = {key: c.variable for key, c in coords.items() if set(c.dims) <= set(dims) - moved}
    for dim in moved & set(coords):
        old, (factor, offset) = coords[dim].values, resampling[letters[dim]]
        if old.dtype.kind in "uif" and len(old) > 1:
            places = (np.arange(pixels.shape[dims.index(dim)]) - offset) / factor
            left = np.floor(places).astype(int).clip(0, len(old) - 2)
            steps = np.diff(old.astype(float))
            kept[dim] = (dim, old[left] + (places - left) * steps[left], coords[dim].attrs)
    return xarray.DataArray(pixels, kept, dims, name, attributes)


def halved(values: Any, labels: bool) -> Any:
    """Return means of 2 by 2 pixels along the last two axes or, of labels, the first of each."""
    if labels:
        return values[..., ::2, ::2]
    odd = [(0, 0)] * (values.ndim - 2) + [(0, side % 2) for side in values.shape[-2:]]
    values = np.pad(values, odd, "edge") if np.any(odd) else values
    exact = np.result_type(values.dtype, np.float32)
    mean = np.add(values[..., ::2, :], values[..., 1::2, :], dtype=exact)
    mean = (mean[..., ::2] + mean[..., 1::2]) / 4
    return (mean if values.dtype.kind == "f" else np.rint(mean)).astype(values.dtype)
