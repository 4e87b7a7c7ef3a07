"""Reading OME-Zarr 0.4 and 0.5, and plain zarr arrays."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from yaozarrs import v05

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.io.units import micrometres, seconds
from srr_core.runtime.memory import check_memory

OWN_KEY, OWN_FORMAT = "srr", 1
"""The attribute that holds a result's recipe and stamp, and the version of its layout."""

_LETTERS = {"time": "T", "channel": "C", "space": "Z"}


def open_zarr(path: Path) -> list[ImageFile]:
    """Return the finest level of each image in a zarr folder, unread."""
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return [_plain(node)]
    if "plate" in _ome(node) or "well" in _ome(node):
        fields = path / ("*/*/*" if "plate" in _ome(node) else "*")
        raise SrrError(f"it holds wells or fields; name those, as in '{fields}'")
    if "bioformats2raw.layout" in _ome(node):
        names = itertools.takewhile(node.__contains__, map(str, itertools.count()))
        return [_image(node[name]) for name in names] or [_image(node)]
    return [_image(node)]


def _ome(group: Any) -> Mapping[str, Any]:
    metadata: Mapping[str, Any] = group.attrs.get("ome", group.attrs)
    return metadata


def _unread(array: Any) -> LazyPixels:
    if array.dtype.kind not in "buif" or array.ndim < 2:
        raise SrrError(f"it holds {array.dtype} of shape {array.shape}, which is no image")
    check_memory(2 * math.prod(array.chunks) * array.dtype.itemsize, "one of its chunks")
    return LazyPixels(array.shape, array.dtype, lambda: np.asarray(array[...]), array.__getitem__)


def _plain(array: Any) -> ImageFile:
    pixels = _unread(array)
    if array.ndim > 2 and array.shape[-1] in (3, 4):
        notice = "The array names no axes, and its last one was taken for colour."
        return ImageFile(pixels, "Q" * (array.ndim - 3) + "YXS", notices=(notice,))
    return ImageFile(pixels, "Q" * (array.ndim - 2) + "YX")


def _image(group: Any) -> ImageFile:
    metadata = _ome(group)
    if not metadata.get("multiscales"):
        raise SrrError("this zarr group is no OME-Zarr image; name an image or an array inside it")
    first = metadata["multiscales"][0]
    version = metadata.get("version", first.get("version", "0.4"))
    if version not in ("0.4", "0.5"):
        raise SrrError(f"it is OME-Zarr {version}; convert it to 0.4 or 0.5")
    # The two versions differ only in where this part is kept.
    pyramid = v05.Multiscale.model_validate(first)
    (finest, *coarser), axes = pyramid.datasets, pyramid.axes
    pixels = _unread(group[finest.path])
    if len(pixels.shape) != len(axes):
        raise SrrError(f"its metadata names {len(axes)} axes, but its array is {pixels.shape}")
    pixels = replace(pixels, coarser=lambda: [_unread(group[level.path]) for level in coarser])
    if {axis.name.lower() for axis in axes[:-2]} & {"x", "y"}:
        raise SrrError("its last two axes are not y and x; save it in the order t, c, z, y, x")
    letters = "".join(_LETTERS.get(axis.type or "", "Q") for axis in axes[:-2]) + "YX"
    outer = [step.model_dump() for step in pyramid.coordinateTransformations or ()]
    factors = outer[0]["scale"] if outer else [1.0] * len(axes)
    steps = {
        letter: step * factor * (micrometres(axis.unit) or seconds(axis.unit) or 0)
        for letter, axis, step, factor in zip(
            letters, axes, finest.scale_transform.scale, factors, strict=True
        )
    }
    shift = finest.translation_transform
    size = (steps["Y"], steps["X"]) if steps["Y"] > 0 < steps["X"] else None
    native = {
        "version": version,
        "name": pyramid.name,
        "axes": [axis.model_dump(exclude_none=True) for axis in axes],
        "scale": finest.scale_transform.scale,
        "translation": shift.translation if shift else [0.0] * len(axes),
        "outer": outer,
        "pixel_size": size,
        "omero": metadata.get("omero"),
        "labels": "image-label" in metadata,
    }
    own = group.attrs.get(OWN_KEY, {})
    own = own if own.get("format") == OWN_FORMAT else {}
    names = tuple(c.get("label") or "" for c in (native["omero"] or {}).get("channels", ()))
    channels = pixels.shape[letters.index("C")] if "C" in letters else 1
    image = ImageFile(
        pixels,
        letters,
        channel_names=names if any(names) and len(names) == channels else (),
        recipe=own.get("recipe"),
        stamp=own.get("stamp"),
        native={"ngff": native},
        notices=("Its labels were left out; run them by themselves.",) * ("labels" in group),
    )
    return _calibrated(image, steps) if size else image


def _calibrated(image: ImageFile, steps: Mapping[str, float]) -> ImageFile:
    """Add the steps along the axes, in micrometres and seconds, as a TIFF would keep them."""
    known = {"unit": "micron", "spacing": steps.get("Z"), "finterval": steps.get("T")}
    return replace(
        image,
        pixel_size=(steps["Y"], steps["X"]),
        z_step=steps.get("Z") or None,
        time_step=steps.get("T") or None,
        resolution=(1 / steps["Y"], 1 / steps["X"]),
        native={**image.native, "imagej": {key: value for key, value in known.items() if value}},
    )
