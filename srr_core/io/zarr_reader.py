"""Reading OME-Zarr 0.1 to 0.5, and plain zarr arrays."""

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import zarr
from yaozarrs import v05

from srr_core.errors import SrrError
from srr_core.io import ome, record
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.io.units import micrometres, seconds
from srr_core.runtime.memory import check_memory

OWN_KEY, OWN_FORMAT = "srr", 1
"""The attribute that holds this program's record, and the version of its layout."""

_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_LETTERS = {"time": "T", "channel": "C", "space": "Z"}
AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


def open_zarr(path: Path) -> list[ImageFile]:
    """Return the finest level of each image in a zarr folder, unread."""
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return [_plain(node)]
    if "plate" in ome_attributes(node) or "well" in ome_attributes(node):
        pattern = path / ("*/*/*" if "plate" in ome_attributes(node) else "*")
        raise SrrError(f"it holds wells or fields; name those, as in '{pattern}'")
    if "bioformats2raw.layout" not in ome_attributes(node) or "0" not in node:
        return [_image(node, path)]
    names = itertools.takewhile(node.__contains__, map(str, itertools.count()))
    images = [_image(node[name], path / name) for name in names]
    xml = path / "OME" / "METADATA.ome.xml"
    documents = ome.documents(ElementTree.parse(xml).getroot()) if xml.is_file() else []
    for number, (image, document) in enumerate(zip(images, documents, strict=False)):
        stated = ome.described(ImageFile(image.pixels), document)
        keys = ("optics", "saturation", "channel_names", "channel_colors", "pixel_size", "z_step")
        fields = {key: getattr(image, key) or getattr(stated, key) for key in keys}
        images[number] = replace(image, **fields)
    return images


def zarr_record(path: Path) -> dict[str, str]:
    """Return the texts that this program left in a group's attributes."""
    return _record(zarr.open(path, mode="r"))


def is_complete(path: Path) -> bool:
    """Return whether a result has all its chunks. One that is missing would read as zeros."""
    finest = zarr.open_array(path / "0", mode="r")
    return finest.nchunks_initialized == finest.nchunks


def ome_attributes(group: Any) -> Mapping[str, Any]:
    """Return a group's OME metadata, which 0.5 keeps under a key of its own."""
    metadata: Mapping[str, Any] = group.attrs.get("ome", group.attrs)
    return metadata


def _record(node: Any) -> dict[str, str]:
    own = node.attrs.get(OWN_KEY, {})
    known = own.get("format") == OWN_FORMAT
    return {key: str(text) for key, text in own.items() if known and text}


def _pixels(array: Any) -> LazyPixels:
    if array.dtype.kind not in "buif" or array.ndim < 2:
        raise SrrError(f"it holds {array.dtype} of shape {array.shape}, which is no image")
    check_memory(2 * math.prod(array.chunks) * array.dtype.itemsize, "one of its chunks")
    return LazyPixels.of(array)


def _level(group: Any, folder: Path, name: str) -> LazyPixels:
    array, header = group[name], folder / name / ".zarray"
    # OME-Zarr 0.2 nested its chunks in folders before zarr had a way to say so.
    if header.is_file() and any(e.is_dir() for e in itertools.islice(header.parent.iterdir(), 4)):
        nested = json.loads(header.read_bytes()) | {"dimension_separator": "/"}
        array = zarr.Array.from_dict(array.store_path, nested)
    return _pixels(array)


def _plain(array: Any) -> ImageFile:
    pixels = _pixels(array)
    if array.ndim > 2 and array.shape[-1] in (3, 4):
        notice = "The array names no axes, and its last one was taken for colour."
        return ImageFile(pixels, "YXS".rjust(array.ndim, "Q"), notices=(notice,))
    return ImageFile(pixels, "YX".rjust(array.ndim, "Q"))


def _multiscale(first: Mapping[str, Any], ndim: int) -> v05.Multiscale:
    """Validate a pyramid's metadata. Before 0.4 it had no transformations, and at first no axes."""
    axes = [
        {"name": axis, "type": AXIS_TYPES.get(axis)} if isinstance(axis, str) else axis
        for axis in first.get("axes") or "tczyx"[-ndim:]
    ]
    unit = {"coordinateTransformations": [{"type": "scale", "scale": [1.0] * len(axes)}]}
    datasets = [unit | dataset for dataset in first["datasets"]]
    return v05.Multiscale.model_validate({**first, "axes": axes, "datasets": datasets})


def _image(group: Any, folder: Path) -> ImageFile:
    metadata = ome_attributes(group)
    if not metadata.get("multiscales"):
        raise SrrError("this zarr group is no OME-Zarr image; name an image or an array inside it")
    first = metadata["multiscales"][0]
    version = metadata.get("version", first.get("version", "0.4"))
    if version not in _VERSIONS:
        raise SrrError(f"it is OME-Zarr {version}; convert it to 0.4 or 0.5")
    pixels = _level(group, folder, first["datasets"][0]["path"])
    pyramid = _multiscale(first, pixels.ndim)
    (finest, *coarser), axes = pyramid.datasets, pyramid.axes
    if pixels.ndim != len(axes):
        raise SrrError(f"its metadata names {len(axes)} axes, but its array is {pixels.shape}")
    if {axis.name.lower() for axis in axes[:-2]} & {"x", "y"}:
        raise SrrError("its last two axes are not y and x; save it in the order t, c, z, y, x")
    letters = "".join(_LETTERS.get(axis.type or "", "Q") for axis in axes[:-2]) + "YX"
    steps, shifts = [1.0] * len(axes), [0.0] * len(axes)
    for change in (*finest.coordinateTransformations, *(pyramid.coordinateTransformations or ())):
        for k in range(len(axes)):
            factor = change.scale[k] if hasattr(change, "scale") else 1.0
            shift = change.translation[k] if hasattr(change, "translation") else 0.0
            steps[k], shifts[k] = steps[k] * factor, shifts[k] * factor + shift
    spacing, origin, native = {}, {}, {}
    for letter, axis, step, shift in zip(letters, axes, steps, shifts, strict=True):
        unit = (seconds if letter == "T" else micrometres)(axis.unit)
        spacing[letter] = step * unit if unit and step > 0 else None
        if shift and step:
            origin[letter] = shift / step * (spacing[letter] or 1)
        native[letter] = axis.model_dump(exclude_none=True), step
    channels = (metadata.get("omero") or {}).get("channels", ())
    channels = (
        channels
        if len(channels) == dict(zip(letters, pixels.shape, strict=True)).get("C", 1)
        else ()
    )
    names = tuple(str(channel.get("label") or "") for channel in channels)
    y, x = spacing["Y"], spacing["X"]
    image = ImageFile(
        replace(pixels, coarser=lambda: [_level(group, folder, level.path) for level in coarser]),
        letters,
        (y, x) if y and x else None,
        names if any(names) else (),
        z_step=spacing.get("Z"),
        time_step=spacing.get("T"),
        origin=origin,
        channel_colors=tuple(f"#{c.get('color') or 'FFFFFF'}".upper()[:7] for c in channels),
        name=pyramid.name or "",
        labels="image-label" in metadata or None,
        native={"ngff": {"version": version, "axes": native}}
        | {key: metadata[key] for key in ("omero", "image-label") if metadata.get(key)},
        notices=("Its labels were left out; run them by themselves.",) * ("labels" in group),
    )
    return record.restored(image, _record(group))
